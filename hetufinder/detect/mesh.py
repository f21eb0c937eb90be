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
_BAND_PIXELS = 2**21  # sorted at a time by one thread


@dataclass(frozen=True, slots=True)
class _Axis:
    cells: Ints  # (n, 2) first and last + 1 pixel
    boxes: Ints  # (m, 2) first and last + 1 cell
    centres: Floats  # (m,) pixel positions


@dataclass(frozen=True, slots=True)
class Mesh:
    """Values at the nodes ``y`` by ``x``, which are pixel positions."""

    x: Floats
    y: Floats
    mean: Floats
    rms: Floats

    def sampled(
        self, values: Floats, x: Array, y: Array, cores: int = 1, like: Floats | None = None
    ) -> Floats:
        """``values`` interpolated linearly to the grid ``y`` by ``x``, level beyond the nodes."""
        across = np.empty((len(x), len(values)), np.float32)
        columns = np.ascontiguousarray(values.T, np.float32)
        _blend_rows(columns, np.interp(x, self.x, np.arange(len(self.x))), across)
        across = np.ascontiguousarray(across.T)
        down = np.interp(y, self.y, np.arange(len(self.y)))
        result = zeros_like(like, shape=(len(y), len(x)))
        in_slices(lambda a, b: _blend_rows(across, down[a:b], result[a:b]), len(y), cores, step=512)
        return result


def _axis(span: slice, pixels: int, size: int, step: int) -> _Axis:
    """Boxes hang over the ends by up to half, so that the nodes reach the edge.

    For a tile, ``span`` goes beyond its ``pixels``, and only what touches those is kept.
    """
    length = span.stop - span.start
    if size >= length:
        count = math.ceil(length / _MAX_CELL_PX)
        boxes = np.array([[0, count]])
    else:
        finest = math.ceil(step / _MAX_CELL_PX)
        splits = [n for n in range(finest, finest + 4) if n == finest or step / n >= 4]
        misfit = [abs(round(size * n / step) * step / n / size - 1) for n in splits]
        stride = splits[int(np.argmin(np.maximum(misfit, 0.07)))]
        width = round(size * stride / step)
        count = width + stride * round((length - width * step / stride) / step)
        overhang = width // 2 // stride * stride
        first = np.arange(-overhang, count - width + overhang + 1, stride)
        boxes = np.column_stack([first, first + width])
    cells = cut_evenly(span, count)
    centres = span.start + boxes.mean(axis=1) * length / count - 0.5
    low, stop = np.searchsorted(cells[:, 1], 0, "right"), np.searchsorted(cells[:, 0], pixels)
    boxes = boxes.clip(low, stop) - low
    touching = boxes[:, 1] > boxes[:, 0]
    return _Axis(cells[low:stop].clip(0, pixels), boxes[touching], centres[touching])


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
    """Statistics of boxes of about ``box`` = (size, step) pixels within ``window``.

    The rms is corrected for the clipping, as for Gaussian noise. A box with fewer than
    ``least_pixels`` that are not blank, or without noise, takes its neighbours' values. The mesh
    is NaN only if no box has noise. ``wanted`` picks, from their x and y, the nodes that matter.
    """
    down, across = _axis(window[0], len(plane), *box), _axis(window[1], plane.shape[1], *box)
    capacity = int(np.diff(down.cells).max() * np.diff(across.cells).max())
    cells = zeros_like(plane, shape=(len(down.cells), len(across.cells), capacity))
    totals = np.empty((*cells.shape[:2], 6))

    def sort_band(first: int, last: int) -> None:
        _gather(plane, down.cells[first:last], across.cells, cells[first:last])
        cells[first:last].sort()
        total_cells(cells[first:last], totals[first:last])

    in_slices(sort_band, len(cells), cores, step=max(1, _BAND_PIXELS // cells[0].size))
    nodes = np.zeros((len(down.boxes), len(across.boxes), 3))
    nodes[..., 0] = wanted(across.centres, down.centres) if wanted else 1

    def clip_band(first: int, last: int) -> None:
        boxes = down.boxes[first:last], across.boxes
        clip_boxes(cells, totals, *boxes, kappa, with_mean, nodes[first:last])

    in_slices(clip_band, len(nodes), cores, step=4)
    count, mean, rms = np.moveaxis(nodes, -1, 0)
    good = (count >= min(least_pixels, count.max() / 2)) & (rms > 0)
    return Mesh(across.centres, down.centres, _filled(mean, good), _filled(rms, good))


def _filled(values: Floats, good: Flags) -> Floats:
    """Gaps take the mean of the good values around them, from ever coarser neighbourhoods."""
    if good.all() or not good.any():
        return np.where(good, values, np.nan)
    known = np.stack([np.where(good, values, 0), good])
    result, reach = np.where(good, values, np.nan), 1
    while np.isnan(result).any():
        for axis in (1, 2):
            shifts = (np.arange(known.shape[axis]) + by for by in (-reach, 0, reach))
            known = np.sum([known.take(shift, axis, mode="clip") for shift in shifts], axis=0)
        np.divide(known[0], known[1], out=result, where=np.isnan(result) & (known[1] > 0))
        reach *= 2
    return result


@kernel
def _gather(plane: Floats, rows: Ints, columns: Ints, cells: Floats) -> None:
    """Copy each cell's pixels into a row of its own. Blanks become infinite, to sort last."""
    for j in range(len(rows)):
        for i in range(len(columns)):
            cell, at, width = cells[j, i], 0, columns[i, 1] - columns[i, 0]
            for y in range(rows[j, 0], rows[j, 1]):
                source, target = plane[y, columns[i, 0] :], cell[at:]
                for x in range(width):
                    target[x] = source[x] if source[x] == source[x] else np.inf
                at += width
            for x in range(at, len(cell)):
                cell[x] = np.inf


@kernel
def _blend_rows(rows: Floats, positions: Floats, result: Floats) -> None:
    for y in range(len(positions)):
        below = int(positions[y])
        share = np.float32(positions[y] - below)
        low, high, target = rows[below], rows[min(below + 1, len(rows) - 1)], result[y]
        for x in range(len(target)):
            target[x] = low[x] + share * (high[x] - low[x])
