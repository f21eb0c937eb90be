"""PyBDSF's reasons to reject a Gaussian, as the bits of its ``flag``."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.arrays import Flags, Floats, Ints
from hetufinder.image.gaussians import FWHM_PER_SIGMA, PEAK, XX, XY, YY, X, Y
from hetufinder.kernels import subkernel
from hetufinder.measure.least_squares import area, beam_ratios

FAINT, TOO_BRIGHT, OFF_IN_X, OFF_IN_Y, WIDE_IN_X, WIDE_IN_Y, LARGE, SMALL, OVERHANGS = (
    1 << bit for bit in range(9)
)


class Rules(NamedTuple):
    least_peak: float  # sigma
    max_over_image: float
    border_px: float
    max_over_island: float
    max_beams: float
    min_beams: float
    overhang_fwhm: float
    hold_shapes: bool


class Island(NamedTuple):
    """An island with its margin, in raster order and in units of its noise."""

    x: Floats
    y: Floats
    values: Floats
    inner: Flags  # not in the margin
    box: Ints  # x0, y0, x1, y1 of the inner pixels
    beam: Floats


@subkernel
def pixel_at(x: Floats, y: Floats, u: float, v: float) -> int:
    """Which of the pixels in raster order holds the point ``(u, v)``; -1 if none."""
    u, v, low, high = np.rint(u), np.rint(v), 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if y[middle] < v or (y[middle] == v and x[middle] < u):
            low = middle + 1
        else:
            high = middle
    return low if low < len(x) and x[low] == u and y[low] == v else -1


@subkernel
def _is_inside(island: Island, x: float, y: float) -> bool:
    at = pixel_at(island.x, island.y, x, y)
    return at >= 0 and island.inner[at]


@subkernel
def _overhangs(gaussian: Floats, island: Island, fwhms: float) -> bool:
    """The axis ratio is taken relative to the beam's, so that a long beam flags no points."""
    wide, narrow = beam_ratios(gaussian, island.beam)
    if wide <= 4 * narrow:
        return False
    middle = (gaussian[XX] + gaussian[YY]) / 2
    split = math.hypot((gaussian[XX] - gaussian[YY]) / 2, gaussian[XY])
    angle = 0.5 * math.atan2(2 * gaussian[XY], gaussian[XX] - gaussian[YY])
    reach = fwhms * FWHM_PER_SIGMA * math.sqrt(middle + split)
    dx, dy = reach * math.cos(angle), reach * math.sin(angle)
    x, y = gaussian[X], gaussian[Y]
    return not (_is_inside(island, x + dx, y + dy) and _is_inside(island, x - dx, y - dy))


@subkernel
def flag_of(gaussian: Floats, held: bool, island: Island, rules: Rules) -> int:
    """0 for a Gaussian that may stay. A shape that is ``held`` at the beam is not judged."""
    x, y, box = gaussian[X], gaussian[Y], island.box
    at = pixel_at(island.x, island.y, x, y)
    slack = 0.5 - rules.border_px
    flag = FAINT * (not gaussian[PEAK] >= rules.least_peak)
    flag |= TOO_BRIGHT * (at >= 0 and gaussian[PEAK] > rules.max_over_image * island.values[at])
    flag |= OFF_IN_X * (not box[0] - slack <= x <= box[2] - 1 + slack)
    flag |= OFF_IN_Y * (not box[1] - slack <= y <= box[3] - 1 + slack)
    if not flag & (OFF_IN_X | OFF_IN_Y) and not _is_inside(island, x, y):
        flag |= OFF_IN_X | OFF_IN_Y
    if held:
        return flag
    widest = rules.max_over_island / FWHM_PER_SIGMA
    beams = area(gaussian) / (
        2 * math.pi * math.sqrt(island.beam[0] * island.beam[2] - island.beam[1] ** 2)
    )
    flag |= WIDE_IN_X * (math.sqrt(gaussian[XX]) > widest * (box[2] - box[0]))
    flag |= WIDE_IN_Y * (math.sqrt(gaussian[YY]) > widest * (box[3] - box[1]))
    flag |= LARGE * (beams > 1.0001 * rules.max_beams) | SMALL * (beams < rules.min_beams)
    return flag | OVERHANGS * _overhangs(gaussian, island, rules.overhang_fwhm)
