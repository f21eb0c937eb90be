"""Fitting a few positive, deconvolved Gaussians to an image, by Levenberg and Marquardt's method.

A component is a row: its sum over the image's pixels, its position, its shape without the beam,
and whether it is held to be a point. The normal matrix comes from the components' overlaps, so a
step visits each component's pixels only once, and the image is not changed.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.measure.least_squares import solve_damped
from hetufinder.sky.gaussians import XX, XY, YY, X, Y
from hetufinder.skymodel.overlaps import overlap_derivatives, weighted_sum_derivatives

SUM = 0
IS_POINT = 6
COLUMNS = 7

_MAX_STEPS = 25
_MAX_DAMPING = 1e3
_STIFF = 1e6  # a parameter is held by making its curvature this many times greater
_MAX_AXIS_RATIO = 6.0  # with the beam; a longer component would follow the ridge of a sidelobe
_THIN_PX2 = 1e-6  # an axis of less variance has no width
# A derivative by one of the six parameters is a factor times so many derivatives by x and by y.
_BY_X = (0, 1, 0, 2, 1, 0)
_BY_Y = (0, 0, 1, 0, 1, 2)
_FACTOR = (1.0, 1.0, 1.0, 0.5, 1.0, 0.5)


@subkernel
def _overlap(one: Floats, other: Floats, widening: Floats, order: int, out: Floats) -> None:
    overlap_derivatives(
        one[X] - other[X],
        one[Y] - other[Y],
        one[XX] + other[XX] + widening[0],
        one[XY] + other[XY] + widening[1],
        one[YY] + other[YY] + widening[2],
        order,
        out,
    )


@subkernel
def _score(
    residual: Floats, before: Floats, rows: Floats, blur: Floats, widening: Floats, pull: Floats
) -> float:
    """Return how much of the weighted square of the data ``rows`` explain.

    The data are the residual plus the components ``before``. ``pull`` is set to the right-hand side
    of the normal equations.
    """
    table = np.empty((3, 3))
    score = 0.0
    for k in range(len(rows)):
        row = rows[k]
        own = pull[6 * k : 6 * k + 6]
        weighted_sum_derivatives(
            residual, row[X], row[Y], row[XX] + blur[0], row[XY] + blur[1], row[YY] + blur[2], own
        )
        for other in before:
            _overlap(row, other, widening, 2, table)
            for i in range(6):
                own[i] += other[SUM] * _FACTOR[i] * table[_BY_X[i], _BY_Y[i]]
        score += row[SUM] * own[SUM]
        for other in rows:
            _overlap(row, other, widening, 2, table)
            for i in range(6):
                own[i] -= other[SUM] * _FACTOR[i] * table[_BY_X[i], _BY_Y[i]]
        score += row[SUM] * own[SUM]
    return score


@subkernel
def _axes(row: Floats) -> tuple[float, float, float, float]:
    """Return the variances along the major and minor axes, and the major axis as a unit vector."""
    middle = (row[XX] + row[YY]) / 2
    split = math.hypot((row[XX] - row[YY]) / 2, row[XY])
    angle = math.atan2(2 * row[XY], row[XX] - row[YY]) / 2
    return middle + split, middle - split, math.cos(angle), math.sin(angle)


@subkernel
def _normal_matrix(rows: Floats, widening: Floats) -> Floats:
    normal = np.empty((6 * len(rows), 6 * len(rows)))
    table = np.empty((5, 5))
    for k in range(len(rows)):
        for m in range(k + 1):
            _overlap(rows[k], rows[m], widening, 4, table)
            for j in range(6):
                factor = -_FACTOR[j] if j in (X, Y) else _FACTOR[j]
                for i in range(6):
                    value = factor * _FACTOR[i] * table[_BY_X[i] + _BY_X[j], _BY_Y[i] + _BY_Y[j]]
                    normal[6 * k + i, 6 * m + j] = value
                    normal[6 * m + j, 6 * k + i] = value
    return normal


@subkernel
def _hold_widths(row: Floats, pull: Floats, normal: Floats) -> None:
    """Stiffen one component's block of the normal matrix against any width that must stay zero."""
    stiffness = _STIFF * (normal[XX, XX] + normal[YY, YY])
    if row[IS_POINT]:
        for i in (XX, XY, YY):
            normal[i, i] += stiffness
        return
    _, minor, cos, sin = _axes(row)
    widening_pull = sin * sin * pull[XX] - sin * cos * pull[XY] + cos * cos * pull[YY]
    if minor < _THIN_PX2 and widening_pull < 0:
        minor_gradient = (sin * sin, -2 * sin * cos, cos * cos)
        for i in range(3):
            for j in range(3):
                normal[XX + i, XX + j] += stiffness * minor_gradient[i] * minor_gradient[j]


@subkernel
def _take_step(row: Floats, step: Floats, widening: Floats, residual: Floats) -> None:
    """Move a component, but no further than the linear model holds, and not off the image.

    The steps of its position and shape are in units of its sum.
    """
    xx = row[XX] + widening[0] / 2
    yy = row[YY] + widening[2] / 2
    shift = math.sqrt(step[X] ** 2 / xx + step[Y] ** 2 / yy)
    stretch = math.sqrt((step[XX] / xx) ** 2 + 2 * step[XY] ** 2 / (xx * yy) + (step[YY] / yy) ** 2)
    scale = 1 / max(row[SUM], shift, stretch)
    row[SUM] = max(row[SUM] + step[SUM], row[SUM] / 5)
    x = row[X] + scale * step[X]
    y = row[Y] + scale * step[Y]
    height, width = residual.shape
    is_inside = -0.5 < x < width - 0.5 and -0.5 < y < height - 0.5
    if is_inside and not math.isnan(residual[round(y), round(x)]):
        row[X] = x
        row[Y] = y
    if not row[IS_POINT]:
        old_major = _axes(row)[0]
        for i in (XX, XY, YY):
            row[i] += scale * step[i]
        major, minor, cos, sin = _axes(row)
        minor = max(minor, 0.0)
        longest = _MAX_AXIS_RATIO**2 * (minor + (widening[0] + widening[2]) / 2)
        major = min(max(major, 0.0), max(longest, old_major))
        row[XX] = major * cos * cos + minor * sin * sin
        row[XY] = (major - minor) * cos * sin
        row[YY] = major * sin * sin + minor * cos * cos


@kernel
def refit(
    residual: Floats, before: Floats, start: Floats, beam: Floats, blur: Floats, tolerance: float
) -> tuple[Floats, float]:
    """Fit the components ``start`` in place of ``before``, which ``residual`` already lacks.

    Return the fitted rows, and by how much the weighted square of the residual would fall. The fit
    ends when a step gains less than ``tolerance``. ``blur`` is the beam's `weight_blur`.
    """
    widening = beam + blur
    first_score = _score(residual, before, before, blur, widening, np.empty(6 * len(before)))
    rows = start.copy()
    pull = np.empty(6 * len(rows))
    trial_pull = np.empty(6 * len(rows))
    score = _score(residual, before, rows, blur, widening, pull)
    damping = 1e-2
    for _ in range(_MAX_STEPS):
        normal = _normal_matrix(rows, widening)
        for k in range(len(rows)):
            own = slice(6 * k, 6 * k + 6)
            for i in range(6 * k, 6 * k + 6):
                normal[i, i] *= 1 + damping
            _hold_widths(rows[k], pull[own], normal[own, own])
        step = solve_damped(normal, 0.0, pull)
        trial = rows.copy()
        for k in range(len(rows)):
            _take_step(trial[k], step[6 * k : 6 * k + 6], widening, residual)
        gain = _score(residual, before, trial, blur, widening, trial_pull) - score
        if gain > 0:
            rows = trial
            pull, trial_pull = trial_pull, pull
            score += gain
        if abs(gain) < tolerance or damping > _MAX_DAMPING:
            break
        damping *= 0.25 if gain > 0 else 8.0
    return rows, score - first_score
