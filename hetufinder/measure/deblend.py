"""Decomposing one island into Gaussians.

A Gaussian is added at the peak of the residual and fitted together with its few nearest
neighbours, for as long as that explains more than noise would. Each step touches a bounded group
and patch, so an island of a thousand Gaussians costs a thousand small fits, not one huge one.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.image.gaussians import FWHM_PER_SIGMA, PEAK, XX, XY, YY, X, Y, distance2
from hetufinder.kernels import subkernel
from hetufinder.measure.flags import (
    OVERHANGS,
    SMALL,
    WIDE_IN_X,
    WIDE_IN_Y,
    Island,
    Rules,
    flag_of,
    pixel_at,
)
from hetufinder.measure.least_squares import (
    FREE,
    HELD,
    STUBBY,
    Patch,
    add_to_pixels,
    area,
    beam_ratios,
    confine,
    dot,
    fit,
    uncertainties,
)

GROUP = 6  # Gaussians fitted at once
_LARGE_GROUP = 4  # in an island that has outgrown one group
_PATCH_PIXELS = 500  # beyond it a patch is thinned, down to _SAMPLES_PER_BEAM
_SAMPLES_PER_BEAM = 1.8
_NEW_GAUSSIAN = 22.0  # gain in chi-squared, in independent samples, that pays for a Gaussian
_PAIR = 5.0  # the gain at which two points replace one long Gaussian; both have six parameters
_STIFFNESS = 4.0  # of the last fit of a lone Gaussian, in units of the beam's variance
_STIFF_BELOW_SNR = 40.0  # above it the profile's errors outweigh the noise, and the weight fades


@subkernel
def _beam_at(island: Island, peak: float, x: float, y: float, gaussian: Floats) -> None:
    gaussian[PEAK], gaussian[X], gaussian[Y] = peak, x, y
    gaussian[XX], gaussian[XY], gaussian[YY] = island.beam[0], island.beam[1], island.beam[2]


@subkernel
def _copy(source: Floats, target: Floats) -> None:
    for n in range(len(source)):
        target[n] = source[n]


@subkernel
def _nearest(gaussians: Floats, centre: Floats, most: int) -> Ints:
    """Up to ``most`` Gaussians that overlap ``centre``, nearest first."""
    gaps, joint = np.empty(len(gaussians)), centre.copy()
    for k in range(len(gaussians)):
        for n in range(XX, YY + 1):
            joint[n] = centre[n] + gaussians[k, n]
        gaps[k] = distance2(joint, gaussians[k, X], gaussians[k, Y])
    members, count = np.empty(most, np.int64), 0
    while count < min(most, len(gaussians)):
        best = 0
        for k in range(len(gaps)):
            best = k if gaps[k] < gaps[best] else best
        if gaps[best] > 20:
            break
        members[count], gaps[best] = best, np.inf
        count += 1
    return members[:count]


@subkernel
def _patch(island: Island, values: Floats, group: Floats, reach2: float, stiffness: float) -> Patch:
    """The pixels that ``group`` covers, and those within ``reach2`` beam variances of its first."""
    size, beam = len(island.x), island.beam
    chosen, count, probe = np.empty(size, np.int64), 0, np.empty(6)
    _beam_at(island, 1.0, group[0, X], group[0, Y], probe)
    for n in range(size):
        near = size <= _PATCH_PIXELS or distance2(probe, island.x[n], island.y[n]) < reach2
        for k in range(len(group)):
            near = near or distance2(group[k], island.x[n], island.y[n]) < 12
        chosen[count] = n
        count += near
    narrow = (beam[0] + beam[2]) / 2 - math.hypot((beam[0] - beam[2]) / 2, beam[1])
    sparsest = FWHM_PER_SIGMA * math.sqrt(narrow) / _SAMPLES_PER_BEAM + 1e-4
    stride = max(1, min(math.ceil(math.sqrt(count / _PATCH_PIXELS)), int(sparsest)))
    x, y, kept, total = np.empty(count), np.empty(count), np.empty(count), 0
    x0, y0 = np.rint(group[0, X]), np.rint(group[0, Y])
    for n in chosen[:count]:
        if stride == 1 or (
            int(island.x[n] - x0) % stride == 0 and int(island.y[n] - y0) % stride == 0
        ):
            x[total], y[total], kept[total] = island.x[n], island.y[n], values[n]
            total += 1
    links, weights = _links(x[:total], y[:total], beam, stride, stiffness)
    return Patch(x[:total], y[:total], kept[:total], links, weights)


@subkernel
def _links(
    x: Floats, y: Floats, beam: Floats, stride: int, stiffness: float
) -> tuple[Ints, Floats]:
    """Links along the axes and one diagonal, weighted to add up to the beam's shape."""
    size = len(x) if stiffness > 0 else 0
    links, weights, count = np.empty((3 * size, 2), np.int64), np.empty(3 * size), 0
    slant = abs(beam[1])
    steps = (
        (1.0, 0.0, beam[0] - slant),
        (0.0, 1.0, beam[2] - slant),
        (math.copysign(1.0, beam[1]), 1.0, slant),
    )
    for n in range(size):
        for dx, dy, share in steps:
            other = pixel_at(x, y, x[n] + stride * dx, y[n] + stride * dy)
            if other >= 0 and share > 0:
                links[count, 0], links[count, 1] = n, other
                weights[count] = stiffness * share / stride**2
                count += 1
    return links[:count], weights[:count]


@subkernel
def _with(values: Floats, island: Island, group: Floats, sign: float) -> Floats:
    result = values.copy()
    for k in range(len(group)):
        add_to_pixels(result, island.x, island.y, group[k], sign)
    return result


@subkernel
def _settle(
    group: Floats, modes: Ints, patch: Patch, island: Island, rules: Rules, rejected: Floats
) -> int:
    """Fit until no Gaussian is flagged; returns how many are left, at the front of ``group``.

    A flagged Gaussian is tried again with less freedom, down to the beam's shape, and then dropped.
    """
    count, start = len(group), group.copy()
    while count:
        fit(group[:count], modes[:count], patch, island.beam, rules.max_beams)
        worst, worst_flag = -1, 0
        for k in range(count):
            at = pixel_at(island.x, island.y, group[k, X], group[k, Y])
            if modes[k] == HELD and at >= 0 and island.values[at] > 0:
                group[k, PEAK] = min(group[k, PEAK], rules.max_over_image * island.values[at])
            flag = flag_of(group[k], modes[k] == HELD, island, rules)
            if flag and (worst < 0 or group[k, PEAK] < group[worst, PEAK]):
                worst, worst_flag = k, flag
        if worst < 0:
            break
        if not rejected[6]:
            _copy(group[worst], rejected)
            rejected[6] = worst_flag
        if modes[worst] == HELD or worst_flag & SMALL or rules.max_beams < 1:
            count -= 1
            modes[worst] = modes[count]
            _copy(group[count], group[worst])
            _copy(start[count], start[worst])
        elif modes[worst] == FREE and worst_flag & ~(WIDE_IN_X | WIDE_IN_Y) == OVERHANGS:
            modes[worst] = STUBBY
            confine(group[worst], modes[worst], island.beam, rules.max_beams)
        else:
            modes[worst] = HELD
            _beam_at(island, start[worst, PEAK], start[worst, X], start[worst, Y], group[worst])
    return count


@subkernel
def _as_pair(
    gaussians: Floats, modes: Ints, island: Island, rules: Rules, chi2: float, unit: float
) -> int:
    """Replace one long Gaussian by two separate points if they fit better. Returns the count."""
    one, beam = gaussians[0], island.beam
    wide, narrow = beam_ratios(one, beam)
    if wide < 1.8 or narrow > 2.5:
        return 1
    xx, xy, yy = one[XX] - beam[0], one[XY] - beam[1], one[YY] - beam[2]
    angle = 0.5 * math.atan2(2 * xy, xx - yy)
    half = 0.8 * math.sqrt(max((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy), 0.0))
    pair, own_modes = np.empty((2, 6)), np.empty(2, np.int64)
    own_modes.fill(HELD)
    for k in range(2):
        step = half * (2 * k - 1)
        _beam_at(
            island,
            one[PEAK],
            one[X] + step * math.cos(angle),
            one[Y] + step * math.sin(angle),
            pair[k],
        )
    patch = _patch(island, island.values, gaussians[:1], 0.0, 0.0)
    fit(pair, own_modes, patch, beam, rules.max_beams)
    residual = _with(island.values, island, pair, -1.0)
    apart = distance2(pair[0], pair[1, X], pair[1, Y]) > (1.15 * FWHM_PER_SIGMA) ** 2
    if not apart or chi2 - dot(residual, residual) < _PAIR * unit:
        return 1
    own_modes.fill(FREE)
    if _settle(pair, own_modes, patch, island, rules, np.ones(7)) < 2:
        return 1
    for k in range(2):
        _copy(pair[k], gaussians[k])
        modes[k] = own_modes[k]
    return 2


@subkernel
def _group_of(gaussians: Floats, modes: Ints, members: Ints, spare: int) -> tuple[Floats, Ints]:
    """A copy of some Gaussians, after ``spare`` empty rows."""
    group, own_modes = np.empty((spare + len(members), 6)), np.empty(spare + len(members), np.int64)
    for k in range(len(members)):
        _copy(gaussians[members[k]], group[spare + k])
        own_modes[spare + k] = modes[members[k]]
    return group, own_modes


@subkernel
def decompose(
    island: Island, rules: Rules, gaussians: Floats, modes: Ints, rejected: Floats
) -> int:
    """Fill ``gaussians`` and ``modes`` as far as needed, and return how many there are.

    ``rejected`` gets the first Gaussian that was flagged, followed by its flag.
    """
    residual, untried, new = island.values.copy(), island.inner.copy(), np.empty(6)
    _beam_at(island, 1.0, 0.0, 0.0, new)
    unit = area(new) / 2  # the chi-squared of a beam-shaped residual of one sigma
    chi2, count, failures = dot(residual, residual), 0, 0
    for _ in range(2 * len(gaussians)):
        top = -1
        for n in range(len(residual)):
            if untried[n] and (top < 0 or residual[n] > residual[top]):
                top = n
        floor = max(rules.least_peak, 1.0) if count else 0.0
        if top < 0 or residual[top] <= floor or count == len(gaussians) or failures > 2 + count:
            break
        _beam_at(island, residual[top], island.x[top], island.y[top], new)
        members = _nearest(gaussians[:count], new, (GROUP if count < GROUP else _LARGE_GROUP) - 1)
        group, own_modes = _group_of(gaussians, modes, members, 1)
        _copy(new, group[0])
        own_modes.fill(HELD if rules.hold_shapes else FREE)
        exposed = _with(residual, island, group[1:], 1.0)
        patch = _patch(island, exposed, group, 5 * max(rules.max_beams, 4.0), 0.0)
        kept = _settle(group, own_modes, patch, island, rules, rejected)
        left = _with(exposed, island, group[:kept], -1.0)
        gain = (chi2 - dot(left, left)) / unit
        if kept and (not count or gain > _NEW_GAUSSIAN):
            count = _exchange(gaussians, modes, count, members, group[:kept], own_modes)
            residual, chi2 = left, dot(left, left)
        else:
            failures += 1
            for n in range(len(untried)):
                untried[n] &= distance2(new, island.x[n], island.y[n]) > FWHM_PER_SIGMA**2
    if count == 1 and not rules.hold_shapes and len(gaussians) > 1:
        count = _as_pair(gaussians, modes, island, rules, chi2, unit)
    return count


@subkernel
def _exchange(
    gaussians: Floats, modes: Ints, count: int, old: Ints, new: Floats, new_modes: Ints
) -> int:
    """Drop the rows ``old`` and append ``new``. Returns the new count."""
    for k in old:
        gaussians[k, PEAK] = 0.0
    total = 0
    for k in range(count + len(new)):
        if k >= count or gaussians[k, PEAK]:
            _copy(gaussians[k] if k < count else new[k - count], gaussians[total])
            modes[total] = modes[k] if k < count else new_modes[k - count]
            total += 1
    return total


@subkernel
def polish(
    island: Island,
    rules: Rules,
    gaussians: Floats,
    modes: Ints,
    points: Floats,
    covariances: Floats,
) -> None:
    """Refit each Gaussian among its neighbours, and fill in ``least_squares.uncertainties``."""
    residual = _with(island.values, island, gaussians, -1.0)
    lone, joint = len(gaussians) == 1, 1 < len(gaussians) <= GROUP
    for k in range(len(gaussians)):
        members = _nearest(gaussians, gaussians[k], GROUP if joint else _LARGE_GROUP)
        group, own_modes = _group_of(gaussians, modes, members, 0)
        exposed = _with(residual, island, group, 1.0)
        stiffness = _STIFFNESS * lone / (1 + (gaussians[k, PEAK] / _STIFF_BELOW_SNR) ** 2)
        patch = _patch(island, exposed, group, 12.0, stiffness)
        if not joint:  # those were just fitted together
            refit = group.copy()
            fit(refit, own_modes, patch, island.beam, rules.max_beams)
            flags = 0
            for n in range(len(members)):
                flags |= flag_of(refit[n], own_modes[n] == HELD, island, rules)
            if not flags:
                group, residual = refit, _with(exposed, island, refit, -1.0)
                for n in range(len(members)):
                    _copy(group[n], gaussians[members[n]])
        points[k], covariance = uncertainties(group, own_modes, patch, island.beam)
        _copy(covariance.ravel(), covariances[k].ravel())
