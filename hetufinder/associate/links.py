"""Which parts are one source: the detector's claims, weighed with close-ups of pairs of parts."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.matching import InstanceMatch
from hetufinder.associate.pairs import REACH_PX, may_be_bridged, near_pairs
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.threads import in_slices
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.backends import Backend
from hetufinder.segment.closeups import pair_closeups
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import COMPACT
from hetufinder.sky.gaussians import area_of, shape_of
from hetufinder.sky.neighbours import distinct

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


def _claimed_pairs(footprints: Footprints, instance_id: Ints) -> Ints:
    """Each claimed part with the brightest that its instance claims, however far that is."""
    order = np.argsort(-footprints.brightness, kind="stable")
    _, first, which = np.unique(instance_id[order], return_index=True, return_inverse=True)
    pairs = np.column_stack([order, order[first[which]]])
    return pairs[(instance_id[order] >= 0) & (pairs[:, 0] != pairs[:, 1])]


def _shared(instance_id: Ints, pairs: Ints) -> Ints:
    """The instance that claims both of each pair, or -1."""
    one, other = instance_id[pairs.T]
    return np.where(one == other, one, -1)


def _sparseness(footprints: Footprints, network_input: NetworkInput) -> Floats:
    """The log of how much emptier than usual the sky is about each part.

    A neighbour by chance is as much rarer there, while a second lobe is not.
    """
    edges = [np.append(np.arange(0, length, _CELL_PX), length) for length in network_input.size]
    row, column = (
        np.searchsorted(lines[1:-1], axis)
        for lines, axis in zip(edges, (footprints.place.imag, footprints.place.real), strict=True)
    )
    usual = _USUAL_DENSITY * np.outer(*map(np.diff, edges))
    found, first = np.zeros_like(usual), np.unique(footprints.island, return_index=True)[1]
    np.add.at(found, (row[first], column[first]), 1)
    usual, found = (
        sliding_window_view(np.pad(cells, 1), (3, 3)).sum(axis=(2, 3)) for cells in (usual, found)
    )
    return np.log((usual + 1) / (found + 1))[row, column]


def _looked_at(network_input: NetworkInput, ends: Array, backend: Backend, cores: int) -> Floats:
    def look(start: int, stop: int) -> Floats:
        closeups = pair_closeups(network_input, *ends[start:stop].T)
        odds = backend.links(closeups)
        if (again := np.abs(odds) < _DOUBTFUL).any():
            odds[again] = (odds[again] + backend.links(closeups[again, :, ::-1].copy())) / 2
        return odds

    return np.concatenate([[], *in_slices(look, len(ends), cores, step=_AT_ONCE)])


def link_probabilities(
    footprints: Footprints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
) -> tuple[Ints, Floats]:
    """Pairs of parts (n, 2), and the log odds that each is one source.

    A pair that is too wide for a close-up has only the detector's word, and a giant's is final.
    """
    near = near_pairs(footprints.place)
    near = near[
        (_shared(match.instance_id, near) >= 0)
        | may_be_bridged(network_input, *footprints.place[near.T])
    ]
    pairs = distinct(*np.concatenate([near, _claimed_pairs(footprints, match.instance_id)]).T)
    pairs = np.where(np.diff(footprints.height[pairs]) > 0, pairs[:, ::-1], pairs)
    instance, ends = _shared(match.instance_id, pairs), footprints.place[pairs]
    length, in_giant = np.abs(ends[:, 1] - ends[:, 0]), match.is_giant[instance]

    score = match.classes.sum(axis=1)[instance].clip(0.01, 0.99)
    claimed = np.log(score / (1 - score)) * (instance >= 0)
    seen = (length < REACH_PX) & ~in_giant
    odds = _USUAL + np.where(seen, _PER_ODDS * claimed, claimed + _TOO_WIDE)
    odds += _BOTH_COMPACT * (match.classes[match.instance_id[pairs], COMPACT] > 0.9).all(axis=1)
    beam_area = area_of(shape_of(BEAM_PX, BEAM_PX, 0))
    beams = (
        footprints.brightness / footprints.height * np.linalg.det(network_input.matrix) / beam_area
    )
    odds += _BLEND * ((length < _BLEND_PX) & (beams[pairs].max(axis=1) < _SMALL_BEAMS))
    odds += (
        _PER_SPARSENESS
        * np.minimum(_sparseness(footprints, network_input), _MOST_SPARSE)[pairs[:, 0]]
    )
    odds[seen] += _looked_at(network_input, ends[seen], backend, cores)
    return pairs, np.where(in_giant, np.inf, odds)


def cohesion(footprints: Footprints, group: Ints, pairs: Ints, odds: Floats) -> Floats:
    """For each group, how likely its parts are to belong to it, by their best links."""
    best = np.zeros(len(footprints))
    np.maximum.at(best, pairs, 0.5 + 0.5 * np.tanh(odds[:, None] / 2))
    total = np.bincount(group, footprints.brightness, len(footprints))
    return np.bincount(group, footprints.brightness * best, len(footprints)) / np.maximum(
        total, 1e-9
    )
