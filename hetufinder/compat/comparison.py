"""Running PyBDSF beside hetufinder on one image, and how their source lists differ."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from hetufinder.compat.comparison_regions import FinderRun, Regions, shared_regions
from hetufinder.compat.image import Image
from hetufinder.compat.registration import is_registered
from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError, require_extra
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.image import RadioImage

_ANY_FREQUENCY_HZ = 1e9  # PyBDSF needs one, though no flux or position depends on it
_BRIGHT_SIGMA = 10


@dataclass(frozen=True)
class Comparison:
    """The source lists of hetufinder (``ours``) and of PyBDSF (``theirs``) for one image."""

    findings: Findings
    our_run: FinderRun
    their_run: FinderRun

    @property
    def ours(self) -> Table:
        return self.our_run.sources

    @property
    def theirs(self) -> Table:
        return self.their_run.sources

    @cached_property
    def match(self) -> Ints:
        """For each of their sources, ours within half a beam, or -1."""
        return _matched(self.theirs, self.ours, self.findings.image.geometry.beam.major_deg / 2)

    @cached_property
    def regions(self) -> Regions:
        return shared_regions(self.findings, self.our_run, self.their_run, self.match)

    @property
    def island_overlap(self) -> float:
        """The intersection of the two finders' islands over their union."""
        union = np.sum(self.our_run.islands | self.their_run.islands)
        return (
            float(np.sum(self.our_run.islands & self.their_run.islands) / union) if union else 1.0
        )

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
        """Our sources that have no match, and lie where PyBDSF has no source at all."""
        is_alone = self.regions.theirs.sources[self.regions.ours.region] == 0
        return self.ours[is_alone & ~np.isin(np.arange(len(self.ours)), self.match)]

    @property
    def only_theirs(self) -> Table:
        is_alone = self.regions.ours.sources[self.regions.theirs.region] == 0
        return self.theirs[is_alone & (self.match < 0)]

    def figures(self) -> dict[str, Any]:
        """Return the figures of summary.json. A statistic of no sources is None."""
        is_single = self.theirs["S_Code"] != "M"
        bright = np.asarray(is_single & (signal_to_noise(self.theirs) > _BRIGHT_SIGMA))
        matched = int(np.sum(self.match >= 0))
        return {
            "hetufinder_sources": len(self.ours),
            "pybdsf_sources": len(self.theirs),
            "matched": matched,
            "only_hetufinder": len(self.only_ours),
            "only_pybdsf": len(self.only_theirs),
            "split_hetufinder": len(self.ours) - matched - len(self.only_ours),
            "split_pybdsf": len(self.theirs) - matched - len(self.only_theirs),
            "regions": len(self.regions.verdict),
            "regions_that_disagree": int(self.regions.disagree.sum()),
            "bright_single_sources": int(bright.sum()),
            "bright_single_matched": _rounded(np.mean, self.match[bright] >= 0),
            "bright_single_flux_ratio": _rounded(
                np.median, self.flux_ratios[bright[self.match >= 0]]
            ),
            "median_flux_ratio": _rounded(np.median, self.flux_ratios),
            "median_offset_arcsec": _rounded(np.median, np.hypot(*self.offsets_arcsec)),
            "island_overlap": round(self.island_overlap, 4),
            "hetufinder_seconds": round(self.our_run.seconds, 2),
            "pybdsf_seconds": round(self.their_run.seconds, 2),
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


def _source_list(finder: Any, folder: str) -> Table | None:
    """Return either finder's source list, from its file. PyBDSF writes no empty one."""
    path = Path(folder, "srl.fits")
    path.unlink(missing_ok=True)
    is_ours = isinstance(finder, Image)
    finder.write_catalog(outfile=str(path), format="fits", catalog_type="srl", force_output=is_ours)
    return Table.read(path, format="fits", mask_invalid=False) if path.exists() else None


def _plane(finder: Any, kind: str, folder: str) -> Floats:
    path = f"{folder}/{kind}.fits"
    finder.export_image(outfile=path, img_type=kind, clobber=True)
    return fits.getdata(path, memmap=False)[0, 0].astype(np.float32)


def _finder_run(
    finder: Any, sources: Table, seconds: float, image: RadioImage, folder: str
) -> FinderRun:
    peaks = np.asarray(sources["RA_max"]), np.asarray(sources["DEC_max"])
    xy = np.column_stack(image.geometry.to_pixels(*peaks)) if len(sources) else np.empty((0, 2))
    residual = _plane(finder, "gaus_resid", folder) if len(sources) else image.pixels
    return FinderRun(sources, xy, _plane(finder, "island_mask", folder) > 0, residual, seconds)


def _pybdsf_options(pybdsf: Any, ours: Image) -> dict[str, Any]:
    """Return the user's options that PyBDSF has, and what it might not find in the header."""
    image = ours.findings.image
    known = pybdsf.opts.Opts().get_names()
    options = {name: value for name, value in ours.opts.changed().items() if name in known}
    if image.cube.channels == 1:
        options.setdefault("frequency", image.frequency_hz or _ANY_FREQUENCY_HZ)
    if "BMAJ" not in image.origin.header:
        beam = image.geometry.beam
        options.setdefault("beam", (beam.major_deg, beam.minor_deg, beam.pa_deg))
    return options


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
        given = _pybdsf_options(pybdsf, image)
        try:
            their_image = pybdsf.process_image(given.pop("filename"), **given)
        except Exception as error:  # noqa: BLE001 - PyBDSF fails in many ways
            raise InputError(
                f"hetufinder found {image.nsrc} sources, but PyBDSF failed: {error}"
            ) from None
        ended = time.perf_counter()
        findings = image.findings
        ours = _source_list(image, folder)
        assert ours is not None
        theirs = _source_list(their_image, folder)
        if theirs is None:
            theirs = ours[:0]
        else:  # PyBDSF calls any longitude RA, even a Galactic one
            for ra, dec in (("RA", "DEC"), ("RA_max", "DEC_max")):
                native = theirs[ra].value, theirs[dec].value
                theirs[ra], theirs[dec] = findings.image.geometry.from_native(*native)
        return Comparison(
            findings,
            _finder_run(image, ours, middle - began, findings.image, folder),
            _finder_run(their_image, theirs, ended - middle, findings.image, folder),
        )
