"""Grouping the Gaussians of an island into sources, by PyBDSF's rules."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Array, Floats, Ints
from hetufinder.image.gaussians import (
    FWHM_PER_SIGMA,
    PEAK,
    SHAPE,
    X,
    Y,
    area_of,
    distance2,
    value_at,
)
from hetufinder.kernels import kernel, subkernel
from hetufinder.measure.components import Components
from hetufinder.measure.least_squares import area
from hetufinder.options import FitOptions

_FARTHEST_FWHM = 3.0  # Gaussians farther apart join only through others
_LINE_SAMPLES = 16
_COMPACT, _DIFFUSE = 1, 2
_COMPACT_BEAMS, _DIFFUSE_BEAMS = 2.0, 10.0
_DIFFUSE_TOLERANCE = 1.7  # the size limit leaves ripples in the model of a smooth cloud


@dataclass(frozen=True)
class Sources:
    """A source of several Gaussians has their summed flux and the moments of their model."""

    components: Components
    of_gaussian: Ints  # the source of each Gaussian
    peak_xy: Floats  # (n, 2) where the model is greatest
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
        flux_covariance=flux_error**2,
        point_flux=gaussians[:, PEAK],
        point_flux_error=rms,
        island=island,
        wave=np.zeros_like(island),
        noise=noise,
    )


def group_gaussians(
    parts: Components, island_noise: Floats, thresh_isl: float, options: FitOptions
) -> Sources:
    """``parts`` must be in order of island; ``island_noise`` is (n, 2) mean and rms."""
    starts = np.searchsorted(parts.island, np.arange(len(island_noise) + 1))
    leader: Ints = starts[parts.island]
    if not options.group_by_isl:
        dips = options.group_tol * thresh_isl * island_noise[:, 1]
        beams = area_of(parts.shape) / area_of(parts.beam)
        roles = np.select(
            [beams < _COMPACT_BEAMS, (beams > _DIFFUSE_BEAMS) & (parts.wave == 0)],
            [_COMPACT, _DIFFUSE],
        )
        leader = _leaders(parts.gaussians, roles, starts, dips, float(options.group_tol))
    first, source, sizes = np.unique(leader, return_inverse=True, return_counts=True)
    several, rows = sizes > 1, parts[first]

    order = np.argsort(source, kind="stable")
    summits = _summits(parts.gaussians[order], np.concatenate([[0], np.cumsum(sizes)]))
    noise = island_noise[rows.island]
    error = np.sqrt(np.maximum(np.bincount(source, parts.flux_covariance), noise[:, 1] ** 2))
    shapes = moments(parts.x, parts.y, parts.shape, parts.flux, source)
    whole = np.column_stack([summits[:, PEAK], shapes])
    summed = like_gaussians(
        whole, np.bincount(source, parts.flux).astype(float), error, rows.beam, rows.island, noise
    )
    rows = Components.stacked([rows, summed])[np.arange(len(rows)) + several * len(rows)]
    alone = np.bincount(rows.island)[rows.island] == 1
    return Sources(rows, source, summits[:, 1:], np.where(several, "M", np.where(alone, "S", "C")))


@subkernel
def _joins(island: Floats, first: Floats, second: Floats, dip: float, tolerance: float) -> bool:
    # Their separation in the mean of their FWHMs along the line between them.
    sigmas = 1 / math.sqrt(distance2(first, second[X], second[Y]))
    sigmas += 1 / math.sqrt(distance2(second, first[X], first[Y]))
    apart = 2 / (FWHM_PER_SIGMA * sigmas)
    if apart > max(tolerance, _FARTHEST_FWHM):
        return False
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
def _stands_out(island: Floats, roles: Ints, k: int) -> bool:
    """Whether Gaussian ``k`` is a compact source that is seen against a larger, fainter cloud."""
    one, cloud = island[k], 0.0
    if roles[k] != _COMPACT:
        return False
    for n in range(len(island)):
        if roles[n] == _DIFFUSE and distance2(island[n], one[X], one[Y]) < 9:
            cloud += island[n, PEAK] * area(island[n])
    return cloud > one[PEAK] * area(one) and one[PEAK] > 0.6 * value_at(island, one[X], one[Y])


@kernel
def _leaders(gaussians: Floats, roles: Ints, starts: Ints, dips: Floats, tolerance: float) -> Ints:
    """For each Gaussian, the first of those that it is joined to.

    PyBDSF fits no diffuse emission without wavelets. Here it is fitted, and must neither swallow
    the compact sources in front of it nor fall apart.
    """
    leader, apart = np.empty(len(gaussians), np.int64), np.zeros(len(gaussians), np.bool_)
    for n in range(len(dips)):
        island, own = gaussians[starts[n] : starts[n + 1]], roles[starts[n] : starts[n + 1]]
        for i in range(starts[n], starts[n + 1]):
            leader[i], apart[i] = i, tolerance <= 1 and _stands_out(island, own, i - starts[n])
            for j in range(starts[n], i):
                if leader[i] == leader[j] or ((apart[i] or apart[j]) and roles[i] != roles[j]):
                    continue
                reach = tolerance * (_DIFFUSE_TOLERANCE if roles[i] == roles[j] == _DIFFUSE else 1)
                if _joins(island, gaussians[i], gaussians[j], dips[n], reach):
                    kept, dropped = min(leader[i], leader[j]), max(leader[i], leader[j])
                    for k in range(starts[n], i + 1):
                        leader[k] = kept if leader[k] == dropped else leader[k]
    return leader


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
