"""Where a new Gaussian might go: the peaks of the residual, on every scale.

Level 0 is the image itself, and gives seeds of the beam's shape. Level n is the image smoothed over
bins of 2**n pixels, and gives seeds of that width. Only wide regions have levels above 0.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import inlined, subkernel
from hetufinder.measure.least_squares import area, beam_area, copy_into, set_to_beam
from hetufinder.measure.patches import Region
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, PEAK, XX, YY, X, Y, distance2

# A seed is the six numbers of a Gaussian, followed by these.
SIGNIFICANCE = 6
LEVEL = 7
MAX_LEVELS = 16

_FILTER_VARIANCE = 0.5 + 1 / 12  # of a level's smoothing, in the square of its bin's side
_MAX_SEEDS = 100_000


@inlined
def find_seeds(region: Region, least_sigma: float) -> Floats:
    """Return the untried peaks of the residual that are above ``least_sigma``, one a row."""
    rows, columns = region.residual.shape
    seeds = np.empty((min(rows * columns // 2 + 8, _MAX_SEEDS), 8))
    count = 0
    if region.is_wide:
        count = _add_wide_seeds(region, least_sigma, seeds)
    for y in range(rows):
        for x in range(columns):
            value = region.residual[y, x]
            if value <= 0 or value * value * region.weights[y, x] <= least_sigma**2:
                continue
            if count < len(seeds) and _is_untried_peak(region, x, y):
                set_to_beam(seeds[count], value, float(x), float(y), region.beam)
                seeds[count, SIGNIFICANCE] = value * math.sqrt(region.weights[y, x])
                seeds[count, LEVEL] = 0
                count += 1
    return seeds[:count]


@subkernel
def _is_untried_peak(region: Region, x: int, y: int) -> bool:
    """Return whether an untried island pixel is as high as all its untried neighbours."""
    rows, columns = region.residual.shape
    if not region.inner[y, x] or region.tried[y, x] & 1:
        return False
    for v in range(max(y - 1, 0), min(y + 2, rows)):
        for u in range(max(x - 1, 0), min(x + 2, columns)):
            is_rival = region.inner[v, u] and not region.tried[v, u] & 1
            if is_rival and region.residual[v, u] > region.residual[y, x]:
                return False
    return True


@inlined
def _add_wide_seeds(region: Region, least_sigma: float, seeds: Floats) -> int:
    """Fill the first rows of ``seeds`` from the levels above 0, and return how many there are."""
    rows, columns = region.residual.shape
    totals: Floats = np.zeros(((rows + 1) // 2, (columns + 1) // 2))
    weights: Floats = np.zeros(totals.shape)
    for y in range(rows):
        for x in range(columns):
            totals[y // 2, x // 2] += region.weights[y, x] * region.residual[y, x]
            weights[y // 2, x // 2] += region.weights[y, x]
    beam_px = beam_area(region.beam)
    count = 0
    for level in range(1, MAX_LEVELS):
        if max(totals.shape) < 3:
            break
        # A filter that is narrower than the beam shows nothing that level 0 does not.
        if 2 * math.pi * _FILTER_VARIANCE * 4**level > beam_px:
            count += _add_level_seeds(region, totals, weights, level, least_sigma, seeds[count:])
        totals = _halve(totals)
        weights = _halve(weights)
    return count


@subkernel
def _halve(sums: Floats) -> Floats:
    """Return the sums of blocks of 2 by 2 elements."""
    halved = np.zeros(((sums.shape[0] + 1) // 2, (sums.shape[1] + 1) // 2))
    for y in range(sums.shape[0]):
        for x in range(sums.shape[1]):
            halved[y // 2, x // 2] += sums[y, x]
    return halved


@subkernel
def _smooth(sums: Floats) -> Floats:
    """Return ``sums`` under the filter (1, 2, 1) / 4 along both axes, with a border of zeros."""
    rows, columns = sums.shape
    across = np.zeros((rows + 2, columns + 2))
    for y in range(rows):
        for x in range(columns):
            across[y + 1, x + 1] = sums[y, x]
    smoothed = np.zeros((rows + 2, columns + 2))
    for y in range(1, rows + 1):
        below = across[y - 1]
        line = across[y]
        above = across[y + 1]
        target = smoothed[y]
        for x in range(1, columns + 1):
            sides = below[x] + above[x] + line[x - 1] + line[x + 1]
            corners = below[x - 1] + below[x + 1] + above[x - 1] + above[x + 1]
            target[x] = line[x] / 4 + sides / 8 + corners / 16
    return smoothed


@inlined
def _add_level_seeds(
    region: Region, totals: Floats, weights: Floats, level: int, least_sigma: float, seeds: Floats
) -> int:
    """Fill the first rows of ``seeds`` with the peaks of one level, and return their number.

    ``totals`` is the weighted sum of the residual in each bin, and ``weights`` is the sum of
    weights.
    """
    side = 2**level
    blur = _FILTER_VARIANCE * side**2
    # The smoothed noise has the beam, blurred twice, for its autocorrelation.
    widened = np.empty(6)
    set_to_beam(widened, 1.0, 0.0, 0.0, region.beam)
    widened[XX] += 2 * blur
    widened[YY] += 2 * blur
    noise = side * math.sqrt(beam_area(region.beam) / area(widened))
    smoothed = _smooth(totals)
    coverage = _smooth(weights)
    count = 0
    for row in range(1, len(smoothed) - 1):
        for column in range(1, smoothed.shape[1] - 1):
            total = smoothed[row, column]
            if total <= 0 or total**2 <= (least_sigma * noise) ** 2 * coverage[row, column]:
                continue
            is_peak = weights[row - 1, column - 1] > 0 and count < len(seeds)
            for v in range(row - 1, row + 2):
                for u in range(column - 1, column + 2):
                    is_peak = is_peak and smoothed[v, u] <= total
            x = (column - 1) * side
            y = (row - 1) * side
            if is_peak and not region.tried[y, x] & side:
                seed = seeds[count]
                # Of a bin that overhangs the box, only the part inside counts.
                middle_x = (x + min(x + side, region.tried.shape[1]) - 1) / 2
                middle_y = (y + min(y + side, region.tried.shape[0]) - 1) / 2
                set_to_beam(seed, total / coverage[row, column], middle_x, middle_y, region.beam)
                seed[XX] += blur
                seed[YY] += blur
                seed[SIGNIFICANCE] = total / (noise * math.sqrt(coverage[row, column]))
                seed[LEVEL] = level
                count += 1
    return count


@subkernel
def keep_strongest(seeds: Floats, most: int) -> Floats:
    """Return about ``most`` of the most significant seeds, moved to the front in their order."""
    threshold = 1.0
    count = len(seeds)
    while count > most:
        threshold *= 1.15
        stronger = 0
        for n in range(count):
            stronger += seeds[n, SIGNIFICANCE] > threshold
        if stronger < most // 2:
            break
        kept = 0
        for n in range(count):
            if seeds[n, SIGNIFICANCE] > threshold:
                copy_into(seeds[n], seeds[kept])
                kept += 1
        count = kept
    return seeds[:count]


@subkernel
def mark_as_tried(region: Region, seed: Floats) -> None:
    """Keep later seeds of this level a FWHM away from ``seed``."""
    rows, columns = region.tried.shape
    side = 2 ** int(seed[LEVEL])
    reach = FWHM_PER_SIGMA * math.sqrt(max(seed[XX], seed[YY])) + side
    left = int(max(seed[X] - reach, 0)) // side * side
    bottom = int(max(seed[Y] - reach, 0)) // side * side
    for y in range(bottom, int(min(seed[Y] + reach, rows)), side):
        for x in range(left, int(min(seed[X] + reach, columns)), side):
            if distance2(seed, x + (side - 1) / 2, y + (side - 1) / 2) <= FWHM_PER_SIGMA**2:
                region.tried[y, x] |= side


@subkernel
def is_model_error(region: Region, seed: Floats, share: float) -> bool:
    """Return whether a seed is only a flaw of the model of much brighter emission.

    Such a seed is under ``share`` of that emission, and has negative residuals of its own size
    around it. A source that stands on the emission has none.
    """
    rows, columns = region.residual.shape
    x = int(seed[X])
    y = int(seed[Y])
    if seed[PEAK] > share * (region.values[y, x] - region.residual[y, x]):
        return False
    step = max(int(math.sqrt(area(seed)) / 2), 1)
    squares = 0.0
    count = 0
    for v in range(max(y - 6 * step, 0), min(y + 6 * step + 1, rows), step):
        for u in range(max(x - 6 * step, 0), min(x + 6 * step + 1, columns), step):
            if region.weights[v, u] > 0 and region.residual[v, u] < 0:
                squares += region.residual[v, u] ** 2
                count += 1
    return seed[PEAK] ** 2 * count < 3.5**2 * squares
