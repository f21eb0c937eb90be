"""An image's own source counts, which say how often a neighbour is there by chance."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.detect.background import Background
from hetufinder.sky.image import RadioImage

TYPICAL_PER_BEAM = 1 / 300  # only the zero point of the logarithm of a density
_SAMPLES_A_SIDE = 64  # of the rms map
_DETECTION_SIGMA = 5.0
_LEAST_AREA_FRACTION = 0.05  # so that one island in a quiet corner does not stand for hundreds
# A small cutout says little of its sky, so every count starts from FIRST's: half a source in
# this many beams.
_PRIOR_COUNT = 0.5
_PRIOR_BEAMS = 2000.0


def _sampled_rms(image: RadioImage, background: Background) -> tuple[Floats, float]:
    """Return a sorted sample of the rms map, and the area in beams that is not blank."""
    pixels = image.pixels[image.valid_box]
    step = max(min(pixels.shape) // _SAMPLES_A_SIDE, 1)
    rms = background.rms[image.valid_box][::step, ::step]
    is_measured = ~np.isnan(pixels[::step, ::step] + rms)
    area_beams = is_measured.mean() * pixels.size / image.geometry.beam_area_px
    return np.sort(rms[is_measured]), max(float(area_beams), 1.0)


def brighter_per_beam(
    image: RadioImage, background: Background, flux: Floats, peak: Floats, island: Ints
) -> Floats:
    """Return, for each source, the number per beam of other islands that are at least as bright.

    An island is counted over the area in which the noise is low enough to show it. The two islands
    of the pair that is being judged are left out.
    """
    rms, area_beams = _sampled_rms(image, background)
    island_flux = np.bincount(island, flux)
    island_peak = np.zeros(len(island_flux))
    np.maximum.at(island_peak, island, peak)
    visible_fraction = np.searchsorted(rms, island_peak / _DETECTION_SIGMA) / max(len(rms), 1)
    visible_beams = area_beams * np.maximum(visible_fraction, _LEAST_AREA_FRACTION)

    brightest_first = np.argsort(-island_flux, kind="stable")
    cumulative = np.cumsum(1 / visible_beams[brightest_first])
    rank = np.maximum(np.searchsorted(-island_flux[brightest_first], -flux, side="right"), 1)
    others = cumulative[rank - 1] * np.maximum(rank - 2, 0) / rank
    return others + _PRIOR_COUNT / (area_beams + _PRIOR_BEAMS)
