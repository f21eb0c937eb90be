"""Footprints that links have joined, and what is known of each group before it is labelled.

A group is numbered by its first footprint. Arrays over groups therefore have a row for every
footprint, and the rows of the other footprints are unused.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.links import Links
from hetufinder.associate.matching import InstanceMatch
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.sky.neighbours import connected_groups

# A group and an instance are the same source if they share this fraction of each one's brightness.
_MIN_SHARED_FRACTION = 0.7


@dataclass(frozen=True)
class Groups:
    """Groups of footprints."""

    of_footprint: Ints
    size: Ints  # the number of footprints; 0 in an unused row
    brightest: Ints  # the footprint with most flux
    span_beams: Floats  # how far its footprints reach from the brightest one's peak
    instance: Ints  # the detector's instance that is the same source, or -1
    cohesion: Floats  # the probability of each footprint's best link, averaged by brightness
    outer_link: Floats  # the probability of the best link to a footprint outside the group

    def members(self, wanted: Ints) -> list[Ints]:
        """Return the footprints of each of the ``wanted`` groups."""
        by_group = np.argsort(self.of_footprint, kind="stable")
        stops = np.cumsum(self.size)
        return [by_group[stops[n] - self.size[n] : stops[n]] for n in wanted]


def _instance_of_groups(footprints: Footprints, group: Ints, instance_id: Ints) -> Ints:
    """Return, for each group, the instance that is the same source, or -1."""
    # An overlap is the footprints that have both their group and their instance in common.
    keys = (group << 32) | (instance_id + 1)
    _, first, overlap = np.unique(keys, return_index=True, return_inverse=True)
    overlap_brightness = np.bincount(overlap, footprints.brightness)
    group_brightness = np.bincount(group, footprints.brightness)[group]
    instance_brightness = np.bincount(instance_id + 1, footprints.brightness)[instance_id + 1]
    larger_brightness = np.maximum(group_brightness, instance_brightness)[first]
    agreeing = first[overlap_brightness > _MIN_SHARED_FRACTION * larger_brightness]
    instance = np.full(len(footprints), -1)
    instance[group[agreeing]] = instance_id[agreeing]
    return instance


def _best_link(count: int, pairs: Ints, probability: Floats) -> Floats:
    """Return, for each of ``count`` items, the highest probability of the pairs that it is in."""
    best = np.zeros(count)
    np.maximum.at(best, pairs, probability[:, None])
    return best


def join_footprints(
    footprints: Footprints, links: Links, is_used: Flags, match: InstanceMatch
) -> Groups:
    """Return the groups that the used links connect."""
    count = len(footprints)
    group = connected_groups(count, links.pairs[is_used])
    brightest = np.zeros(count, int)
    faintest_first = np.argsort(footprints.flux, kind="stable")
    brightest[group[faintest_first]] = faintest_first

    from_brightest_px = np.abs(footprints.position - footprints.position[brightest[group]])
    span_beams = np.zeros(count)
    np.maximum.at(span_beams, group, from_brightest_px / BEAM_PX + footprints.size_beams)

    inner_link = _best_link(count, links.pairs[is_used], links.probability[is_used])
    linked_brightness = np.bincount(group, footprints.brightness * inner_link, count)
    brightness = np.bincount(group, footprints.brightness, count)
    linked_groups = group[links.pairs]
    is_outer = linked_groups[:, 0] != linked_groups[:, 1]
    return Groups(
        of_footprint=group,
        size=np.bincount(group, minlength=count),
        brightest=brightest,
        span_beams=span_beams,
        instance=_instance_of_groups(footprints, group, match.instance_id),
        cohesion=linked_brightness / np.maximum(brightness, 1e-9),
        outer_link=_best_link(count, linked_groups[is_outer], links.probability[is_outer]),
    )
