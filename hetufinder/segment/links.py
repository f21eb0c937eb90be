"""Which parts are one source: the detector's claims, weighed with close-ups of pairs of parts."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hetufinder.arrays import Array, Floats, Ints
from hetufinder.image.gaussians import area_of, shape_of
from hetufinder.parallel import in_slices
from hetufinder.segment.backends import Backend
from hetufinder.segment.classes import BEAM_PX, COMPACT
from hetufinder.segment.closeups import pair_closeups
from hetufinder.segment.pairs import REACH_PX, distinct, may_be_bridged, neighbours
from hetufinder.segment.parts import Parts
from hetufinder.segment.snapping import Snapped
from hetufinder.segment.view import View

# What is added to the log odds of a close-up, as suits simulated fields and real galaxies.
_USUAL = 0.7
_PER_ODDS = 0.1  # times the log odds of the instance that claims both parts, if one does
_TOO_WIDE = -1.5  # for a pair with no close-up, where all of its instance's log odds count
_BOTH_COMPACT = -2.0  # if the detector is sure of that
_BLEND = -1.5  # for two small parts close together, which the sky has far more of than training
_PER_SPARSENESS, _MOST_SPARSE = 0.7, 1.5

_BLEND_PX, _SMALL_BEAMS = 15, 3.0
_USUAL_DENSITY = 3.5e-4  # islands a pixel of the view
_CELL_PX = 128  # three cells about a pair reach less far than the tiles of a mosaic overlap
_DOUBTFUL = 2.5  # a pair with smaller log odds is also seen in a mirror
_AT_ONCE = 256


def _claimed_pairs(parts: Parts, winner: Ints) -> Ints:
    """Each claimed part with the brightest that its instance claims, however far that is."""
    order = np.argsort(-parts.brightness, kind="stable")
    _, first, which = np.unique(winner[order], return_index=True, return_inverse=True)
    pairs = np.column_stack([order, order[first[which]]])
    return pairs[(winner[order] >= 0) & (pairs[:, 0] != pairs[:, 1])]


def _shared(winner: Ints, pairs: Ints) -> Ints:
    """The instance that claims both of each pair, or -1."""
    one, other = winner[pairs.T]
    return np.where(one == other, one, -1)


def _sparseness(parts: Parts, view: View) -> Floats:
    """The log of how much emptier than usual the sky is about each part.

    A neighbour by chance is as much rarer there, while a second lobe is not.
    """
    edges = [np.append(np.arange(0, length, _CELL_PX), length) for length in view.size]
    row, column = (
        np.searchsorted(lines[1:-1], axis)
        for lines, axis in zip(edges, (parts.place.imag, parts.place.real), strict=True)
    )
    usual = _USUAL_DENSITY * np.outer(*map(np.diff, edges))
    found, first = np.zeros_like(usual), np.unique(parts.island, return_index=True)[1]
    np.add.at(found, (row[first], column[first]), 1)
    usual, found = (
        sliding_window_view(np.pad(cells, 1), (3, 3)).sum(axis=(2, 3)) for cells in (usual, found)
    )
    return np.log((usual + 1) / (found + 1))[row, column]


def _looked_at(view: View, ends: Array, backend: Backend, cores: int) -> Floats:
    def look(start: int, stop: int) -> Floats:
        closeups = pair_closeups(view, *ends[start:stop].T)
        odds = backend.links(closeups)
        if (again := np.abs(odds) < _DOUBTFUL).any():
            odds[again] = (odds[again] + backend.links(closeups[again, :, ::-1].copy())) / 2
        return odds

    return np.concatenate([[], *in_slices(look, len(ends), cores, step=_AT_ONCE)])


def weigh_links(
    parts: Parts, snapped: Snapped, view: View, backend: Backend, cores: int
) -> tuple[Ints, Floats]:
    """Pairs of parts (n, 2), and the log odds that each is one source.

    A pair that is too wide for a close-up has only the detector's word, and a giant's is final.
    """
    near = neighbours(parts.place)
    near = near[(_shared(snapped.winner, near) >= 0) | may_be_bridged(view, *parts.place[near.T])]
    pairs = distinct(*np.concatenate([near, _claimed_pairs(parts, snapped.winner)]).T)
    pairs = np.where(np.diff(parts.height[pairs]) > 0, pairs[:, ::-1], pairs)
    instance, ends = _shared(snapped.winner, pairs), parts.place[pairs]
    length, in_giant = np.abs(ends[:, 1] - ends[:, 0]), snapped.is_giant[instance]

    score = snapped.classes.sum(axis=1)[instance].clip(0.01, 0.99)
    claimed = np.log(score / (1 - score)) * (instance >= 0)
    seen = (length < REACH_PX) & ~in_giant
    odds = _USUAL + np.where(seen, _PER_ODDS * claimed, claimed + _TOO_WIDE)
    odds += _BOTH_COMPACT * (snapped.classes[snapped.winner[pairs], COMPACT] > 0.9).all(axis=1)
    beam_area = area_of(shape_of(BEAM_PX, BEAM_PX, 0))
    beams = parts.brightness / parts.height * np.linalg.det(view.matrix) / beam_area
    odds += _BLEND * ((length < _BLEND_PX) & (beams[pairs].max(axis=1) < _SMALL_BEAMS))
    odds += _PER_SPARSENESS * np.minimum(_sparseness(parts, view), _MOST_SPARSE)[pairs[:, 0]]
    odds[seen] += _looked_at(view, ends[seen], backend, cores)
    return pairs, np.where(in_giant, np.inf, odds)


def linked(count: int, pairs: Ints) -> Ints:
    """The group of each of ``count`` parts, named by its first member."""
    group = np.arange(count)
    while np.any(np.diff(group[pairs])):
        np.minimum.at(group, pairs, group[pairs].min(axis=1, keepdims=True))
        group = group[group]
    return group


def cohesion(parts: Parts, group: Ints, pairs: Ints, odds: Floats) -> Floats:
    """For each group, how likely its parts are to belong to it, by their best links."""
    best = np.zeros(len(parts))
    np.maximum.at(best, pairs, 0.5 + 0.5 * np.tanh(odds[:, None] / 2))
    total = np.bincount(group, parts.brightness, len(parts))
    return np.bincount(group, parts.brightness * best, len(parts)) / np.maximum(total, 1e-9)
