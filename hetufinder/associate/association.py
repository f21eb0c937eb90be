"""Grouping footprints into physical sources, and labelling each group.

A group is numbered by its first footprint. Arrays over groups therefore have a row for every
footprint, and the rows of the other footprints are unused.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.labels import classify_closeups, geometric_mean, normalise
from hetufinder.associate.links import cohesion, link_log_odds
from hetufinder.associate.matching import InstanceMatch
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES, COMPACT, UNCLASSIFIED
from hetufinder.sky.neighbours import connected_groups
from hetufinder.sky.pixel_sets import PixelSets

# A group and an instance are the same source if they share this fraction of each one's brightness.
_MIN_SHARED_FRACTION = 0.7
_LONE_COMPACT_ODDS = 5.0  # the sky has far more compact sources than the training set does
_MIN_LABEL_PROBABILITY = 0.3  # a group whose best label is less likely stays unclassified
_MIN_GALAXY_PROBABILITY = 0.15  # an instance that is less likely to have any class is no galaxy

# Takes masks and the indices of those to classify, and returns their class probabilities.
Classifier = Callable[[PixelSets, Ints], Floats]


@dataclass(frozen=True)
class Association:
    """The mask and label of each physical source, before its flux is measured."""

    masks: PixelSets
    label: Array
    score: Floats  # the probability of the label; NaN if unclassified
    of_footprint: Ints  # the physical source that each footprint belongs to


class PixelsOutsideIslands(NamedTuple):
    """Pixels that are in a galaxy's mask but in no island."""

    pixel: Ints  # flat indices into the image
    footprint: Ints  # the first footprint of the group that each pixel belongs to

    def select(self, wanted: Flags) -> PixelsOutsideIslands:
        return PixelsOutsideIslands(self.pixel[wanted], self.footprint[wanted])


_NO_PIXELS = PixelsOutsideIslands(np.empty(0, int), np.empty(0, int))


def _join_masks(footprints: Footprints, owner: Ints, outside: PixelsOutsideIslands) -> PixelSets:
    """Return one mask for each owner, given the ``owner`` of each footprint."""
    inside = footprints.pixels
    index = np.append(inside.index, outside.pixel)
    footprint = np.append(inside.ids, outside.footprint)
    return PixelSets.from_labels(inside.size, index, owner[footprint])


def _label_groups(
    footprints: Footprints, group: Ints, classes: Floats, outside: PixelsOutsideIslands
) -> Association:
    """Return the groups as physical sources, each labelled with its likeliest class.

    ``classes`` has a row of probabilities for each group. A group whose row is zero is
    unclassified, and merges with the other unclassified groups in its islands.
    """
    is_classified = classes[group].sum(axis=1) > 0
    unclassified = np.flatnonzero(~is_classified)
    _, first_in_island, island = np.unique(
        footprints.island[unclassified], return_index=True, return_inverse=True
    )
    island_mates = np.column_stack([unclassified, unclassified[first_in_island[island]]])
    merged_group = connected_groups(len(footprints), group[island_mates])[group]

    # Sources are numbered by their first footprint, which does not depend on the order of tiles.
    first, of_footprint = np.unique(merged_group, return_inverse=True)
    source_classes = classes[first]
    best_label = np.array(CLASSES)[source_classes.argmax(axis=1)]
    is_in_galaxy = classes.argmax(axis=1)[outside.footprint] != COMPACT
    return Association(
        masks=_join_masks(footprints, of_footprint, outside.select(is_in_galaxy)),
        label=np.where(is_classified[first], best_label, UNCLASSIFIED),
        score=np.where(is_classified[first], source_classes.max(axis=1), np.nan),
        of_footprint=of_footprint,
    )


def whole_islands(footprints: Footprints) -> Association:
    """Return each island as one unclassified source, for a run without the network."""
    no_classes = np.zeros((len(footprints), len(CLASSES)))
    return _label_groups(footprints, np.arange(len(footprints)), no_classes, _NO_PIXELS)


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


def _pixels_outside_islands(match: InstanceMatch, instance_of_group: Ints) -> PixelsOutsideIslands:
    """Return the mask pixels outside islands, for the instances that are the same as a group."""
    group_of_instance = np.full(len(match.classes), -1)
    group_of_instance[instance_of_group] = np.arange(len(instance_of_group))
    outside = PixelsOutsideIslands(match.outside_pixel, group_of_instance[match.outside_instance])
    return outside.select(outside.footprint >= 0)


def _any_class_or_none(classes: Floats) -> Floats:
    """Return (n, 2) probabilities that each source has some class, and that it has none."""
    any_class = classes.sum(axis=1, keepdims=True).clip(0.01, 0.99)
    return np.hstack([any_class, 1 - any_class])


def combine_class_scores(detector: Floats, closeup: Floats, is_lone: Flags) -> Floats:
    """Return (n, classes) probabilities from those of the detector and of the close-up head.

    The detector counts only where it saw the same source, and saw that source as a galaxy.
    ``is_lone`` marks the sources that have a single footprint.
    """
    is_galaxy = detector.argmax(axis=1, keepdims=True) != COMPACT
    class_weights = np.where(is_galaxy, geometric_mean(detector, closeup), closeup)
    class_weights[is_lone, COMPACT] *= _LONE_COMPACT_ODDS
    by_closeup = _any_class_or_none(closeup)
    by_both = geometric_mean(_any_class_or_none(detector), by_closeup)
    any_class = np.where(is_galaxy, by_both, by_closeup)[:, :1]
    return normalise(class_weights) * any_class


def groups_of_no_class(
    footprints: Footprints, group: Ints, match: InstanceMatch, classify: Classifier
) -> Flags:
    """Return which groups are pieces of an instance that has no class when it is seen whole.

    A radio relic is an example: each piece of one could pass for a galaxy.
    """
    # Instances are counted from 1 here, so that 0 can hold the unclaimed footprints.
    instance_number = match.instance_id + 1
    _, one_per_piece = np.unique((match.instance_id << 32) | group, return_index=True)
    piece_counts = np.bincount(instance_number[one_per_piece])[1:]
    split_instances = np.flatnonzero(piece_counts > 1)
    masks = _join_masks(footprints, instance_number, _NO_PIXELS)
    any_class = classify(masks, split_instances + 1).sum(axis=1)
    classless_instances = split_instances[any_class < _MIN_GALAXY_PROBABILITY]
    classless_groups = group[np.isin(match.instance_id, classless_instances)]
    return np.isin(np.arange(len(footprints)), classless_groups)


def associate_footprints(
    footprints: Footprints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
) -> Association:
    """Link footprints into groups, and label each group that has a link or an instance.

    Giants, and lone footprints that the detector calls compact, keep the detector's label. The
    other groups are also classified from a close-up.
    """
    pairs, log_odds = link_log_odds(footprints, match, network_input, backend, cores)
    group = connected_groups(len(footprints), pairs[log_odds > 0])
    group_sizes = np.bincount(group, minlength=len(footprints))
    is_lone = group_sizes == 1
    is_joined = group_sizes > 1
    instance = _instance_of_groups(footprints, group, match.instance_id)
    outside = _pixels_outside_islands(match, instance)

    is_claimed_by_galaxy = match.classes.argmax(axis=1)[match.instance_id] != COMPACT
    may_be_galaxy = is_joined | (is_lone & is_claimed_by_galaxy)
    examined = np.flatnonzero(may_be_galaxy & ~match.is_giant[instance])
    classify = partial(classify_closeups, network_input, backend, cores)
    closeup = classify(_join_masks(footprints, group, outside), examined)
    classes = match.classes[instance]
    classes[examined] = combine_class_scores(classes[examined], closeup, is_lone[examined])
    classes *= np.where(is_joined, cohesion(footprints, group, pairs, log_odds), 1)[:, None]

    doubtful = examined[classes[examined].max(axis=1) < _MIN_LABEL_PROBABILITY]
    classes[doubtful] = 0
    has_no_class = groups_of_no_class(footprints, group, match, classify)
    classes[has_no_class & (classes.argmax(axis=1) != COMPACT)] = 0
    return _label_groups(footprints, group, classes, outside)
