"""Sigma clipping of boxes that are blocks of sorted cells.

A box is clipped about its mean, which is cheap. A box that is still skewed then holds emission, and
is clipped further about its median.

Three arrays describe the box that is being clipped. ``kept`` has, for each cell, its place in the
grid and the range of its sorted values that are left. ``ends`` has the lowest and highest of those
values. ``sums`` has the count of all values left, and the sums of their first three powers.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel, subkernel

_MAX_CLIPS = 200
_MAX_SKEWNESS = 0.15
_NEWTON_TOLERANCE = 1e-3  # share of the values; this near the median, one more step is enough
_NEWTON_STEPS = 4
_HALVINGS = 16  # of the two sigmas about the mean within which the median lies
_CROWDED_SIGMA = 0.3  # if the mean and median are further apart, the median stands for the mode
_ROW, _COLUMN, _FIRST, _STOP = range(4)  # the columns of ``kept``
_LOW, _HIGH = range(2)  # the columns of ``ends``
# The entries of a cell's ``totals``. The first four are also those of ``sums``.
_COUNT, _SUM, _SQUARES, _CUBES, _LOWEST, _HIGHEST = range(6)
_NODE_COUNT, _NODE_LEVEL, _NODE_RMS = range(3)  # the entries of a box's result


@subkernel
def _add_powers(values: Floats, sums: Floats) -> None:
    """Add the count of ``values``, and the sums of their first three powers, to ``sums``."""
    total = squares = cubes = 0.0
    for n in range(len(values)):
        value = np.float64(values[n])
        total += value
        squares += value * value
        cubes += value * value * value
    sums[_COUNT] += len(values)
    sums[_SUM] += total
    sums[_SQUARES] += squares
    sums[_CUBES] += cubes


@kernel
def total_cells(cells: Floats, totals: Floats) -> None:
    """Fill ``totals`` with the count, sums of powers, lowest and highest of each sorted cell."""
    totals.fill(0.0)
    for j in range(cells.shape[0]):
        for i in range(cells.shape[1]):
            count = cells.shape[2]
            while count and cells[j, i, count - 1] == np.inf:
                count -= 1
            _add_powers(cells[j, i, :count], totals[j, i])
            totals[j, i, _LOWEST] = cells[j, i, 0]
            totals[j, i, _HIGHEST] = cells[j, i, count - 1] if count else -np.inf


@subkernel
def _median(
    cells: Floats, splits: Ints, kept: Ints, count: float, mean: float, sigma: float
) -> float:
    """Return the median of the values that are left in a box.

    The search takes Newton steps, as for a normal distribution, and bisects if those fail.
    ``splits`` is where each cell was last cut, for any box. The next cut is seldom far from there.
    """
    median = mean
    low = mean - sigma
    high = mean + sigma
    for attempt in range(_NEWTON_STEPS + _HALVINGS):
        missing_below = count / 2
        for n in range(len(kept)):
            j = kept[n, _ROW]
            i = kept[n, _COLUMN]
            first = kept[n, _FIRST]
            stop = kept[n, _STOP]
            cut = min(max(splits[j, i], first), stop)
            while cut < stop and cells[j, i, cut] < median:
                cut += 1
            while cut > first and cells[j, i, cut - 1] >= median:
                cut -= 1
            splits[j, i] = cut
            missing_below -= cut - first
        if missing_below > 0:
            low = median
        else:
            high = median
        guess = median + missing_below / count * sigma * math.sqrt(2 * math.pi)
        if abs(missing_below) <= max(_NEWTON_TOLERANCE * count, 0.5):
            return guess
        trusts_newton = attempt < _NEWTON_STEPS and low < guess < high
        median = guess if trusts_newton else (low + high) / 2
    return median


@subkernel
def _drop_outliers(
    cells: Floats, kept: Ints, ends: Floats, sums: Floats, low: float, high: float
) -> bool:
    """Drop the values outside ``low`` to ``high`` from each cell. Return whether there were any."""
    count = sums[_COUNT]
    total = sums[_SUM]
    squares = sums[_SQUARES]
    cubes = sums[_CUBES]
    for n in range(len(kept)):
        while ends[n, _LOW] < low or ends[n, _HIGH] > high:
            if ends[n, _LOW] < low:
                value = ends[n, _LOW]
                kept[n, _FIRST] += 1
            else:
                value = ends[n, _HIGH]
                kept[n, _STOP] -= 1
            count -= 1
            total -= value
            squares -= value * value
            cubes -= value * value * value
            j = kept[n, _ROW]
            i = kept[n, _COLUMN]
            has_values = kept[n, _FIRST] < kept[n, _STOP]
            ends[n, _LOW] = cells[j, i, kept[n, _FIRST]] if has_values else np.inf
            ends[n, _HIGH] = cells[j, i, kept[n, _STOP] - 1] if has_values else -np.inf
    dropped = count < sums[_COUNT]
    sums[_COUNT] = count
    sums[_SUM] = total
    sums[_SQUARES] = squares
    sums[_CUBES] = cubes
    return dropped


@subkernel
def _clip(
    cells: Floats, splits: Ints, kept: Ints, ends: Floats, sums: Floats, kappa: float
) -> tuple[float, float]:
    """Clip a box until no value goes; return its mean and sigma. Sigma is 0 without noise."""
    squares_when_summed = sums[_SQUARES]
    is_skewed = False
    mean = 0.0
    sigma = 0.0
    for _ in range(_MAX_CLIPS):
        # Subtracting a very bright source loses precision, so the sums are then made again.
        if sums[_SQUARES] < 1e-6 * squares_when_summed:
            sums.fill(0.0)
            for row in kept:
                _add_powers(cells[row[_ROW], row[_COLUMN], row[_FIRST] : row[_STOP]], sums)
            squares_when_summed = sums[_SQUARES]
        mean = sums[_SUM] / sums[_COUNT]
        variance = sums[_SQUARES] / sums[_COUNT] - mean * mean
        if not variance > 1e-13 * mean * mean:
            return mean, 0.0
        sigma = math.sqrt(variance)
        centre = _median(cells, splits, kept, sums[_COUNT], mean, sigma) if is_skewed else mean
        limit = kappa * sigma
        if not _drop_outliers(cells, kept, ends, sums, centre - limit, centre + limit):
            third_moment = sums[_CUBES] / sums[_COUNT] - mean * (3 * variance + mean * mean)
            if is_skewed or abs(third_moment) < _MAX_SKEWNESS * variance * sigma:
                break
            is_skewed = True
    return mean, sigma


@kernel
def clip_boxes(
    cells: Floats,
    totals: Floats,
    rows: Ints,
    columns: Ints,
    kappa: float,
    with_mode: bool,
    nodes: Floats,
) -> None:
    """Fill ``nodes`` with the pixel count, background level and rms of each box.

    A box whose count is 0 on entry is skipped. With ``with_mode`` the level is the mode, estimated
    as 2.5 median - 1.5 mean, since faint sources lift the mean.
    """
    kept_share = math.erf(kappa / math.sqrt(2))
    kept_variance = 1 - kappa * math.sqrt(2 / math.pi) * math.exp(-0.5 * kappa**2) / kept_share
    max_cells = 0
    for j in range(len(rows)):
        for i in range(len(columns)):
            max_cells = max(max_cells, (rows[j, 1] - rows[j, 0]) * (columns[i, 1] - columns[i, 0]))
    kept = np.empty((max_cells, 4), np.int64)
    ends = np.empty((max_cells, 2))
    sums = np.empty(4)
    splits = np.empty((cells.shape[0], cells.shape[1]), np.int64)
    for j in range(rows[0, 0], rows[-1, 1]):
        for i in range(cells.shape[1]):
            splits[j, i] = totals[j, i, _COUNT] / 2
    for box_row in range(len(rows)):
        for box_column in range(len(columns)):
            if not nodes[box_row, box_column, _NODE_COUNT]:
                continue
            sums.fill(0.0)
            n = 0
            for j in range(rows[box_row, 0], rows[box_row, 1]):
                for i in range(columns[box_column, 0], columns[box_column, 1]):
                    kept[n, _ROW] = j
                    kept[n, _COLUMN] = i
                    kept[n, _FIRST] = 0
                    kept[n, _STOP] = totals[j, i, _COUNT]
                    ends[n, _LOW] = totals[j, i, _LOWEST]
                    ends[n, _HIGH] = totals[j, i, _HIGHEST]
                    for power in range(4):
                        sums[power] += totals[j, i, power]
                    n += 1
            nodes[box_row, box_column, _NODE_COUNT] = sums[_COUNT]
            level, sigma = _clip(cells, splits, kept[:n], ends, sums, kappa)
            if with_mode and sigma:
                median = _median(cells, splits, kept[:n], sums[_COUNT], level, sigma)
                excess = level - median
                is_crowded = abs(excess) >= _CROWDED_SIGMA * sigma
                level -= excess if is_crowded else 2.5 * excess
            nodes[box_row, box_column, _NODE_LEVEL] = level
            nodes[box_row, box_column, _NODE_RMS] = sigma / math.sqrt(kept_variance)
