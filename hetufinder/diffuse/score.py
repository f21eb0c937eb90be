"""Oddity's score: how much likelier an image is if a box is brighter than what is around it.

A box is ``(x0, y0, x1, y1)`` in cells, upper edges exclusive.

Each cell is replaced by the normal score of its rank, so the noise may have any distribution, and
no bright cell counts for much. The paper lets a box have any histogram. A source can only shift the
histogram upwards, so that one change is tested here, which finds far fainter sources.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import shared_kernel

# The sums that describe a set of cells, counted in independent samples.
SAMPLES, TOTAL = range(2)
SUMS = 2

_BINS = 256  # of equal occupancy
_LEAST_STEP_SIGMA = 0.07  # no real background is more level than that
_SURVEY_SAMPLES = 1e6  # the sky, in independent samples, in which a false source is to be rare
# The log of how many ways a box's four edges can fit noise in one place. It is fitted by
# tests/benchmarks/oddity.py.
SHARP_EDGES = 7.4


class Field(NamedTuple):
    """An image of normal scores, in the form from which any box can be scored quickly."""

    tables: Floats  # (rows + 1, columns + 1, SUMS) summed-area tables
    weight: float  # independent samples in a cell
    penalty: float  # on top of the prior for a box's size


def normal_scores(cells: Floats) -> Floats:
    """Return the value that each cell's rank has in a unit normal distribution. Blanks stay NaN."""
    values = cells[~np.isnan(cells)]
    shares = (np.arange(_BINS) + 0.5) / _BINS
    levels = np.quantile(values[:: len(values) // 200_000 + 1], shares)
    return np.interp(cells, levels, list(map(NormalDist().inv_cdf, shares))).astype(np.float32)


def summed_field(scores: Floats, weight: float, penalty: float) -> Field:
    """Return the field of these scores. A cell holds ``weight`` independent samples."""
    tables = np.zeros((len(scores) + 1, scores.shape[1] + 1, SUMS))
    tables[1:, 1:, SAMPLES] = ~np.isnan(scores)
    tables[1:, 1:, TOTAL] = np.nan_to_num(scores)
    for axis in (0, 1):
        tables.cumsum(axis, out=tables)
    return Field(tables, float(weight), float(penalty))


@shared_kernel
def add_sums(field: Field, box: Ints, sign: float, sums: Floats) -> None:
    """Add ``sign`` times the samples and total score of ``box`` to ``sums``."""
    tables = field.tables
    x0 = box[0]
    y0 = box[1]
    x1 = box[2]
    y1 = box[3]
    for k in range(SUMS):
        inside = tables[y1, x1, k] - tables[y0, x1, k] - tables[y1, x0, k] + tables[y0, x0, k]
        sums[k] += sign * field.weight * inside


@shared_kernel
def log_prior(samples: float, penalty: float) -> float:
    """Return the log odds of a source of this area. A survey has more places for a smaller one."""
    return -math.log(max(_SURVEY_SAMPLES / samples, 1.0)) - penalty


@shared_kernel
def log_odds(field: Field, box: Ints, own: Floats, around: Floats) -> float:
    """Return the log odds that ``box``, with the sums ``own``, is a source.

    ``around`` are the sums of the rest of its parent. A hole is no source.
    """
    if own[SAMPLES] < 1 or around[SAMPLES] < 1:
        return -1e9
    step = own[TOTAL] / own[SAMPLES] - around[TOTAL] / around[SAMPLES]
    if step < _LEAST_STEP_SIGMA:
        return -1e9
    evidence = step**2 / (1 / own[SAMPLES] + 1 / around[SAMPLES]) / 2
    samples = field.weight * (box[2] - box[0]) * (box[3] - box[1])
    return evidence - SHARP_EDGES + log_prior(samples, field.penalty)
