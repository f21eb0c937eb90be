"""The faint outskirts of extended sources, which lie below the threshold in every pixel."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.flood import flood
from hetufinder.sky.gaussians import area_of
from hetufinder.sky.pixel_sets import PixelSets

_LEVEL = 2.0  # sigma of the smoothed image
_BLUR_PER_SIZE = 0.1  # the smoothing's sigma, in the square root of a source's area
_REACH_BLURS = 12


def with_wings(masks: PixelSets, extended: Ints, snr: Floats, beam: Floats) -> PixelSets:
    """``masks``, with the ``extended`` ones spread over the smoothed emission that they touch.

    Larger sources choose first, and none takes a pixel of another.
    """
    extended = extended[np.argsort(-masks.areas[extended], kind="stable")]
    blur = np.maximum(
        math.sqrt(area_of(beam) / (2 * math.pi)), _BLUR_PER_SIZE * np.sqrt(masks.areas[extended])
    )
    half = np.maximum(np.rint((np.sqrt(6 * blur**2 + 1) - 1) / 2), 1).astype(
        int
    )  # of two box filters
    widened = beam + np.outer(4 / 3 * half * (half + 1), [1, 0, 1])
    levels = _LEVEL * np.sqrt(area_of(beam) / area_of(widened))
    windows = masks.boxes[extended] + np.outer(np.ceil(_REACH_BLURS * blur), [-1, -1, 1, 1]).astype(
        int
    )
    windows = windows.clip(0, snr.shape[::-1] * 2)
    taken = masks.covered(snr)
    wings = [
        _spread(snr, taken, masks.index[masks.span(n)], window, reach, level)
        for n, window, reach, level in zip(extended.tolist(), windows, half, levels, strict=True)
    ]
    ids = np.repeat(extended, [len(wing) for wing in wings])
    return PixelSets.from_labels(
        masks.size, np.concatenate([masks.index, *wings]), np.append(masks.ids, ids)
    )


@subkernel
def _box_filtered(plane: Floats, half: int) -> Floats:
    """Along the rows; the result is transposed."""
    rows, columns = plane.shape
    result = np.empty((columns, rows), np.float32)
    for y in range(rows):
        total = 0.0
        for x in range(-half, columns):
            total += plane[y, x + half] if x + half < columns else 0.0
            if x >= 0:
                result[x, y] = total / (2 * half + 1)
                total -= plane[y, x - half] if x >= half else 0.0
    return result


@kernel
def _spread(snr: Floats, taken: Flags, own: Ints, window: Ints, half: int, level: float) -> Ints:  # noqa: C901
    """The free pixels that join ``own``, which are marked as taken."""
    x0, y0, width, height, columns = (
        window[0],
        window[1],
        window[2] - window[0],
        window[3] - window[1],
        snr.shape[1],
    )
    local = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            if not taken[y0 + y, x0 + x] and snr[y0 + y, x0 + x] == snr[y0 + y, x0 + x]:
                local[y, x] = snr[y0 + y, x0 + x]
    for at in own:  # capped, or the smoothing would spread a bright core over empty sky
        local[at // columns - y0, at % columns - x0] = 3.0
    plateau = 0.0  # of the window's outer part: a source in front of a cloud must not take it in
    for y in range(height):
        for x in range(width):
            if min(x, y, width - 1 - x, height - 1 - y) < 2 * half:
                plateau += local[y, x] / (4 * half * max(width + height - 4 * half, 1))
    level += max(2 * plateau, 0.0)
    for _ in range(4):
        local = _box_filtered(local, half)
    for y in range(height):
        for x in range(width):
            free = not taken[y0 + y, x0 + x] and snr[y0 + y, x0 + x] == snr[y0 + y, x0 + x]
            local[y, x] = free and local[y, x] > level
    for at in own:
        local[at // columns - y0, at % columns - x0] = 2.0
    reached, count = (
        flood(local.ravel(), width, 0.5, 1.5, local.size, np.zeros(local.size, np.bool_))[0],
        0,
    )
    for at in reached:
        y, x = y0 + at // width, x0 + at % width
        if not taken[y, x]:
            taken[y, x], reached[count] = True, y * columns + x
            count += 1
    return reached[:count].copy()
