"""Running PyBDSF beside hetufinder on one image, and how their source lists differ."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from hetufinder.compat.image import Image
from hetufinder.compat.registration import is_registered
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.errors import InputError, require_extra

_NOT_IN_PYBDSF = {
    "hetu_do",
    "hetu_model",
    "hetu_device",
    "diffuse_do",
    "diffuse_penalty",
    "beam_frame",
    "bunit",
}
_BRIGHT_SIGMA = 10


@dataclass(frozen=True)
class Comparison:
    image: Image
    ours: Table
    theirs: Table
    match: Ints  # for each of their sources, ours within half a beam, or -1
    island_overlap: float  # intersection over union
    seconds: tuple[float, float]  # hetufinder, PyBDSF

    @property
    def pairs(self) -> tuple[Table, Table]:
        return self.ours[self.match[self.match >= 0]], self.theirs[self.match >= 0]

    @property
    def flux_ratios(self) -> Floats:
        ours, theirs = self.pairs
        return np.asarray(ours["Total_flux"] / theirs["Total_flux"])

    @property
    def offsets_arcsec(self) -> Floats:
        """(2, n) east and north of PyBDSF's positions."""
        ours, theirs = map(_places, self.pairs)
        return np.array([offset.arcsec for offset in theirs.spherical_offsets_to(ours)])

    @property
    def only_ours(self) -> Table:
        return self.ours[~np.isin(np.arange(len(self.ours)), self.match)]

    @property
    def only_theirs(self) -> Table:
        return self.theirs[self.match < 0]

    def figures(self) -> dict[str, Any]:
        """None stands for a figure of no sources."""

        def of(statistic: Any, values: Floats) -> float | None:
            return round(float(statistic(values)), 4) if len(values) else None

        bright = np.asarray(
            (self.theirs["S_Code"] != "M") & (signal_to_noise(self.theirs) > _BRIGHT_SIGMA)
        )
        return {
            "hetufinder_sources": len(self.ours),
            "pybdsf_sources": len(self.theirs),
            "matched": int(np.sum(self.match >= 0)),
            "only_hetufinder": len(self.only_ours),
            "only_pybdsf": len(self.only_theirs),
            "bright_single_sources": int(bright.sum()),
            "bright_single_matched": of(np.mean, self.match[bright] >= 0),
            "bright_single_flux_ratio": of(np.median, self.flux_ratios[bright[self.match >= 0]]),
            "median_flux_ratio": of(np.median, self.flux_ratios),
            "median_offset_arcsec": of(np.median, np.hypot(*self.offsets_arcsec)),
            "island_overlap": round(self.island_overlap, 4),
            "hetufinder_seconds": round(self.seconds[0], 2),
            "pybdsf_seconds": round(self.seconds[1], 2),
        }


def signal_to_noise(table: Table) -> Floats:
    return np.asarray(table["Peak_flux"] / table["Isl_rms"])


def _places(table: Table) -> SkyCoord:
    return SkyCoord(np.asarray(table["RA"]), np.asarray(table["DEC"]), unit="deg")


def _matched(theirs: Table, ours: Table, radius_deg: float) -> Ints:
    """One to one, the nearest first."""
    match = np.full(len(theirs), -1)
    if len(theirs) and len(ours):
        nearest, distance, _ = _places(theirs).match_to_catalog_sky(_places(ours))
        close = np.argsort(distance.deg)[: np.sum(distance.deg < radius_deg)]
        winners = close[np.unique(nearest[close], return_index=True)[1]]
        match[winners] = nearest[winners]
    return match


def _products(image: Any, folder: str) -> tuple[Table | None, Flags]:
    """Both finders are read through the files that they write."""
    sources, mask = f"{folder}/srl.fits", f"{folder}/mask.fits"
    Path(sources).unlink(missing_ok=True)
    image.write_catalog(
        outfile=sources, format="fits", catalog_type="srl", force_output=isinstance(image, Image)
    )
    image.export_image(outfile=mask, img_type="island_mask", clobber=True)
    table = (
        Table.read(sources, format="fits", mask_invalid=False) if Path(sources).exists() else None
    )
    return table, fits.getdata(mask, memmap=False)[0, 0] > 0


def _peer() -> Any:
    if is_registered():
        raise InputError(
            "compare needs the real PyBDSF, but hetufinder is registered under its name."
        )
    with require_extra("compare needs PyBDSF", "bdsf"):
        import bdsf
    return bdsf


def compare_finders(values: Mapping[str, Any]) -> Comparison:
    """The times are those of the two calls of ``process_image``, without imports."""
    # PyBDSF changes numpy's handling of errors for the whole process; errstate puts it back.
    with np.errstate():
        peer = _peer()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr), np.errstate():
        image = Image({**values, "outdir": folder, "quiet": True})
        began = time.perf_counter()
        image.process()
        middle = time.perf_counter()
        given = {
            name: value
            for name, value in image.opts.changed().items()
            if name not in _NOT_IN_PYBDSF
        }
        try:
            other = peer.process_image(given.pop("filename"), **given)
        except Exception as error:  # noqa: BLE001 - PyBDSF fails in many ways
            raise InputError(
                f"hetufinder found {image.nsrc} sources, but PyBDSF failed: {error}"
            ) from None
        seconds = middle - began, time.perf_counter() - middle
        (ours, our_mask), (theirs, their_mask) = _products(image, folder), _products(other, folder)
    assert ours is not None
    theirs = ours[:0] if theirs is None else theirs
    geometry = image.findings.image.geometry
    # PyBDSF calls any longitude RA.
    theirs["RA"], theirs["DEC"] = (
        geometry.from_native(theirs["RA"].value, theirs["DEC"].value) if len(theirs) else ([], [])
    )
    union = np.sum(our_mask | their_mask)
    overlap = np.sum(our_mask & their_mask) / union if union else 1.0
    return Comparison(
        image,
        ours,
        theirs,
        _matched(theirs, ours, geometry.beam.major_deg / 2),
        float(overlap),
        seconds,
    )
