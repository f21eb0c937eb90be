"""Near pairs of points, and the groups that pairs connect.

SciPy would do both, but every run would wait for its import.
"""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Array, Ints


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every whole number of each range, after the index of its range."""
    counts = stops - starts
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (stops - np.cumsum(counts))[which]


def neighbours(places: Array, reach_px: float, most: int) -> Ints:
    """(n, 2) indices, the lower first, of each place and its ``most`` nearest in reach.

    Places are complex numbers, x + iy.
    """
    band_px = np.ptp(np.append(places.real, 0)) + 3 * reach_px
    key = places.imag // reach_px * band_px + places.real
    order = np.argsort(key, kind="stable")
    middles = (key[:, None] + band_px * np.array([-1, 0, 1])).ravel()
    one, other = _ranges(*np.searchsorted(key[order], [middles - reach_px, middles + reach_px]))
    one, other = one // 3, order[other]
    distance = np.abs(places[one] - places[other])
    near = np.flatnonzero((distance < reach_px) & (one != other))
    near = near[np.lexsort([distance[near], one[near]])]
    near = near[np.arange(len(near)) - np.searchsorted(one[near], one[near]) < most]
    return distinct(one[near], other[near])


def distinct(one: Ints, other: Ints) -> Ints:
    """(n, 2) each pair once, in order, with the lower index first."""
    keys = np.unique(np.minimum(one, other) << 32 | np.maximum(one, other))
    return np.column_stack([keys >> 32, keys & 2**32 - 1])


def connected_groups(count: int, pairs: Ints) -> Ints:
    """The group of each of ``count`` parts, named by its first member."""
    group = np.arange(count)
    while np.any(np.diff(group[pairs])):
        np.minimum.at(group, pairs, group[pairs].min(axis=1, keepdims=True))
        group = group[group]
    return group
