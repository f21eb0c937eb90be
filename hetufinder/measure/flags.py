"""PyBDSF's reasons to reject a Gaussian, as the bits of its ``flag``."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import subkernel
from hetufinder.measure.least_squares import Patch, add_to_pixels, area, beam_area, beam_ratios, dot
from hetufinder.measure.patches import Region
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, PEAK, XX, XY, YY, X, Y

FAINT, TOO_BRIGHT, OFF_IN_X, OFF_IN_Y, WIDE_IN_X, WIDE_IN_Y, LARGE, SMALL, OVERHANGS = (
    1 << bit for bit in range(9)
)
BROAD_BEAMS = 4.0  # a larger Gaussian of a wide region may lie in the wings, outside any island
_LEAST_SEEN = 0.35  # of a Gaussian's flux, on fitted pixels; with less, the total is a guess


class FitLimits(NamedTuple):
    """The limits of a fit. Most are the ``flag_`` options."""

    least_peak: float  # in sigma
    max_over_image: float  # the greatest peak, in units of the pixel beneath it
    border_px: float  # how far inside its region's box a centre must lie
    max_over_island: float  # the greatest FWHM along x or y, in units of the island's side
    max_beams: float  # the greatest area
    min_beams: float  # the least area
    overhang_fwhm: float  # a long Gaussian must still be in its island this far from its centre
    hold_shapes: bool  # every Gaussian has the beam's shape
    unseen_px: float = 0.0  # how far a point's centre may lie beyond the measured pixels


@subkernel
def nearest_pixel(region: Region, x: float, y: float) -> tuple[int, int]:
    """Return the row and column of the pixel in the region's box that is nearest to a point."""
    rows, columns = region.values.shape
    return int(min(max(y + 0.5, 0), rows - 1)), int(min(max(x + 0.5, 0), columns - 1))


@subkernel
def is_measured(region: Region, x: float, y: float) -> bool:
    """Return whether a point lies on a pixel of the region that has weight."""
    row, column = nearest_pixel(region, x, y)
    return abs(column - x) <= 0.5 and abs(row - y) <= 0.5 and region.weights[row, column] > 0


@subkernel
def _is_inside(region: Region, x: float, y: float, is_broad: bool) -> bool:
    """Return whether a point is in an island, or for a broad Gaussian on any measured pixel."""
    return is_measured(region, x, y) and (is_broad or region.inner[nearest_pixel(region, x, y)])


@subkernel
def _overhangs(gaussian: Floats, region: Region, fwhms: float, is_broad: bool) -> bool:
    """Return whether a long Gaussian leaves its island within ``fwhms`` along its major axis.

    The axis ratio is taken relative to the beam's, so that a long beam flags no point sources.
    """
    wide, narrow = beam_ratios(gaussian, region.beam)
    if wide <= 4 * narrow:
        return False
    middle = (gaussian[XX] + gaussian[YY]) / 2
    split = math.hypot((gaussian[XX] - gaussian[YY]) / 2, gaussian[XY])
    angle = 0.5 * math.atan2(2 * gaussian[XY], gaussian[XX] - gaussian[YY])
    reach = fwhms * FWHM_PER_SIGMA * math.sqrt(middle + split)
    dx = reach * math.cos(angle)
    dy = reach * math.sin(angle)
    return not (
        _is_inside(region, gaussian[X] + dx, gaussian[Y] + dy, is_broad)
        and _is_inside(region, gaussian[X] - dx, gaussian[Y] - dy, is_broad)
    )


@subkernel
def _position_flag(
    gaussian: Floats, region: Region, limits: FitLimits, held: bool, is_broad: bool
) -> int:
    """Return the flag bits for a centre that lies outside the region's box or its islands."""
    x = gaussian[X]
    y = gaussian[Y]
    box = region.box
    is_unseen = held and limits.unseen_px > 0 and not is_measured(region, x, y)
    slack = 0.5 - limits.border_px + (limits.unseen_px if is_unseen else 0.0)
    flag = 0
    if not box[0] - slack <= x <= box[2] - 1 + slack:
        flag |= OFF_IN_X
    if not box[1] - slack <= y <= box[3] - 1 + slack:
        flag |= OFF_IN_Y
    if not flag and not is_unseen and not _is_inside(region, x, y, is_broad):
        flag = OFF_IN_X | OFF_IN_Y
    return flag


@subkernel
def _seen_share(gaussian: Floats, patch: Patch) -> float:
    """Return the share of a Gaussian's flux that lies on the fitted pixels."""
    heights = np.zeros(len(patch.x))
    add_to_pixels(heights, patch.x, patch.y, gaussian, 1.0)
    return dot(heights, patch.pixels) / (gaussian[PEAK] * area(gaussian))


@subkernel
def flag_of(gaussian: Floats, held: bool, region: Region, limits: FitLimits, patch: Patch) -> int:
    """Return 0 for a Gaussian that may stay. A shape that is ``held`` at the beam is not judged."""
    beams = area(gaussian) / beam_area(region.beam)
    is_broad = region.is_wide and beams > BROAD_BEAMS
    pixel = nearest_pixel(region, gaussian[X], gaussian[Y])
    noise = 1 / math.sqrt(region.weights[pixel]) if region.weights[pixel] > 0 else 1.0
    least_peak = limits.least_peak * noise
    highest_peak = limits.max_over_image * region.values[pixel]
    if is_broad:  # it is judged against the noise on its own scale, as on a wavelet scale
        # Its narrow axis sets that scale, since imaging errors are often long, thin stripes.
        least_peak *= min(math.sqrt(2 / beam_ratios(gaussian, region.beam)[1]), 1.0)
        highest_peak = math.inf  # one pixel says little about it

    flag = _position_flag(gaussian, region, limits, held, is_broad)
    if not gaussian[PEAK] >= least_peak:
        flag |= FAINT
    if is_measured(region, gaussian[X], gaussian[Y]) and gaussian[PEAK] > highest_peak:
        flag |= TOO_BRIGHT
    if held:
        return flag
    if FWHM_PER_SIGMA * math.sqrt(gaussian[XX]) > region.widest_px[0]:
        flag |= WIDE_IN_X
    if FWHM_PER_SIGMA * math.sqrt(gaussian[YY]) > region.widest_px[1]:
        flag |= WIDE_IN_Y
    if beams > 1.5 and _seen_share(gaussian, patch) < _LEAST_SEEN:
        flag |= WIDE_IN_X | WIDE_IN_Y
    if beams > 1.0001 * limits.max_beams:
        flag |= LARGE
    if beams < limits.min_beams:
        flag |= SMALL
    if _overhangs(gaussian, region, limits.overhang_fwhm, is_broad):
        flag |= OVERHANGS
    return flag
