"""Deciding which footprints each of the detector's instances claims."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.network.interface import IN_MASK
from hetufinder.segment.resampling import NetworkInput
from hetufinder.segment.tiling import Instance
from hetufinder.sky.classes import CLASSES, COMPACT

_MIN_COVERED_FRACTION = 0.5  # of a footprint's brightness, for the mask that covers it to claim it
_MIN_FREE_FRACTION = 0.7  # of the brightness that an instance covers
_MIN_EXTENDED_SCORE = 0.4  # the probability that an extended instance is a source at all
_SURELY_DOUBLE = 0.95  # a probability
_EXTENDED_BONUS = 0.4  # a lobe alone passes for a compact source, so the whole galaxy is favoured


@dataclass(frozen=True)
class InstanceMatch:
    """The footprints that the instances claim.

    ``classes`` and ``is_giant`` have a row for each instance, and then a blank row, so that they
    can be indexed with -1.
    """

    instance_id: Ints  # the instance that claims each footprint, or -1
    classes: Floats
    is_giant: Array
    outside_pixel: Ints  # flat indices of pixels in extended instances' masks but in no island
    outside_instance: Ints  # the instance of each of those pixels


def masked_pixels(
    instances: Sequence[Instance], network_input: NetworkInput, edge: float
) -> tuple[Ints, Ints]:
    """Return the flat index and the instance of each masked image pixel above ``edge`` sigma."""
    if not instances:
        return np.empty(0, int), np.empty(0, int)
    sides = np.array([len(one.mask) for one in instances])
    masks = np.concatenate([one.mask.ravel() for one in instances])
    to_network = np.column_stack([network_input.matrix, network_input.offset])
    boxes = np.array([one.box for one in instances], float)
    return _pixels_in_masks(
        network_input.snr, edge, boxes, masks, sides, to_network, network_input.inverse
    )


def preference(classes: Floats) -> Floats:
    """Return a score for each instance. Of those that cover the same emission, the highest wins."""
    is_extended = classes.argmax(axis=1) != COMPACT
    return classes.sum(axis=1) + np.where(is_extended, _EXTENDED_BONUS, 0.0)


def _claiming_order(classes: Floats, shrink: Ints) -> Ints:
    """Return the instances that are likely enough to claim footprints, with the best first."""
    is_compact = classes.argmax(axis=1) == COMPACT
    is_likely = is_compact | (classes.sum(axis=1) > _MIN_EXTENDED_SCORE)
    # Instances of a coarser pass go first, since a finer pass sees only a piece of a giant. But a
    # sure double at full resolution is a whole galaxy, and goes before them all.
    is_double = classes[:, np.isin(CLASSES, ["fr2", "ht"])].max(axis=1) > _SURELY_DOUBLE
    rank = np.where(is_double & (shrink == 1), shrink.max(initial=1) + 1, shrink)
    order = np.lexsort([-preference(classes), -rank])
    return order[is_likely[order]]


def match_instances(
    footprints: Footprints, instances: Sequence[Instance], network_input: NetworkInput, edge: float
) -> InstanceMatch:
    """Return the footprints that each instance claims. Masks count only above ``edge`` sigma."""
    pixel, instance = masked_pixels(instances, network_input, edge)
    y, x = np.divmod(pixel, footprints.pixels.size[1])
    footprint = footprints.pixels.id_at(x, y)
    in_island = footprint >= 0

    # An overlap is the pixels that one instance has in common with one footprint.
    keys = instance[in_island] * len(footprints) + footprint[in_island]
    overlap_keys, overlap = np.unique(keys, return_inverse=True)
    overlap_instance, overlap_footprint = np.divmod(overlap_keys, max(len(footprints), 1))
    brightness = np.bincount(overlap, network_input.snr.ravel()[pixel[in_island]])
    is_covered = brightness > _MIN_COVERED_FRACTION * footprints.brightness[overlap_footprint]
    covered = overlap_footprint[is_covered]
    starts = np.searchsorted(overlap_instance[is_covered], np.arange(len(instances) + 1))

    classes = np.array([*(one.classes for one in instances), np.zeros(len(CLASSES))])
    shrink = np.array([*(one.shrink for one in instances), 1])
    is_compact = classes.argmax(axis=1) == COMPACT
    order = _claiming_order(classes[:-1], shrink[:-1])
    instance_id = _claim_footprints(order, is_compact, starts, covered, footprints.brightness)

    # A pixel outside the islands goes to the likeliest extended instance that has a footprint.
    outside = np.flatnonzero(~in_island & np.isin(instance, instance_id) & ~is_compact[instance])
    outside = outside[np.argsort(-classes.sum(axis=1)[instance[outside]], kind="stable")]
    _, likeliest = np.unique(pixel[outside], return_index=True)
    outside = outside[likeliest]
    return InstanceMatch(
        instance_id=instance_id,
        classes=classes,
        is_giant=shrink > 1,
        outside_pixel=pixel[outside],
        outside_instance=instance[outside],
    )


@subkernel
def _apply_affine(affine: Floats, x: float, y: float) -> tuple[float, float]:
    new_x = affine[0, 0] * x + affine[0, 1] * y + affine[0, 2]
    new_y = affine[1, 0] * x + affine[1, 1] * y + affine[1, 2]
    return new_x, new_y


@kernel
def _pixels_in_masks(
    snr: Floats,
    edge: float,
    boxes: Floats,
    masks: Floats,
    sides: Ints,
    to_network: Floats,
    to_image: Floats,
) -> tuple[Ints, Ints]:
    """Return the flat index and the instance of each masked pixel.

    ``masks`` holds the square masks one after another, flattened. The network's pixels are (u, v).
    """
    rows, columns = snr.shape
    count = 0
    found = np.empty((2, 0), np.int64)
    for is_listing in (False, True):  # the first sweep only counts the pixels
        found = np.empty((2, count), np.int64)
        count = 0
        mask_start = 0
        for n in range(len(boxes)):
            u0 = boxes[n, 0]
            v0 = boxes[n, 1]
            width = boxes[n, 2] - u0
            height = boxes[n, 3] - v0
            side = sides[n]
            centre_x, centre_y = _apply_affine(to_image, u0 + width / 2, v0 + height / 2)
            reach_x = (abs(to_image[0, 0]) * width + abs(to_image[0, 1]) * height) / 2
            reach_y = (abs(to_image[1, 0]) * width + abs(to_image[1, 1]) * height) / 2
            x0 = max(math.ceil(centre_x - reach_x), 0)
            x1 = min(math.floor(centre_x + reach_x) + 1, columns)
            y0 = max(math.ceil(centre_y - reach_y), 0)
            y1 = min(math.floor(centre_y + reach_y) + 1, rows)
            for y in range(y0, y1):
                for x in range(x0, x1):
                    if not snr[y, x] >= edge:  # faint or blank
                        continue
                    u, v = _apply_affine(to_network, float(x), float(y))
                    mask_x = (u - u0) / width * side
                    mask_y = (v - v0) / height * side
                    in_box = 0 <= mask_x < side and 0 <= mask_y < side
                    if in_box and masks[mask_start + int(mask_y) * side + int(mask_x)] > IN_MASK:
                        if is_listing:
                            found[0, count] = y * columns + x
                            found[1, count] = n
                        count += 1
            mask_start += side * side
    return found[0], found[1]


@kernel
def _claim_footprints(
    order: Ints, is_compact: Array, starts: Ints, covered: Ints, brightness: Floats
) -> Ints:
    """Return the instance that gets each footprint, or -1. Instances choose in ``order``.

    Instance ``n`` covers the footprints ``covered[starts[n]:starts[n + 1]]``.
    """
    instance_id = np.empty(len(brightness), np.int64)
    instance_id.fill(-1)
    for instance in order:
        candidates = covered[starts[instance] : starts[instance + 1]]
        total_brightness = 0.0
        free_brightness = 0.0
        brightest_free = -1
        for footprint in candidates:
            total_brightness += brightness[footprint]
            if instance_id[footprint] < 0:
                free_brightness += brightness[footprint]
                if brightest_free < 0 or brightness[footprint] > brightness[brightest_free]:
                    brightest_free = footprint
        is_mostly_free = free_brightness >= _MIN_FREE_FRACTION * total_brightness
        for footprint in candidates:
            if is_compact[instance]:  # a compact source is a single footprint
                takes_it = footprint == brightest_free
            else:  # an instance whose emission is mostly taken repeats a better one
                takes_it = is_mostly_free and instance_id[footprint] < 0
            if takes_it:
                instance_id[footprint] = instance
    return instance_id
