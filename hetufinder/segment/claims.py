"""The physical sources that share out the emission, and their labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hetufinder.arrays import Array, Flags, Floats, Ints
from hetufinder.detect.segments import Segments
from hetufinder.segment.backends import Backend
from hetufinder.segment.classes import CLASSES, COMPACT, UNCLASSIFIED
from hetufinder.segment.labels import closer_look, pooled, shares
from hetufinder.segment.links import cohesion, linked, weigh_links
from hetufinder.segment.parts import Parts
from hetufinder.segment.snapping import Snapped
from hetufinder.segment.view import View

_SAME = 0.7  # of the brightness of a group and of an instance is shared if they are one source
_COMPACT_ODDS = 5.0  # for a lone part: the sky has far more compact sources than training does
_LEAST_LABEL = 0.3  # a group whose best label is less likely stays unclassified
_CLOUD = 0.15  # an instance that is less likely to be of any class is no galaxy

Look = Callable[[Segments, Ints], Floats]


@dataclass(frozen=True)
class Claims:
    """One entry for each physical source."""

    masks: Segments
    label: Array
    score: Floats  # the probability of the label; NaN if unclassified
    of_part: Ints  # the physical source of each part


class Loose(NamedTuple):
    """Pixels of a galaxy's mask that are in no island, and the part that each goes with."""

    pixel: Ints
    part: Ints

    def only(self, wanted: Flags) -> Loose:
        return Loose(self.pixel[wanted], self.part[wanted])


_NO_PIXELS = Loose(*np.empty((2, 0), int))


def _masks(parts: Parts, owner: Ints, loose: Loose) -> Segments:
    own = parts.segments
    return Segments.of(
        own.size, np.append(own.index, loose.pixel), owner[np.append(own.ids, loose.part)]
    )


def _claims(parts: Parts, group: Ints, classes: Floats, loose: Loose) -> Claims:
    """``classes`` has a row for each group. Groups where it is 0 merge if they share an island."""
    named = classes[group].sum(axis=1) > 0
    rest = np.flatnonzero(~named)
    _, first, island = np.unique(parts.island[rest], return_index=True, return_inverse=True)
    merged = linked(len(parts), group[np.column_stack([rest, rest[first[island]]])])[group]
    # Sources are numbered by their first part, which does not depend on the order of the tiles.
    first, of_part = np.unique(merged, return_inverse=True)
    own = classes[first]
    return Claims(
        _masks(parts, of_part, loose.only(classes.argmax(axis=1)[loose.part] != COMPACT)),
        np.where(named[first], np.array(CLASSES)[own.argmax(axis=1)], UNCLASSIFIED),
        np.where(named[first], own.max(axis=1), np.nan),
        of_part,
    )


def whole_islands(parts: Parts) -> Claims:
    nothing = np.zeros((len(parts), len(CLASSES)))
    return _claims(parts, np.arange(len(parts)), nothing, _NO_PIXELS)


def _instance_of(parts: Parts, group: Ints, winner: Ints) -> Ints:
    """For each group, the instance that is the same source, or -1."""
    both, first, which = np.unique(group << 32 | winner + 1, return_index=True, return_inverse=True)
    of_group, of_instance = (np.bincount(ids, parts.brightness)[ids] for ids in (group, winner + 1))
    same = np.bincount(which, parts.brightness) > _SAME * np.maximum(of_group, of_instance)[first]
    instance = np.full(len(parts), -1)
    instance[both[same] >> 32] = winner[first[same]]
    return instance


def _loose_pixels(snapped: Snapped, instance: Ints) -> Loose:
    """Those of the instances that are one of the groups."""
    group = np.full(len(snapped.classes), -1)
    group[instance] = np.arange(len(instance))
    loose = Loose(snapped.loose, group[snapped.loose_instance])
    return loose.only(loose.part >= 0)


def _reconsidered(detector: Floats, closeup: Floats, is_lone: Flags) -> Floats:
    """The detector has a say if it saw the same source, and saw it as a galaxy."""
    is_galaxy = detector.argmax(axis=1, keepdims=True) != COMPACT
    chances = np.where(is_galaxy, pooled(detector, closeup), closeup)
    chances[is_lone, COMPACT] *= _COMPACT_ODDS
    both = [one.sum(axis=1, keepdims=True).clip(0.01, 0.99) for one in (detector, closeup)]
    said = pooled(*(np.hstack([chance, 1 - chance]) for chance in both))[:, :1]
    of_a_class = np.where(is_galaxy, said, both[1])
    return shares(chances) * of_a_class


def _of_clouds(parts: Parts, group: Ints, snapped: Snapped, look: Look) -> Flags:
    """The groups cut from an instance that, seen whole, is of no class, such as a relic."""
    first = np.unique(snapped.winner << 32 | group, return_index=True)[1]
    split = np.flatnonzero(np.bincount(snapped.winner[first] + 1)[1:] > 1)
    masks = _masks(parts, snapped.winner + 1, _NO_PIXELS)
    clouds = split[look(masks, split + 1).sum(axis=1) < _CLOUD]
    return np.isin(np.arange(len(parts)), group[np.isin(snapped.winner, clouds)])


def settle(parts: Parts, snapped: Snapped, view: View, backend: Backend, cores: int) -> Claims:
    """Link the parts into groups, and label each that has a link or a claim.

    Giants, and lone parts that are claimed as compact, keep the detector's label.
    """
    pairs, odds = weigh_links(parts, snapped, view, backend, cores)
    group = linked(len(parts), pairs[odds > 0])
    sizes, instance = (
        np.bincount(group, minlength=len(parts)),
        _instance_of(parts, group, snapped.winner),
    )
    classes, loose = snapped.classes[instance], _loose_pixels(snapped, instance)

    of_a_galaxy = snapped.classes.argmax(axis=1)[snapped.winner] != COMPACT
    looked = np.flatnonzero(
        ((sizes > 1) | (sizes == 1) & of_a_galaxy) & ~snapped.is_giant[instance]
    )
    look = partial(closer_look, view, backend, cores)
    closeup = look(_masks(parts, group, loose), looked)
    classes[looked] = _reconsidered(classes[looked], closeup, sizes[looked] == 1)
    classes *= np.where(sizes > 1, cohesion(parts, group, pairs, odds), 1)[:, None]
    classes[looked[classes[looked].max(axis=1) < _LEAST_LABEL]] = 0
    classes[_of_clouds(parts, group, snapped, look) & (classes.argmax(axis=1) != COMPACT)] = 0
    return _claims(parts, group, classes, loose)
