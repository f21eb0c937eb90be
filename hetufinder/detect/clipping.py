"""Sigma clipping of boxes that are blocks of sorted cells.

A box is clipped about its mean, which is cheap. One that is still skewed then holds emission, and
is clipped further about its median.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel, subkernel

_MAX_CLIPS = 200
_SKEWED = 0.15
_NEAR_ENOUGH = 1e-3  # of the values: from there, one step of Newton's reaches the median
_NEWTON_STEPS = 4
_HALVINGS = 16  # of the two sigmas about the mean within which the median lies
_CROWDED = 0.3  # sigmas between mean and median, past which no mode can be told
_ROW, _COLUMN, _FIRST, _STOP = range(4)


@subkernel
def _add_powers(values: Floats, sums: Floats) -> None:
    first = second = third = 0.0
    for n in range(len(values)):
        value = np.float64(values[n])
        first, second, third = first + value, second + value * value, third + value * value * value
    sums[0], sums[1] = sums[0] + len(values), sums[1] + first
    sums[2], sums[3] = sums[2] + second, sums[3] + third


@kernel
def total_cells(cells: Floats, totals: Floats) -> None:
    """The sums of powers 0 to 3, and the least and greatest, of each sorted cell."""
    totals.fill(0.0)
    for j in range(cells.shape[0]):
        for i in range(cells.shape[1]):
            count = cells.shape[2]
            while count and cells[j, i, count - 1] == np.inf:
                count -= 1
            _add_powers(cells[j, i, :count], totals[j, i])
            totals[j, i, 4] = cells[j, i, 0]
            totals[j, i, 5] = cells[j, i, count - 1] if count else -np.inf


@subkernel
def _median(
    cells: Floats, splits: Ints, kept: Ints, count: float, mean: float, sigma: float
) -> float:
    """By Newton's method for a Gaussian, and by bisection if that fails.

    ``splits`` is where each cell was last cut, for any box. The next cut is seldom far from there.
    """
    median, low, high = mean, mean - sigma, mean + sigma
    for attempt in range(_NEWTON_STEPS + _HALVINGS):
        lacking = count / 2
        for n in range(len(kept)):
            j, i, first, stop = kept[n, _ROW], kept[n, _COLUMN], kept[n, _FIRST], kept[n, _STOP]
            at = min(max(splits[j, i], first), stop)
            while at < stop and cells[j, i, at] < median:
                at += 1
            while at > first and cells[j, i, at - 1] >= median:
                at -= 1
            splits[j, i] = at
            lacking -= at - first
        low, high = (median, high) if lacking > 0 else (low, median)
        guess = median + lacking / count * sigma * math.sqrt(2 * math.pi)
        if abs(lacking) <= max(_NEAR_ENOUGH * count, 0.5):
            return guess
        median = guess if attempt < _NEWTON_STEPS and low < guess < high else (low + high) / 2
    return median


@subkernel
def _drop(cells: Floats, kept: Ints, ends: Floats, sums: Floats, low: float, high: float) -> bool:
    """Walk in from the ends of each cell. Returns whether any value went."""
    count, first, second, third = sums[0], sums[1], sums[2], sums[3]
    for n in range(len(kept)):
        while ends[n, 0] < low or ends[n, 1] > high:
            if ends[n, 0] < low:
                value, kept[n, _FIRST] = ends[n, 0], kept[n, _FIRST] + 1
            else:
                value, kept[n, _STOP] = ends[n, 1], kept[n, _STOP] - 1
            count, first = count - 1, first - value
            second, third = second - value * value, third - value * value * value
            j, i, left = kept[n, _ROW], kept[n, _COLUMN], kept[n, _FIRST] < kept[n, _STOP]
            ends[n, 0] = cells[j, i, kept[n, _FIRST]] if left else np.inf
            ends[n, 1] = cells[j, i, kept[n, _STOP] - 1] if left else -np.inf
    dropped = count < sums[0]
    sums[0], sums[1], sums[2], sums[3] = count, first, second, third
    return dropped


@subkernel
def _clip(
    cells: Floats, splits: Ints, kept: Ints, ends: Floats, sums: Floats, kappa: float
) -> tuple[float, float]:
    """Mean and standard deviation of what is left; the latter is 0 without noise."""
    summed, skewed, mean, sigma = sums[2], False, 0.0, 0.0
    for _ in range(_MAX_CLIPS):
        if sums[2] < 1e-6 * summed:  # subtracting a very bright source has eaten the digits
            sums.fill(0.0)
            for row in kept:
                _add_powers(cells[row[_ROW], row[_COLUMN], row[_FIRST] : row[_STOP]], sums)
            summed = sums[2]
        mean = sums[1] / sums[0]
        variance = sums[2] / sums[0] - mean * mean
        if not variance > 1e-13 * mean * mean:
            return mean, 0.0
        sigma = math.sqrt(variance)
        centre = _median(cells, splits, kept, sums[0], mean, sigma) if skewed else mean
        if not _drop(cells, kept, ends, sums, centre - kappa * sigma, centre + kappa * sigma):
            third = sums[3] / sums[0] - mean * (3 * variance + mean * mean)
            if skewed or abs(third) < _SKEWED * variance * sigma:
                break
            skewed = True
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
    """Count, background level and rms of each box whose count is not 0 on entry.

    The level is the mode, as 2.5 median - 1.5 mean, since faint sources lift the mean.
    """
    inside = math.erf(kappa / math.sqrt(2))
    kept_variance = 1 - kappa * math.sqrt(2 / math.pi) * math.exp(-0.5 * kappa**2) / inside
    most = 0
    for j in range(len(rows)):
        for i in range(len(columns)):
            most = max(most, (rows[j, 1] - rows[j, 0]) * (columns[i, 1] - columns[i, 0]))
    kept, ends, sums = np.empty((most, 4), np.int64), np.empty((most, 2)), np.empty(4)
    splits = np.empty((cells.shape[0], cells.shape[1]), np.int64)
    for j in range(rows[0, 0], rows[-1, 1]):
        for i in range(cells.shape[1]):
            splits[j, i] = totals[j, i, 0] / 2
    for v in range(len(rows)):
        for u in range(len(columns)):
            if not nodes[v, u, 0]:
                continue
            sums.fill(0.0)
            n = 0
            for j in range(rows[v, 0], rows[v, 1]):
                for i in range(columns[u, 0], columns[u, 1]):
                    kept[n, _ROW], kept[n, _COLUMN] = j, i
                    kept[n, _FIRST], kept[n, _STOP] = 0, totals[j, i, 0]
                    ends[n, 0], ends[n, 1] = totals[j, i, 4], totals[j, i, 5]
                    for power in range(4):
                        sums[power] += totals[j, i, power]
                    n += 1
            nodes[v, u, 0] = sums[0]
            level, sigma = _clip(cells, splits, kept[:n], ends, sums, kappa)
            if with_mode and sigma:
                lift = level - _median(cells, splits, kept[:n], sums[0], level, sigma)
                level -= 2.5 * lift if abs(lift) < _CROWDED * sigma else lift
            nodes[v, u, 1], nodes[v, u, 2] = level, sigma / math.sqrt(kept_variance)
