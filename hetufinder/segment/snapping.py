"""From the network's instances to physical sources that share out the emission.

The unit that changes hands is a part: the pixels of one source of the source list, or of an island
without a fit. So no flux is cut by a mask's edge, and none is lost where no mask falls.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Array, Flags, Floats, Ints
from hetufinder.detect.segments import Segments
from hetufinder.image.gaussians import PEAK, distance2
from hetufinder.kernels import kernel
from hetufinder.measure.components import Components
from hetufinder.measure.sources import Sources
from hetufinder.segment.classes import CLASSES, COMPACT, IN_MASK, UNCLASSIFIED
from hetufinder.segment.links import with_link
from hetufinder.segment.tiling import Instance
from hetufinder.segment.view import View

_COVERED = 0.5  # of a part's brightness must lie in a mask for the mask to claim it
_INTACT = 0.7  # of what an instance covers must still be free, or it repeats a better one
_LEAST_SCORE, _LEAST_TO_JOIN = 0.4, 0.7  # of being a source, for an extended instance
_COMPACT_ODDS = 5.0  # for a lone part: the sky has far more compact sources than training does
_SURE = 0.95
_JOINING_BONUS = 0.4  # a lobe alone passes for a compact source, so the whole gets a start


@dataclass(frozen=True)
class Parts:
    segments: Segments
    source: Ints  # of each part in the source list; -1 for an island without a fit
    island: Ints


@dataclass(frozen=True)
class Claims:
    """One entry for each physical source."""

    masks: Segments
    label: Array
    score: Floats  # the probability of the label; NaN if unclassified
    of_part: Ints  # the physical source of each part


def split_islands(islands: Segments, gaussians: Components, sources: Sources) -> Parts:
    """Each pixel goes to the source of the Gaussian that is brightest there."""
    starts = np.searchsorted(gaussians.island, np.arange(len(islands) + 1))
    best = _brightest(islands.x, islands.y, islands.ids, gaussians.gaussians, starts)
    key = np.where(best < 0, len(sources) + islands.ids, np.append(sources.of_gaussian, 0)[best])
    used, first, ids = np.unique(key, return_index=True, return_inverse=True)
    source = np.where(used < len(sources), used, -1)
    return Parts(Segments.of(islands.size, islands.index, ids), source, islands.ids[first])


def _masked_pixels(instances: Sequence[Instance], view: View, edge: float) -> tuple[Ints, Ints]:
    """Each image pixel above ``edge`` sigma in each mask, and the instance that it is in."""
    if not instances:
        return np.empty(0, int), np.empty(0, int)
    sides = np.array([len(one.mask) for one in instances])
    masks = np.concatenate([one.mask.ravel() for one in instances])
    forward = np.column_stack([view.matrix, view.offset])
    boxes = np.array([one.box for one in instances], float)
    return _pixels_in_masks(view.snr, edge, boxes, masks, sides, forward, view.inverse)


def preference(classes: Floats) -> Floats:
    """Of instances that want the same emission, the one for which this is highest gets it."""
    return classes.sum(axis=1) + _JOINING_BONUS * (classes.argmax(axis=1) != COMPACT)


def _ranked(
    instances: Sequence[Instance], classes: Floats, several: Flags, view: View
) -> tuple[Ints, Ints]:
    """The instances that may claim, in their order, and the class of every instance.

    ``several`` marks those that cover more than one part.
    """
    judged, shrink = classes.copy(), np.array([one.shrink for one in instances], int)
    judged[~several, COMPACT] *= _COMPACT_ODDS
    judged *= (classes.sum(axis=1) / judged.sum(axis=1))[:, None]
    kind = judged.argmax(axis=1)
    joins = several & (kind != COMPACT) & (shrink == 1)
    for n in np.flatnonzero(joins).tolist():
        judged[n] = with_link(instances[n], view)
    likely = judged.sum(axis=1) > np.where(joins, _LEAST_TO_JOIN, _LEAST_SCORE)
    # A coarser pass goes first, since a finer one saw only a part: unless that saw two lobes.
    whole = classes[:, np.isin(CLASSES, ["fr2", "ht"])].max(axis=1) > _SURE
    shrink[whole & (shrink == 1)] = shrink.max(initial=1) + 1
    order = np.lexsort([-preference(judged), -shrink])
    return order[(likely | (kind == COMPACT))[order]], kind


def snap(parts: Parts, instances: Sequence[Instance], view: View, edge: float) -> Claims:
    """Instances claim parts, the likeliest first. What is left forms one source an island.

    An extended source also takes the pixels above ``edge`` sigma in its mask that are in no island.
    """
    segments = parts.segments
    index, instance = _masked_pixels(instances, view, edge)
    part = segments.id_at(index % segments.size[1], index // segments.size[1])
    brightness = segments.sums(np.fmax(segments.values(view.snr), 1e-3))
    pairs, pair = np.unique(
        instance[part >= 0] * len(segments) + part[part >= 0], return_inverse=True
    )
    claimant, wanted = np.divmod(pairs, max(len(segments), 1))
    covered = np.bincount(pair, view.snr.ravel()[index[part >= 0]]) > _COVERED * brightness[wanted]

    classes = np.array([one.classes for one in instances]).reshape(-1, len(CLASSES))
    likelihood = classes.sum(axis=1)
    starts = np.searchsorted(claimant[covered], np.arange(len(instances) + 1))
    order, kind = _ranked(instances, classes, np.diff(starts) > 1, view)
    winner = _share_out(order, kind == COMPACT, starts, wanted[covered], brightness)

    # Sources are numbered by their first part, which does not depend on the order of the tiles.
    key = np.where(winner >= 0, winner, len(instances) + parts.island)
    used, first, of_part = np.unique(key, return_index=True, return_inverse=True)
    by_first = np.argsort(first)
    used, of_part = used[by_first], np.argsort(by_first)[of_part]
    claimed = used < len(instances)
    label, score = np.full(len(used), UNCLASSIFIED), np.full(len(used), np.nan)
    label[claimed], score[claimed] = (
        np.array(CLASSES)[kind[used[claimed]]],
        classes[used[claimed], kind[used[claimed]]],
    )

    source_of = np.full(len(instances), -1)
    source_of[used[claimed]] = np.flatnonzero(claimed)
    loose = np.flatnonzero((part < 0) & (source_of[instance] >= 0) & (kind[instance] != COMPACT))
    loose = loose[np.argsort(-likelihood[instance[loose]], kind="stable")]
    loose = loose[np.unique(index[loose], return_index=True)[1]]
    pixels = np.concatenate([segments.index, index[loose]])
    owners = np.concatenate([of_part[segments.ids], source_of[instance[loose]]])
    return Claims(Segments.of(segments.size, pixels, owners), label, score, of_part)


@kernel
def _brightest(x: Ints, y: Ints, island: Ints, gaussians: Floats, starts: Ints) -> Ints:
    best = np.empty(len(x), np.int64)
    for n in range(len(x)):
        best[n], top = -1, -np.inf
        for k in range(starts[island[n]], starts[island[n] + 1]):
            level = math.log(abs(gaussians[k, PEAK])) - 0.5 * distance2(
                gaussians[k], float(x[n]), float(y[n])
            )
            if level > top:
                best[n], top = k, level
    return best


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
    winner = np.empty(len(brightness), np.int64)
    winner.fill(-1)
    for n in order:
        own = wanted[starts[n] : starts[n + 1]]
        total, free, best = 0.0, 0.0, -1
        for part in own:
            total += brightness[part]
            free += brightness[part] * (winner[part] < 0)
            if winner[part] < 0 and (best < 0 or brightness[part] > brightness[best]):
                best = part
        for part in own:
            if part == best if compact[n] else winner[part] < 0 and free >= _INTACT * total:
                winner[part] = n
    return winner
