"""Oddity's first stage: Gibbs sampling of which boxes of a quadtree are sources."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.diffuse.score import SUMS, Field, add_sums, log_odds

_BURN_IN, _SAMPLES, _GAP = 20, 10, 2  # sweeps, as in the paper
_KEPT_SHARE = 0.3
_HOPELESS = -8.0  # against the background; such a box would be active once in 3000 draws


def sampled_boxes(field: Field, leaf: int, thirds: int, seed: int) -> Ints:
    """(n, 4) the boxes that were often active. The smallest are ``leaf`` cells wide.

    The tree is shifted by ``thirds`` of a box on every level. A source that one of the three
    shifts cuts in two lies well within a box of another.
    """
    boxes, parents = _tree(field, leaf, thirds)
    draws = np.random.default_rng([seed, thirds]).random((_BURN_IN + _SAMPLES * _GAP, len(boxes)))
    return boxes[_gibbs(field, boxes, parents, draws) > _KEPT_SHARE * _SAMPLES]


@kernel
def _tree(field: Field, leaf: int, thirds: int) -> tuple[Ints, Ints]:
    """The boxes that have a chance, parents first, with the nearest such ancestor of each.

    Box 0 is the root: the whole image, and the background.
    """
    rows, columns = field.tables.shape[0] - 1, field.tables.shape[1] - 1
    side = leaf
    while side < 3 * max(rows, columns):
        side *= 2
    origin, limit = -(thirds * side // 3), 2 * (rows // leaf + 3) * (columns // leaf + 3) + 256
    boxes, parents, count = np.zeros((limit, 4), np.int64), np.zeros(limit, np.int64), 1
    boxes[0, 2], boxes[0, 3] = columns, rows
    own, around = np.empty(SUMS), np.empty(SUMS)
    stack, depth = np.empty((256, 4), np.int64), 1  # x, y, side, ancestor
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = origin, origin, side, 0
    while depth:
        depth -= 1
        x, y, side, ancestor, box = (
            stack[depth, 0],
            stack[depth, 1],
            stack[depth, 2],
            stack[depth, 3],
            boxes[count],
        )
        box[0], box[1], box[2], box[3] = (
            max(x, 0),
            max(y, 0),
            min(x + side, columns),
            min(y + side, rows),
        )
        if box[0] >= box[2] or box[1] >= box[3]:
            continue
        own.fill(0.0)
        around.fill(0.0)
        add_sums(field, box, 1.0, own)
        add_sums(field, boxes[0], 1.0, around)
        add_sums(field, box, -1.0, around)
        if log_odds(field, box, own, around) > _HOPELESS:
            parents[count], ancestor = ancestor, count
            count += 1
        for quarter in range(4 if side > leaf else 0):
            stack[depth, 0], stack[depth, 1] = (
                x + quarter % 2 * side // 2,
                y + quarter // 2 * side // 2,
            )
            stack[depth, 2], stack[depth, 3] = side // 2, ancestor
            depth += 1
    return boxes[:count].copy(), parents[:count].copy()


@kernel
def _gibbs(field: Field, boxes: Ints, parents: Ints, draws: Floats) -> Ints:
    """In how many of the samples each box was active."""
    free = np.zeros((len(boxes), SUMS))  # each box's sums, less those of its active descendants
    for n in range(len(boxes)):
        add_sums(field, boxes[n], 1.0, free[n])
    active, tally, around = (
        np.zeros(len(boxes), np.bool_),
        np.zeros(len(boxes), np.int64),
        np.empty(SUMS),
    )
    active[0] = True
    for sweep in range(len(draws)):
        for n in range(1, len(boxes)):
            owner = parents[n]
            while not active[owner]:
                owner = parents[owner]
            for k in range(SUMS):
                around[k] = free[owner, k] - (0.0 if active[n] else free[n, k])
            odds = min(max(log_odds(field, boxes[n], free[n], around), -700.0), 700.0)
            if (draws[sweep, n] < 1 / (1 + math.exp(-odds))) != active[n]:
                active[n], above = not active[n], n
                while above != owner:
                    above = parents[above]
                    for k in range(SUMS):
                        free[above, k] += -free[n, k] if active[n] else free[n, k]
            tally[n] += active[n] and sweep >= _BURN_IN and (sweep - _BURN_IN) % _GAP == _GAP - 1
    return tally
