"""Which pixels hold no measurement. They become NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.planes import count_pixels, for_bands, zeros_like
from hetufinder.sky.geometry import Geometry

_FLAT_PX = 8  # the side of the blocks in which flat regions are looked for
_LEAST_FLAT_BLOCKS = 4
_WINDOW_PX = 5  # over which a pixel's surroundings must be flat
_FLATNESS_RATIO = 15.0  # padding is this many times flatter than the noise beside it
_SKY_BLOCKS = 32  # the blocks that are tested for being off the sky, along the image's longer side
_HORIZON_PX = 1.5  # pixels this near to the edge of the projection are blanked too


def _count_3x3(flags: Flags, beyond_edge: bool) -> np.ndarray:
    """Return how many flags are set in the 3x3 pixels around each pixel."""
    padded = np.pad(flags, 1, constant_values=beyond_edge).view(np.uint8)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


def _fill_values(plane: Floats) -> Floats:
    """Return the values that fill whole regions, such as a mosaic's border, but not a peak."""
    sample = plane[2::_FLAT_PX, 2::_FLAT_PX]
    first = sample[:-1, :-1]
    flat = (first == sample[1:, :-1]) & (first == sample[:-1, 1:]) & (first == sample[1:, 1:])
    values, counts = np.unique(first[flat], return_counts=True)
    if not len(values) or len(values) > 2 or len(np.unique(sample)) < 100:
        return values[:0]  # coarse integers are equal by chance
    return values[(counts >= 8) & (values < np.nanmax(sample))]


def blank_unmeasured(plane: Floats, limit: float | None) -> None:
    """Blank infinities, and regions that are zero, a fill value or nearer to zero than ``limit``.

    A lone zero stays: images stored as integers have many.
    """
    for_bands(lambda rows: np.copyto(plane[rows], np.nan, where=np.isinf(plane[rows])), plane.shape)
    for value in {0.0, *_fill_values(plane)}:
        if count_pixels(partial(np.equal, value), plane):
            _blank_where(partial(_is_filled, value=value), plane)
    if limit:
        _blank_where(lambda band: _count_3x3(np.abs(band) < limit, False) >= 5, plane)


def _is_filled(band: Floats, value: float) -> Flags:
    """Return the pixels of ``value`` that are in a 3x3 of nothing else."""
    filled = band == value
    inside = _count_3x3(filled | np.isnan(band), True) == 9
    return filled & (_count_3x3(inside, False) > 0)


def _apply_in_bands(test: Callable[[Floats], Array], plane: Floats, dtype: DTypeLike) -> Array:
    """Return ``test(plane)``, computed in bands. Each answer must depend only on nearby pixels."""
    result = zeros_like(plane, dtype)

    def fill(rows: slice) -> None:
        first = max(rows.start - _FLAT_PX, 0)
        answer = test(plane[first : rows.stop + _FLAT_PX])
        result[rows] = answer[rows.start - first : rows.stop - first]

    for_bands(fill, plane.shape)
    return result


def _blank_where(test: Callable[[Floats], Flags], plane: Floats) -> None:
    np.copyto(plane, np.nan, where=_apply_in_bands(test, plane, bool))


def blank_flat_border(plane: Floats) -> int:
    """Blank padding that is far flatter than the noise beside it, and return its pixel count.

    Mosaicking and regridding leave such borders, with values near zero but not equal to it. Taken
    for quiet sky, they would turn the noise next to them into sources. A deep part of a mosaic is
    told from padding by its gentle edge: the noise does not fall there by so much at once.
    """
    rows, columns = (side // _FLAT_PX for side in plane.shape)
    if min(rows, columns) < 4:
        return 0
    # Four pixels of each block are enough to show that an image has no flat part at all.
    corners = np.array(
        [plane[dy::_FLAT_PX, dx::_FLAT_PX][:rows, :columns] for dy in (1, 6) for dx in (1, 6)]
    )
    spans = np.ptp(corners, axis=0)
    # Only noise reaches below zero. A model without noise has flat wings, but no border.
    noisy = (np.min(corners, axis=0) < 0) & (np.max(corners, axis=0) > 0)
    if noisy.sum() < _LEAST_FLAT_BLOCKS:
        return 0
    typical = spans[noisy][:: noisy.sum() // 10_000 + 1]
    flat = spans < np.quantile(typical, 0.9) / _FLATNESS_RATIO
    # A block of noise is sometimes flat by chance, but not four in a row.
    if not any((own[3:] & own[2:-1] & own[1:-2] & own[:-3]).any() for own in (flat, flat.T)):
        return 0
    return _blank_padding(plane)


def _extremes(band: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and highest value around each pixel."""
    from scipy import ndimage

    blank = np.isnan(band)
    lowest = ndimage.minimum_filter(np.where(blank, np.inf, band), _WINDOW_PX)
    highest = ndimage.maximum_filter(np.where(blank, -np.inf, band), _WINDOW_PX)
    return lowest, highest


def _signed_span(band: Floats) -> Floats:
    """Return the range of the values around each pixel; negative if they all have one sign."""
    lowest, highest = _extremes(band)
    span = np.where(np.isnan(band), np.nan, highest - lowest)
    return np.where((lowest < 0) & (highest > 0), span, -span)


def _blank_padding(plane: Floats) -> int:
    """Blank flat regions that reach the edge and end abruptly at noise, and return their area."""
    from scipy import ndimage

    span = _apply_in_bands(_signed_span, plane, np.float32)
    sample = span[::3, :: max(span.size // 10**7, 3)]
    limit = np.quantile(sample[sample > 0], 0.9) / _FLATNESS_RATIO

    def is_flat(band: Floats) -> Flags:
        return ndimage.maximum_filter(np.abs(band) < limit, _WINDOW_PX) & ~np.isnan(band)

    def is_at_edge(band: Floats) -> Flags:
        return _count_3x3(np.isnan(band), True) > 0

    regions = zeros_like(plane, np.int32)
    ndimage.label(_apply_in_bands(is_flat, span, bool), output=regions)
    at_edge = _apply_in_bands(is_at_edge, plane, bool)
    count = 0
    for number, box in enumerate(ndimage.find_objects(regions), start=1):
        box = tuple(slice(max(side.start - _FLAT_PX, 0), side.stop + _FLAT_PX) for side in box)
        own = regions[box] == number
        if own.sum() < _LEAST_FLAT_BLOCKS * _FLAT_PX**2 or not np.any(at_edge[box], where=own):
            continue
        step = own.size // 10**7 + 1  # every so many rows show a large region's rim well enough
        rim = ndimage.maximum_filter(own[::step], (2 * (_FLAT_PX // step) + 1, 2 * _FLAT_PX + 1))
        beside = span[box][::step][rim & ~own[::step]]
        beside = beside[~np.isnan(beside)]
        if not len(beside) or np.mean(beside > 0) < 0.2:
            continue
        inside = span[box][::step][own[::step]]
        if np.median(np.abs(beside)) > _FLATNESS_RATIO * np.median(np.abs(inside)):
            np.copyto(plane[box], np.nan, where=own)
            count += int(own.sum())
    return count


def blank_off_sky(plane: Floats, geometry: Geometry) -> int:
    """Blank the pixels that have no place on the sky, and return how many held values.

    Pixels at the very horizon go too: the projection's scale is not defined there.
    """

    def is_off_sky(x: Array, y: Array) -> Flags:
        return np.isnan(geometry.to_sky(x, y, native=True)[0])

    # The corners of large blocks show where pixels must be looked at one by one.
    side = max(math.ceil(max(plane.shape) / _SKY_BLOCKS), _FLAT_PX)
    ys, xs = (np.append(np.arange(0, length, side), length) for length in plane.shape)
    corner_is_off = is_off_sky(*np.meshgrid(_extend_past_edges(xs), _extend_past_edges(ys)))
    if not corner_is_off.any():
        return 0
    off_nearby = _count_3x3(corner_is_off, False) > 0
    on_nearby = _count_3x3(~corner_is_off, False) > 0
    count = 0
    for row, column in np.argwhere(off_nearby[:-1, :-1] | off_nearby[1:, 1:]):
        block = plane[ys[row] : ys[row + 1], xs[column] : xs[column + 1]]
        y, x = np.nonzero(~np.isnan(block))
        if len(x) and (on_nearby[row, column] or on_nearby[row + 1, column + 1]):
            dx, dy = _HORIZON_PX * np.array([[[-1], [1], [-1], [1]], [[-1], [-1], [1], [1]]])
            off = is_off_sky(x + xs[column] + dx, y + ys[row] + dy).any(axis=0)
            y, x = y[off], x[off]
        block[y, x] = np.nan
        count += len(x)
    return count


def _extend_past_edges(cuts: Ints) -> Floats:
    """Return the cuts with the two outer ones moved beyond the image, by the horizon's margin."""
    return np.concatenate([[-_HORIZON_PX], cuts[1:-1], [cuts[-1] - 1 + _HORIZON_PX]])


def cut_level(plane: Floats) -> float | None:
    """Return the level below which an image's pixels were blanked, or None if they were not.

    Such an image has no negative pixel, and those beside its blanks are among its faintest.
    """
    if np.fmin.reduce(plane[::_FLAT_PX], axis=None) < 0 or np.fmin.reduce(plane, axis=None) < 0:
        return None
    kept = plane > 0
    beside_blanks = plane[kept & (_count_3x3(np.isnan(plane), False) > 0)]
    if len(beside_blanks) < 30 or np.median(beside_blanks) > np.quantile(plane[kept], 0.45):
        return None
    return float(plane[kept].min())


def measured_window(plane: Floats) -> tuple[slice, slice] | None:
    """Return the smallest box that holds every pixel that is not blank, or None if all are."""
    rows, columns = (np.flatnonzero(~np.isnan(np.fmax.reduce(plane, axis))) for axis in (1, 0))
    if not len(rows):
        return None
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def is_clipped(levels: Floats) -> bool:
    """Return whether the noise was cut away, which leaves most of a picture at zero."""
    return bool(np.mean(levels == 0) > 0.5)
