"""Faint, wide emission on the grid of cells: what shows only once the image is smoothed.

The background leaves it out, and the fit follows the wings of wide sources into it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.detect.cells import CellGrid
from hetufinder.detect.scales import (
    LocalAverage,
    depth_inside,
    doubling_scales,
    sample_of,
    within_reach,
)
from hetufinder.sky.flood import connected

FINEST_SCALE = 2
_PEAK_SIGMA = 4.2  # of the smoothed image
_EDGE_SIGMA = 1.5
_MARGIN = 0.3  # about a region, in its own radius


@dataclass(frozen=True)
class FaintEmission:
    """The cells that hold faint emission, and the noise on each scale that was searched."""

    cells: Flags
    # For each scale from the finest, how many times noisier the smoothed image is than noise of
    # the beam's scale would be. Sidelobes, ripples and confusion average down slowly.
    noise_excess: list[float]


def find_faint_emission(
    snr: Floats, weights: Floats, grid: CellGrid, *, is_levelled: bool = False
) -> FaintEmission:
    """Return the cells whose surroundings stand clearly above the rest of the image.

    ``snr`` is each cell's mean in units of the rms. ``weights`` are 0 for cells that hold a bright
    pixel, or smoothing would spread their flux over empty sky. For the same reason, what one scale
    finds is left out of the coarser ones. Empty sky is at zero if ``is_levelled``, and else at the
    median.
    """
    found = np.zeros(snr.shape, bool)
    noise_excess = []
    for scale in doubling_scales(snr.shape, FINEST_SCALE):
        average = LocalAverage(np.where(found, np.float32(0), weights), scale)
        counted = average.weights > 0
        if not counted.any():
            break
        smoothed = average.of(snr)
        if not is_levelled:
            smoothed -= np.median(sample_of(smoothed, counted))
        significance = smoothed * average.precision / np.float32(grid.sampling_error)
        # The negative side holds no emission, so it shows the noise of this scale.
        excess = max(-float(np.quantile(sample_of(significance, counted), 0.1587)), 1.0)
        if significance.max() > _PEAK_SIGMA * excess:
            regions = connected(significance, edge=_EDGE_SIGMA * excess, peak=_PEAK_SIGMA * excess)
            found |= regions.covered()
        noise_excess.append(excess)
    return FaintEmission(found, noise_excess)


def with_margin(regions: Flags, share: float = _MARGIN, *, least_cells: int = 0) -> Flags:
    """Return ``regions`` grown by ``least_cells``, and by ``share`` of their local radius."""
    depth = depth_inside(regions)
    margin = share * np.maximum(depth - 1, 0) + 1.5 * least_cells
    return within_reach(np.where(regions, depth + margin - 0.5, 0))
