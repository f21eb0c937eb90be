"""The noise of an image that was blanked below some level, and so has no empty sky left.

Noise is smooth over the beam, so a pixel beside a blank lies only a little above the cut. How far
above depends on the rms, and can be worked out from the correlation of neighbouring pixels.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.planes import map_planes

_HIGHEST_CUT_SIGMA = 3.0  # above it the edges are those of sources, and no longer of noise


def rms_from_cut_edges(pixels: Floats, beam_px: Floats, cut_level: float) -> float:
    """Return the rms in Jy/beam of an image whose pixels below ``cut_level`` are blank."""
    xx, xy, yy = beam_px
    by_axis = []
    for lines, variance in ((pixels, yy), (pixels.T, xx)):
        is_cut = ~(lines >= cut_level)
        before = lines[:, :-1][is_cut[:, 1:] & ~is_cut[:, :-1]]
        after = lines[:, 1:][is_cut[:, :-1] & ~is_cut[:, 1:]]
        edge = np.append(before, after)
        if not len(edge):
            continue
        excess = float(np.median(edge)) - cut_level
        correlation = math.exp(-0.5 * variance / (xx * yy - xy**2))
        rms = excess / _median_excess_sigma(0.0, correlation)
        if rms > 0:
            for _ in range(8):  # the cut in sigma depends on the rms, so iterate
                cut_sigma = min(cut_level / rms, _HIGHEST_CUT_SIGMA)
                rms = excess / _median_excess_sigma(cut_sigma, correlation)
        by_axis.append(rms)
    return float(np.mean(by_axis))


def fill_cut_pixels(pixels: Floats, cut_level: float, rms: Floats) -> Floats:
    """Return the image with its blanks set to the mean of noise that is below the cut.

    What is left of the noise would otherwise pass for a faint plateau over the whole image.
    """
    noise = NormalDist(0, float(np.nanmedian(rms[::16, ::16])))
    mean_below = -noise.variance * noise.pdf(cut_level) / noise.cdf(cut_level)
    return map_planes(lambda band: np.nan_to_num(band, nan=mean_below), pixels)


def _median_excess_sigma(cut_sigma: float, correlation: float) -> float:
    """Return the median height above the cut of a noise pixel whose neighbour is below it."""
    step_sigma = math.sqrt(1 - correlation**2)
    edges = np.linspace(0, 4 * step_sigma, 201)
    values = cut_sigma + (edges[1:] + edges[:-1]) / 2
    neighbour_is_cut = [NormalDist(correlation * one, step_sigma).cdf(cut_sigma) for one in values]
    cumulative = np.append(0, np.cumsum(np.exp(-(values**2) / 2) * neighbour_is_cut))
    return float(np.interp(cumulative[-1] / 2, cumulative, edges))
