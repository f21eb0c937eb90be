"""The physical sources that share out the emission, and their labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.labels import classify_closeups, geometric_mean, normalise
from hetufinder.associate.links import cohesion, link_probabilities
from hetufinder.associate.matching import InstanceMatch
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES, COMPACT, UNCLASSIFIED
from hetufinder.sky.neighbours import connected_groups
from hetufinder.sky.pixel_sets import PixelSets

_SAME = 0.7  # of the brightness of a group and of an instance is shared if they are one source
_COMPACT_ODDS = 5.0  # for a lone part: the sky has far more compact sources than training does
_LEAST_LABEL = 0.3  # a group whose best label is less likely stays unclassified
_CLOUD = 0.15  # an instance that is less likely to be of any class is no galaxy

Look = Callable[[PixelSets, Ints], Floats]


@dataclass(frozen=True)
class Association:
    """One entry for each physical source."""

    masks: PixelSets
    label: Array
    score: Floats  # the probability of the label; NaN if unclassified
    of_part: Ints  # the physical source of each part


class PixelsOutsideIslands(NamedTuple):
    """Pixels of a galaxy's mask that are in no island, and the part that each goes with."""

    pixel: Ints
    part: Ints

    def select(self, wanted: Flags) -> PixelsOutsideIslands:
        return PixelsOutsideIslands(self.pixel[wanted], self.part[wanted])


_NO_PIXELS = PixelsOutsideIslands(*np.empty((2, 0), int))


def _masks(footprints: Footprints, owner: Ints, loose: PixelsOutsideIslands) -> PixelSets:
    own = footprints.segments
    return PixelSets.from_labels(
        own.size, np.append(own.index, loose.pixel), owner[np.append(own.ids, loose.part)]
    )


def _claims(
    footprints: Footprints, group: Ints, classes: Floats, loose: PixelsOutsideIslands
) -> Association:
    """``classes`` has a row for each group. Groups where it is 0 merge if they share an island."""
    named = classes[group].sum(axis=1) > 0
    rest = np.flatnonzero(~named)
    _, first, island = np.unique(footprints.island[rest], return_index=True, return_inverse=True)
    merged = connected_groups(len(footprints), group[np.column_stack([rest, rest[first[island]]])])[
        group
    ]
    # Sources are numbered by their first part, which does not depend on the order of the tiles.
    first, of_part = np.unique(merged, return_inverse=True)
    own = classes[first]
    return Association(
        _masks(footprints, of_part, loose.select(classes.argmax(axis=1)[loose.part] != COMPACT)),
        np.where(named[first], np.array(CLASSES)[own.argmax(axis=1)], UNCLASSIFIED),
        np.where(named[first], own.max(axis=1), np.nan),
        of_part,
    )


def whole_islands(footprints: Footprints) -> Association:
    nothing = np.zeros((len(footprints), len(CLASSES)))
    return _claims(footprints, np.arange(len(footprints)), nothing, _NO_PIXELS)


def _instance_of(footprints: Footprints, group: Ints, instance_id: Ints) -> Ints:
    """For each group, the instance that is the same source, or -1."""
    both, first, which = np.unique(
        group << 32 | instance_id + 1, return_index=True, return_inverse=True
    )
    of_group, of_instance = (
        np.bincount(ids, footprints.brightness)[ids] for ids in (group, instance_id + 1)
    )
    same = (
        np.bincount(which, footprints.brightness) > _SAME * np.maximum(of_group, of_instance)[first]
    )
    instance = np.full(len(footprints), -1)
    instance[both[same] >> 32] = instance_id[first[same]]
    return instance


def _loose_pixels(match: InstanceMatch, instance: Ints) -> PixelsOutsideIslands:
    """Those of the instances that are one of the groups."""
    group = np.full(len(match.classes), -1)
    group[instance] = np.arange(len(instance))
    loose = PixelsOutsideIslands(match.loose, group[match.loose_instance])
    return loose.select(loose.part >= 0)


def combine_class_scores(detector: Floats, closeup: Floats, is_lone: Flags) -> Floats:
    """The detector has a say if it saw the same source, and saw it as a galaxy."""
    is_galaxy = detector.argmax(axis=1, keepdims=True) != COMPACT
    chances = np.where(is_galaxy, geometric_mean(detector, closeup), closeup)
    chances[is_lone, COMPACT] *= _COMPACT_ODDS
    both = [one.sum(axis=1, keepdims=True).clip(0.01, 0.99) for one in (detector, closeup)]
    said = geometric_mean(*(np.hstack([chance, 1 - chance]) for chance in both))[:, :1]
    of_a_class = np.where(is_galaxy, said, both[1])
    return normalise(chances) * of_a_class


def groups_of_no_class(
    footprints: Footprints, group: Ints, match: InstanceMatch, look: Look
) -> Flags:
    """The groups cut from an instance that, seen whole, is of no class, such as a relic."""
    first = np.unique(match.instance_id << 32 | group, return_index=True)[1]
    split = np.flatnonzero(np.bincount(match.instance_id[first] + 1)[1:] > 1)
    masks = _masks(footprints, match.instance_id + 1, _NO_PIXELS)
    clouds = split[look(masks, split + 1).sum(axis=1) < _CLOUD]
    return np.isin(np.arange(len(footprints)), group[np.isin(match.instance_id, clouds)])


def associate_footprints(
    footprints: Footprints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
) -> Association:
    """Link the parts into groups, and label each that has a link or a claim.

    Giants, and lone parts that are claimed as compact, keep the detector's label.
    """
    pairs, odds = link_probabilities(footprints, match, network_input, backend, cores)
    group = connected_groups(len(footprints), pairs[odds > 0])
    sizes, instance = (
        np.bincount(group, minlength=len(footprints)),
        _instance_of(footprints, group, match.instance_id),
    )
    classes, loose = match.classes[instance], _loose_pixels(match, instance)

    of_a_galaxy = match.classes.argmax(axis=1)[match.instance_id] != COMPACT
    looked = np.flatnonzero(((sizes > 1) | (sizes == 1) & of_a_galaxy) & ~match.is_giant[instance])
    look = partial(classify_closeups, network_input, backend, cores)
    closeup = look(_masks(footprints, group, loose), looked)
    classes[looked] = combine_class_scores(classes[looked], closeup, sizes[looked] == 1)
    classes *= np.where(sizes > 1, cohesion(footprints, group, pairs, odds), 1)[:, None]
    classes[looked[classes[looked].max(axis=1) < _LEAST_LABEL]] = 0
    classes[
        groups_of_no_class(footprints, group, match, look) & (classes.argmax(axis=1) != COMPACT)
    ] = 0
    return _claims(footprints, group, classes, loose)
