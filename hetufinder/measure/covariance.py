"""The errors of fitted Gaussians, and of any quantity that is made from them.

Near the solution each quantity is a weighted sum of the pixels. Its variance follows from those
weights and from the noise's autocorrelation, which is the beam. That holds for any weights in the
fit and for any set of pixels.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import inlined, subkernel
from hetufinder.measure.least_squares import (
    HELD,
    Patch,
    add_to_pixels,
    apply_weights,
    dot,
    fill_derivatives,
    fill_profiles,
    normal_matrix,
    set_to_beam,
    solve_damped,
)
from hetufinder.sky.gaussians import X, Y, bell

POINT_PEAK = 6  # the row of a covariance that follows a Gaussian's six parameters

_RUN_LENGTH = 64  # consecutive samples that share one bounding box
_REACH_SIGMA = 3.7  # beyond it noise is uncorrelated, to 0.1%


@subkernel
def noise_covariance(influence: Floats, patch: Patch, beam: Floats) -> Floats:  # noqa: C901
    """Return the covariance of the sums ``influence @ patch.values`` under unit noise."""
    size = len(patch.x)
    # A bin is treated as a Gaussian. This width makes the bins of a row add up evenly.
    blur = np.empty(size)
    root_pixels = np.empty(size)
    for n in range(size):
        blur[n] = (patch.pixels[n] - 1) / 9
        root_pixels[n] = math.sqrt(patch.pixels[n])
    beam_determinant = beam[0] * beam[2] - beam[1] ** 2
    # Neighbouring samples lie side by side, so whole runs of them are too far off to matter.
    # A run's bounds are its greatest -x, x, -y, y and blur.
    bounds = np.empty((size // _RUN_LENGTH + 1, 5))
    for n in range(size):
        bound = bounds[n // _RUN_LENGTH]
        is_first = n % _RUN_LENGTH == 0
        for column, value in enumerate((-patch.x[n], patch.x[n], -patch.y[n], patch.y[n], blur[n])):
            bound[column] = value if is_first else max(bound[column], value)
    correlated = np.zeros((len(influence), size))
    correlation = np.empty(_RUN_LENGTH)
    for i in range(size):
        for run in range(i // _RUN_LENGTH, (size - 1) // _RUN_LENGTH + 1):
            bound = bounds[run]
            gap_x = max(-bound[0] - patch.x[i], patch.x[i] - bound[1], 0.0)
            gap_y = max(-bound[2] - patch.y[i], patch.y[i] - bound[3], 0.0)
            reach = _REACH_SIGMA**2 * (blur[i] + bound[4])
            if gap_x**2 > reach + _REACH_SIGMA**2 * beam[0]:
                continue
            if gap_y**2 > reach + _REACH_SIGMA**2 * beam[2]:
                continue
            first = max(run * _RUN_LENGTH, i)
            stop = min(run * _RUN_LENGTH + _RUN_LENGTH, size)
            x = patch.x[first:]
            y = patch.y[first:]
            run_blur = blur[first:]
            run_roots = root_pixels[first:]
            for j in range(stop - first):
                xx = beam[0] + blur[i] + run_blur[j]
                yy = beam[2] + blur[i] + run_blur[j]
                inverse_det = 1 / (xx * yy - beam[1] ** 2)
                dx = x[j] - patch.x[i]
                dy = y[j] - patch.y[i]
                shape = bell((yy * dx * dx - 2 * beam[1] * dx * dy + xx * dy * dy) * inverse_det)
                correlation[j] = run_roots[j] * shape * math.sqrt(beam_determinant * inverse_det)
            if first == i:
                correlation[0] /= 2  # each pair is visited once, and the result is mirrored
            for k in range(len(influence)):
                total = 0.0
                row = influence[k, first:]
                for j in range(stop - first):
                    total += correlation[j] * row[j]
                correlated[k, i] += root_pixels[i] * total
    result = np.empty((len(influence), len(influence)))
    for i in range(len(influence)):
        for j in range(len(influence)):
            result[i, j] = dot(influence[i], correlated[j]) + dot(influence[j], correlated[i])
    return result


@subkernel
def fit_influence(gaussians: Floats, modes: Ints, patch: Patch, gradients: Floats) -> Floats:
    """Return how much each sample moves each of some functions of the fitted parameters.

    A row of ``gradients`` is one function's derivatives by the six parameters of each Gaussian.
    """
    rows = np.empty((6 * len(gaussians) + 1, len(patch.x)))
    fill_profiles(gaussians, patch, rows)
    fill_derivatives(gaussians, modes, patch, rows)
    weighted = apply_weights(rows, patch)
    normal = normal_matrix(rows, weighted)
    influence = np.zeros((len(gradients), len(patch.x)))
    for n in range(len(gradients)):
        coefficients = solve_damped(normal, 1e-7 if len(gaussians) == 1 else 1e-4, gradients[n])
        for k in range(len(coefficients)):
            for i in range(len(patch.x)):
                influence[n, i] += coefficients[k] * weighted[k, i]
    return influence


@inlined
def gaussian_covariance(
    group: Floats, modes: Ints, patch: Patch, beam: Floats
) -> tuple[float, Floats]:
    """Return the first Gaussian's peak with its shape held at the beam, and a 7x7 covariance.

    The covariance is of its six parameters and of that peak.
    """
    gradients = np.zeros((7, 6 * len(group)))
    for n in range(3 if modes[0] == HELD else 6):
        gradients[n, n] = 1.0
    influence = fit_influence(group, modes, patch, gradients)

    point = np.empty(6)
    set_to_beam(point, 1.0, group[0, X], group[0, Y], beam)
    profile = np.zeros((1, len(patch.x)))
    add_to_pixels(profile[0], patch.x, patch.y, point, 1.0)
    neighbours = np.zeros(len(patch.x))
    for k in range(1, len(group)):
        add_to_pixels(neighbours, patch.x, patch.y, group[k], 1.0)
    for i in range(len(patch.x)):
        profile[0, i] *= patch.scale[i]
    matched_filter = apply_weights(profile, patch)[0]
    norm = dot(matched_filter, profile[0])
    peak = 0.0
    for i in range(len(patch.x)):
        influence[POINT_PEAK, i] = matched_filter[i] / norm
        peak += influence[POINT_PEAK, i] * (patch.values[i] - patch.scale[i] * neighbours[i])
    return peak, noise_covariance(influence, patch, beam)
