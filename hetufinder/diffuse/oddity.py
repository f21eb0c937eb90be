"""The Oddity search, for images whose noise is correlated."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.threads import in_slices, in_threads
from hetufinder.diffuse.refining import Tree, refined
from hetufinder.diffuse.sampling import sampled_boxes
from hetufinder.diffuse.score import SAMPLES, TOTAL, normal_scores, summed_field
from hetufinder.diffuse.settings import DIFFUSE_PENALTY
from hetufinder.diffuse.tapers import tapered_log_odds

_LEAF_CELLS = 4
_NEAR_MISS_LOG_ODDS = 9.0  # a box that fails by less is tried as a smooth source
_LENIENCY = 16.0  # log odds given to the first stage, whose fixed boxes fit no source well
_BLOCK_CELLS = 4
_BLOCK_SHARE = 0.875  # of the beam's correlation that falls within such a block, on average


@dataclass(frozen=True, slots=True)
class Boxes:
    """The boxes that hold a source, as (x0, y0, x1, y1) in cells. Parents precede children."""

    boxes: Ints
    log_odds: Floats
    parent: Ints  # -1 for the background
    weight: float  # independent samples in a cell


def cell_means(plane: Floats, side: int, cores: int = 1) -> Floats:
    """Return the mean of each square of ``side`` pixels; NaN if over half is blank or missing."""
    rows = math.ceil(plane.shape[0] / side)
    columns = math.ceil(plane.shape[1] / side)
    cells = np.empty((rows, columns), np.float32)

    def fill_rows(first: int, last: int) -> None:
        _fill_cell_means(plane[first * side : last * side], side, cells[first:last])

    in_slices(fill_rows, rows, cores, step=128)
    return cells


def lower_half_sigma(values: Floats) -> float:
    """Return a standard deviation from the values below the median, which sources do not reach."""
    values = values[~np.isnan(values)]
    if not len(values):
        return np.nan
    sample = values[:: len(values) // 200_000 + 1]
    one_sigma_below, median = np.quantile(sample, [0.1587, 0.5])
    return float(median - one_sigma_below)


def samples_per_cell(cells: Floats) -> float:
    """Return the number of independent samples of noise in a cell, at most 1.

    The number is measured from how the noise averages down in blocks of cells, since real noise is
    often correlated over more than the beam.
    """
    blocks = cell_means(cells, _BLOCK_CELLS)
    if np.isfinite(blocks).sum() < 30 or not lower_half_sigma(blocks) > 0:
        return 0.5
    noise_ratio = lower_half_sigma(cells) / lower_half_sigma(blocks)
    return min((noise_ratio / _BLOCK_CELLS) ** 2 * _BLOCK_SHARE, 1.0)


def search_cells(cells: Floats, *, penalty: float = DIFFUSE_PENALTY, cores: int = 1) -> Boxes:
    """Return the sources among ``cells``, with the noise measured away from them.

    Sources raise the noise of the first search, so if it finds any there is a second.
    """
    found = find_boxes(cells, samples_per_cell(cells), penalty=penalty, cores=cores)
    if not len(found.boxes):
        return found
    empty = cells.copy()
    for box in found.boxes:
        _blank_around(empty, box)
    if np.isfinite(empty).sum() < np.isfinite(cells).sum() / 2:
        return found
    return find_boxes(cells, samples_per_cell(empty), penalty=penalty, cores=cores)


def find_boxes(
    cells: Floats, weight: float, *, penalty: float = DIFFUSE_PENALTY, seed: int = 0, cores: int = 1
) -> Boxes:
    """Return nested boxes whose values are higher than those around them."""
    scores = normal_scores(cells)
    field = summed_field(scores, weight, penalty)
    lenient = field._replace(penalty=penalty - _LENIENCY)
    by_shift = in_threads(
        lambda thirds: sampled_boxes(lenient, _LEAF_CELLS, thirds, seed), range(3), cores
    )
    candidates = np.concatenate(by_shift)
    tree = refined(field, candidates, _LEAF_CELLS)
    tree, log_odds = _with_tapered_sources(tree, candidates, scores)
    areas = np.prod(tree.boxes[1:, 2:] - tree.boxes[1:, :2], axis=1)
    order = np.argsort(-areas, kind="stable")
    new_row = np.append(-1, np.argsort(order))  # of each box of the tree; the root has none
    parent = new_row[tree.parents[1:][order]]
    return Boxes(tree.boxes[1:][order], log_odds[order], parent, weight)


def _with_tapered_sources(tree: Tree, candidates: Ints, scores: Floats) -> tuple[Tree, Floats]:
    """Return the tree with the candidates that pass as smooth sources, and all its log odds."""
    log_odds = tree.odds().tolist()
    excess = scores - np.float32(tree.free[0, TOTAL] / tree.free[0, SAMPLES])
    for box in tree.boxes[1:]:
        _blank_around(excess, box)
    tested = set()
    for candidate in sorted(candidates, key=tree.gain, reverse=True):
        gain, box = tree.climbed(candidate)
        if gain < -_NEAR_MISS_LOG_ODDS or tuple(box) in tested:
            continue
        tested.add(tuple(box))
        odds = tapered_log_odds(excess, box, tree.field.weight, tree.field.penalty)
        if odds > 0:
            tree = tree.plus(box)
            log_odds.append(odds)
            _blank_around(excess, box)
    return tree, np.array(log_odds)


def _blank_around(excess: Floats, box: Ints) -> None:
    """Blank a source's box, and the wings that a smooth source has beyond it."""
    margin = (box[2:] - box[:2]).min() // 4
    x0, y0 = np.maximum(box[:2] - margin, 0)
    excess[y0 : box[3] + margin, x0 : box[2] + margin] = np.nan


@kernel
def _fill_cell_means(plane: Floats, side: int, cells: Floats) -> None:
    """Fill ``cells`` with the means of their pixels, summing down the columns first."""
    column_sums = np.empty(plane.shape[1], np.float32)
    column_counts = np.empty(plane.shape[1], np.float32)
    for j in range(len(cells)):
        column_sums.fill(0)
        column_counts.fill(0)
        for row in plane[j * side : (j + 1) * side]:
            for x in range(len(row)):
                is_blank = math.isnan(row[x])
                column_sums[x] += np.float32(0) if is_blank else row[x]
                column_counts[x] += np.float32(0) if is_blank else np.float32(1)
        for i in range(cells.shape[1]):
            total = count = 0.0
            for x in range(i * side, min((i + 1) * side, len(column_sums))):
                total += column_sums[x]
                count += column_counts[x]
            cells[j, i] = total / count if 2 * count >= side * side else np.nan
