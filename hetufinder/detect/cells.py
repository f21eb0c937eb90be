"""The image as a grid of small cells, each with a few statistics of its pixels.

A cell is two beams wide. The background and the outlines of wide emission are worked out on this
grid, which has far fewer elements than the image has pixels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.threads import in_slices

CELL_BEAMS = 3.5  # the area of a cell
_LEAST_CELL_PX = 5


def cut_evenly(span: slice, count: int) -> Ints:
    """Return the first and last + 1 pixel of ``count`` equal pieces of ``span``, as (count, 2).

    A pixel whose centre lies on a cut belongs to neither piece, so the pieces of a flipped image
    are the flipped pieces.
    """
    length = span.stop - span.start
    starts = (2 * np.arange(count) * length - count) // (2 * count) + 1
    return span.start + np.column_stack([starts, length - starts[::-1]])


@dataclass(frozen=True)
class CellGrid:
    """Where the cells lie in the image."""

    rows: Ints  # (n, 2) first and last + 1 pixel
    columns: Ints
    beam_area_px: float

    @classmethod
    def over(cls, box: tuple[slice, slice], beam_area_px: float) -> CellGrid:
        side_px = max(math.sqrt(CELL_BEAMS * beam_area_px), _LEAST_CELL_PX)
        counts = [max(round((span.stop - span.start) / side_px), 1) for span in box]
        return cls(cut_evenly(box[0], counts[0]), cut_evenly(box[1], counts[1]), beam_area_px)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def x(self) -> Floats:
        """The centre of each column of cells, in pixels."""
        return self.columns.mean(axis=1) - 0.5

    @property
    def y(self) -> Floats:
        """The centre of each row of cells, in pixels."""
        return self.rows.mean(axis=1) - 0.5

    @cached_property
    def area_px(self) -> float:
        """The mean number of pixels in a cell."""
        return float(np.diff(self.rows).mean() * np.diff(self.columns).mean())

    @property
    def sampling_error(self) -> float:
        """The scatter of a cell's mean, in units of the rms, as it counts in sums of many cells.

        Noise that is correlated over the beam has one independent sample in each beam.
        """
        return math.sqrt(self.beam_area_px / self.area_px)

    def row_of(self, y: Array) -> Ints:
        return np.searchsorted(self.rows[1:, 0], y, "right")

    def column_of(self, x: Array) -> Ints:
        return np.searchsorted(self.columns[1:, 0], x, "right")

    def holding(self, x: Ints, y: Ints) -> Flags:
        """Return which cells hold any of the pixels (x, y)."""
        holds = np.zeros(self.shape, bool)
        holds[self.row_of(y), self.column_of(x)] = True
        return holds


@dataclass(frozen=True)
class CellMask:
    """Some of the cells of a grid."""

    grid: CellGrid
    flags: Flags

    def on(self, other: CellGrid) -> Flags:
        """Return the cells of another grid over the same image whose centres are in the mask."""
        return self.flags[np.ix_(self.grid.row_of(other.y), self.grid.column_of(other.x))]


@dataclass(frozen=True)
class Cells:
    """Statistics of the pixels of each cell, in Jy/beam. They are 0 for a blank cell."""

    grid: CellGrid
    coverage: Floats  # the pixels that are not blank, over the mean number in a cell
    mean: Floats
    scatter: Floats  # the standard deviation about that mean
    lowest: Floats
    highest: Floats


def measure_cells(pixels: Floats, grid: CellGrid, cores: int = 1) -> Cells:
    """Return the statistics of ``pixels`` in each cell of ``grid``."""
    statistics = np.zeros((5, *grid.shape), np.float32)

    def measure_rows(first: int, last: int) -> None:
        _measure_rows(pixels, grid.rows, grid.columns, first, last, statistics)

    in_slices(measure_rows, len(grid.rows), cores, step=64)
    count, mean, scatter, lowest, highest = statistics
    return Cells(grid, count / np.float32(grid.area_px), mean, scatter, lowest, highest)


@kernel
def _measure_rows(
    pixels: Floats, rows: Ints, columns: Ints, first: int, last: int, statistics: Floats
) -> None:
    """Fill in the count, mean, scatter, lowest and highest pixel of some rows of cells."""
    width = pixels.shape[1]
    counts = np.empty(width)
    sums = np.empty(width)
    squares = np.empty(width)
    lows = np.empty(width)
    highs = np.empty(width)
    for row in range(first, last):
        # Going down the columns first lets the compiler work on many pixels at once.
        counts.fill(0.0)
        sums.fill(0.0)
        squares.fill(0.0)
        lows.fill(np.inf)
        highs.fill(-np.inf)
        for y in range(rows[row, 0], rows[row, 1]):
            line = pixels[y]
            for x in range(width):
                value = np.float64(line[x])
                known = 0.0 if math.isnan(value) else value
                counts[x] += 0.0 if math.isnan(value) else 1.0
                sums[x] += known
                squares[x] += known * known
                lows[x] = value if value < lows[x] else lows[x]
                highs[x] = value if value > highs[x] else highs[x]
        for column in range(len(columns)):
            count = total = square = 0.0
            lowest = np.inf
            highest = -np.inf
            for x in range(columns[column, 0], columns[column, 1]):
                count += counts[x]
                total += sums[x]
                square += squares[x]
                lowest = min(lowest, lows[x])
                highest = max(highest, highs[x])
            if count:
                mean = total / count
                statistics[0, row, column] = count
                statistics[1, row, column] = mean
                statistics[2, row, column] = math.sqrt(max(square / count - mean * mean, 0.0))
                statistics[3, row, column] = lowest
                statistics[4, row, column] = highest
