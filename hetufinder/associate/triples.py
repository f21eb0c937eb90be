"""Three footprints in a line, as a core and its two lobes are.

Each pair of such a triple may well be chance, but the three together seldom are. Positions are
x + iy in the network's pixels.
"""

from __future__ import annotations

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.core.arrays import Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.sky.neighbours import expand_ranges, pair_keys

_MAX_BEND_RAD = 0.6
_MAX_ARM_RATIO = 2.5
_LEAST_MISS_ARMS = 0.2  # real triples are seldom more symmetric than this
_ACROSS_WEIGHT = 2.0  # arms differ in length more than in direction
_RARE_CHANCE = 0.05  # an alignment that is commoner than this says little


def _triples(footprints: Footprints, near: Ints) -> Ints:
    """Return (n, 3) footprints that are nearly in line: one lobe, the core and the other lobe."""
    # An arm runs from a possible core to one of its neighbours. Each two arms of a core are tried.
    arms = np.concatenate([near, near[:, ::-1]])
    core, lobe = arms[np.argsort(arms[:, 0], kind="stable")].T
    later_arms = np.arange(len(core)) + 1, np.searchsorted(core, core, side="right")
    one, other = expand_ranges(*later_arms)
    arm = footprints.position[lobe] - footprints.position[core]
    length = np.abs(arm)
    opposition = -(arm[one] * arm[other].conj()).real
    is_straight = opposition > np.cos(_MAX_BEND_RAD) * length[one] * length[other]
    one = one[is_straight]
    other = other[is_straight]
    is_even = np.abs(np.log(length[one] / length[other])) < np.log(_MAX_ARM_RATIO)
    return np.column_stack([lobe[one], core[one], lobe[other]])[is_even]


def _miss_area_beams(footprints: Footprints, triples: Ints) -> Floats:
    """Return the area in which a lobe would make each triple at least as symmetric as it is."""
    one, core, other = footprints.position[triples.T]
    half_span = (one - other) / 2
    miss_arms = (one + other - 2 * core) / half_span
    squared_miss = miss_arms.real**2 + (_ACROSS_WEIGHT * miss_arms.imag) ** 2 + _LEAST_MISS_ARMS**2
    return np.pi * squared_miss / _ACROSS_WEIGHT * np.abs(half_span / BEAM_PX) ** 2


def alignments(footprints: Footprints, near: Ints, pairs: Ints) -> Floats:
    """Return how surprising the best third footprint in line with each of the ``pairs`` is.

    The result is 0 without one, and grows with minus the log of the chance that so bright a source
    lies so near the right place. The arms of a triple are taken from the ``near`` pairs.
    """
    triples = _triples(footprints, near)
    area_beams = _miss_area_beams(footprints, triples)
    one, core, other = triples.T
    density = footprints.density
    # A core has half the freedom of a lobe along each axis, and so a quarter of the area.
    chance = np.concatenate([density[other], density[one], density[core] / 4])
    chance *= np.tile(area_beams, 3)
    keys = pair_keys(np.concatenate([one, other, one]), np.concatenate([core, core, other]))

    known, index = np.unique(np.append(pair_keys(*pairs.T), keys), return_inverse=True)
    best = np.zeros(len(known))
    np.maximum.at(best, index[len(pairs) :], np.log1p(_RARE_CHANCE / chance))
    return best[index[: len(pairs)]]
