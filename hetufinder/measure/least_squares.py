"""Levenberg-Marquardt fits of a few Gaussians to a few thousand pixels, and their errors.

A fit minimises ``r' W r``. ``W`` is the identity plus a graph Laplacian on ``links`` between
neighbouring pixels: the first-order inverse of noise that is correlated over the beam.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.image.gaussians import PEAK, XX, XY, YY, X, Y, bell
from hetufinder.kernels import subkernel

# How free a Gaussian's shape is: wholly; up to twice the beam's axis ratio; not at all.
FREE, STUBBY, HELD = range(3)

_STUBBY = 3.99
_MAX_STEPS = 60
_SETTLED = 1e-5  # relative gain in chi-squared at which a fit stops
_NARROWEST = 0.25  # variance along any axis, in the beam's


class Patch(NamedTuple):
    """Pixels in raster order, with values in units of their noise."""

    x: Floats
    y: Floats
    values: Floats
    links: Ints  # (m, 2) pairs of pixels
    stiffness: Floats  # (m,) the weight of each link


@subkernel
def area(gaussian: Floats) -> float:
    return 2 * math.pi * math.sqrt(gaussian[XX] * gaussian[YY] - gaussian[XY] ** 2)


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
def _weighted(rows: Floats, patch: Patch) -> Floats:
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
def _profiles(gaussians: Floats, patch: Patch, rows: Floats) -> float:
    """Chi-squared. Row 6k gets Gaussian k at unit peak, and the last row the residual."""
    residual = rows[-1]
    for n in range(len(residual)):
        residual[n] = patch.values[n]
    for k in range(len(gaussians)):
        profile, peak = rows[6 * k], gaussians[k, PEAK]
        profile.fill(0.0)
        add_to_pixels(profile, patch.x, patch.y, gaussians[k], 1 / peak)
        for n in range(len(residual)):
            residual[n] -= peak * profile[n]
    return dot(residual, _weighted(rows[-1:], patch)[0])


@subkernel
def _derivatives(gaussians: Floats, modes: Ints, patch: Patch, rows: Floats) -> None:
    """Fill the five rows after each profile. A held shape has none."""
    for k in range(len(gaussians)):
        one, free = gaussians[k], 0.0 if modes[k] == HELD else 1.0
        scale = 1 / (one[XX] * one[YY] - one[XY] ** 2)
        a, b, c = one[YY] * scale, -one[XY] * scale, one[XX] * scale
        x0, y0, peak, at = one[X], one[Y], one[PEAK], 6 * k
        for n in range(len(patch.x)):
            dx, dy = patch.x[n] - x0, patch.y[n] - y0
            u, v, value = a * dx + b * dy, b * dx + c * dy, peak * rows[at, n]
            rows[at + X, n], rows[at + Y, n] = value * u, value * v
            rows[at + XX, n] = 0.5 * free * value * u * u
            rows[at + XY, n] = free * value * u * v
            rows[at + YY, n] = 0.5 * free * value * v * v


@subkernel
def _products(rows: Floats, weighted: Floats) -> Floats:
    """The lower triangle of the normal matrix; its last row is the right-hand side."""
    normal = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            normal[i, j] = dot(rows[i], weighted[j])
    return normal


@subkernel
def _solved(normal: Floats, damping: float, wanted: Floats) -> Floats:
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
    chi2, damping = _profiles(gaussians, patch, rows), 1e-2
    normal: Floats = np.empty((0, 0))
    moved = True
    for _ in range(_MAX_STEPS):
        if moved:
            _derivatives(gaussians, modes, patch, rows)
            normal = _products(rows, _weighted(rows, patch))
        step = _solved(normal, damping, normal[-1, :-1])
        for k in range(len(gaussians)):
            for n in range(6):
                trial[k, n] = gaussians[k, n] + step[6 * k + n]
            trial[k, PEAK] = max(trial[k, PEAK], 0.1 * gaussians[k, PEAK])
            if modes[k] != HELD:
                confine(trial[k], modes[k], beam, max_beams)
        tried = _profiles(trial, patch, rows)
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


@subkernel
def _noise_products(rows: Floats, patch: Patch, beam: Floats) -> Floats:
    """``rows C rows'`` for unit noise whose autocorrelation ``C`` is the beam."""
    reach_x, reach_y = int(4 * math.sqrt(beam[0])) + 1, int(4 * math.sqrt(beam[2])) + 1
    table = np.zeros((reach_y + 1, 2 * reach_x + 3))
    scale = -0.5 / (beam[0] * beam[2] - beam[1] ** 2)
    for dy in range(reach_y + 1):
        for dx in range(-reach_x, reach_x + 1):
            exponent = beam[2] * dx * dx - 2 * beam[1] * dx * dy + beam[0] * dy * dy
            table[dy, dx + reach_x + 1] = math.exp(scale * exponent)
    table[0, reach_x + 1] = 0.5  # each pair is visited once, and the result is mirrored
    size = len(patch.x)
    spread, correlation, last = np.empty((len(rows), size)), np.empty(size), 0
    for i in range(size):
        while last < size and patch.y[last] - patch.y[i] <= reach_y:
            last += 1
        for j in range(i, last):
            column = min(max(int(patch.x[j] - patch.x[i]) + reach_x + 1, 0), 2 * reach_x + 2)
            correlation[j] = table[int(patch.y[j] - patch.y[i]), column]
        for k in range(len(rows)):
            spread[k, i] = dot(correlation[i:last], rows[k, i:last])
    result = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(len(rows)):
            result[i, j] = dot(rows[i], spread[j]) + dot(rows[j], spread[i])
    return result


@subkernel
def uncertainties(
    gaussians: Floats, modes: Ints, patch: Patch, beam: Floats
) -> tuple[float, Floats]:
    """For the first Gaussian: its peak with the shape held at the beam, and an 8x8 covariance.

    The covariance is of its six parameters, that peak, and the integral of all ``gaussians``. Each
    is linear in the pixels near the solution, so it holds for any ``W`` and any set of pixels.
    """
    count, size = 6 * len(gaussians), len(patch.x)
    rows = np.empty((count + 1, size))
    _profiles(gaussians, patch, rows)
    _derivatives(gaussians, modes, patch, rows)
    weighted = _weighted(rows, patch)
    normal = _products(rows, weighted)

    wanted, influence = np.zeros((8, count)), np.zeros((8, size))
    for n in range(3 if modes[0] == HELD else 6):
        wanted[n, n] = 1.0
    for k in range(len(gaussians)):
        one = gaussians[k]
        wanted[7, 6 * k] = area(one)
        slope = 0.0 if modes[k] == HELD else 2 * math.pi**2 * one[PEAK] / area(one)
        wanted[7, 6 * k + XX], wanted[7, 6 * k + YY] = slope * one[YY], slope * one[XX]
        wanted[7, 6 * k + XY] = -2 * slope * one[XY]
    for n in range(8):
        mix = _solved(normal, 1e-7 if len(gaussians) == 1 else 1e-4, wanted[n])
        for k in range(count):
            for i in range(size):
                influence[n, i] += mix[k] * weighted[k, i]

    point, profile = gaussians[0].copy(), np.zeros((1, size))
    point[PEAK], point[XX], point[XY], point[YY] = 1.0, beam[0], beam[1], beam[2]
    add_to_pixels(profile[0], patch.x, patch.y, point, 1.0)
    matched = _weighted(profile, patch)[0]
    norm = dot(matched, profile[0])
    for i in range(size):
        influence[6, i] = matched[i] / norm
    peak = dot(influence[6], rows[-1]) + gaussians[0, PEAK] * dot(influence[6], rows[0])
    return peak, _noise_products(influence, patch, beam)
