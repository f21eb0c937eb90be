"""Grouping footprints into physical sources, and labelling each group."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.groups import Groups, join_footprints
from hetufinder.associate.labels import are_galaxies, class_probabilities, label_features
from hetufinder.associate.links import candidate_pairs, link_features, link_probabilities
from hetufinder.associate.matching import InstanceMatch
from hetufinder.associate.pairs import higher_peak_first, rows_of_pairs
from hetufinder.associate.review import NO_LINKS, LinkDecisions, LinkList, decided_pairs
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES, COMPACT, GALAXIES, UNCLASSIFIED
from hetufinder.sky.pixel_sets import PixelSets


@dataclass(frozen=True)
class Association:
    """The mask and label of each physical source, before its flux is measured."""

    masks: PixelSets
    label: Array
    score: Floats  # the probability of the label; NaN if unclassified
    of_footprint: Ints  # the physical source that each footprint belongs to
    links: LinkList = NO_LINKS


def whole_islands(footprints: Footprints) -> Association:
    """Return each island as one unclassified source, for a run without the network."""
    # Sources are numbered by their first footprint, as they are with the network.
    _, first, island = np.unique(footprints.island, return_index=True, return_inverse=True)
    _, of_footprint = np.unique(first[island], return_inverse=True)
    pixels = footprints.pixels
    return Association(
        masks=PixelSets.from_labels(pixels.size, pixels.index, of_footprint[pixels.ids]),
        label=np.full(len(first), UNCLASSIFIED),
        score=np.full(len(first), np.nan),
        of_footprint=of_footprint,
    )


def _masks(
    footprints: Footprints, of_footprint: Ints, galaxy_instance: Ints, match: InstanceMatch
) -> PixelSets:
    """Return each source's pixels. A galaxy also gets those of its instance outside the islands."""
    source_of_instance = np.full(len(match.classes), -1)
    source_of_instance[galaxy_instance] = np.arange(len(galaxy_instance))
    outside_source = source_of_instance[match.outside_instance]
    is_owned = outside_source >= 0
    pixels = footprints.pixels
    index = np.append(pixels.index, match.outside_pixel[is_owned])
    source = np.append(of_footprint[pixels.ids], outside_source[is_owned])
    return PixelSets.from_labels(pixels.size, index, source)


def label_groups(
    footprints: Footprints,
    groups: Groups,
    classes: Floats,
    is_galaxy: Flags,
    links: LinkList,
    match: InstanceMatch,
) -> Association:
    """Return the groups as physical sources. One without a likely enough class is unclassified."""
    # Sources are numbered by their first footprint, which does not depend on the order of tiles.
    first, of_footprint = np.unique(groups.of_footprint, return_inverse=True)
    classes = classes[first]
    is_galaxy = is_galaxy[first]
    is_classified = is_galaxy | (classes[:, COMPACT] > 0.5)
    best = np.where(is_galaxy, GALAXIES.start + classes[:, GALAXIES].argmax(axis=1), COMPACT)
    galaxy_instance = np.where(is_galaxy, groups.instance[first], -1)
    return Association(
        masks=_masks(footprints, of_footprint, galaxy_instance, match),
        label=np.where(is_classified, np.array(CLASSES)[best], UNCLASSIFIED),
        score=np.where(is_classified, classes[np.arange(len(first)), best], np.nan),
        of_footprint=of_footprint,
        links=links,
    )


def associate_footprints(
    footprints: Footprints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
    decisions: LinkDecisions | None = None,
) -> Association:
    """Join the footprints whose links are likely, and label each group.

    What does not then look like a radio galaxy is tried again with its possible links too, since a
    faint galaxy shows itself better whole than two parts at a time. What still is no galaxy keeps
    only its sure links, and its pieces are no galaxies either, though a piece of a relic can look
    like one. A user's ``decisions`` hold throughout.
    """
    calibration = backend.calibration
    pairs = candidate_pairs(footprints, match, network_input, calibration)
    decided = np.empty((0, 2), int)
    is_joined_by_user = np.empty(0, bool)
    if decisions is not None and len(footprints):
        decided, is_joined_by_user = decided_pairs(decisions, footprints, network_input)
        pairs = higher_peak_first(footprints, np.concatenate([pairs, decided]))
    decided_rows = rows_of_pairs(pairs, decided)
    features = link_features(footprints, pairs, match, network_input, backend, cores)
    links = link_probabilities(features, calibration)

    classes = np.zeros((len(footprints), len(CLASSES)))
    is_galaxy = np.zeros(len(footprints), bool)
    sizes = np.zeros(len(footprints), int)
    is_used = np.zeros(len(pairs), bool)
    is_open: Array = np.ones(len(pairs), bool)  # whether neither footprint is in a galaxy yet
    likely, possible, sure = calibration.link_limits
    for limit, may_be_galaxies in ((likely, True), (possible, True), (sure, False)):
        is_used = np.where(is_open, links.likelier_than(limit, calibration), is_used)
        is_used[decided_rows] = is_joined_by_user
        groups = join_footprints(footprints, links, is_used, match)
        changed = np.flatnonzero((groups.size > 0) & (groups.size != sizes))
        found = label_features(footprints, groups, changed, match, network_input, backend, cores)
        classes[changed] = class_probabilities(found, calibration)
        is_galaxy[changed] = are_galaxies(found, classes[changed], calibration) & may_be_galaxies
        sizes = groups.size
        one, other = groups.of_footprint[pairs.T]
        is_open = ~is_galaxy[one] & ~is_galaxy[other]
    listed = LinkList.of(footprints, links, is_used)
    if decisions is not None:
        listed = replace(listed, unmatched_count=len(decisions.is_joined) - len(decided))
    return label_groups(footprints, groups, classes, is_galaxy, listed, match)
