"""The brightness of point sources at fixed positions, each fitted with its neighbours.

The fit is linear in the point's own peak, which may be negative, so the result has no bias at any
signal-to-noise ratio. The error includes what the neighbours' freedom adds.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.core.threads import in_slices
from hetufinder.measure.covariance import fit_influence, noise_covariance
from hetufinder.measure.least_squares import (
    FROZEN,
    copy_into,
    fit,
    most_overlapping,
)
from hetufinder.measure.patches import Region, add_to_residual, exchange_in_residual, gather_patch
from hetufinder.measure.photometry import Fluxes
from hetufinder.measure.polish import stiffness_at
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, PEAK, XX, YY, X, Y

_WINDOW_FWHM = 4.5  # half the side of the square of pixels that a fit may see
_NEIGHBOUR_FWHM = 6.0  # no Gaussian farther off along y is a neighbour
_ROUNDS = 3  # of a fit; bins blur the residual, so each round leaves a little to the next
_MAX_BEAMS = 100.0  # the area to which a neighbour may grow
# The least-squares fit keeps peaks positive. A point is lifted by this, in the model and in the
# data alike, so that its true peak may pass through zero.
_LIFT_SIGMA = 1e7


class Model(NamedTuple):
    """Gaussians in Jy/beam, and the image without them and without its mean."""

    gaussians: Floats
    modes: Ints  # what a fit may change of each, as in ``least_squares``
    residual: Floats


class Points(NamedTuple):
    """Point sources to be fitted. Each takes the place, and the centre, of a model's Gaussian."""

    row: Ints  # of that Gaussian
    shape: Floats  # (n, 3) of a point source there
    beam: Floats  # (n, 3) over which the noise is correlated
    rms: Floats


def fit_points(model: Model, points: Points, most_neighbours: int, cores: int = 1) -> Fluxes:
    """Return each point's peak in Jy/beam, fitted with up to ``most_neighbours`` Gaussians."""
    by_y = np.argsort(model.gaussians[:, Y], kind="stable")
    model = Model(model.gaussians[by_y], model.modes[by_y], model.residual)
    points = Points(np.argsort(by_y)[points.row], *map(np.ascontiguousarray, points[1:]))
    y = model.gaussians[:, Y]
    reach_px = _NEIGHBOUR_FWHM * FWHM_PER_SIGMA * np.sqrt(points.shape[:, 2])
    near = np.searchsorted(y, y[points.row, None] + np.outer(reach_px, [-1, 1]))
    peaks = np.zeros(len(near))
    errors = np.zeros(len(near))

    def fit_some(first: int, last: int) -> None:
        _fit_points(model, points, near, most_neighbours, first, peaks[first:last], errors)

    in_slices(fit_some, len(near), cores, step=200)
    return Fluxes(peaks, errors)


@kernel
def _fit_points(
    model: Model,
    points: Points,
    near: Ints,
    most_neighbours: int,
    first: int,
    peaks: Floats,
    errors: Floats,
) -> None:
    """Fill in the points from number ``first`` on. ``near`` has each one's range of the model."""
    for n in range(first, first + len(peaks)):
        own = points.row[n]
        point = model.gaussians[own].copy()
        copy_into(points.shape[n], point[XX:])
        start = near[n, 0]
        overlapping = most_overlapping(
            model.gaussians[start : near[n, 1]], point, most_neighbours + 1
        )
        group = np.empty((most_neighbours + 1, 6))
        modes = np.empty(most_neighbours + 1, np.int64)
        copy_into(point, group[0])
        modes[0] = FROZEN
        count = 1
        for k in overlapping:
            if start + k != own and count <= most_neighbours:
                copy_into(model.gaussians[start + k], group[count])
                modes[count] = model.modes[start + k]
                count += 1
        replaced = model.gaussians[own].copy()
        peaks[n - first], errors[n] = _fit_group(
            model.residual, replaced, group[:count], modes[:count], points.beam[n], points.rms[n]
        )


@subkernel
def _fit_group(
    residual: Floats, replaced: Floats, group: Floats, modes: Ints, beam: Floats, rms: float
) -> tuple[float, float]:
    """Return the peak of the first Gaussian of ``group``, and its error."""
    half_px = _WINDOW_FWHM * FWHM_PER_SIGMA * math.sqrt(max(group[0, XX], group[0, YY]))
    region = _window(residual, group[0, X], group[0, Y], half_px, beam, rms)
    _move_into(region, replaced, rms)
    for k in range(len(group)):
        _move_into(region, group[k], rms)
    add_to_residual(region, replaced, 1.0)
    add_to_residual(region, group[0], -1.0)
    stiffness = stiffness_at(group[0, PEAK]) if len(group) == 1 else 0.0
    for k in range(len(group)):
        if modes[k] == FROZEN:
            group[k, PEAK] += _LIFT_SIGMA
    patch = gather_patch(region, group, stiffness)
    for _ in range(_ROUNDS):
        before = group.copy()
        fit(group, modes, patch, beam, _MAX_BEAMS)
        exchange_in_residual(region, before, group)
        patch = gather_patch(region, group, stiffness)
    gradient = np.zeros((1, 6 * len(group)))
    gradient[0, PEAK] = 1.0
    variance = noise_covariance(fit_influence(group, modes, patch, gradient), patch, beam)[0, 0]
    return (group[0, PEAK] - _LIFT_SIGMA) * rms, math.sqrt(variance) * rms


@subkernel
def _window(plane: Floats, x: float, y: float, half_px: float, beam: Floats, rms: float) -> Region:
    """Return a square of a plane in units of ``rms``. Its ``box`` is its place in the plane."""
    box = np.empty(4, np.int64)
    for axis, centre in enumerate((x, y)):
        length = plane.shape[1 - axis]
        box[axis] = int(min(max(centre - half_px, 0), length - 1))
        box[axis + 2] = int(max(min(centre + half_px + 1, length), 1))
    shape = box[3] - box[1], box[2] - box[0]
    values = np.zeros(shape)
    weights = np.zeros(shape)
    for row in range(shape[0]):
        for column in range(shape[1]):
            value = plane[box[1] + row, box[0] + column]
            if not math.isnan(value):
                values[row, column] = value / rms
                weights[row, column] = 1.0
    no_islands = np.zeros((0, 0), np.bool_)
    no_tries = np.zeros((0, 0), np.uint16)
    return Region(values, values, weights, no_islands, no_tries, box, beam, beam, 0.0, False)


@subkernel
def _move_into(region: Region, gaussian: Floats, rms: float) -> None:
    """Change a Gaussian from the image's units and origin to those of a window."""
    gaussian[PEAK] /= rms
    gaussian[X] -= region.box[0]
    gaussian[Y] -= region.box[1]
