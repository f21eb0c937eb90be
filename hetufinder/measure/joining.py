"""Which Gaussians of an island are one source: PyBDSF's rules, and ours for wide emission."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.detect.background import Noise
from hetufinder.detect.islands import Islands
from hetufinder.measure.components import Components
from hetufinder.measure.least_squares import area, copy_into
from hetufinder.measure.settings import GroupingSettings
from hetufinder.sky.gaussians import (
    FWHM_PER_SIGMA,
    PEAK,
    XX,
    YY,
    X,
    Y,
    area_of,
    distance2,
    value_at,
)

_FARTHEST_FWHM = 3.0  # Gaussians farther apart join only through others
_LINE_SAMPLES = 16
_COMPACT, _RESOLVED, _BROAD, _DIFFUSE = range(4)  # the roles of Gaussians, by their area
_ROLE_BEAMS = (2.0, 3.0, 10.0)  # the areas between those
_SMOOTH_TOLERANCE = 1.7  # the Gaussians of flat-topped emission lie up to this many FWHMs apart
_FAR_LARGER = 15.0  # in area; neighbouring Gaussians of one smooth profile differ by less
_STANDING_SHARE = 0.6  # of the model's height


def source_leaders(
    parts: Components, islands: Islands, noise: Noise, settings: GroupingSettings
) -> Ints:
    """Return a number for each Gaussian that is the same for all those of one source.

    ``noise`` is that of each island. The circle about a user's position is always one source.
    """
    starts = np.searchsorted(parts.island, np.arange(len(islands) + 1))
    if settings.group_by_isl or islands.are_forced:
        return starts[parts.island]
    tolerance = settings.group_tol
    dips = tolerance * islands.settings.thresh_isl * noise.rms  # the deepest that are crossed
    least_peaks = islands.thresh_pix * noise.rms  # the faintest that are sources by themselves
    roles = np.digitize(area_of(parts.shape) / area_of(parts.beam), _ROLE_BEAMS)
    roles[parts.wave > 0] = roles[parts.wave > 0].clip(max=_RESOLVED)
    return _leaders(parts.gaussians, roles, starts, dips, least_peaks, float(tolerance))


@subkernel
def _near_line(island: Floats, first: Floats, second: Floats) -> Floats:
    """Return the Gaussians that reach the box whose corners are two centres."""
    near = np.empty((len(island), 6))
    count = 0
    for k in range(len(island)):
        gap_x = abs(island[k, X] - (first[X] + second[X]) / 2) - abs(first[X] - second[X]) / 2
        gap_y = abs(island[k, Y] - (first[Y] + second[Y]) / 2) - abs(first[Y] - second[Y]) / 2
        if max(gap_x, 0) ** 2 < 36 * island[k, XX] and max(gap_y, 0) ** 2 < 36 * island[k, YY]:
            copy_into(island[k], near[count])
            count += 1
    return near[:count]


@subkernel
def _joins(island: Floats, first: Floats, second: Floats, dip: float, tolerance: float) -> bool:
    """Return whether two Gaussians are near, with no deep dip in the model between them."""
    # Their separation in the mean of their FWHMs along the line between them.
    sigmas = 1 / math.sqrt(distance2(first, second[X], second[Y]))
    sigmas += 1 / math.sqrt(distance2(second, first[X], first[Y]))
    separation_fwhm = 2 / (FWHM_PER_SIGMA * sigmas)
    if separation_fwhm > max(tolerance, _FARTHEST_FWHM):
        return False
    island = _near_line(island, first, second)
    lower_end_height = min(
        value_at(island, first[X], first[Y]), value_at(island, second[X], second[Y])
    )
    floor = 0.999 * lower_end_height
    if separation_fwhm <= tolerance:
        floor = min(floor, min(first[PEAK], second[PEAK]) - dip)
    for n in range(_LINE_SAMPLES - 1):
        # Start in the middle, where a dip is likeliest.
        sample = (n + _LINE_SAMPLES // 2 - 1) % (_LINE_SAMPLES - 1) + 1
        share = sample / _LINE_SAMPLES
        x = first[X] + share * (second[X] - first[X])
        y = first[Y] + share * (second[Y] - first[Y])
        if value_at(island, x, y) < floor:
            return False
    return True


@subkernel
def _is_behind(island: Floats, roles: Ints, cloud: int, k: int) -> bool:
    """Return whether Gaussian ``cloud`` is diffuse, and far larger than Gaussian ``k``."""
    is_far_larger = roles[k] == _COMPACT or area(island[cloud]) > _FAR_LARGER * area(island[k])
    return roles[cloud] == _DIFFUSE and is_far_larger


@subkernel
def _stands_out(island: Floats, roles: Ints, k: int, least_peak: float) -> bool:
    """Return whether Gaussian ``k`` is of a source that is seen against a larger, fainter cloud."""
    gaussian = island[k]
    cloud_flux = cloud_height = 0.0
    for n in range(len(island)):
        is_near = (island[n, X] - gaussian[X]) ** 2 < 9 * island[n, XX]
        if (
            is_near
            and distance2(island[n], gaussian[X], gaussian[Y]) < 9
            and _is_behind(island, roles, n, k)
        ):
            cloud_flux += island[n, PEAK] * area(island[n])
            cloud_height += value_at(island[n : n + 1], gaussian[X], gaussian[Y])
    if cloud_flux <= gaussian[PEAK] * area(gaussian):
        return False
    height = value_at(island, gaussian[X], gaussian[Y])
    own_height = gaussian[PEAK] if roles[k] == _COMPACT else height - cloud_height
    return own_height > max(_STANDING_SHARE * height, least_peak)


@subkernel
def _is_kept_from(island: Floats, roles: Ints, standing: int, other: int) -> bool:
    """Return whether a Gaussian that stands out may not join another."""
    if roles[standing] == _COMPACT:
        return roles[other] != _COMPACT
    return _is_behind(island, roles, other, standing)


@kernel
def _leaders(
    gaussians: Floats,
    roles: Ints,
    starts: Ints,
    dips: Floats,
    least_peaks: Floats,
    tolerance: float,
) -> Ints:
    """Return, for each Gaussian, the first of those that it is joined to.

    PyBDSF fits no diffuse emission without wavelets. Here it is fitted, and must neither swallow
    the sources in front of it nor fall apart.
    """
    leaders = np.empty(len(gaussians), np.int64)
    farthest2 = (FWHM_PER_SIGMA * max(_SMOOTH_TOLERANCE * tolerance, _FARTHEST_FWHM)) ** 2
    for n in range(len(dips)):
        first = starts[n]
        island = gaussians[first : starts[n + 1]]
        own_roles = roles[first : starts[n + 1]]
        leader = leaders[first : starts[n + 1]]
        stands_out = np.zeros(len(island), np.bool_)
        for i in range(len(island)):
            leader[i] = first + i
            stands_out[i] = tolerance <= 1 and _stands_out(island, own_roles, i, least_peaks[n])
            for j in range(i):
                widest = max(island[i, XX], island[j, XX])
                if (
                    leader[i] == leader[j]
                    or (island[i, X] - island[j, X]) ** 2 > farthest2 * widest
                    or (stands_out[i] and _is_kept_from(island, own_roles, i, j))
                    or (stands_out[j] and _is_kept_from(island, own_roles, j, i))
                ):
                    continue
                is_smooth = min(own_roles[i], own_roles[j]) >= _BROAD
                reach = tolerance * (_SMOOTH_TOLERANCE if is_smooth else 1)
                if _joins(island, island[i], island[j], dips[n], reach):
                    kept = min(leader[i], leader[j])
                    dropped = max(leader[i], leader[j])
                    for k in range(i + 1):
                        leader[k] = kept if leader[k] == dropped else leader[k]
        if tolerance > 0:
            _join_faint_knots(island, own_roles, leader, least_peaks[n])
    return leaders


@subkernel
def _join_faint_knots(island: Floats, roles: Ints, leader: Ints, least_peak: float) -> None:
    """Join each lone Gaussian that could not be detected by itself to the cloud that it is on."""
    for k in range(len(island)):
        if island[k, PEAK] >= least_peak:
            continue
        cloud = -1
        highest = 0.0
        companions = 0
        for n in range(len(island)):
            if n != k and leader[n] == leader[k]:
                companions += 1
            if roles[n] == _DIFFUSE and area(island[n]) > area(island[k]):
                height = value_at(island[n : n + 1], island[k, X], island[k, Y])
                if height > highest:
                    cloud = n
                    highest = height
        if not companions and highest > 0.1 * island[k, PEAK]:
            leader[k] = leader[cloud]
