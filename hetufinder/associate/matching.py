"""The parts that each of the detector's instances claims."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.network.interface import IN_MASK
from hetufinder.segment.resampling import NetworkInput
from hetufinder.segment.tiling import Instance
from hetufinder.sky.classes import CLASSES, COMPACT

_COVERED = 0.5  # of a part's brightness must lie in a mask for the mask to claim it
_INTACT = 0.7  # of what an instance covers must still be free, or it repeats a better one
_LEAST_SCORE = 0.4  # of being a source, for an extended instance
_SURE = 0.95
_JOINING_BONUS = 0.4  # a lobe alone passes for a compact source, so the whole gets a start


@dataclass(frozen=True)
class InstanceMatch:
    """The rows of ``classes`` and ``is_giant`` are the instances, and then a blank one for -1."""

    instance_id: Ints  # the instance that claims each part, or -1
    classes: Floats
    is_giant: Array
    loose: Ints  # pixels in the masks of extended instances that are in no island
    loose_instance: Ints


def masked_pixels(
    instances: Sequence[Instance], network_input: NetworkInput, edge: float
) -> tuple[Ints, Ints]:
    """Each image pixel above ``edge`` sigma in each mask, and the instance that it is in."""
    if not instances:
        return np.empty(0, int), np.empty(0, int)
    sides = np.array([len(one.mask) for one in instances])
    masks = np.concatenate([one.mask.ravel() for one in instances])
    forward = np.column_stack([network_input.matrix, network_input.offset])
    boxes = np.array([one.box for one in instances], float)
    return _pixels_in_masks(
        network_input.snr, edge, boxes, masks, sides, forward, network_input.inverse
    )


def preference(classes: Floats) -> Floats:
    """Of instances that want the same emission, the one for which this is highest gets it."""
    return classes.sum(axis=1) + _JOINING_BONUS * (classes.argmax(axis=1) != COMPACT)


def _ranked(classes: Floats, shrink: Ints) -> Ints:
    """The instances that may claim, in their order."""
    likely = (classes.sum(axis=1) > _LEAST_SCORE) | (classes.argmax(axis=1) == COMPACT)
    # A coarser pass goes first, since a finer one saw only a part: unless that saw two lobes.
    whole = classes[:, np.isin(CLASSES, ["fr2", "ht"])].max(axis=1) > _SURE
    rank = np.where(whole & (shrink == 1), shrink.max(initial=1) + 1, shrink)
    order = np.lexsort([-preference(classes), -rank])
    return order[likely[order]]


def match_instances(
    footprints: Footprints, instances: Sequence[Instance], network_input: NetworkInput, edge: float
) -> InstanceMatch:
    """Instances claim parts, the likeliest first. Masks count only above ``edge`` sigma."""
    segments = footprints.segments
    index, instance = masked_pixels(instances, network_input, edge)
    part = segments.id_at(index % segments.size[1], index // segments.size[1])
    pairs, pair = np.unique(
        instance[part >= 0] * len(footprints) + part[part >= 0], return_inverse=True
    )
    claimant, wanted = np.divmod(pairs, max(len(footprints), 1))
    held = np.bincount(pair, network_input.snr.ravel()[index[part >= 0]])
    covered = held > _COVERED * footprints.brightness[wanted]

    classes = np.array([*(one.classes for one in instances), np.zeros(len(CLASSES))])
    shrink = np.array([*(one.shrink for one in instances), 1])
    compact = classes.argmax(axis=1) == COMPACT
    starts = np.searchsorted(claimant[covered], np.arange(len(instances) + 1))
    order = _ranked(classes[:-1], shrink[:-1])
    instance_id = _share_out(order, compact, starts, wanted[covered], footprints.brightness)

    loose = np.flatnonzero((part < 0) & np.isin(instance, instance_id) & ~compact[instance])
    loose = loose[np.argsort(-classes.sum(axis=1)[instance[loose]], kind="stable")]
    loose = loose[np.unique(index[loose], return_index=True)[1]]
    return InstanceMatch(instance_id, classes, shrink > 1, index[loose], instance[loose])


@kernel
def _pixels_in_masks(
    snr: Floats,
    edge: float,
    boxes: Floats,
    masks: Floats,
    sides: Ints,
    forward: Floats,
    back: Floats,
) -> tuple[Ints, Ints]:
    found, count = np.empty((2, 0), np.int64), 0
    for listing in (False, True):
        found, count, start = np.empty((2, count), np.int64), 0, 0
        for n in range(len(boxes)):
            u0, v0, width, height = (
                boxes[n, 0],
                boxes[n, 1],
                boxes[n, 2] - boxes[n, 0],
                boxes[n, 3] - boxes[n, 1],
            )
            u, v, side = u0 + width / 2, v0 + height / 2, sides[n]
            x, y = (
                back[0, 0] * u + back[0, 1] * v + back[0, 2],
                back[1, 0] * u + back[1, 1] * v + back[1, 2],
            )
            dx = (abs(back[0, 0]) * width + abs(back[0, 1]) * height) / 2
            dy = (abs(back[1, 0]) * width + abs(back[1, 1]) * height) / 2
            for j in range(max(math.ceil(y - dy), 0), min(math.floor(y + dy) + 1, snr.shape[0])):
                for i in range(
                    max(math.ceil(x - dx), 0), min(math.floor(x + dx) + 1, snr.shape[1])
                ):
                    if not snr[j, i] >= edge:
                        continue
                    u = (forward[0, 0] * i + forward[0, 1] * j + forward[0, 2] - u0) / width * side
                    v = (forward[1, 0] * i + forward[1, 1] * j + forward[1, 2] - v0) / height * side
                    if (
                        0 <= u < side
                        and 0 <= v < side
                        and masks[start + int(v) * side + int(u)] > IN_MASK
                    ):
                        if listing:
                            found[0, count], found[1, count] = j * snr.shape[1] + i, n
                        count += 1
            start += side * side
    return found[0], found[1]


@kernel
def _share_out(order: Ints, compact: Array, starts: Ints, wanted: Ints, brightness: Floats) -> Ints:
    """The instance that gets each part, or -1. A compact one takes only its brightest."""
    instance_id = np.empty(len(brightness), np.int64)
    instance_id.fill(-1)
    for n in order:
        own = wanted[starts[n] : starts[n + 1]]
        total, free, best = 0.0, 0.0, -1
        for part in own:
            total += brightness[part]
            free += brightness[part] * (instance_id[part] < 0)
            if instance_id[part] < 0 and (best < 0 or brightness[part] > brightness[best]):
                best = part
        for part in own:
            if part == best if compact[n] else instance_id[part] < 0 and free >= _INTACT * total:
                instance_id[part] = n
    return instance_id
