"""Clouds: wide islands together with their faint wings, and the small islands that lie in those.

Much of a wide source's flux can lie below ``thresh_isl``, and noise lifts bits of it into islands
of their own. So a cloud is fitted as a whole. It also has a margin of empty sky, without which
nothing would stop a Gaussian from spilling over a sharp edge.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.detect.background import Background
from hetufinder.detect.cells import CellGrid
from hetufinder.detect.emission import FINEST_SCALE, find_faint_emission, with_margin
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.detect.scales import LocalAverage
from hetufinder.sky.flood import connected
from hetufinder.sky.pixel_sets import PixelSets

WIDE_BEAMS = 15.0  # the least area of a wide island
PLATEAU_SIGMA = 1.5  # on smooth emission this bright, noise alone makes islands
_WING_REACH = 4.0  # how far wings are followed, in the local radius of the island
_BRIGHT_SIGMA = 4.0


@dataclass(frozen=True)
class Clouds:
    """The pixels of each cloud, and the noise on the scales that were searched for wings."""

    segments: PixelSets
    is_wide: Flags  # for each island
    scales_px: Floats  # the FWHMs of the filters that were searched
    noise_excess: Floats  # under each filter, in units of the noise that the beam implies


def find_clouds(estimator: NoiseEstimator, background: Background, islands: PixelSets) -> Clouds:
    """Return the clouds of an image. No island lies in more than one."""
    cells = estimator.cells
    grid = cells.grid
    centres = np.ix_(np.rint(grid.y).astype(int), np.rint(grid.x).astype(int))
    mean = background.mean[centres]
    rms = background.rms[centres]
    in_islands = grid.holding(islands.x, islands.y)
    is_faint = (cells.highest < mean + _BRIGHT_SIGMA * rms) & ~in_islands
    weights = np.where(is_faint, cells.coverage, np.float32(0))
    snr = np.where(is_faint, (cells.mean - mean) / rms, np.float32(0))
    faint = find_faint_emission(snr, weights, grid, is_levelled=True)

    is_wide = islands.areas > WIDE_BEAMS * grid.beam_area_px
    wide = islands.select(is_wide)
    plateaus = faint.cells & (LocalAverage(weights, FINEST_SCALE).of(snr) > PLATEAU_SIGMA)
    cores = grid.holding(wide.x, wide.y) | _joined_to(plateaus, plateaus & in_islands)
    if cores.any():
        wings = faint.cells & with_margin(cores | plateaus, _WING_REACH, least_cells=2)
        covered = with_margin(_joined_to(wings, cores), least_cells=1)
        # An island that a cloud touches is taken whole, so that none is cut in two.
        touched = islands.reduce(
            np.logical_or, covered[grid.row_of(islands.y), grid.column_of(islands.x)]
        )
        members = islands.select(touched)
        regions = _joined_regions(covered | grid.holding(members.x, members.y), cores)
    else:
        regions = PixelSets.from_labels(grid.shape, np.zeros(0, int), np.zeros(0, int))
    scales = FINEST_SCALE * 2.0 ** np.arange(len(faint.noise_excess))
    return Clouds(
        _in_pixels(regions, grid, estimator.image.pixels, background.rms),
        is_wide,
        scales * math.sqrt(grid.area_px),
        np.array(faint.noise_excess),
    )


def _joined_regions(cells: Flags, seeds: Flags) -> PixelSets:
    """Return the connected regions of ``cells`` and ``seeds`` that hold a seed."""
    return connected(np.where(seeds, np.float32(2), cells), edge=0.5, peak=1.5)


def _joined_to(cells: Flags, seeds: Flags) -> Flags:
    """Return the ``seeds``, and those ``cells`` that are connected to one."""
    return _joined_regions(cells, seeds).covered()


def _in_pixels(regions: PixelSets, grid: CellGrid, pixels: Floats, rms: Floats) -> PixelSets:
    """Return the measured pixels of regions of cells."""
    labels = regions.labels()
    row_edges = np.append(grid.rows[:, 0], grid.rows[-1, 1])
    column_edges = np.append(grid.columns[:, 0], grid.columns[-1, 1])
    indices = []
    for n, (left, bottom, right, top) in enumerate(regions.boxes):
        y = np.arange(row_edges[bottom], row_edges[top])
        x = np.arange(column_edges[left], column_edges[right])
        box = np.s_[y[0] : y[-1] + 1, x[0] : x[-1] + 1]
        own = (labels[bottom:top, left:right] == n).take(grid.row_of(y) - bottom, axis=0)
        own = own.take(grid.column_of(x) - left, axis=1) & ~np.isnan(pixels[box] + rms[box])
        indices.append((y[:, None] * pixels.shape[1] + x)[own])
    starts = np.cumsum([0, *map(len, indices)])
    return PixelSets(pixels.shape, np.concatenate([np.zeros(0, int), *indices]), starts)
