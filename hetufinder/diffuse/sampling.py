"""Oddity's first stage: Gibbs sampling of which boxes of a quadtree are sources."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.diffuse.score import SUMS, Field, add_sums, log_odds

# The schedule of the sampler is that of the Oddity paper.
_BURN_IN_SWEEPS = 20
_SAMPLES = 10
_SWEEPS_PER_SAMPLE = 2
_KEPT_SHARE = 0.3  # of the samples, in which a box must be active (taken for a source)
_X, _Y, _SIDE, _ANCESTOR = range(4)  # the columns of the stack of squares yet to be visited
_MIN_LOG_ODDS = -8.0  # against the background; such a box would be active once in 3000 draws


def sampled_boxes(field: Field, leaf: int, thirds: int, seed: int) -> Ints:
    """Return the boxes that were often active, as (n, 4). The smallest are ``leaf`` cells wide.

    The tree is shifted by ``thirds`` of a box on every level. A source that one of the three shifts
    cuts in two lies well within a box of another.
    """
    boxes, parents = _quadtree(field, leaf, thirds)
    sweeps = _BURN_IN_SWEEPS + _SAMPLES * _SWEEPS_PER_SAMPLE
    draws = np.random.default_rng([seed, thirds]).random((sweeps, len(boxes)))
    return boxes[_count_active(field, boxes, parents, draws) > _KEPT_SHARE * _SAMPLES]


@kernel
def _quadtree(field: Field, leaf: int, thirds: int) -> tuple[Ints, Ints]:
    """Return the boxes that might be sources, parents first, and each one's nearest such ancestor.

    Box 0 is the root: the whole image, and the background.
    """
    rows = field.tables.shape[0] - 1
    columns = field.tables.shape[1] - 1
    side = leaf
    while side < 3 * max(rows, columns):
        side *= 2
    origin = -(thirds * side // 3)
    capacity = 2 * (rows // leaf + 3) * (columns // leaf + 3) + 256
    boxes = np.zeros((capacity, 4), np.int64)
    parents = np.zeros(capacity, np.int64)
    count = 1
    boxes[0, 2] = columns
    boxes[0, 3] = rows
    own = np.empty(SUMS)
    around = np.empty(SUMS)
    stack = np.empty((256, 4), np.int64)
    stack[0, _X] = origin
    stack[0, _Y] = origin
    stack[0, _SIDE] = side
    stack[0, _ANCESTOR] = 0
    depth = 1
    while depth:
        depth -= 1
        x = stack[depth, _X]
        y = stack[depth, _Y]
        side = stack[depth, _SIDE]
        ancestor = stack[depth, _ANCESTOR]
        box = boxes[count]
        box[0] = max(x, 0)
        box[1] = max(y, 0)
        box[2] = min(x + side, columns)
        box[3] = min(y + side, rows)
        if box[0] >= box[2] or box[1] >= box[3]:
            continue
        own.fill(0.0)
        around.fill(0.0)
        add_sums(field, box, 1.0, own)
        add_sums(field, boxes[0], 1.0, around)
        add_sums(field, box, -1.0, around)
        if log_odds(field, box, own, around) > _MIN_LOG_ODDS:
            parents[count] = ancestor
            ancestor = count
            count += 1
        if side <= leaf:
            continue
        for quarter in range(4):
            stack[depth, _X] = x + quarter % 2 * side // 2
            stack[depth, _Y] = y + quarter // 2 * side // 2
            stack[depth, _SIDE] = side // 2
            stack[depth, _ANCESTOR] = ancestor
            depth += 1
    return boxes[:count].copy(), parents[:count].copy()


@kernel
def _count_active(field: Field, boxes: Ints, parents: Ints, draws: Floats) -> Ints:
    """Run the Gibbs sampler, and return the number of samples in which each box was active.

    ``draws`` holds one uniform random number for each sweep and box.
    """
    free = np.zeros((len(boxes), SUMS))  # each box's sums, less those of its active descendants
    for n in range(len(boxes)):
        add_sums(field, boxes[n], 1.0, free[n])
    active = np.zeros(len(boxes), np.bool_)
    tally = np.zeros(len(boxes), np.int64)
    around = np.empty(SUMS)
    active[0] = True
    for sweep in range(len(draws)):
        sweeps_done = sweep + 1 - _BURN_IN_SWEEPS
        is_sample = sweeps_done > 0 and sweeps_done % _SWEEPS_PER_SAMPLE == 0
        for n in range(1, len(boxes)):
            owner = parents[n]
            while not active[owner]:
                owner = parents[owner]
            for k in range(SUMS):
                around[k] = free[owner, k] - (0.0 if active[n] else free[n, k])
            odds = min(max(log_odds(field, boxes[n], free[n], around), -700.0), 700.0)
            is_drawn = draws[sweep, n] < 1 / (1 + math.exp(-odds))
            if is_drawn != active[n]:
                active[n] = is_drawn
                above = n
                while above != owner:
                    above = parents[above]
                    for k in range(SUMS):
                        free[above, k] += -free[n, k] if active[n] else free[n, k]
            if is_sample and active[n]:
                tally[n] += 1
    return tally
