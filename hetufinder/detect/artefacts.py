"""Raising the rms where calibration errors and sidelobes make the image locally noisy.

Artefacts have both signs, and sources have only one. So the evidence is how far the lowest pixel of
each cell lies below the mean, which no source can add to.
"""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.detect.cells import Cells
from hetufinder.detect.masked import CellMaps
from hetufinder.detect.scales import LocalAverage, fade_around, sample_of, within_reach

_SCALES = (8, 4, 2)  # in cells
_BRIGHT_SIGMA = 50.0  # artefacts reach a few percent of their source's peak
_FARTHEST_CELLS = 25.0
_MOST_POWER = 5.0  # that one cell counts for as evidence: a lone negative peak is no patch of noise
_STEEP = 0.06  # change of the rms from cell to cell, as where a smooth map blurs a mosaic's seam
_SKEW = 1.5  # the power of noise has a longer tail than a normal distribution
_RIM_CELLS = 2.5  # the noise often soars at the rim of a mosaic
_SUSPECT_LIMIT_SIGMA = 2.5  # near a bright source, a rim or a seam, less evidence is asked for


def artefact_factor(cells: Cells, maps: CellMaps) -> Floats:
    """Return how many times noisier each cell is than ``maps.rms`` says; 1 for most cells."""
    depth = (maps.level - cells.lowest) / maps.rms
    weights = np.where(depth > 0, cells.coverage, np.float32(0))
    usual = sample_of(depth, maps.empty) ** 2
    power = np.where(weights > 0, depth**2 / usual.mean(), np.float32(0))
    cell_error = usual.std() / usual.mean()

    # Sidelobes fade about as the square of the distance.
    peak_sigma = np.maximum((cells.highest - maps.mean) / maps.rms, 0)
    reach = np.minimum(3 * np.sqrt(peak_sigma / _BRIGHT_SIGMA), _FARTHEST_CELLS)
    reach[peak_sigma < _BRIGHT_SIGMA] = 0
    is_edge = (cells.coverage == 0) | _is_steep(maps.rms)
    reach[is_edge] = np.maximum(reach[is_edge], _RIM_CELLS)
    is_suspect = within_reach(reach)

    factor = np.ones(depth.shape, np.float32)
    for scale in _SCALES:
        average = LocalAverage(weights, scale)
        evidence = np.sqrt(np.abs(average.of(np.minimum(power, _MOST_POWER))))
        significance = 2 * (evidence - 1) * average.precision / cell_error
        limit = np.where(is_suspect, _SUSPECT_LIMIT_SIGMA, _SKEW * average.chance_limit)
        noisy = significance > limit
        if noisy.any():
            local_factor = np.sqrt(np.abs(average.of(power)))
            factor = np.maximum(factor, 1 + fade_around(noisy, scale) * (local_factor - 1))
    return factor


def _is_steep(rms: Floats) -> Flags:
    """Return the cells where the rms changes by more than ``_STEEP`` of itself per cell."""
    padded = np.pad(rms, 1, mode="edge")
    change = np.hypot(padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2])
    return change > 2 * _STEEP * rms
