"""Sigma-clipped mean and rms in overlapping boxes.

The image is cut into cells, and a box is a block of cells. Each cell is sorted once, so clipping
a box only walks in from the ends of its cells, however many boxes share them. The cuts are
symmetric about the middle of the measured area, so flipping or padding an image changes nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.parallel import in_slices, kernel

_MAX_CELL_PX = 64
_MAX_CLIPS = 200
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

    def sampled(self, values: Floats, x: Floats, y: Floats, cores: int = 1) -> Floats:
        """``values`` interpolated linearly to the grid ``y`` by ``x``, level beyond the nodes."""
        across = np.array([np.interp(x, self.x, row) for row in values], np.float32)
        down = np.interp(y, self.y, np.arange(len(self.y)))
        result = np.empty((len(y), len(x)), np.float32)
        in_slices(lambda a, b: _blend_rows(across, down[a:b], result[a:b]), len(y), cores, step=512)
        return result


def _axis(span: slice, size: int, step: int) -> _Axis:
    """Boxes hang over the ends by up to half, so that the nodes reach the edge."""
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
    # A pixel whose centre lies on a cut belongs to neither cell.
    starts = (2 * np.arange(count) * length - count) // (2 * count) + 1
    cells = span.start + np.column_stack([starts, length - starts[::-1]])
    centres = span.start + boxes.mean(axis=1) * length / count - 0.5
    return _Axis(cells, boxes.clip(0, count), centres)


def clipped_mesh(
    plane: Floats,
    window: tuple[slice, slice],
    box: tuple[int, int],
    *,
    kappa: float,
    least_pixels: float,
    cores: int = 1,
) -> Mesh:
    """Statistics of boxes of about ``box`` = (size, step) pixels within ``window``.

    The rms is corrected for the clipping, as for Gaussian noise. A box with fewer than
    ``least_pixels`` that are not blank, or without noise, takes its neighbours' values. The mesh
    is NaN only if no box has noise.
    """
    down, across = _axis(window[0], *box), _axis(window[1], *box)
    capacity = int(np.diff(down.cells).max() * np.diff(across.cells).max())
    cells = np.empty((len(down.cells), len(across.cells), capacity), np.float32)
    totals = np.empty((*cells.shape[:2], 5))

    def sort_band(first: int, last: int) -> None:
        _gather(plane, down.cells[first:last], across.cells, cells[first:last])
        cells[first:last].sort()
        _total(cells[first:last], totals[first:last])

    in_slices(sort_band, len(cells), cores, step=max(1, _BAND_PIXELS // cells[0].size))
    nodes = np.empty((len(down.boxes), len(across.boxes), 3))
    in_slices(
        lambda a, b: _clip_boxes(cells, totals, down.boxes[a:b], across.boxes, kappa, nodes[a:b]),
        len(nodes),
        cores,
        step=4,
    )
    count, mean, rms = np.moveaxis(nodes, -1, 0)
    good = (count >= min(least_pixels, count.max() / 2)) & (rms > 0)
    return Mesh(across.centres, down.centres, _filled(mean, good), _filled(rms, good))


def _filled(values: Floats, good: np.ndarray) -> Floats:
    """Gaps take the mean of the good values around them, from ever coarser neighbourhoods."""
    if good.all() or not good.any():
        return np.where(good, values, np.nan)
    known = np.stack([np.where(good, values, 0), good])
    result, reach = np.where(good, values, np.nan), 1
    while np.isnan(result).any():
        for axis in (1, 2):
            shifts = (np.arange(known.shape[axis]) + by for by in (-reach, 0, reach))
            known = sum(known.take(shift, axis, mode="clip") for shift in shifts)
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
def _sums(values: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for n in range(len(values)):
        value = np.float64(values[n])
        total += value
        squares += value * value
    return total, squares


@kernel
def _total(cells: Floats, totals: Floats) -> None:
    """Count, sum, sum of squares, least and greatest of each sorted cell."""
    for j in range(cells.shape[0]):
        for i in range(cells.shape[1]):
            count = cells.shape[2]
            while count and cells[j, i, count - 1] == np.inf:
                count -= 1
            totals[j, i, 0] = count
            totals[j, i, 1], totals[j, i, 2] = _sums(cells[j, i, :count])
            totals[j, i, 3] = cells[j, i, 0]
            totals[j, i, 4] = cells[j, i, count - 1] if count else -np.inf


@kernel
def _clip_boxes(
    cells: Floats, totals: Floats, rows: Ints, columns: Ints, kappa: float, nodes: Floats
) -> None:
    """Count, mean and rms of each box."""
    inside = math.erf(kappa / math.sqrt(2))
    kept_variance = 1 - kappa * math.sqrt(2 / math.pi) * math.exp(-0.5 * kappa**2) / inside
    for j in range(len(rows)):
        for i in range(len(columns)):
            block = (rows[j, 0], rows[j, 1], columns[i, 0], columns[i, 1])
            count, mean, variance = _clip_box(cells, totals, block, kappa)
            nodes[j, i, 0], nodes[j, i, 1] = count, mean
            nodes[j, i, 2] = math.sqrt(variance / kept_variance)


@kernel
def _clip_box(
    cells: Floats, totals: Floats, block: tuple[int, int, int, int], kappa: float
) -> tuple[float, float, float]:
    size = (block[1] - block[0]) * (block[3] - block[2])
    kept = np.empty((size, 4), np.int64)  # cell row and column; first and last + 1 value kept
    ends = np.empty((size, 2))  # the least and greatest value kept
    count = total = squares = 0.0
    n = 0
    for j in range(block[0], block[1]):
        for i in range(block[2], block[3]):
            kept[n, 0], kept[n, 1], kept[n, 2], kept[n, 3] = j, i, 0, totals[j, i, 0]
            ends[n, 0], ends[n, 1] = totals[j, i, 3], totals[j, i, 4]
            count, total, squares = (
                count + totals[j, i, 0],
                total + totals[j, i, 1],
                squares + totals[j, i, 2],
            )
            n += 1
    valid, summed = count, squares
    mean = variance = 0.0
    for _ in range(_MAX_CLIPS):
        if count < 2:
            return valid, mean, 0.0
        if squares < 1e-8 * summed:  # subtracting a very bright source has eaten the digits
            total = squares = 0.0
            for n in range(size):
                part = _sums(cells[kept[n, 0], kept[n, 1], kept[n, 2] : kept[n, 3]])
                total, squares = total + part[0], squares + part[1]
            summed = squares
        mean = total / count
        variance = squares / count - mean * mean
        if variance <= 1e-13 * mean * mean:
            return valid, mean, 0.0
        low, high = mean - kappa * math.sqrt(variance), mean + kappa * math.sqrt(variance)
        before = count
        for n in range(size):
            while ends[n, 0] < low or ends[n, 1] > high:
                if ends[n, 0] < low:
                    value, kept[n, 2] = ends[n, 0], kept[n, 2] + 1
                else:
                    value, kept[n, 3] = ends[n, 1], kept[n, 3] - 1
                count, total, squares = count - 1, total - value, squares - value * value
                j, i, left = kept[n, 0], kept[n, 1], kept[n, 2] < kept[n, 3]
                ends[n, 0] = cells[j, i, kept[n, 2]] if left else np.inf
                ends[n, 1] = cells[j, i, kept[n, 3] - 1] if left else -np.inf
        if count == before:
            break
    return valid, mean, variance


@kernel
def _blend_rows(rows: Floats, positions: Floats, result: Floats) -> None:
    for y in range(len(positions)):
        below = int(positions[y])
        share = np.float32(positions[y] - below)
        low, high, target = rows[below], rows[min(below + 1, len(rows) - 1)], result[y]
        for x in range(len(target)):
            target[x] = low[x] + share * (high[x] - low[x])
