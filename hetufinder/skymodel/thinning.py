"""Fewer components with the same flux, for a calibrator that has a budget.

Two components of one source become the Gaussian of their flux, centroid and second moments, which
gives their visibilities up to third order in the baseline. The pairs that this changes least go
first.
"""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.measure.moments import moments
from hetufinder.sky.neighbours import distinct
from hetufinder.skymodel.model import SkyComponents
from hetufinder.skymodel.overlaps import overlaps

_PARTNERS = 8  # a component may merge with so many of its nearest
_SHARE_AT_ONCE = 0.05  # of the pairs, that are merged before the costs are worked out again


def _merged(components: SkyComponents, group: Ints) -> SkyComponents:
    x, y, *shape = moments(components.x, components.y, components.shape, components.flux, group).T
    _, first = np.unique(group, return_index=True)
    flux = np.bincount(group, components.flux).astype(float)
    return SkyComponents(flux, x, y, np.round(shape, 9).T, components.owner[first])


def _near_pairs(components: SkyComponents) -> Ints:
    from scipy.spatial import KDTree

    # A third axis keeps the components of different sources far apart.
    apart = 2 * (np.ptp(components.x) + np.ptp(components.y) + 1)
    places = np.column_stack([components.x, components.y, apart * components.owner])
    _, nearest = KDTree(places).query(places, _PARTNERS + 1, distance_upper_bound=apart / 2)
    one, rank = np.nonzero(nearest < len(places))
    other = nearest[one, rank]
    return distinct(one[one != other], other[one != other])


def _merging_costs(components: SkyComponents, pairs: Ints, beam: Floats) -> Floats:
    """Return the squared error, summed over visibilities, that merging each pair would make."""
    merged = _merged(components.select(pairs.ravel()), np.repeat(np.arange(len(pairs)), 2))
    terms = [(components.select(pairs[:, 0]), 1), (components.select(pairs[:, 1]), 1), (merged, -1)]
    cost = np.zeros(len(pairs))
    for one, sign in terms:
        for other, other_sign in terms:
            overlap = overlaps(one.x - other.x, one.y - other.y, one.shape + other.shape + beam)
            cost += sign * other_sign * one.flux * other.flux * overlap
    return cost


def thinned(components: SkyComponents, budget: int, beam: Floats) -> tuple[SkyComponents, Ints]:
    """Return at most ``budget`` components, and the one that each of the old went into.

    Each source keeps at least one, whatever the budget.
    """
    went_into = np.arange(len(components))
    while len(components) > max(budget, len(np.unique(components.owner))):
        pairs = _near_pairs(components)
        count = min(len(components) - budget, int(_SHARE_AT_ONCE * len(pairs)) + 1)
        cheapest = pairs[np.argsort(_merging_costs(components, pairs, beam), kind="stable")[:count]]
        group = np.arange(len(components))
        is_taken = np.zeros(len(components), bool)
        for pair in cheapest:
            if not is_taken[pair].any():
                is_taken[pair] = True
                group[pair] = pair[0]
        _, group = np.unique(group, return_inverse=True)
        components = _merged(components, group)
        went_into = group[went_into]
    return components, went_into
