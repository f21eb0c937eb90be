"""The faint outskirts of extended sources, which lie below the threshold in every pixel."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.flood import flood
from hetufinder.sky.gaussians import area_of
from hetufinder.sky.pixel_sets import PixelSets

_THRESHOLD_SIGMA = 2.0  # in the noise of the smoothed image
_BLUR_PER_SIZE = 0.1  # the smoothing's sigma, over the square root of a source's area
_REACH_BLURS = 12  # how far from a source its wings are sought, in sigmas of the smoothing
_OWN_PIXEL_SNR = 3.0  # replaces a source's pixels, or smoothing would spread its core over the sky


def with_wings(masks: PixelSets, extended: Ints, snr: Floats, beam: Floats) -> PixelSets:
    """Return ``masks``, with the ``extended`` ones grown over the smoothed emission they touch.

    Larger sources grow first, and no source takes a pixel of another.
    """
    extended = extended[np.argsort(-masks.areas[extended], kind="stable")]
    beam_sigma_px = math.sqrt(area_of(beam) / (2 * math.pi))
    blur_px = np.maximum(beam_sigma_px, _BLUR_PER_SIZE * np.sqrt(masks.areas[extended]))
    # Two box filters of this half-width stand in for a Gaussian whose sigma is blur_px.
    half_widths = np.maximum(np.rint((np.sqrt(6 * blur_px**2 + 1) - 1) / 2), 1).astype(int)
    widened_beam = beam + np.outer(4 / 3 * half_widths * (half_widths + 1), [1, 0, 1])
    thresholds = _THRESHOLD_SIGMA * np.sqrt(area_of(beam) / area_of(widened_beam))

    rows, columns = snr.shape
    margins = np.outer(np.ceil(_REACH_BLURS * blur_px), [-1, -1, 1, 1]).astype(int)
    windows = (masks.boxes[extended] + margins).clip(0, (columns, rows, columns, rows))
    taken = masks.covered(snr)
    wings = [
        _grow(snr, taken, masks.index[masks.span(source)], window, half_width, threshold)
        for source, window, half_width, threshold in zip(
            extended.tolist(), windows, half_widths, thresholds, strict=True
        )
    ]
    wing_ids = np.repeat(extended, [len(wing) for wing in wings])
    index = np.concatenate([masks.index, *wings])
    return PixelSets.from_labels(masks.size, index, np.append(masks.ids, wing_ids))


@subkernel
def _box_filtered(plane: Floats, half: int) -> Floats:
    """Return the running mean of ``2 * half + 1`` pixels along each row, transposed."""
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
def _grow(  # noqa: C901
    snr: Floats, taken: Flags, own: Ints, window: Ints, half_width: int, threshold: float
) -> Ints:
    """Return the flat indices of a source's wings, and mark those pixels as ``taken``.

    The wings are the free pixels in ``window`` that exceed ``threshold`` after smoothing, and that
    connect to the source's ``own`` pixels.
    """
    columns = snr.shape[1]
    x0 = window[0]
    y0 = window[1]
    width = window[2] - x0
    height = window[3] - y0
    cutout = np.zeros((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            if not taken[y0 + y, x0 + x] and not math.isnan(snr[y0 + y, x0 + x]):
                cutout[y, x] = snr[y0 + y, x0 + x]
    for pixel in own:
        cutout[pixel // columns - y0, pixel % columns - x0] = _OWN_PIXEL_SNR

    # A source in front of diffuse emission must not absorb it, so a bright rim raises the bar.
    rim_mean = 0.0
    rim_area = 4 * half_width * max(width + height - 4 * half_width, 1)
    for y in range(height):
        for x in range(width):
            if min(x, y, width - 1 - x, height - 1 - y) < 2 * half_width:
                rim_mean += cutout[y, x] / rim_area
    threshold += max(2 * rim_mean, 0.0)
    for _ in range(4):  # twice along each axis
        cutout = _box_filtered(cutout, half_width)

    # Flood from the source's own pixels, marked 2, over the possible wings, marked 1.
    for y in range(height):
        for x in range(width):
            is_free = not taken[y0 + y, x0 + x] and not math.isnan(snr[y0 + y, x0 + x])
            cutout[y, x] = is_free and cutout[y, x] > threshold
    for pixel in own:
        cutout[pixel // columns - y0, pixel % columns - x0] = 2.0
    seen = np.zeros(cutout.size, np.bool_)
    reached, _regions = flood(cutout.ravel(), width, 0.5, 1.5, cutout.size, seen)

    count = 0  # the wings overwrite the start of the list that they are picked from
    for pixel in reached:
        y = y0 + pixel // width
        x = x0 + pixel % width
        if not taken[y, x]:
            taken[y, x] = True
            reached[count] = y * columns + x
            count += 1
    return reached[:count].copy()
