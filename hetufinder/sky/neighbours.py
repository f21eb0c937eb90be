"""Near pairs of points, and the groups that pairs connect.

SciPy would do both, but every run would wait for its import.
"""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.jit import subkernel

_REACH_SHARES = (0.35, 0.6, 1.0)


def expand_ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Return, for every integer in every range, the index of its range and the integer itself."""
    counts = stops - starts
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (stops - np.cumsum(counts))[which]


def _within_reach(positions: Array, wanted: Ints, reach_px: float) -> tuple[Ints, Ints, Floats]:
    """Return each ``wanted`` point, each other point within its reach, and their distance."""
    # Horizontal bands, reach_px high, are laid end to end. A point's neighbours then lie in three
    # ranges of one sorted key: in its own band, and in the bands above and below.
    band_length = np.ptp(np.append(positions.real, 0)) + 3 * reach_px
    key = positions.imag // reach_px * band_length + positions.real
    order = np.argsort(key, kind="stable")
    middles = (key[wanted, None] + band_length * np.array([-1, 0, 1])).ravel()
    starts, stops = np.searchsorted(key[order], [middles - reach_px, middles + reach_px])
    range_index, sorted_index = expand_ranges(starts, stops)
    one = wanted[range_index // 3]
    other = order[sorted_index]
    distance = np.abs(positions[one] - positions[other])
    is_near = (distance < reach_px) & (one != other)
    return one[is_near], other[is_near], distance[is_near]


def neighbours(positions: Array, reach_px: float, most: int) -> Ints:
    """Return (n, 2) indices that pair each point with its ``most`` nearest within ``reach_px``.

    Positions are complex numbers, x + iy. Each pair appears once, with the lower index first.
    """
    # A point in a crowd finds enough neighbours at a shorter reach, and need look no further.
    found = []
    wanted = np.arange(len(positions))
    for share in _REACH_SHARES:
        one, other, distance = _within_reach(positions, wanted, share * reach_px)
        is_done = (np.bincount(one, minlength=len(positions)) >= most) | (share == 1)
        wanted = wanted[~is_done[wanted]]
        rows = np.flatnonzero(is_done[one])
        rows = rows[np.lexsort([other[rows], distance[rows], one[rows]])]
        rank = np.arange(len(rows)) - np.searchsorted(one[rows], one[rows])
        nearest = rows[rank < most]
        found.append([one[nearest], other[nearest]])
    return distinct(*np.hstack(found))


def pair_keys(one: Ints, other: Ints) -> Ints:
    """Return one number for each pair of indices, which is the same in either order."""
    return np.minimum(one, other) << 32 | np.maximum(one, other)


def distinct(one: Ints, other: Ints) -> Ints:
    """Return the (n, 2) distinct pairs, sorted, each with its lower index first."""
    keys = np.unique(pair_keys(one, other))
    return np.column_stack([keys >> 32, keys & (2**32 - 1)])


def connected_groups(count: int, pairs: Ints) -> Ints:
    """Return, for each of ``count`` items, the lowest index that ``pairs`` connect it to."""
    group = np.arange(count)
    while np.any(np.diff(group[pairs])):
        np.minimum.at(group, pairs, group[pairs].min(axis=1, keepdims=True))
        group = group[group]
    return group


@subkernel
def bisect_left(values: Array, low: int, high: int, wanted: float) -> int:
    """Return the first place in the sorted ``values[low:high]`` that is not below ``wanted``."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low
