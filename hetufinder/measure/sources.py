"""Grouping the Gaussians of an island into sources, by PyBDSF's rules."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.arrays import Array, Floats, Ints
from hetufinder.image.gaussians import (
    FWHM_PER_SIGMA,
    PEAK,
    SHAPE,
    XX,
    YY,
    X,
    Y,
    area_of,
    distance2,
    value_at,
)
from hetufinder.kernels import kernel, subkernel
from hetufinder.measure.components import Components
from hetufinder.measure.least_squares import area, copy_into
from hetufinder.measure.source_errors import source_errors
from hetufinder.options import FitOptions

_FARTHEST_FWHM = 3.0  # Gaussians farther apart join only through others
_LINE_SAMPLES = 16
_COMPACT, _RESOLVED, _BROAD, _DIFFUSE = range(4)  # the roles of Gaussians, by their area
_ROLE_BEAMS = (2.0, 3.0, 10.0)  # the areas between those
_SMOOTH_TOLERANCE = 1.7  # the Gaussians of flat-topped emission lie up to this many FWHMs apart
_FAR_LARGER = (
    15.0  # in area; the Gaussians of one smooth profile differ by less from one to the next
)
_STANDING_SHARE = 0.6  # of the model's height


@dataclass(frozen=True)
class Sources:
    """A source of several Gaussians has their summed flux and the moments of their model."""

    components: Components
    of_gaussian: Ints  # the source of each Gaussian
    peak_xy: Floats  # (n, 2) where the model is greatest
    peak_xy_covariance: Floats  # (n, 2, 2)
    code: Array  # S: one Gaussian, alone in its island; C: one, not alone; M: several

    def __len__(self) -> int:
        return len(self.code)


def moments(x: Array, y: Array, shape: Floats | float, weight: Floats, group: Ints) -> Floats:
    """(n, 5) centroid and covariance of each group of weighted Gaussians or points."""
    total = np.bincount(group, weight)

    def mean(values: Floats) -> Floats:
        return np.bincount(group, weight * values) / total

    dx, dy = x - mean(x)[group], y - mean(y)[group]
    second = shape + np.column_stack([dx * dx, dx * dy, dy * dy])
    return np.column_stack([mean(x), mean(y), *map(mean, second.T)])


def like_gaussians(
    gaussians: Floats, flux: Floats, flux_error: Floats, beam: Floats, island: Ints, noise: Floats
) -> Components:
    """Rows for sources that were not fitted as one Gaussian, from their peaks and moments.

    Their errors are Condon's (1997) for a Gaussian of those moments and that significance.
    """
    xx, xy, yy = gaussians[:, SHAPE].T
    covariance, rms = np.zeros((len(xx), 6, 6)), noise[:, 1]
    covariance[:, 1:3, 1:3] = np.transpose([[xx, xy], [xy, yy]]) / 2
    covariance[:, SHAPE, SHAPE] = np.transpose(
        [
            [2 * xx * xx, 2 * xx * xy, 2 * xy * xy],
            [2 * xx * xy, xx * yy + xy * xy, 2 * xy * yy],
            [2 * xy * xy, 2 * xy * yy, 2 * yy * yy],
        ]
    )
    covariance /= np.maximum(np.abs(flux) / flux_error, 1)[:, None, None] ** 2
    covariance[:, PEAK, PEAK] = rms**2
    return Components(
        gaussians=gaussians,
        covariance=covariance,
        beam=beam,
        flux=flux,
        flux_error=flux_error,
        point_flux=gaussians[:, PEAK],
        point_flux_error=rms,
        island=island,
        wave=np.zeros_like(island),
        noise=noise,
    )


def joint_moments(rows: Components, group: Ints) -> tuple[Floats, Floats]:
    """Return each group of separate sources as a Gaussian's six numbers, and their covariance.

    A group has the peak of its brightest source, and the moments of them all.
    """
    count = group.max(initial=-1) + 1
    whole = np.zeros((count, 6))
    whole[:, X:] = moments(rows.x, rows.y, rows.shape, rows.flux, group)
    total = np.bincount(group, rows.flux)[group]
    dx = rows.x - whole[group, X]
    dy = rows.y - whole[group, Y]
    second = rows.shape + np.column_stack([dx * dx, dx * dy, dy * dy]) - whole[group, SHAPE]
    by_flux = np.column_stack([np.zeros(len(rows)), dx, dy, second])
    by_flux *= (rows.flux_error / total)[:, None]
    by_own = np.tile(np.eye(6), (len(rows), 1, 1))
    by_own[:, SHAPE, X] = np.column_stack([2 * dx, dy, 0 * dx])
    by_own[:, SHAPE, Y] = np.column_stack([0 * dx, dx, 2 * dy])
    by_own *= (rows.flux / total)[:, None, None]
    shares = by_own @ rows.covariance @ by_own.transpose(0, 2, 1)
    covariance = np.zeros((count, 6, 6))
    np.add.at(covariance, group, shares + by_flux[:, None] * by_flux[..., None])
    brightest = np.zeros(count, int)
    by_peak = np.argsort(rows.peak, kind="stable")
    brightest[group[by_peak]] = by_peak
    whole[:, PEAK] = rows.peak[brightest]
    covariance[:, PEAK] = covariance[:, :, PEAK] = 0
    covariance[:, PEAK, PEAK] = rows.covariance[brightest, PEAK, PEAK]
    return whole, covariance


def group_gaussians(
    parts: Components,
    island_noise: Floats,
    thresh_isl: float,
    thresh_pix: float,
    options: FitOptions,
    cores: int = 1,
) -> Sources:
    """``parts`` must be in order of island; ``island_noise`` is (n, 2) mean and rms."""
    starts = np.searchsorted(parts.island, np.arange(len(island_noise) + 1))
    leader: Ints = starts[parts.island]
    if not options.group_by_isl:
        dips = options.group_tol * thresh_isl * island_noise[:, 1]
        beams = area_of(parts.shape) / area_of(parts.beam)
        roles = np.digitize(beams, _ROLE_BEAMS)
        roles[parts.wave > 0] = roles[parts.wave > 0].clip(max=_RESOLVED)
        least_peaks = thresh_pix * island_noise[:, 1]
        leader = _leaders(
            parts.gaussians, roles, starts, dips, least_peaks, float(options.group_tol)
        )
    _, first, source, sizes = np.unique(
        leader, return_index=True, return_inverse=True, return_counts=True
    )
    several, rows = sizes > 1, parts[first]

    order = np.argsort(source, kind="stable")
    summits = _summits(parts.gaussians[order], np.concatenate([[0], np.cumsum(sizes)]))
    noise = island_noise[rows.island]
    shapes = moments(parts.x, parts.y, parts.shape, parts.flux, source)
    whole = np.column_stack([summits[:, PEAK], shapes])
    peak_xy = np.ascontiguousarray(summits[:, 1:])
    errors = source_errors(parts, source, whole, peak_xy, noise[:, 1], cores)
    flux = np.bincount(source, parts.flux).astype(float)
    flux_error = np.where(several, errors.flux_error, rows.flux_error)
    summed = like_gaussians(whole, flux, flux_error, rows.beam, rows.island, noise)
    peak_error = np.sqrt(np.abs(errors.covariance[:, PEAK, PEAK]))
    summed = replace(summed, covariance=errors.covariance, point_flux_error=peak_error)
    peak_xy_covariance = np.where(
        several[:, None, None], errors.peak_xy_covariance, rows.covariance[:, 1:3, 1:3]
    )
    rows = Components.stacked([rows, summed])[np.arange(len(rows)) + several * len(rows)]
    alone = np.bincount(rows.island)[rows.island] == 1
    code = np.where(several, "M", np.where(alone, "S", "C"))
    return Sources(rows, source, peak_xy, peak_xy_covariance, code)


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
    # Their separation in the mean of their FWHMs along the line between them.
    sigmas = 1 / math.sqrt(distance2(first, second[X], second[Y]))
    sigmas += 1 / math.sqrt(distance2(second, first[X], first[Y]))
    apart = 2 / (FWHM_PER_SIGMA * sigmas)
    if apart > max(tolerance, _FARTHEST_FWHM):
        return False
    island = _near_line(island, first, second)
    ends = min(value_at(island, first[X], first[Y]), value_at(island, second[X], second[Y]))
    floor = 0.999 * ends
    if apart <= tolerance:
        floor = min(floor, min(first[PEAK], second[PEAK]) - dip)
    for n in range(_LINE_SAMPLES - 1):
        share = (
            (n + _LINE_SAMPLES // 2 - 1) % (_LINE_SAMPLES - 1) + 1
        ) / _LINE_SAMPLES  # middle first
        x, y = first[X] + share * (second[X] - first[X]), first[Y] + share * (second[Y] - first[Y])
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
    one = island[k]
    cloud_flux = cloud_height = 0.0
    for n in range(len(island)):
        is_near = (island[n, X] - one[X]) ** 2 < 9 * island[n, XX]
        if is_near and distance2(island[n], one[X], one[Y]) < 9 and _is_behind(island, roles, n, k):
            cloud_flux += island[n, PEAK] * area(island[n])
            cloud_height += value_at(island[n : n + 1], one[X], one[Y])
    if cloud_flux <= one[PEAK] * area(one):
        return False
    height = value_at(island, one[X], one[Y])
    own_height = one[PEAK] if roles[k] == _COMPACT else height - cloud_height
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
            companions += n != k and leader[n] == leader[k]
            if roles[n] == _DIFFUSE and area(island[n]) > area(island[k]):
                height = value_at(island[n : n + 1], island[k, X], island[k, Y])
                cloud = n if height > highest else cloud
                highest = max(height, highest)
        if not companions and highest > 0.1 * island[k, PEAK]:
            leader[k] = leader[cloud]


@kernel
def _summits(gaussians: Floats, starts: Ints) -> Floats:
    """Height, x and y of the top of each source's model, climbed from its highest centre."""
    summits = np.zeros((len(starts) - 1, 3))
    for n in range(len(summits)):
        own = gaussians[starts[n] : starts[n + 1]]
        height, x, y = -np.inf, 0.0, 0.0
        for k in range(len(own)):
            value = value_at(own, own[k, X], own[k, Y])
            if value > height:
                height, x, y = value, own[k, X], own[k, Y]
        step = 1.0 if len(own) > 1 else 0.0
        while step > 0.004:
            best = (height, x, y)
            for dx, dy in ((step, 0.0), (-step, 0.0), (0.0, step), (0.0, -step)):
                value = value_at(own, x + dx, y + dy)
                if value > best[0]:
                    best = (value, x + dx, y + dy)
            step = step if best[0] > height else step / 2
            height, x, y = best
        summits[n, 0], summits[n, 1], summits[n, 2] = height, x, y
    return summits
