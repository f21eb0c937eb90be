"""The Oddity search, for images whose noise is correlated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.diffuse.refining import refined
from hetufinder.diffuse.sampling import sampled_boxes
from hetufinder.diffuse.score import binned
from hetufinder.kernels import kernel
from hetufinder.options import DIFFUSE_PENALTY
from hetufinder.parallel import in_slices, in_threads

_LEAF_CELLS = 4
_LENIENCY = 9.0  # of the first stage, whose fixed boxes fit no source well
_BLOCK_CELLS = 4


@dataclass(frozen=True, slots=True)
class Boxes:
    """In cells; a parent comes before its children."""

    boxes: Ints
    log_odds: Floats
    parent: Ints  # -1 for the background
    weight: float  # independent samples in a cell
    background: Floats  # the share of the background in each bin


def cell_means(plane: Floats, side: int, cores: int = 1) -> Floats:
    """Means of squares of ``side`` pixels; NaN where over half are blank or off the image."""
    cells = np.empty((-(-plane.shape[0] // side), -(-plane.shape[1] // side)), np.float32)
    in_slices(
        lambda a, b: _means(plane[a * side : b * side], side, cells[a:b]),
        len(cells),
        cores,
        step=128,
    )
    return cells


def spread_of(values: Floats) -> float:
    """A standard deviation from the lower half alone, which sources do not reach."""
    values = values[~np.isnan(values)]
    return (
        float(np.ptp(np.quantile(values[:: len(values) // 200_000 + 1], [0.1587, 0.5])))
        if len(values)
        else np.nan
    )


def samples_per_cell(cells: Floats) -> float:
    """Measured, since real noise is often correlated over more than the beam."""
    blocks = cell_means(cells, _BLOCK_CELLS)
    if np.isfinite(blocks).sum() < 30 or not spread_of(blocks) > 0:
        return 0.5
    return min((spread_of(cells) / spread_of(blocks) / _BLOCK_CELLS) ** 2 * 0.85, 1.0)


def find_boxes(
    cells: Floats, weight: float, *, penalty: float = DIFFUSE_PENALTY, seed: int = 0, cores: int = 1
) -> Boxes:
    """Nested boxes whose values are distributed otherwise than, and above, those around them."""
    field = binned(cells, weight, penalty)
    lenient = field._replace(penalty=penalty - _LENIENCY)
    candidates = in_threads(
        lambda thirds: sampled_boxes(lenient, _LEAF_CELLS, thirds, seed), range(3), cores
    )
    tree = refined(field, np.concatenate(candidates), _LEAF_CELLS)
    order = np.argsort(-np.prod(tree.boxes[1:, 2:] - tree.boxes[1:, :2], axis=1), kind="stable")
    parent = np.append(-1, np.argsort(order))[tree.parents[1:][order]]
    return Boxes(
        tree.boxes[1:][order], tree.odds()[order], parent, weight, tree.free[0] / tree.free[0].sum()
    )


@kernel
def _means(plane: Floats, side: int, cells: Floats) -> None:
    total, count = np.empty(plane.shape[1], np.float32), np.empty(plane.shape[1], np.float32)
    for j in range(len(cells)):
        total.fill(0)
        count.fill(0)
        for row in plane[j * side : (j + 1) * side]:
            for x in range(len(row)):
                total[x] += row[x] if row[x] == row[x] else np.float32(0)
                count[x] += row[x] == row[x]
        for i in range(cells.shape[1]):
            summed = number = 0.0
            for x in range(i * side, min((i + 1) * side, len(total))):
                summed, number = summed + total[x], number + count[x]
            cells[j, i] = summed / number if 2 * number >= side * side else np.nan
