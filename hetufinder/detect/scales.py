"""Local averages of a grid of cells on doubling scales, and how significant each average is.

A scale is the half-width of a triangular filter in cells, which is also that filter's FWHM.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.core.jit import kernel

_SAMPLE_CELLS = 20_000  # enough for a median or a percentile
_FADING_COVERAGE = 0.05  # an average over less than this share of its filter fades to zero


def doubling_scales(shape: tuple[int, ...], finest: int) -> list[int]:
    """Return ``finest``, twice that and so on, up to half the longer side of the grid."""
    scales = [finest]
    while 4 * scales[-1] <= max(shape):
        scales.append(2 * scales[-1])
    return scales


def smooth_cells(values: Floats | Flags, scale: int) -> Floats:
    """Return ``values`` under a triangular filter of unit sum. Beyond the grid they count as 0."""
    values = np.ascontiguousarray(values, np.float32)
    return _filter_columns(_filter_columns(values, scale), scale)


def sample_of(values: Floats, wanted: Flags) -> Floats:
    """Return the ``wanted`` values, thinned evenly if the grid is large."""
    step = max(round(math.sqrt(values.size / _SAMPLE_CELLS)), 1)
    sample = values[::step, ::step][wanted[::step, ::step]]
    return sample if len(sample) else values[wanted]


@dataclass(frozen=True)
class LocalAverage:
    """A weighted average of the cells around each cell. Weights run from 0 to about 1."""

    weights: Floats
    scale: int

    @cached_property
    def coverage(self) -> Floats:
        """The share of each filter that falls on cells which count."""
        return np.maximum(smooth_cells(self.weights, self.scale), np.float32(0))

    @property
    def filter_cells(self) -> float:
        """The number of equally weighted cells whose average is as noisy as the filter's."""
        return (3 * self.scale**3 / (2 * self.scale**2 + 1)) ** 2

    @property
    def independent_places(self) -> float:
        """How many filters fit side by side on the cells that count."""
        return max(float(self.weights.sum()) / self.filter_cells, 1.0)

    @property
    def chance_limit(self) -> float:
        """The significance, in sigma, that noise seldom reaches anywhere on the grid."""
        return math.sqrt(2 * math.log(self.independent_places + 20)) + 1.8

    @cached_property
    def precision(self) -> Floats:
        """How many times less noisy each average is than one cell."""
        return np.sqrt(self.coverage * np.float32(self.filter_cells))

    def of(self, values: Floats) -> Floats:
        """Return the weighted average of ``values`` around each cell."""
        total = smooth_cells(self.weights * values, self.scale)
        return total * self._normalisation

    @cached_property
    def _normalisation(self) -> Floats:
        return 1 / np.sqrt(self.coverage**2 + np.float32(_FADING_COVERAGE**2))


def fade_around(places: Flags, scale: int) -> Floats:
    """Return a weight that is 1 on ``places`` and falls to 0 within ``scale`` cells of them."""
    nearness = np.minimum(6 * smooth_cells(places, scale), np.float32(1))
    return np.where(nearness < 1e-4, np.float32(0), np.maximum(nearness, places))


def within_reach(reach: Floats) -> Flags:
    """Return the cells that are nearer to some cell than that cell's ``reach``, in cells."""
    return _spread_reach(np.array(reach, np.float32)) > 0


def depth_inside(regions: Flags) -> Floats:
    """Return the distance of each cell from the nearest one outside ``regions``, in cells."""
    farthest = float(sum(regions.shape))
    return -_spread_reach(np.where(regions, np.float32(-farthest), np.float32(0)))


@kernel
def _filter_columns(values: Floats, scale: int) -> Floats:
    """Filter down the columns, and return the result transposed.

    A triangle is three spikes summed twice, so the cost does not depend on its width.
    """
    rows, columns = values.shape
    result = np.empty((columns, rows), np.float32)
    slope = np.zeros(columns)
    total = np.zeros(columns)
    for y in range(1 - scale, rows):
        for offset, weight in ((scale - 1, 1.0), (-1, -2.0), (-1 - scale, 1.0)):
            if 0 <= y + offset < rows:
                line = values[y + offset]
                for x in range(columns):
                    slope[x] += weight * line[x]
        for x in range(columns):
            total[x] += slope[x]
        if y >= 0:
            for x in range(columns):
                result[x, y] = total[x] / scale**2
    return result


@kernel
def _spread_reach(reach: Floats) -> Floats:
    """Raise each cell, in place, to the greatest of any cell's reach less its distance.

    Two sweeps pass values on between neighbours, which overstates a distance by at most 8%.
    """
    rows, columns = reach.shape
    diagonal = np.float32(math.sqrt(2))
    for step in (1, -1):
        for j in range(rows):
            y = j if step > 0 else rows - 1 - j
            line = reach[y]
            if j:
                before = reach[y - step]
                for x in range(columns):
                    slanting = max(before[max(x - 1, 0)], before[min(x + 1, columns - 1)])
                    line[x] = max(line[x], before[x] - np.float32(1), slanting - diagonal)
            for i in range(1, columns):
                x = i if step > 0 else columns - 1 - i
                line[x] = max(line[x], line[x - step] - np.float32(1))
    return reach
