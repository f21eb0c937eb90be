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
    """The source lists of hetufinder (``ours``) and of PyBDSF (``theirs``) for one image."""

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
        """(2, n) offsets of the matched sources, east and north of PyBDSF's positions."""
        ours, theirs = map(_sky_positions, self.pairs)
        return np.array([offset.arcsec for offset in theirs.spherical_offsets_to(ours)])

    @property
    def only_ours(self) -> Table:
        return self.ours[~np.isin(np.arange(len(self.ours)), self.match)]

    @property
    def only_theirs(self) -> Table:
        return self.theirs[self.match < 0]

    def figures(self) -> dict[str, Any]:
        """Return the figures of summary.json. A statistic of no sources is None."""
        is_single = self.theirs["S_Code"] != "M"
        bright = np.asarray(is_single & (signal_to_noise(self.theirs) > _BRIGHT_SIGMA))
        hetufinder_seconds, pybdsf_seconds = self.seconds
        return {
            "hetufinder_sources": len(self.ours),
            "pybdsf_sources": len(self.theirs),
            "matched": int(np.sum(self.match >= 0)),
            "only_hetufinder": len(self.only_ours),
            "only_pybdsf": len(self.only_theirs),
            "bright_single_sources": int(bright.sum()),
            "bright_single_matched": _rounded(np.mean, self.match[bright] >= 0),
            "bright_single_flux_ratio": _rounded(
                np.median, self.flux_ratios[bright[self.match >= 0]]
            ),
            "median_flux_ratio": _rounded(np.median, self.flux_ratios),
            "median_offset_arcsec": _rounded(np.median, np.hypot(*self.offsets_arcsec)),
            "island_overlap": round(self.island_overlap, 4),
            "hetufinder_seconds": round(hetufinder_seconds, 2),
            "pybdsf_seconds": round(pybdsf_seconds, 2),
        }


def _rounded(statistic: Any, values: Floats) -> float | None:
    return round(float(statistic(values)), 4) if len(values) else None


def signal_to_noise(table: Table) -> Floats:
    return np.asarray(table["Peak_flux"] / table["Isl_rms"])


def _sky_positions(table: Table) -> SkyCoord:
    return SkyCoord(np.asarray(table["RA"]), np.asarray(table["DEC"]), unit="deg")


def _matched(theirs: Table, ours: Table, radius_deg: float) -> Ints:
    """Return our row for each of their sources, or -1. Of rivals for a row, the nearest wins."""
    match = np.full(len(theirs), -1)
    if len(theirs) and len(ours):
        nearest, distance, _ = _sky_positions(theirs).match_to_catalog_sky(_sky_positions(ours))
        close = np.argsort(distance.deg)[: np.sum(distance.deg < radius_deg)]
        winners = close[np.unique(nearest[close], return_index=True)[1]]
        match[winners] = nearest[winners]
    return match


def _products(image: Any, folder: str) -> tuple[Table | None, Flags]:
    """Return either finder's source list and island mask, read from the files that it writes."""
    sources_file = f"{folder}/srl.fits"
    mask_file = f"{folder}/mask.fits"
    Path(sources_file).unlink(missing_ok=True)
    is_ours = isinstance(image, Image)
    image.write_catalog(
        outfile=sources_file, format="fits", catalog_type="srl", force_output=is_ours
    )
    image.export_image(outfile=mask_file, img_type="island_mask", clobber=True)
    mask = fits.getdata(mask_file, memmap=False)[0, 0] > 0
    if not Path(sources_file).exists():
        return None, mask
    return Table.read(sources_file, format="fits", mask_invalid=False), mask


def _import_pybdsf() -> Any:
    if is_registered():
        raise InputError(
            "compare needs the real PyBDSF, but hetufinder is registered under its name."
        )
    with require_extra("compare needs PyBDSF", "bdsf"):
        import bdsf
    return bdsf


def compare_finders(values: Mapping[str, Any]) -> Comparison:
    """Run both finders with these options. The times are of ``process_image``, without imports."""
    # PyBDSF changes numpy's handling of errors for the whole process; errstate puts it back.
    with np.errstate():
        pybdsf = _import_pybdsf()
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
            their_image = pybdsf.process_image(given.pop("filename"), **given)
        except Exception as error:  # noqa: BLE001 - PyBDSF fails in many ways
            raise InputError(
                f"hetufinder found {image.nsrc} sources, but PyBDSF failed: {error}"
            ) from None
        seconds = middle - began, time.perf_counter() - middle
        ours, our_mask = _products(image, folder)
        theirs, their_mask = _products(their_image, folder)
    assert ours is not None
    theirs = ours[:0] if theirs is None else theirs
    geometry = image.findings.image.geometry
    if len(theirs):  # PyBDSF calls any longitude RA, even a Galactic one
        theirs["RA"], theirs["DEC"] = geometry.from_native(theirs["RA"].value, theirs["DEC"].value)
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
