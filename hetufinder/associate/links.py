"""The odds that two footprints are one source, from the detector and from a close-up."""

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

# Terms that are added to a close-up's log odds, tuned on simulated fields and real galaxies.
_BASE_LOG_ODDS = 0.7
_INSTANCE_WEIGHT = 0.1  # times the log odds of the instance that claims both footprints, if any
_NO_CLOSEUP_LOG_ODDS = -1.5  # for a pair too wide for a close-up, whose instance has weight 1
_BOTH_COMPACT_LOG_ODDS = -2.0  # if the detector is sure that both footprints are compact sources
_BLEND_LOG_ODDS = -1.5  # for two small, close footprints, which are commoner on the real sky
_SPARSENESS_WEIGHT = 0.7
_MAX_LOG_SPARSENESS = 1.5

_SURELY_COMPACT = 0.9  # a probability
_BLEND_SEPARATION_PX = 15
_BLEND_AREA_BEAMS = 3.0
_TYPICAL_ISLANDS_PER_PX = 3.5e-4
_CELL_PX = 128  # 3x3 cells around a pair reach less far than the tiles of a mosaic overlap
_DOUBTFUL_LOG_ODDS = 2.5  # a pair whose log odds are nearer to 0 is also judged in mirror image
_BATCH_SIZE = 256


def _claimed_pairs(footprints: Footprints, instance_id: Ints) -> Ints:
    """Return (n, 2) pairs of each claimed footprint and its instance's brightest, however far."""
    order = np.argsort(-footprints.brightness, kind="stable")
    _, first, instance = np.unique(instance_id[order], return_index=True, return_inverse=True)
    brightest = order[first[instance]]
    pairs = np.column_stack([order, brightest])
    return pairs[(instance_id[order] >= 0) & (order != brightest)]


def _shared_instance(instance_id: Ints, pairs: Ints) -> Ints:
    """Return the instance that claims both footprints of each pair, or -1."""
    one, other = instance_id[pairs.T]
    return np.where(one == other, one, -1)


def candidate_pairs(footprints: Footprints, instance_id: Ints, network_input: NetworkInput) -> Ints:
    """Return (n, 2) footprints that may be one source, with the higher peak first.

    A pair is a candidate if one instance claims both footprints, or if emission may bridge them.
    """
    near = near_pairs(footprints.position)
    is_claimed = _shared_instance(instance_id, near) >= 0
    is_bridged = may_be_bridged(network_input, *footprints.position[near.T])
    pairs = np.concatenate([near[is_claimed | is_bridged], _claimed_pairs(footprints, instance_id)])
    pairs = distinct(*pairs.T)
    second_is_higher = np.diff(footprints.peak_snr[pairs]) > 0
    return np.where(second_is_higher, pairs[:, ::-1], pairs)


def _sum_3x3(cells: Floats) -> Floats:
    return sliding_window_view(np.pad(cells, 1), (3, 3)).sum(axis=(2, 3))


def _log_sparseness(footprints: Footprints, network_input: NetworkInput) -> Floats:
    """Return ln(typical / local number of islands) around each footprint; positive in empty sky.

    Chance pairs are rarer where there are few sources, so a close pair there is more likely to be
    one galaxy.
    """
    rows, columns = network_input.size
    y_edges = np.append(np.arange(0, rows, _CELL_PX), rows)
    x_edges = np.append(np.arange(0, columns, _CELL_PX), columns)
    row = np.searchsorted(y_edges[1:-1], footprints.position.imag)
    column = np.searchsorted(x_edges[1:-1], footprints.position.real)
    typical = _TYPICAL_ISLANDS_PER_PX * np.outer(np.diff(y_edges), np.diff(x_edges))
    local = np.zeros_like(typical)
    _, one_per_island = np.unique(footprints.island, return_index=True)
    np.add.at(local, (row[one_per_island], column[one_per_island]), 1)
    return np.log((_sum_3x3(typical) + 1) / (_sum_3x3(local) + 1))[row, column]


def _area_beams(footprints: Footprints, network_input: NetworkInput) -> Floats:
    """Return each footprint's total flux over its peak, which is its area in beams."""
    area_px = footprints.brightness / footprints.peak_snr * np.linalg.det(network_input.matrix)
    return area_px / area_of(shape_of(BEAM_PX, BEAM_PX, 0))


def _closeup_log_odds(
    network_input: NetworkInput, positions: Array, backend: Backend, cores: int
) -> Floats:
    """Return the network's log odds that each pair of ``positions`` (n, 2) is one source."""

    def judge_batch(start: int, stop: int) -> Floats:
        closeups = pair_closeups(network_input, *positions[start:stop].T)
        log_odds = backend.links(closeups)
        is_doubtful = np.abs(log_odds) < _DOUBTFUL_LOG_ODDS
        if is_doubtful.any():
            mirrored = closeups[is_doubtful, :, ::-1].copy()
            log_odds[is_doubtful] = (log_odds[is_doubtful] + backend.links(mirrored)) / 2
        return log_odds

    batches = in_slices(judge_batch, len(positions), cores, step=_BATCH_SIZE)
    return np.concatenate([[], *batches])


def link_log_odds(
    footprints: Footprints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
) -> tuple[Ints, Floats]:
    """Return (n, 2) pairs of footprints, and the log odds that each pair is one source.

    A pair that is too wide for a close-up is judged by the detector alone. A pair within a giant
    instance is always linked.
    """
    pairs = candidate_pairs(footprints, match.instance_id, network_input)
    instance = _shared_instance(match.instance_id, pairs)
    positions = footprints.position[pairs]
    separation_px = np.abs(positions[:, 1] - positions[:, 0])
    is_in_giant = match.is_giant[instance]
    has_closeup = (separation_px < REACH_PX) & ~is_in_giant

    score = match.classes.sum(axis=1)[instance].clip(0.01, 0.99)
    instance_log_odds = np.where(instance >= 0, np.log(score / (1 - score)), 0.0)
    log_odds = _BASE_LOG_ODDS + np.where(
        has_closeup, _INSTANCE_WEIGHT * instance_log_odds, instance_log_odds + _NO_CLOSEUP_LOG_ODDS
    )

    is_compact = match.classes[match.instance_id[pairs], COMPACT] > _SURELY_COMPACT
    log_odds[is_compact.all(axis=1)] += _BOTH_COMPACT_LOG_ODDS

    both_small = _area_beams(footprints, network_input)[pairs].max(axis=1) < _BLEND_AREA_BEAMS
    log_odds[both_small & (separation_px < _BLEND_SEPARATION_PX)] += _BLEND_LOG_ODDS

    log_sparseness = np.minimum(_log_sparseness(footprints, network_input), _MAX_LOG_SPARSENESS)
    log_odds += _SPARSENESS_WEIGHT * log_sparseness[pairs[:, 0]]

    log_odds[has_closeup] += _closeup_log_odds(
        network_input, positions[has_closeup], backend, cores
    )
    return pairs, np.where(is_in_giant, np.inf, log_odds)


def cohesion(footprints: Footprints, group: Ints, pairs: Ints, log_odds: Floats) -> Floats:
    """Return how firmly each group is linked, from 0 to 1.

    This is the probability of each footprint's best link, averaged with brightness as the weight.
    """
    probability = 0.5 + 0.5 * np.tanh(log_odds / 2)
    best_link = np.zeros(len(footprints))
    np.maximum.at(best_link, pairs, probability[:, None])
    weighted_sum = np.bincount(group, footprints.brightness * best_link, len(footprints))
    total_brightness = np.bincount(group, footprints.brightness, len(footprints))
    return weighted_sum / np.maximum(total_brightness, 1e-9)
