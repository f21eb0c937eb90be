"""The pixels that are fitted together, and the samples of them that one fit sees.

A wide Gaussian needs no fine pixels, so a fit sees bins that are as large as the narrowest Gaussian
there allows. A fit therefore costs the same whatever the size of its Gaussians.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import inlined, subkernel
from hetufinder.measure.least_squares import Patch, add_to_pixels
from hetufinder.sky.gaussians import PEAK, XX, XY, YY, X, Y, bell

_SMALL_REGION_PIXELS = 700  # in its box; a fit sees all of such a region, pixel by pixel
_BIN_SIGMA = 0.8  # the largest side of a bin, in the minor sigma of a Gaussian on it
_PATCH_SIGMA = 4.0  # how far from a Gaussian its bins reach
_DRAWN_SIGMA = 6.3  # how far from its centre a Gaussian is subtracted
_MAX_BINS = 40_000
BIN_X, BIN_Y, BIN_SIDE = range(3)  # the columns of a table of bins


class Region(NamedTuple):
    """An island with its margin, or a cloud of emission with all its islands, within its box.

    Positions count from the box's corner, and brightness is in units of the region's typical rms.
    """

    values: Floats
    residual: Floats  # ``values`` less the Gaussians so far
    weights: Floats  # the inverse variance of each pixel, and 0 outside the region
    inner: Flags  # in an island
    tried: Array  # bit n is set where a new Gaussian of level n has failed
    box: Ints  # x0, y0, x1, y1, within which centres must lie
    widest_px: Floats  # the greatest FWHM of a Gaussian along x and y
    beam: Floats
    beams: float  # the region's area
    is_wide: bool


@subkernel
def is_seen_whole(region: Region) -> bool:
    """Return whether a region is so small that every fit uses all its pixels, unbinned."""
    return region.values.size <= _SMALL_REGION_PIXELS


@subkernel
def add_to_residual(region: Region, gaussian: Floats, sign: float) -> float:
    """Add ``sign`` times a Gaussian to the residual, and return the change in chi-squared."""
    rows, columns = region.residual.shape
    peak = sign * gaussian[PEAK]
    slope = gaussian[XY] / gaussian[YY]
    row_variance = gaussian[XX] - slope * gaussian[XY]
    reach = _DRAWN_SIGMA * math.sqrt(gaussian[YY])
    change = 0.0
    for y in range(int(max(gaussian[Y] - reach + 1, 0)), int(min(gaussian[Y] + reach + 1, rows))):
        dy = y - gaussian[Y]
        across = dy * dy / gaussian[YY]
        middle = gaussian[X] + slope * dy
        half = math.sqrt(max(_DRAWN_SIGMA**2 - across, 0.0) * row_variance)
        left = int(min(max(middle - half + 1, 0), columns))
        right = int(min(max(middle + half + 1, 0), columns))
        residual = region.residual[y, left:right]
        weights = region.weights[y, left:right]
        for x in range(len(residual)):
            value = peak * bell(across + (x + left - middle) ** 2 / row_variance)
            change += weights[x] * value * (2 * residual[x] + value)
            residual[x] += value
    return change


@subkernel
def exchange_in_residual(region: Region, old: Floats, new: Floats) -> float:
    """Replace the Gaussians ``old`` by ``new``, and return the change in chi-squared."""
    change = 0.0
    for k in range(len(old)):
        change += add_to_residual(region, old[k], 1.0)
    for k in range(len(new)):
        change += add_to_residual(region, new[k], -1.0)
    return change


@subkernel
def _bin_side(gaussian: Floats) -> int:
    """Return the largest power of two that resolves a Gaussian, in pixels."""
    middle = (gaussian[XX] + gaussian[YY]) / 2
    split = math.hypot((gaussian[XX] - gaussian[YY]) / 2, gaussian[XY])
    minor = math.sqrt(max(middle - split, 0.0))
    # A thread-like Gaussian gets coarser bins, or it would need too many.
    largest = max(_BIN_SIGMA * minor, math.sqrt(minor * math.sqrt(middle + split)) / 4)
    side = 1
    while 2 * side <= largest:
        side *= 2
    return side


@subkernel
def _touches(gaussian: Floats, x: int, y: int, side: int) -> bool:
    """Return whether the bin with its corner at (x, y) is within reach of a Gaussian."""
    dx = x + (side - 1) / 2 - gaussian[X]
    dy = y + (side - 1) / 2 - gaussian[Y]
    xx = gaussian[XX] + (side * side - 1) / 12
    yy = gaussian[YY] + (side * side - 1) / 12
    xy = gaussian[XY]
    return yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy < _PATCH_SIGMA**2 * (xx * yy - xy * xy)


@subkernel
def bins_under(group: Floats, x0: int, y0: int, x1: int, y1: int) -> Ints:
    """Return x, y and side of the square bins that cover ``group`` within a box.

    Coarse bins are quartered until they resolve every Gaussian that they touch. If all have one
    size, they come in raster order.
    """
    sides = np.empty(len(group), np.int64)
    coarsest = 1
    left = x1
    bottom = y1
    right = x0
    top = y0
    for k in range(len(group)):
        sides[k] = _bin_side(group[k])
        coarsest = max(coarsest, sides[k])
        half_width = _PATCH_SIGMA * math.sqrt(group[k, XX])
        half_height = _PATCH_SIGMA * math.sqrt(group[k, YY])
        left = min(left, int(max(group[k, X] - half_width, x0)))
        right = max(right, int(min(group[k, X] + half_width + 1, x1)))
        bottom = min(bottom, int(max(group[k, Y] - half_height, y0)))
        top = max(top, int(min(group[k, Y] + half_height + 1, y1)))
    bins = np.empty((min(max(right - left, 0) * max(top - bottom, 0), _MAX_BINS), 3), np.int64)
    pending = np.empty((128, 3), np.int64)
    count = 0
    for coarse_y in range(bottom, top, coarsest):
        for coarse_x in range(left, right, coarsest):
            _set_bin(pending[0], coarse_x, coarse_y, coarsest)
            depth = 1
            while depth and count < len(bins):
                depth -= 1
                x = pending[depth, BIN_X]
                y = pending[depth, BIN_Y]
                side = pending[depth, BIN_SIDE]
                needed = 2 * coarsest
                for k in range(len(group)):
                    if sides[k] < needed and _touches(group[k], x, y, side):
                        needed = sides[k]
                if needed > coarsest or x >= right or y >= top:
                    continue
                if side <= needed:
                    _set_bin(bins[count], x, y, side)
                    count += 1
                    continue
                half = side // 2
                for quarter in range(4):
                    _set_bin(pending[depth], x + quarter % 2 * half, y + quarter // 2 * half, half)
                    depth += 1
    return bins[:count]


@subkernel
def _set_bin(row: Ints, x: int, y: int, side: int) -> None:
    row[BIN_X] = x
    row[BIN_Y] = y
    row[BIN_SIDE] = side


@subkernel
def gather_patch(region: Region, group: Floats, stiffness: float) -> Patch:
    """Return samples of the residual with ``group``, which has been subtracted, put back.

    The group is put back at the bins' centres, as the fit will evaluate it. So binning blurs only
    the residual, and repeated fits converge on what a fit to every pixel gives.
    """
    rows, columns = region.residual.shape
    if is_seen_whole(region):
        bins = np.empty((rows * columns, 3), np.int64)
        for n in range(len(bins)):
            _set_bin(bins[n], n % columns, n // columns, 1)
    else:
        bins = bins_under(group, 0, 0, columns, rows)
    samples = np.empty((5, len(bins)))  # x, y, values, scale and pixels, as in a Patch
    count = 0
    for n in range(len(bins)):
        left = bins[n, BIN_X]
        bottom = bins[n, BIN_Y]
        side = bins[n, BIN_SIDE]
        weight = total = x_total = y_total = pixels = 0.0
        for y in range(bottom, min(bottom + side, rows)):
            weights = region.weights[y, left : left + side]
            residual = region.residual[y, left : left + side]
            for x in range(len(weights)):
                weight += weights[x]
                total += weights[x] * residual[x]
                x_total += weights[x] * x
                y_total += weights[x] * y
                pixels += weights[x] > 0
        if weight > 0:
            samples[0, count] = left + x_total / weight
            samples[1, count] = y_total / weight
            samples[2, count] = total / weight
            samples[3, count] = math.sqrt(weight)
            samples[4, count] = pixels
            _set_bin(bins[count], left, bottom, side)
            count += 1
    linked_count = count if stiffness else 0
    links, link_weights = _link_neighbours(bins[:linked_count], region.beam, stiffness)
    patch = as_patch(samples, count, links, link_weights)
    for k in range(len(group)):
        add_to_pixels(patch.values, patch.x, patch.y, group[k], 1.0)
    for n in range(count):
        patch.values[n] *= patch.scale[n]
    return patch


@inlined
def as_patch(samples: Floats, count: int, links: Ints, link_weights: Floats) -> Patch:
    """Return the first ``count`` columns of ``samples``, whose rows are a patch's five arrays."""
    x = samples[0, :count]
    y = samples[1, :count]
    values = samples[2, :count]
    return Patch(x, y, values, samples[3, :count], samples[4, :count], links, link_weights)


@inlined
def _link_neighbours(bins: Ints, beam: Floats, stiffness: float) -> tuple[Ints, Floats]:
    """Return links along the axes and one diagonal, weighted to add up to the beam's shape.

    The bins must have one size, and be in raster order.
    """
    links = np.empty((3 * len(bins), 2), np.int64)
    weights = np.empty(3 * len(bins))
    slant = abs(beam[1])
    count = 0
    for dx, dy, share in (
        (1, 0, beam[0] - slant),
        (0, 1, beam[2] - slant),
        (1 if beam[1] > 0 else -1, 1, slant),
    ):
        if not share > 0:
            continue
        other = 0
        for n in range(len(bins)):
            side = bins[n, BIN_SIDE]
            x = bins[n, BIN_X] + dx * side
            y = bins[n, BIN_Y] + dy * side
            while other < len(bins) - 1 and (
                bins[other, BIN_Y] < y or (bins[other, BIN_Y] == y and bins[other, BIN_X] < x)
            ):
                other += 1
            if bins[other, BIN_X] == x and bins[other, BIN_Y] == y:
                links[count, 0] = n
                links[count, 1] = other
                weights[count] = stiffness * share / side**2
                count += 1
    return links[:count], weights[:count]
