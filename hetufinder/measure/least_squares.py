"""Levenberg-Marquardt fits of a few Gaussians to a few thousand pixels or bins of pixels.

A fit minimises ``r' W r``. ``W`` is the identity plus a graph Laplacian on ``links`` between
neighbouring pixels: the first-order inverse of noise that is correlated over the beam.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import subkernel
from hetufinder.sky.gaussians import PEAK, XX, XY, YY, X, Y, bell

# The mode of a Gaussian says what a fit may change:
#   FREE    all six parameters;
#   STUBBY  all six, but the axis ratio stays below twice the beam's;
#   HELD    the peak and position, with the beam's shape;
#   FROZEN  only the peak.
FREE, STUBBY, HELD, FROZEN = range(4)

_STUBBY_VARIANCE_RATIO = 3.99  # major over minor variance, each in units of the beam's
_MAX_SEPARATION2 = 20.0  # the squared separation, in sigma, beyond which Gaussians do not overlap
_MAX_AREA_RATIO = 60.0  # a neighbour this many times larger than a Gaussian is not fitted with it
_MAX_STEPS = 60
_CHI2_TOLERANCE = 1e-5  # relative gain in chi-squared at which a fit stops
_MIN_VARIANCE_BEAMS = 0.25  # along any axis, in units of the beam's variance


class Patch(NamedTuple):
    """The samples that a fit sees. Each is one pixel, or the mean of a square bin of pixels."""

    x: Floats
    y: Floats
    values: Floats  # already multiplied by ``scale``
    scale: Floats  # the square root of each sample's weight
    pixels: Floats  # the number of pixels in each sample
    links: Ints  # (m, 2) pairs of neighbouring samples
    stiffness: Floats  # (m,) the weight of each link


@subkernel
def area(gaussian: Floats) -> float:
    """Return the area of a Gaussian in pixels: its sum divided by its peak."""
    return 2 * math.pi * math.sqrt(gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2)


@subkernel
def beam_area(beam: Floats) -> float:
    """Return the area in pixels of a beam given as (xx, xy, yy)."""
    return 2 * math.pi * math.sqrt(beam[0] * beam[2] - beam[1] ** 2)


@subkernel
def copy_into(source: Floats, target: Floats) -> None:
    """Copy a row. A slice assignment would take numba far longer to compile."""
    for n in range(len(source)):
        target[n] = source[n]


@subkernel
def set_to_beam(gaussian: Floats, peak: float, x: float, y: float, beam: Floats) -> None:
    """Fill ``gaussian`` with a point source of this peak and position."""
    gaussian[PEAK] = peak
    gaussian[X] = x
    gaussian[Y] = y
    copy_into(beam, gaussian[XX:])


@subkernel
def separation2(first: Floats, second: Floats) -> float:
    """Return the squared distance of two Gaussians, in the sigma of their convolution."""
    dx = first[X] - second[X]
    dy = first[Y] - second[Y]
    xx = first[XX] + second[XX]
    xy = first[XY] + second[XY]
    yy = first[YY] + second[YY]
    return (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)


@subkernel
def most_overlapping(gaussians: Floats, centre: Floats, most: int) -> Ints:
    """Return up to ``most`` Gaussians that overlap ``centre``, the most alike first.

    Those that are far wider are left out: a narrow Gaussian hardly changes them, and refitting
    them would cost as much as their area.
    """
    own_area = area(centre)
    members = np.empty(most + 1, np.int64)
    distances = np.empty(most + 1)
    count = 0
    for k in range(len(gaussians)):
        if (centre[X] - gaussians[k, X]) ** 2 > _MAX_SEPARATION2 * (centre[XX] + gaussians[k, XX]):
            continue
        distance = separation2(centre, gaussians[k])
        if distance > _MAX_SEPARATION2:
            continue
        area_ratio = area(gaussians[k]) / own_area
        # With this term, exp(-distance / 2) is the correlation of two round Gaussians.
        distance += math.log((1 + area_ratio) ** 2 / (4 * area_ratio))
        if area_ratio < _MAX_AREA_RATIO and distance < _MAX_SEPARATION2:
            rank = count
            while rank and distances[rank - 1] > distance:
                members[rank] = members[rank - 1]
                distances[rank] = distances[rank - 1]
                rank -= 1
            members[rank] = k
            distances[rank] = distance
            count = min(count + 1, most)
    return members[:count]


@subkernel
def add_to_pixels(values: Floats, x: Floats, y: Floats, gaussian: Floats, sign: float) -> None:
    """Add ``sign`` times a Gaussian to ``values``, which are samples at the positions (x, y)."""
    scale = 1 / (gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2)
    a = gaussian[YY] * scale
    b = -2 * gaussian[XY] * scale
    c = gaussian[XX] * scale
    x0 = gaussian[X]
    y0 = gaussian[Y]
    peak = sign * gaussian[PEAK]
    for n in range(len(x)):
        dx = x[n] - x0
        dy = y[n] - y0
        values[n] += peak * bell(a * dx * dx + b * dx * dy + c * dy * dy)


@subkernel
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@subkernel
def apply_weights(rows: Floats, patch: Patch) -> Floats:
    """Return each row multiplied by the weight matrix ``W``. Without links, return ``rows``."""
    if not len(patch.links):
        return rows
    result = rows.copy()
    for k in range(len(rows)):
        for n in range(len(patch.links)):
            i = patch.links[n, 0]
            j = patch.links[n, 1]
            weighted_difference = patch.stiffness[n] * (rows[k, i] - rows[k, j])
            result[k, i] += weighted_difference
            result[k, j] -= weighted_difference
    return result


@subkernel
def fill_profiles(gaussians: Floats, patch: Patch, rows: Floats) -> float:
    """Evaluate the model on the patch, and return chi-squared.

    Row 6k of ``rows`` gets Gaussian k at unit peak, which is the model's derivative by that peak.
    The last row gets the residual.
    """
    residual = rows[-1]
    for n in range(len(residual)):
        residual[n] = patch.values[n]
    for k in range(len(gaussians)):
        profile = rows[6 * k]
        peak = gaussians[k, PEAK]
        profile.fill(0.0)
        add_to_pixels(profile, patch.x, patch.y, gaussians[k], 1 / peak)
        for n in range(len(residual)):
            profile[n] *= patch.scale[n]
            residual[n] -= peak * profile[n]
    return dot(residual, apply_weights(rows[-1:], patch)[0])


@subkernel
def fill_derivatives(gaussians: Floats, modes: Ints, patch: Patch, rows: Floats) -> None:
    """Fill the five rows after each profile with its derivatives by x, y, xx, xy and yy.

    The derivatives are zero for parameters that the Gaussian's mode fixes.
    """
    for k in range(len(gaussians)):
        gaussian = gaussians[k]
        shape_factor = 1.0 if modes[k] < HELD else 0.0
        position_factor = 1.0 if modes[k] < FROZEN else 0.0
        scale = 1 / (gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2)
        inverse_xx = gaussian[YY] * scale
        inverse_xy = -gaussian[XY] * scale
        inverse_yy = gaussian[XX] * scale
        x0 = gaussian[X]
        y0 = gaussian[Y]
        peak = gaussian[PEAK]
        first_row = 6 * k
        for n in range(len(patch.x)):
            dx = patch.x[n] - x0
            dy = patch.y[n] - y0
            u = inverse_xx * dx + inverse_xy * dy
            v = inverse_xy * dx + inverse_yy * dy
            value = peak * rows[first_row, n]
            rows[first_row + X, n] = position_factor * value * u
            rows[first_row + Y, n] = position_factor * value * v
            rows[first_row + XX, n] = 0.5 * shape_factor * value * u * u
            rows[first_row + XY, n] = shape_factor * value * u * v
            rows[first_row + YY, n] = 0.5 * shape_factor * value * v * v


@subkernel
def normal_matrix(rows: Floats, weighted: Floats) -> Floats:
    """Return the normal matrix, lower triangle only. Its last row is the right-hand side."""
    normal = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            normal[i, j] = dot(rows[i], weighted[j])
    return normal


@subkernel
def solve_damped(normal: Floats, damping: float, wanted: Floats) -> Floats:
    """Return the solution of the damped normal equations, by Cholesky decomposition.

    ``wanted`` is the right-hand side. A parameter that has no effect on the model gets 0.
    """
    size = len(wanted)
    lower = np.zeros((size, size))
    result = wanted.copy()
    for i in range(size):
        for j in range(i):
            lower[i, j] = (normal[i, j] - dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        pivot = normal[i, i] * (1 + damping) - dot(lower[i, :i], lower[i, :i])
        lower[i, i] = math.sqrt(pivot) if pivot > 0 else 1e150
        result[i] = (result[i] - dot(lower[i, :i], result[:i])) / lower[i, i]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            result[i] -= lower[j, i] * result[j]
        result[i] /= lower[i, i]
    return result


@subkernel
def beam_ratios(gaussian: Floats, beam: Floats) -> tuple[float, float]:
    """Return the greatest and least ratio of a Gaussian's variance to the beam's, by direction."""
    beam_det = beam[0] * beam[2] - beam[1] ** 2
    middle = (gaussian[XX] * beam[2] + gaussian[YY] * beam[0] - 2 * gaussian[XY] * beam[1]) / 2
    product = (gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2) * beam_det
    half_difference = math.sqrt(max(middle**2 - product, 0.0))
    return (middle + half_difference) / beam_det, (middle - half_difference) / beam_det


@subkernel
def confine(gaussian: Floats, mode: int, beam: Floats, max_beams: float) -> None:
    """Bring a Gaussian's widths within their limits, in place, without turning its axes."""
    wide, narrow = beam_ratios(gaussian, beam)
    new_wide = min(max(wide, _MIN_VARIANCE_BEAMS), 6 * max_beams)
    new_narrow = max(narrow, _MIN_VARIANCE_BEAMS)
    new_narrow = min(new_narrow, new_wide)
    if mode == STUBBY and new_wide > _STUBBY_VARIANCE_RATIO * new_narrow:
        size = math.sqrt(new_wide * new_narrow)
        new_wide = size * math.sqrt(_STUBBY_VARIANCE_RATIO)
        new_narrow = size / math.sqrt(_STUBBY_VARIANCE_RATIO)
    shrink = min(1.0, max_beams / math.sqrt(new_wide * new_narrow))
    new_wide = shrink * new_wide
    new_narrow = shrink * new_narrow
    if new_wide != wide or new_narrow != narrow:
        slope = (new_wide - new_narrow) / (wide - narrow) if wide - narrow > 1e-9 else 0.0
        for n in range(3):
            gaussian[XX + n] = slope * gaussian[XX + n] + (new_wide - slope * wide) * beam[n]


@subkernel
def fit(gaussians: Floats, modes: Ints, patch: Patch, beam: Floats, max_beams: float) -> float:
    """Improve ``gaussians`` (k, 6) in place, and return chi-squared."""
    rows = np.empty((6 * len(gaussians) + 1, len(patch.x)))
    trial = gaussians.copy()
    chi2 = fill_profiles(gaussians, patch, rows)
    damping = 1e-2
    normal: Floats = np.empty((0, 0))
    has_improved = True
    for _ in range(_MAX_STEPS):
        if has_improved:
            fill_derivatives(gaussians, modes, patch, rows)
            normal = normal_matrix(rows, apply_weights(rows, patch))
        step = solve_damped(normal, damping, normal[-1, :-1])
        for k in range(len(gaussians)):
            for n in range(6):
                trial[k, n] = gaussians[k, n] + step[6 * k + n]
            trial[k, PEAK] = max(trial[k, PEAK], 0.1 * gaussians[k, PEAK])
            if modes[k] < HELD:
                confine(trial[k], modes[k], beam, max_beams)
        trial_chi2 = fill_profiles(trial, patch, rows)
        has_improved = trial_chi2 < chi2
        slack = 1 + 4 * (len(gaussians) - 1) ** 2  # a group of several Gaussians stops sooner
        has_converged = abs(chi2 - trial_chi2) < _CHI2_TOLERANCE * chi2 * slack
        if has_improved:
            chi2 = trial_chi2
            for k in range(len(gaussians)):
                for n in range(6):
                    gaussians[k, n] = trial[k, n]
            damping = max(damping / 5, 1e-9)
        else:
            damping = max(damping * 8, 1e-3)
        if has_converged or damping > 1e5:
            break
    return chi2
