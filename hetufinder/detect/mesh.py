"""Sigma-clipped mean and rms in overlapping boxes.

The image is cut into cells, and a box is a block of cells. Each cell is sorted once, so clipping
a box only walks in from the ends of its cells, however many boxes share them. The cuts are
symmetric about the middle of the measured area, so flipping or padding an image changes nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.planes import zeros_like
from hetufinder.core.threads import in_slices
from hetufinder.detect.cells import cut_evenly
from hetufinder.detect.clipping import clip_boxes, total_cells

_MAX_CELL_PX = 64
_BAND_PIXELS = 2**19  # sorted at a time by one thread
_STRIP_BOXES = 8  # the least height of a strip; the boxes on its edges are sorted twice
_STRIP_PIXELS = 2**22  # its least area
_MOST_HELD_PIXELS = 2**25  # a larger strip of a mosaic is kept on disk


@dataclass(frozen=True, slots=True)
class _Axis:
    """Where the cells and boxes lie along one axis of the image."""

    cells: Ints  # (n, 2) first and last + 1 pixel
    boxes: Ints  # (m, 2) first and last + 1 cell
    centres: Floats  # (m,) pixel positions


@dataclass(frozen=True, slots=True)
class Mesh:
    """The mean and rms at a grid of nodes, whose positions in pixels are ``y`` by ``x``."""

    x: Floats
    y: Floats
    mean: Floats
    rms: Floats

    def sampled(
        self, values: Floats, x: Array, y: Array, cores: int = 1, like: Floats | None = None
    ) -> Floats:
        """Return ``values`` interpolated linearly to ``y`` by ``x``; constant beyond the nodes."""
        across = np.empty((len(x), len(values)), np.float32)
        columns = np.ascontiguousarray(values.T, np.float32)
        _interpolate_rows(columns, np.interp(x, self.x, np.arange(len(self.x))), across)
        across = np.ascontiguousarray(across.T)
        down = np.interp(y, self.y, np.arange(len(self.y)))
        result = zeros_like(like, shape=(len(y), len(x)))

        def fill_rows(first: int, last: int) -> None:
            _interpolate_rows(across, down[first:last], result[first:last])

        in_slices(fill_rows, len(y), cores, step=512)
        return result


def _lay_out_axis(span: slice, pixels: int, size: int, step: int) -> _Axis:
    """Return the cells and boxes along one axis, for boxes of about ``size`` every ``step`` pixels.

    Boxes hang over the ends by up to half, so that the nodes reach the edge. For a tile, ``span``
    goes beyond the tile's ``pixels``, and only the cells and boxes that touch the tile are kept.
    """
    length = span.stop - span.start
    if size >= length:
        count = math.ceil(length / _MAX_CELL_PX)
        boxes = np.array([[0, count]])
    else:
        # Cut a step into the fewest cells that give a box within 7% of the size asked for.
        fewest = math.ceil(step / _MAX_CELL_PX)
        choices = [n for n in range(fewest, fewest + 4) if n == fewest or step / n >= 4]
        size_errors = [abs(round(size * n / step) * step / n / size - 1) for n in choices]
        step_cells = choices[int(np.argmin(np.maximum(size_errors, 0.07)))]
        box_cells = round(size * step_cells / step)
        count = box_cells + step_cells * round((length - box_cells * step / step_cells) / step)
        overhang = box_cells // 2 // step_cells * step_cells
        first = np.arange(-overhang, count - box_cells + overhang + 1, step_cells)
        boxes = np.column_stack([first, first + box_cells])
    cells = cut_evenly(span, count)
    centres = span.start + boxes.mean(axis=1) * length / count - 0.5
    first_cell = np.searchsorted(cells[:, 1], 0, "right")
    stop_cell = np.searchsorted(cells[:, 0], pixels)
    boxes = boxes.clip(first_cell, stop_cell) - first_cell
    touching = boxes[:, 1] > boxes[:, 0]
    return _Axis(cells[first_cell:stop_cell].clip(0, pixels), boxes[touching], centres[touching])


def clipped_mesh(
    plane: Floats,
    window: tuple[slice, slice],
    box: tuple[int, int],
    *,
    kappa: float,
    least_pixels: float,
    with_mean: bool = True,
    wanted: Callable[[Floats, Floats], Flags] | None = None,
    cores: int = 1,
) -> Mesh:
    """Return the mean and rms in boxes of about ``box`` = (size, step) pixels within ``window``.

    The rms is corrected for the clipping, as for Gaussian noise. A box with fewer than
    ``least_pixels`` that are not blank, or without noise, takes its neighbours' values. The mesh is
    NaN only if no box has noise. ``wanted`` picks, from their x and y, the nodes that matter.
    """
    down = _lay_out_axis(window[0], len(plane), *box)
    across = _lay_out_axis(window[1], plane.shape[1], *box)
    nodes = np.zeros((len(down.boxes), len(across.boxes), 3))
    nodes[..., 0] = wanted(across.centres, down.centres) if wanted else 1

    # Rows of boxes are taken a strip at a time, so that the sorted cells need little memory.
    strip_px = max(_STRIP_BOXES * box[0], _STRIP_PIXELS // plane.shape[1])
    step = math.ceil(strip_px / box[1])
    strips = [slice(first, first + step) for first in range(0, len(nodes), step)]
    most_rows = max(int(np.ptp(down.boxes[strip])) for strip in strips)
    capacity = int(np.diff(down.cells).max() * np.diff(across.cells).max())
    shape = most_rows, len(across.cells), capacity
    cells = zeros_like(plane if math.prod(shape) > _MOST_HELD_PIXELS else None, shape=shape)

    def measure_strip(boxes: Ints, own_nodes: Floats) -> None:
        rows = down.cells[boxes.min() : boxes.max()]
        totals = _sort_cells(plane, rows, across.cells, cells[: len(rows)], cores)

        def clip_band(first: int, last: int) -> None:
            in_strip = boxes[first:last] - boxes.min(), across.boxes
            clip_boxes(cells, totals, *in_strip, kappa, with_mean, own_nodes[first:last])

        in_slices(clip_band, len(boxes), cores, step=4)

    for strip in strips:
        measure_strip(down.boxes[strip], nodes[strip])
    count, mean, rms = np.moveaxis(nodes, -1, 0)
    good = (count >= min(least_pixels, count.max() / 2)) & (rms > 0)
    return Mesh(across.centres, down.centres, _fill_gaps(mean, good), _fill_gaps(rms, good))


def _sort_cells(plane: Floats, rows: Ints, columns: Ints, cells: Floats, cores: int) -> Floats:
    """Fill ``cells`` with the sorted pixels of each cell, and return the totals of each."""
    totals = np.empty((*cells.shape[:2], 6))

    def sort_band(first: int, last: int) -> None:
        _gather_cells(plane, rows[first:last], columns, cells[first:last])
        cells[first:last].sort()
        total_cells(cells[first:last], totals[first:last])

    in_slices(sort_band, len(cells), cores, step=max(1, _BAND_PIXELS // cells[0].size))
    return totals


def _fill_gaps(values: Floats, good: Flags) -> Floats:
    """Return ``values`` with each gap set to the mean of the nearest ``good`` values.

    The neighbourhood doubles until every gap has a good value in it.
    """
    if good.all() or not good.any():
        return np.where(good, values, np.nan)
    sum_and_count = np.stack([np.where(good, values, 0), good])
    result = np.where(good, values, np.nan)
    reach = 1
    while np.isnan(result).any():
        for axis in (1, 2):
            shifts = (np.arange(sum_and_count.shape[axis]) + by for by in (-reach, 0, reach))
            shifted = [sum_and_count.take(shift, axis, mode="clip") for shift in shifts]
            sum_and_count = np.sum(shifted, axis=0)
        total, count = sum_and_count
        np.divide(total, count, out=result, where=np.isnan(result) & (count > 0))
        reach *= 2
    return result


@kernel
def _gather_cells(plane: Floats, rows: Ints, columns: Ints, cells: Floats) -> None:
    """Copy each cell's pixels into a row of its own. Blanks become infinite, to sort last."""
    for j in range(len(rows)):
        for i in range(len(columns)):
            cell = cells[j, i]
            filled = 0
            width = columns[i, 1] - columns[i, 0]
            for y in range(rows[j, 0], rows[j, 1]):
                source = plane[y, columns[i, 0] :]
                target = cell[filled:]
                for x in range(width):
                    target[x] = np.inf if math.isnan(source[x]) else source[x]
                filled += width
            for x in range(filled, len(cell)):
                cell[x] = np.inf


@kernel
def _interpolate_rows(rows: Floats, positions: Floats, result: Floats) -> None:
    """Fill ``result`` with ``rows`` interpolated linearly to the fractional row ``positions``."""
    for y in range(len(positions)):
        below = int(positions[y])
        share = np.float32(positions[y] - below)
        low = rows[below]
        high = rows[min(below + 1, len(rows) - 1)]
        target = result[y]
        for x in range(len(target)):
            target[x] = low[x] + share * (high[x] - low[x])
