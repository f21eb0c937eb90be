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

# How free a Gaussian is: wholly; up to twice the beam's axis ratio; with the beam's shape; or with
# the shape and place that it has, so that only its peak changes.
FREE, STUBBY, HELD, FROZEN = range(4)

_STUBBY = 3.99
_FARTHEST2 = 20.0  # the squared separation, in sigma, beyond which Gaussians do not overlap
_WIDEST = 60.0  # times a Gaussian's area, for a neighbour to be fitted with it
_MAX_STEPS = 60
_SETTLED = 1e-5  # relative gain in chi-squared at which a fit stops
_NARROWEST = 0.25  # variance along any axis, in the beam's


class Patch(NamedTuple):
    """The samples that a fit sees. Each is one pixel, or the mean of a square bin of pixels."""

    x: Floats
    y: Floats
    values: Floats  # already multiplied by ``scale``
    scale: Floats  # the square root of each sample's weight
    pixels: Floats  # how many each sample holds
    links: Ints  # (m, 2) pairs of neighbouring samples
    stiffness: Floats  # (m,) the weight of each link


@subkernel
def area(gaussian: Floats) -> float:
    return 2 * math.pi * math.sqrt(gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2)


@subkernel
def beam_area(beam: Floats) -> float:
    return 2 * math.pi * math.sqrt(beam[0] * beam[2] - beam[1] ** 2)


@subkernel
def copy_into(source: Floats, target: Floats) -> None:
    """Copy a row. A slice assignment would take numba far longer to compile."""
    for n in range(len(source)):
        target[n] = source[n]


@subkernel
def set_to_beam(gaussian: Floats, peak: float, x: float, y: float, beam: Floats) -> None:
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
    gaps = np.empty(most + 1)
    count = 0
    for k in range(len(gaussians)):
        if (centre[X] - gaussians[k, X]) ** 2 > _FARTHEST2 * (centre[XX] + gaussians[k, XX]):
            continue
        gap = separation2(centre, gaussians[k])
        if gap > _FARTHEST2:
            continue
        ratio = area(gaussians[k]) / own_area
        # With this term, exp(-gap / 2) is the correlation of two round Gaussians.
        gap += math.log((1 + ratio) ** 2 / (4 * ratio))
        if ratio < _WIDEST and gap < _FARTHEST2:
            place = count
            while place and gaps[place - 1] > gap:
                members[place] = members[place - 1]
                gaps[place] = gaps[place - 1]
                place -= 1
            members[place] = k
            gaps[place] = gap
            count = min(count + 1, most)
    return members[:count]


@subkernel
def add_to_pixels(values: Floats, x: Floats, y: Floats, gaussian: Floats, sign: float) -> None:
    scale = 1 / (gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2)
    a, b, c = gaussian[YY] * scale, -2 * gaussian[XY] * scale, gaussian[XX] * scale
    x0, y0, peak = gaussian[X], gaussian[Y], sign * gaussian[PEAK]
    for n in range(len(x)):
        dx, dy = x[n] - x0, y[n] - y0
        values[n] += peak * bell(a * dx * dx + b * dx * dy + c * dy * dy)


@subkernel
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@subkernel
def apply_weights(rows: Floats, patch: Patch) -> Floats:
    """``W`` applied to each row."""
    if not len(patch.links):
        return rows
    result = rows.copy()
    for k in range(len(rows)):
        for n in range(len(patch.links)):
            i, j = patch.links[n, 0], patch.links[n, 1]
            pull = patch.stiffness[n] * (rows[k, i] - rows[k, j])
            result[k, i] += pull
            result[k, j] -= pull
    return result


@subkernel
def fill_profiles(gaussians: Floats, patch: Patch, rows: Floats) -> float:
    """Chi-squared. Row 6k gets Gaussian k at unit peak, and the last row the residual."""
    residual = rows[-1]
    for n in range(len(residual)):
        residual[n] = patch.values[n]
    for k in range(len(gaussians)):
        profile, peak = rows[6 * k], gaussians[k, PEAK]
        profile.fill(0.0)
        add_to_pixels(profile, patch.x, patch.y, gaussians[k], 1 / peak)
        for n in range(len(residual)):
            profile[n] *= patch.scale[n]
            residual[n] -= peak * profile[n]
    return dot(residual, apply_weights(rows[-1:], patch)[0])


@subkernel
def fill_derivatives(gaussians: Floats, modes: Ints, patch: Patch, rows: Floats) -> None:
    """Fill the five rows after each profile. A held shape has none."""
    for k in range(len(gaussians)):
        one = gaussians[k]
        free = 1.0 if modes[k] < HELD else 0.0
        moves = 1.0 if modes[k] < FROZEN else 0.0
        scale = 1 / (one[XX] * one[YY] - one[XY] ** 2)
        a, b, c = one[YY] * scale, -one[XY] * scale, one[XX] * scale
        x0, y0, peak, at = one[X], one[Y], one[PEAK], 6 * k
        for n in range(len(patch.x)):
            dx, dy = patch.x[n] - x0, patch.y[n] - y0
            u, v, value = a * dx + b * dy, b * dx + c * dy, peak * rows[at, n]
            rows[at + X, n] = moves * value * u
            rows[at + Y, n] = moves * value * v
            rows[at + XX, n] = 0.5 * free * value * u * u
            rows[at + XY, n] = free * value * u * v
            rows[at + YY, n] = 0.5 * free * value * v * v


@subkernel
def normal_matrix(rows: Floats, weighted: Floats) -> Floats:
    """The lower triangle of the normal matrix; its last row is the right-hand side."""
    normal = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            normal[i, j] = dot(rows[i], weighted[j])
    return normal


@subkernel
def solve_damped(normal: Floats, damping: float, wanted: Floats) -> Floats:
    """Cholesky solution of the damped normal equations; a parameter without effect stays 0."""
    size = len(wanted)
    lower, result = np.zeros((size, size)), wanted.copy()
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
    """The greatest and least variance of a Gaussian over the beam's in the same direction."""
    beam_det = beam[0] * beam[2] - beam[1] ** 2
    middle = (gaussian[XX] * beam[2] + gaussian[YY] * beam[0] - 2 * gaussian[XY] * beam[1]) / 2
    product = (gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2) * beam_det
    split = math.sqrt(max(middle**2 - product, 0.0))
    return (middle + split) / beam_det, (middle - split) / beam_det


@subkernel
def confine(gaussian: Floats, mode: int, beam: Floats, max_beams: float) -> None:
    """Bring a shape within its bounds, keeping its axes where they point."""
    wide, narrow = beam_ratios(gaussian, beam)
    new_wide, new_narrow = min(max(wide, _NARROWEST), 6 * max_beams), max(narrow, _NARROWEST)
    new_narrow = min(new_narrow, new_wide)
    if mode == STUBBY and new_wide > _STUBBY * new_narrow:
        size = math.sqrt(new_wide * new_narrow)
        new_wide, new_narrow = size * math.sqrt(_STUBBY), size / math.sqrt(_STUBBY)
    shrink = min(1.0, max_beams / math.sqrt(new_wide * new_narrow))
    new_wide, new_narrow = shrink * new_wide, shrink * new_narrow
    if new_wide != wide or new_narrow != narrow:
        slope = (new_wide - new_narrow) / (wide - narrow) if wide - narrow > 1e-9 else 0.0
        for n in range(3):
            gaussian[XX + n] = slope * gaussian[XX + n] + (new_wide - slope * wide) * beam[n]


@subkernel
def fit(gaussians: Floats, modes: Ints, patch: Patch, beam: Floats, max_beams: float) -> float:
    """Improve ``gaussians`` (k, 6) in place, and return chi-squared."""
    rows = np.empty((6 * len(gaussians) + 1, len(patch.x)))
    trial = gaussians.copy()
    chi2, damping = fill_profiles(gaussians, patch, rows), 1e-2
    normal: Floats = np.empty((0, 0))
    moved = True
    for _ in range(_MAX_STEPS):
        if moved:
            fill_derivatives(gaussians, modes, patch, rows)
            normal = normal_matrix(rows, apply_weights(rows, patch))
        step = solve_damped(normal, damping, normal[-1, :-1])
        for k in range(len(gaussians)):
            for n in range(6):
                trial[k, n] = gaussians[k, n] + step[6 * k + n]
            trial[k, PEAK] = max(trial[k, PEAK], 0.1 * gaussians[k, PEAK])
            if modes[k] < HELD:
                confine(trial[k], modes[k], beam, max_beams)
        tried = fill_profiles(trial, patch, rows)
        moved = tried < chi2
        settled = abs(chi2 - tried) < _SETTLED * chi2 * (1 + 4 * (len(gaussians) - 1) ** 2)
        if moved:
            chi2 = tried
            for k in range(len(gaussians)):
                for n in range(6):
                    gaussians[k, n] = trial[k, n]
        damping = max(damping / 5, 1e-9) if moved else max(damping * 8, 1e-3)
        if settled or damping > 1e5:
            break
    return chi2
