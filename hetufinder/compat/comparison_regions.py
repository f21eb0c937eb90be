"""Regions of emission, in which two finders' fluxes can be compared however each splits them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.detect.background import Noise
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.flood import connected
from hetufinder.sky.pixel_sets import PixelSets

_SAME_FLUX_SHARE = 0.1
_SAME_FLUX_SIGMA = 3

FLUX_DIFFERS = "flux differs"
ONLY_OURS = "only hetufinder"
ONLY_THEIRS = "only PyBDSF"
SPLIT = "split differently"
AGREE = "agree"
VERDICTS = {
    FLUX_DIFFERS: f"Both have sources here, and their sums differ by over {_SAME_FLUX_SHARE:.0%} "
    f"and over {_SAME_FLUX_SIGMA} sigma.",
    ONLY_OURS: "PyBDSF has no source here.",
    ONLY_THEIRS: "hetufinder has no source here.",
    SPLIT: "The sums agree, but some source has no counterpart within half a beam.",
    AGREE: "The sums agree, and the sources match one to one.",
}


class FinderRun(NamedTuple):
    """What one finder made of the image."""

    sources: Table  # its source list
    xy: Floats  # (n, 2) the peak of each source
    islands: Flags  # a plane
    residual: Floats  # the image without its Gaussians
    seconds: float


class Share(NamedTuple):
    """One finder's sources among the regions."""

    region: Ints  # of each source
    sources: Ints  # how many are in each region
    flux_jy: Floats  # of each region


@dataclass(frozen=True)
class Regions:
    """The islands of two finders, joined where they overlap or touch. Each holds a source."""

    pixels: PixelSets
    noise: Noise
    ours: Share
    theirs: Share
    verdict: Array
    xy: Floats  # (n, 2) the brightest pixel
    peak_sigma: Floats

    @property
    def difference_jy(self) -> Floats:
        return self.ours.flux_jy - self.theirs.flux_jy

    @property
    def disagree(self) -> Flags:
        """Whether the finders give a region different fluxes, or only one gives it any."""
        return ~np.isin(self.verdict, [SPLIT, AGREE])


def _shared_out(pixels: PixelSets, run: FinderRun) -> Share:
    region = np.empty(0, int)
    if len(run.sources):
        region, _ = pixels.nearest(*np.rint(run.xy.T).astype(int))
    flux_jy = np.bincount(region, np.asarray(run.sources["Total_flux"]), len(pixels))
    return Share(region, np.bincount(region, minlength=len(pixels)), flux_jy.astype(float))


def _judged(
    findings: Findings, pixels: PixelSets, ours: FinderRun, theirs: FinderRun, match: Ints
) -> Regions:
    our_share = _shared_out(pixels, ours)
    their_share = _shared_out(pixels, theirs)
    noise = findings.background.average_over(pixels)
    beams = np.maximum(pixels.areas / findings.image.geometry.beam_area_px, 1)
    larger_jy = np.maximum(our_share.flux_jy, their_share.flux_jy)
    noise_jy = noise.rms * np.sqrt(beams)
    tolerance_jy = np.maximum(_SAME_FLUX_SHARE * larger_jy, _SAME_FLUX_SIGMA * noise_jy)
    matched = np.bincount(their_share.region[match >= 0], minlength=len(pixels))
    cases = {
        ONLY_OURS: their_share.sources == 0,
        ONLY_THEIRS: our_share.sources == 0,
        FLUX_DIFFERS: np.abs(our_share.flux_jy - their_share.flux_jy) > tolerance_jy,
        SPLIT: matched < np.maximum(our_share.sources, their_share.sources),
    }
    verdict = np.select(list(cases.values()), list(cases), AGREE)
    values = np.nan_to_num(pixels.values(findings.image.pixels))
    peaks = pixels.peaks(values)
    xy = np.column_stack([pixels.x[peaks], pixels.y[peaks]]).astype(float)
    peak_sigma = (values[peaks] - noise.mean) / noise.rms
    return Regions(pixels, noise, our_share, their_share, verdict, xy, peak_sigma)


def shared_regions(findings: Findings, ours: FinderRun, theirs: FinderRun, match: Ints) -> Regions:
    """Return the regions: those that disagree first, and then by their difference in flux.

    ``match`` has our row for each of their sources, or -1.
    """
    covered = (ours.islands | theirs.islands).astype(np.float32)
    every = _judged(findings, connected(covered, edge=0.5, peak=0.5), ours, theirs, match)
    has_source = every.ours.sources + every.theirs.sources > 0
    order = np.lexsort([-np.abs(every.difference_jy), ~every.disagree, ~has_source])
    kept = every.pixels.select(has_source)
    rank = np.argsort(order)[has_source]
    pixels = PixelSets.from_labels(kept.size, kept.index, rank[kept.ids])
    return _judged(findings, pixels, ours, theirs, match)
