"""Decomposing one region into Gaussians.

A Gaussian is added at the most significant peak of the residual, on whatever scale that is, and is
fitted together with its few nearest neighbours. That goes on for as long as it explains more than
noise would. Wide emission is the most significant, so it gets a few wide Gaussians first, and what
stands on it gets narrow ones. Each step touches only its own neighbourhood, so the cost is in
proportion to the region's area.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import inlined, subkernel
from hetufinder.measure.flags import (
    BROAD_BEAMS,
    OVERHANGS,
    SMALL,
    WIDE_IN_X,
    WIDE_IN_Y,
    FitLimits,
    flag_of,
    is_measured,
    nearest_pixel,
)
from hetufinder.measure.least_squares import (
    FREE,
    FROZEN,
    HELD,
    STUBBY,
    Patch,
    area,
    beam_area,
    beam_ratios,
    confine,
    copy_into,
    fit,
    most_overlapping,
    separation2,
    set_to_beam,
)
from hetufinder.measure.patches import (
    Region,
    add_to_residual,
    exchange_in_residual,
    gather_patch,
    is_seen_whole,
)
from hetufinder.measure.seeds import (
    LEVEL,
    SIGNIFICANCE,
    find_seeds,
    is_model_error,
    keep_strongest,
    mark_as_tried,
)
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, PEAK, XX, XY, YY, X, Y, distance2

GROUP = 6  # Gaussians fitted at once
LARGE_GROUP = 4  # in a region that has outgrown one group
_FLAG = 6  # the entry of ``Decomposition.rejected`` that follows the Gaussian's parameters
# The entries of ``Decomposition.progress``.
COUNT, FAILURES, COUNT_AT_REFIT, LAST_REFITS, IS_DONE = range(5)

# The squared significance that a change to the model must reach:
_NEW_GAUSSIAN_SIGMA2 = 16.5  # a new Gaussian in a small island
_MAX_NEW_GAUSSIAN_SIGMA2 = 30.0  # in the largest regions, where noise has more places to mimic one
_PAIR_SIGMA2 = 3.75  # two points in place of one long Gaussian; both models have six parameters
_MODEL_ERROR = 0.05  # of the brightness: no Gaussian is spent on smaller flaws of a complex model
_SETTLED_FLUX = 0.003  # a refit that moves a smaller share of a region's flux is the last
_HOLE = 0.3  # a residual below minus this share of a Gaussian's peak calls for a refit
_PASSES = 8  # of one fit, with bins laid anew for each
_GROWTH = 6.0  # of the widest Gaussian's area in one pass, since the bins end somewhere
_TRIES_PER_CALL = 40  # then Python gets a turn, so that Ctrl-C is answered
_PIXELS_PER_TRY = 10_000  # a large region gets more tries, to pay for searching all of it for seeds
_REFIT_GROWTH = 1.5  # wide Gaussians are refitted each time that the count grows by this factor
_LAST_REFITS = 5  # and up to this many times when no seed is left


class Decomposition(NamedTuple):
    """The Gaussians of one region so far, with room for more."""

    gaussians: Floats
    modes: Ints  # FREE, STUBBY or HELD
    progress: Ints
    rejected: Floats  # the first Gaussian that was flagged, followed by its flag
    noise_excess: Floats  # for each level of seeds: its noise, over that which the beam implies


@subkernel
def largest_area(region: Region, group: Floats, limits: FitLimits) -> float:
    """Return the area in beams that no Gaussian may pass in one fit of ``group``."""
    widest = 0.0
    for k in range(len(group)):
        widest = max(widest, area(group[k]) / beam_area(region.beam))
    return min(max(_GROWTH * widest, 25.0), max(region.beams, 25.0), limits.max_beams)


@subkernel
def _fit_until_unflagged(
    group: Floats, modes: Ints, patch: Patch, region: Region, limits: FitLimits, rejected: Floats
) -> int:
    """Fit ``group``, and return how many of its Gaussians are left, at its front.

    A flagged Gaussian is tried again with less freedom, down to the beam's shape, and then dropped.
    """
    count = len(group)
    start = group.copy()
    max_beams = largest_area(region, group, limits)
    while count:
        fit(group[:count], modes[:count], patch, region.beam, max_beams)
        worst = -1
        worst_flag = 0
        for k in range(count):
            if modes[k] == HELD and is_measured(region, group[k, X], group[k, Y]):
                value = region.values[nearest_pixel(region, group[k, X], group[k, Y])]
                if value > 0:
                    group[k, PEAK] = min(group[k, PEAK], limits.max_over_image * value)
            flag = flag_of(group[k], modes[k] == HELD, region, limits, patch)
            if modes[k] == FROZEN:
                flag &= ~OVERHANGS
            if flag and (worst < 0 or group[k, PEAK] < group[worst, PEAK]):
                worst = k
                worst_flag = flag
        if worst < 0:
            break
        if not rejected[_FLAG]:
            copy_into(group[worst], rejected)
            rejected[_FLAG] = worst_flag
        was_broad = region.is_wide and area(start[worst]) > BROAD_BEAMS * beam_area(region.beam)
        if modes[worst] == FREE and worst_flag & ~(WIDE_IN_X | WIDE_IN_Y) == OVERHANGS:
            modes[worst] = STUBBY
            confine(group[worst], STUBBY, region.beam, max_beams)
        elif modes[worst] >= HELD or worst_flag & SMALL or limits.max_beams < 1:
            count -= 1
            modes[worst] = modes[count]
            copy_into(group[count], group[worst])
            copy_into(start[count], start[worst])
        elif was_broad:  # it must still be able to fade, or it would block its neighbours' fits
            modes[worst] = FROZEN
            copy_into(start[worst], group[worst])
        else:
            modes[worst] = HELD
            first = start[worst]
            set_to_beam(group[worst], first[PEAK], first[X], first[Y], region.beam)
    return count


@subkernel
def _chi2_per_variance(gaussian: Floats, beam: Floats) -> float:
    """Return the gain in chi-squared from fitting a Gaussian's amplitude to 1 sigma of noise."""
    beams = area(gaussian) / beam_area(beam)
    return beam_area(beam) * 2 * max(beams, 1.0) / (2 * max(beams, 1.0) + 1)


@subkernel
def _try_group(
    region: Region,
    found: Decomposition,
    members: Ints,
    new: Floats,
    least_gain: float,
    limits: FitLimits,
    waiting_seeds: Floats,
) -> bool:
    """Fit the Gaussians ``members`` together with ``new`` ones. Return whether the fit is kept.

    A fit is kept if it lowers chi-squared by more than ``least_gain``. The ``waiting_seeds`` under
    its Gaussians then lose their significance, since the residual there has changed.
    """
    old = np.empty((len(members), 6))
    group = np.empty((len(new) + len(members), 6))
    modes = np.empty(len(group), np.int64)
    modes.fill(HELD if limits.hold_shapes else FREE)
    gain = 0.0
    for k in range(len(new)):
        copy_into(new[k, :6], group[k])
        gain -= add_to_residual(region, group[k], -1.0)
    for k in range(len(members)):
        copy_into(found.gaussians[members[k]], old[k])
        copy_into(old[k], group[len(new) + k])
    count = len(group)
    for _ in range(1 if is_seen_whole(region) else _PASSES):
        before = group[:count].copy()
        patch = gather_patch(region, before, 0.0)
        count = _fit_until_unflagged(
            group[:count], modes[:count], patch, region, limits, found.rejected
        )
        step = -exchange_in_residual(region, before, group[:count])
        gain += step
        # Among many Gaussians, later fits will finish what this one leaves.
        settled = 0.02 * abs(gain) if found.progress[COUNT] >= GROUP else 0.0
        if not count or abs(step) < max(settled, 0.5 * beam_area(region.beam)):
            break
    if gain <= least_gain or (not count and len(new)):
        exchange_in_residual(region, group[:count], old)
        return False
    _replace_members(found, members, group[:count], modes)
    for n in range(len(waiting_seeds)):
        if not waiting_seeds[n, SIGNIFICANCE]:
            continue
        for k in range(count):
            if separation2(waiting_seeds[n], group[k]) < 9:
                waiting_seeds[n, SIGNIFICANCE] = 0.0
    return True


@subkernel
def _replace_members(found: Decomposition, members: Ints, new: Floats, modes: Ints) -> None:
    """Put ``new`` in the rows ``members``. More are appended; spare rows are closed up."""
    count = found.progress[COUNT]
    for k in range(max(len(new), len(members))):
        row = members[k] if k < len(members) else count + k - len(members)
        if k < len(new):
            copy_into(new[k], found.gaussians[row])
            found.modes[row] = FREE if modes[k] == FROZEN else modes[k]
        else:
            found.gaussians[row, PEAK] = 0.0
    count += max(len(new) - len(members), 0)
    if len(new) < len(members):
        for row in range(count - 1, -1, -1):
            if not found.gaussians[row, PEAK]:
                count -= 1
                copy_into(found.gaussians[count], found.gaussians[row])
                found.modes[row] = found.modes[count]
    found.progress[COUNT] = count


@subkernel
def _flux_of_widest(found: Decomposition, beam: Floats) -> tuple[float, float]:
    """Return the summed pixels of the widest Gaussian, and the least change that matters."""
    widest = flux = total = 0.0
    for k in range(found.progress[COUNT]):
        total += area(found.gaussians[k]) * found.gaussians[k, PEAK]
        if area(found.gaussians[k]) > widest:
            widest = area(found.gaussians[k])
            flux = widest * found.gaussians[k, PEAK]
    return flux, max(math.sqrt(2 * widest * beam_area(beam)), _SETTLED_FLUX * total)


@inlined
def _refit(region: Region, found: Decomposition, limits: FitLimits) -> bool:
    """Refit the Gaussians whose flux has since been taken by others of a very different size.

    Those are the ones that now stand in a hole of the residual, and all wide ones. Returns whether
    the widest changed its flux noticeably: it then needs another turn.
    """
    is_refitted = np.zeros(found.progress[COUNT], np.bool_)
    no_seeds = np.empty((0, 8))
    flux_before, tolerance = _flux_of_widest(found, region.beam)
    # Going backwards, a Gaussian that is dropped moves only those that have had their turn.
    for k in range(len(is_refitted) - 1, -1, -1):
        gaussians = found.gaussians[: found.progress[COUNT]]
        if k >= len(gaussians) or is_refitted[k]:
            continue
        pixel = nearest_pixel(region, gaussians[k, X], gaussians[k, Y])
        is_in_hole = region.residual[pixel] < -_HOLE * gaussians[k, PEAK]
        is_wide = area(gaussians[k]) > 4 * BROAD_BEAMS * beam_area(region.beam)
        if is_wide or is_in_hole:
            members = most_overlapping(gaussians, gaussians[k], GROUP if is_wide else LARGE_GROUP)
            _try_group(region, found, members, no_seeds, 0.0, limits, no_seeds)
            for member in members:
                is_refitted[member] = True
    return abs(_flux_of_widest(found, region.beam)[0] - flux_before) > tolerance


@inlined
def _split_into_pair(region: Region, found: Decomposition, limits: FitLimits) -> None:
    """Replace a region's one long Gaussian by two separate points, if they fit better."""
    beam = region.beam
    lone = found.gaussians[:1].copy()
    gaussian = lone[0]
    wide, narrow = beam_ratios(gaussian, beam)
    if wide < 1.8 or narrow > 2.5:
        return
    xx = gaussian[XX] - beam[0]
    xy = gaussian[XY] - beam[1]
    yy = gaussian[YY] - beam[2]
    angle = 0.5 * math.atan2(2 * xy, xx - yy)
    half_separation = 0.8 * math.sqrt(max((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy), 0.0))
    pair = np.empty((2, 6))
    for k in range(2):
        step = half_separation * (2 * k - 1)
        x = gaussian[X] + step * math.cos(angle)
        y = gaussian[Y] + step * math.sin(angle)
        set_to_beam(pair[k], gaussian[PEAK], x, y, beam)
    modes = np.empty(2, np.int64)
    modes.fill(HELD)
    patch = gather_patch(region, lone, 0.0)
    fit(pair, modes, patch, beam, 1.0)
    points = pair.copy()
    gain = -exchange_in_residual(region, lone, points)
    are_apart = distance2(pair[0], pair[1, X], pair[1, Y]) > (1.15 * FWHM_PER_SIGMA) ** 2
    modes.fill(FREE)
    if (
        are_apart
        and gain > _PAIR_SIGMA2 * _chi2_per_variance(pair[0], beam)
        and _fit_until_unflagged(pair, modes, patch, region, limits, np.ones(7)) == 2
    ):
        exchange_in_residual(region, points, pair)
        _replace_members(found, np.zeros(1, np.int64), pair, modes)
    else:
        exchange_in_residual(region, points, lone)


@inlined
def _promising_seeds(region: Region, found: Decomposition, least_sigma: float, most: int) -> Floats:
    """Return about ``most`` of the residual's peaks, each judged by the noise of its scale."""
    count = found.progress[COUNT]
    seeds = find_seeds(region, least_sigma if count else 0.0)
    for n in range(len(seeds)):
        seeds[n, SIGNIFICANCE] /= found.noise_excess[int(seeds[n, LEVEL])]
    # Flaws of the model are dropped first, or they could crowd out all that is worth trying.
    if region.is_wide and count >= GROUP:
        for n in range(len(seeds)):
            if is_model_error(region, seeds[n], _MODEL_ERROR):
                seeds[n, SIGNIFICANCE] = 0.0
    return keep_strongest(seeds, most)


@inlined
def _try_seeds(region: Region, found: Decomposition, limits: FitLimits, most_tries: int) -> int:
    """Try the peaks of the residual, the most significant first. Return how many were tried."""
    progress = found.progress
    required_sigma2 = min(
        _NEW_GAUSSIAN_SIGMA2 + 2 * math.log(max(region.beams / 20, 1.0)), _MAX_NEW_GAUSSIAN_SIGMA2
    )
    least_sigma = max(limits.least_peak, 1.0, math.sqrt(required_sigma2) - 1.2)
    seeds = _promising_seeds(region, found, least_sigma, 30 * most_tries)
    tries = 0
    while len(seeds) and tries < most_tries:
        count = progress[COUNT]
        if count == len(found.gaussians) or progress[FAILURES] > 2 + count + region.beams / 100:
            break
        best = 0
        for n in range(len(seeds)):
            best = n if seeds[n, SIGNIFICANCE] > seeds[best, SIGNIFICANCE] else best
        seed = seeds[best]
        if seed[SIGNIFICANCE] <= (least_sigma if count else 0.0):
            break
        seed[SIGNIFICANCE] = 0.0
        neighbours = (GROUP if count < GROUP else LARGE_GROUP) - 1
        members = most_overlapping(found.gaussians[:count], seed, neighbours)
        excess = found.noise_excess[int(seed[LEVEL])]
        if count:
            least_gain = required_sigma2 * excess**2 * _chi2_per_variance(seed, region.beam)
        else:  # a region's first Gaussian need not be significant
            least_gain = -np.inf
        tries += 1
        new = seeds[best : best + 1]
        if not _try_group(region, found, members, new, least_gain, limits, seeds):
            progress[FAILURES] += 1
            mark_as_tried(region, seed)
            for n in range(len(seeds)):
                if seeds[n, LEVEL] == seed[LEVEL] and separation2(seeds[n], seed) < 2.5:
                    seeds[n, SIGNIFICANCE] = 0.0
        elif progress[COUNT] <= count:  # a better fit with no more Gaussians must end some time
            progress[FAILURES] += 1
    return tries


@inlined
def advance(region: Region, found: Decomposition, limits: FitLimits) -> None:
    """Do a bounded share of a region's decomposition. ``found.progress`` tells when it is done."""
    progress = found.progress
    tries_left = max(_TRIES_PER_CALL, region.values.size // _PIXELS_PER_TRY)
    while tries_left > 0:
        tries = _try_seeds(region, found, limits, tries_left)
        tries_left -= tries
        is_due = progress[COUNT] > max(_REFIT_GROWTH * progress[COUNT_AT_REFIT], GROUP)
        is_last = not tries and progress[COUNT] > 1 and progress[LAST_REFITS] < _LAST_REFITS
        if region.is_wide and (is_due or is_last):
            has_moved = _refit(region, found, limits)
            progress[COUNT_AT_REFIT] = progress[COUNT]
            if is_last:
                progress[LAST_REFITS] += 1 if has_moved else _LAST_REFITS
            return
        if not tries:
            if progress[COUNT] == 1 and not limits.hold_shapes:
                _split_into_pair(region, found, limits)
            progress[IS_DONE] = 1
            return
