"""Oddity's score: how much likelier an image is if a box has a histogram of its own.

A box is ``(x0, y0, x1, y1)`` in cells, upper edges exclusive.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.kernels import kernel

BINS = 5  # more resolve a histogram better, but each costs a faint source about 3 in log odds
_LEAST_STEP = 0.12  # in bins, about 0.07 sigma: no real background is more level than that
_SURVEY_SAMPLES = 1e6  # the sky, in independent samples, in which a false source is to be rare


class Field(NamedTuple):
    tables: Ints  # (rows + 1, columns + 1, BINS) summed-area tables
    weight: float  # independent samples in a cell
    penalty: float  # on top of the prior for a box's size


def binned(cells: Floats, weight: float, penalty: float) -> Field:
    """In bins of equal occupancy. Blank (NaN) cells are in none."""
    values = cells[~np.isnan(cells)]
    edges = np.quantile(values[:: len(values) // 200_000 + 1], np.arange(1, BINS) / BINS)
    return Field(
        _summed_areas(cells.astype(np.float32), edges.astype(float)), float(weight), float(penalty)
    )


@kernel
def _summed_areas(cells: Floats, edges: Floats) -> Ints:
    tables, row = (
        np.zeros((cells.shape[0] + 1, cells.shape[1] + 1, BINS), np.int32),
        np.empty(BINS, np.int32),
    )
    for y in range(cells.shape[0]):
        row.fill(0)
        for x in range(cells.shape[1]):
            if cells[y, x] == cells[y, x]:
                level = 0
                for edge in edges:
                    level += cells[y, x] > edge
                row[level] += 1
            for k in range(BINS):
                tables[y + 1, x + 1, k] = tables[y, x + 1, k] + row[k]
    return tables


@kernel
def add_counts(field: Field, box: Ints, sign: float, counts: Floats) -> None:
    t, x0, y0, x1, y1 = field.tables, box[0], box[1], box[2], box[3]
    for k in range(BINS):
        counts[k] += (
            sign * field.weight * (t[y1, x1, k] - t[y0, x1, k] - t[y1, x0, k] + t[y0, x0, k])
        )


@kernel
def evidence(counts: Floats) -> float:
    """Log of the Dirichlet compound multinomial with every alpha 1, without its coefficient."""
    total, score = 0.0, math.lgamma(BINS)
    for count in counts:
        total += count
        score += math.lgamma(1 + count)
    return score - math.lgamma(BINS + total)


@kernel
def log_odds(field: Field, box: Ints, own: Floats, around: Floats) -> float:
    """That ``box``, with the counts ``own``, is a source against its parent's other counts.

    A hole, or a patch of other noise, has an odd histogram too, so the evidence counts only as far
    as the box is brighter. The prior falls with the number of such boxes that a survey holds.
    """
    inner = outer = inner_level = outer_level = joint = 0.0
    for k in range(BINS):
        inner, inner_level = inner + own[k], inner_level + k * own[k]
        outer, outer_level = outer + around[k], outer_level + k * around[k]
    if inner < 1 or outer < 1 or inner_level / inner < outer_level / outer + _LEAST_STEP:
        return -1e9
    for k in range(BINS):
        joint += math.lgamma(1 + own[k] + around[k])
    joint += math.lgamma(BINS) - math.lgamma(BINS + inner + outer)
    samples = field.weight * (box[2] - box[0]) * (box[3] - box[1])
    prior = -math.log(max(_SURVEY_SAMPLES / samples, 1.0)) - field.penalty
    level_variance = (BINS**2 - 1) / 12 * (1 / inner + 1 / outer)
    brighter = (inner_level / inner - outer_level / outer) ** 2 / level_variance / 2
    return min(evidence(own) + evidence(around) - joint, brighter) + prior
