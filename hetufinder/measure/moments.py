"""Describing a set of Gaussians or pixels as one Gaussian, by its moments."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.detect.background import Noise
from hetufinder.measure.components import Components
from hetufinder.sky.gaussians import PEAK, SHAPE, X, Y


def moments(x: Array, y: Array, shape: Floats | float, weight: Floats, group: Ints) -> Floats:
    """Return x, y, xx, xy and yy of each group of weighted Gaussians or points, as (n, 5)."""
    total = np.bincount(group, weight)

    def mean(values: Floats) -> Floats:
        return np.bincount(group, weight * values) / total

    dx = x - mean(x)[group]
    dy = y - mean(y)[group]
    second = shape + np.column_stack([dx * dx, dx * dy, dy * dy])
    return np.column_stack([mean(x), mean(y), *map(mean, second.T)])


def components_from_moments(
    gaussians: Floats, flux: Floats, flux_error: Floats, beam: Floats, island: Ints, noise: Noise
) -> Components:
    """Return a table of sources that were not fitted as one Gaussian, from peaks and moments.

    Their errors are Condon's (1997) for a Gaussian of those moments and that significance.
    """
    xx, xy, yy = gaussians[:, SHAPE].T
    covariance = np.zeros((len(xx), 6, 6))
    rms = noise.rms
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
    group_flux = np.bincount(group, rows.flux)[group]
    dx = rows.x - whole[group, X]
    dy = rows.y - whole[group, Y]
    second_moment_excess = (
        rows.shape + np.column_stack([dx * dx, dx * dy, dy * dy]) - whole[group, SHAPE]
    )
    # A group's errors come from each source's flux, which is its weight, and from its parameters.
    flux_term = np.column_stack([np.zeros(len(rows)), dx, dy, second_moment_excess])
    flux_term *= (rows.flux_error / group_flux)[:, None]
    jacobian = np.tile(np.eye(6), (len(rows), 1, 1))
    jacobian[:, SHAPE, X] = np.column_stack([2 * dx, dy, 0 * dx])
    jacobian[:, SHAPE, Y] = np.column_stack([0 * dx, dx, 2 * dy])
    jacobian *= (rows.flux / group_flux)[:, None, None]
    own_covariance = jacobian @ rows.covariance @ jacobian.transpose(0, 2, 1)
    covariance = np.zeros((count, 6, 6))
    np.add.at(covariance, group, own_covariance + flux_term[:, None] * flux_term[..., None])
    brightest = np.zeros(count, int)
    by_peak = np.argsort(rows.peak, kind="stable")
    brightest[group[by_peak]] = by_peak
    whole[:, PEAK] = rows.peak[brightest]
    covariance[:, PEAK] = covariance[:, :, PEAK] = 0
    covariance[:, PEAK, PEAK] = rows.covariance[brightest, PEAK, PEAK]
    return whole, covariance
