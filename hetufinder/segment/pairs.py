"""The pairs of peaks that may belong to one source. Places in the view are complex numbers."""

from __future__ import annotations

import numpy as np

from hetufinder.arrays import Array, Flags, Floats, Ints
from hetufinder.segment.classes import BEAM_PX
from hetufinder.segment.view import View

REACH_PX = 64
_CLOSE_PX = 4.5 * BEAM_PX  # nearer peaks leave no room to measure a bridge
_BRIDGE_SIGMA = 2.8
_CAP_SIGMA = 3.0  # so that a bright stranger on the line is no bridge
_ACROSS_PX, _WEIGHTS = np.array([-1.5, 0, 1.5]), np.array([0.5, 1, 0.5]) / 1.65  # of unit noise
_NEAREST = 10  # so many neighbours of each peak are tried, which bounds the work in a crowd


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every whole number of each range, after the index of its range."""
    counts = stops - starts
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (stops - np.cumsum(counts))[which]


def neighbours(places: Array) -> Ints:
    """(n, 2) indices, the lower first, of each place and its nearest few within ``REACH_PX``.

    SciPy's k-d tree would do it, but every run would wait for its import.
    """
    band_px = np.ptp(np.append(places.real, 0)) + 3 * REACH_PX
    key = places.imag // REACH_PX * band_px + places.real
    order = np.argsort(key, kind="stable")
    middles = (key[:, None] + band_px * np.array([-1, 0, 1])).ravel()
    one, other = _ranges(*np.searchsorted(key[order], [middles - REACH_PX, middles + REACH_PX]))
    one, other = one // 3, order[other]
    distance = np.abs(places[one] - places[other])
    near = np.flatnonzero((distance < REACH_PX) & (one != other))
    near = near[np.lexsort([distance[near], one[near]])]
    near = near[np.arange(len(near)) - np.searchsorted(one[near], one[near]) < _NEAREST]
    return distinct(one[near], other[near])


def distinct(one: Ints, other: Ints) -> Ints:
    """(n, 2) each pair once, in order, with the lower index first."""
    keys = np.unique(np.minimum(one, other) << 32 | np.maximum(one, other))
    return np.column_stack([keys >> 32, keys & 2**32 - 1])


def may_be_bridged(view: View, first: Array, second: Array) -> Flags:
    """Whether peaks are close, or the line between them is brighter than most empty sky."""
    gap = np.maximum(np.abs(second - first) - 2 * BEAM_PX, 0)
    along = gap[:, None] * np.linspace(-0.5, 0.5, 24)
    heading = np.exp(1j * np.angle(second - first))
    snr = view.patches((first + second) / 2, heading, along, np.tile(_ACROSS_PX, (len(gap), 1)))
    height: Floats = snr.clip(-_CAP_SIGMA, _CAP_SIGMA).mean(axis=2) @ _WEIGHTS
    return (gap + 2 * BEAM_PX < _CLOSE_PX) | (height * np.sqrt(gap / BEAM_PX) > _BRIDGE_SIGMA)
