"""Points and deconvolved Gaussians as pixels of Jy."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, PEAK, add_gaussians, area_of, ellipse_of

_TAPS = 8
_FINEST_PX = 0.75  # spacing of the points that stand for a wide Gaussian
_REACH_SIGMA = 4.5
_LEAST_SHARE = 1e-6
_LEAST_SAMPLED_SIGMA_PX = 0.85  # the samples of a Gaussian this wide sum to its flux within 3e-6
_FLUX, _X, _Y, _SIGMA_MAJOR, _SIGMA_MINOR, _ANGLE = range(6)  # the columns that the kernel takes


def are_on_grid(x: Floats, y: Floats, size: tuple[int, ...]) -> Flags:
    """Return which places lie in a pixel of an image of this size."""
    return (x >= -0.5) & (x <= size[1] - 0.5) & (y >= -0.5) & (y <= size[0] - 0.5)


def deposit(model: Floats, flux: Floats, x: Floats, y: Floats, shape: Floats, beam: Floats) -> None:
    """Add Gaussians of any width, zero included, to a Jy/pixel image.

    A point between pixels is spread with interpolation weights, some of them negative, that keep
    its flux and position and do not widen it. Splitting it between four pixels would lower its
    restored peak by up to a tenth. Of a point beyond the edge, the edge gets the share that best
    fits what the ``beam`` spreads onto the image.
    """
    major, minor, angle = ellipse_of(shape)
    rows = np.column_stack(
        [flux, x, y, major / FWHM_PER_SIGMA, minor / FWHM_PER_SIGMA, np.deg2rad(angle)]
    )
    is_wide = rows[:, _SIGMA_MINOR] >= _LEAST_SAMPLED_SIGMA_PX
    is_sampled = is_wide & are_on_grid(x, y, model.shape)
    _deposit(model, rows[~is_sampled], np.asarray(beam, float))
    sampled = np.column_stack([flux, x, y, shape])[is_sampled]
    sampled[:, PEAK] /= area_of(shape[is_sampled])
    add_gaussians(model, sampled, 0, 0)


@subkernel
def _lagrange_weights(position: float, length: int, weights: Floats) -> int:
    """Fill ``weights`` to interpolate at ``position``; return the first weight's pixel.

    Near an edge fewer weights are used, so that all of them fall on the image.
    """
    position = min(max(position, 0.0), length - 1.0)
    below = min(int(position), max(length - 2, 0))
    half = max(min(_TAPS // 2, below + 1, length - 1 - below), 1)
    first = below - half + 1
    weights.fill(0.0)
    for i in range(2 * half):
        weights[i] = 1.0
        for j in range(2 * half):
            if j != i:
                weights[i] *= (position - first - j) / (i - j)
    return first


@subkernel
def _quadrature(sigma: float) -> tuple[Floats, Floats]:
    """Return the offsets in pixels and the weights that integrate a Gaussian along one axis."""
    step = min(sigma, _FINEST_PX)
    half = math.ceil(_REACH_SIGMA * sigma / step) if sigma > 1e-3 else 0
    offsets = np.empty(2 * half + 1)
    weights = np.empty(2 * half + 1)
    total = 0.0
    for n in range(2 * half + 1):
        offsets[n] = (n - half) * step
        weights[n] = math.exp(-0.5 * (offsets[n] / sigma) ** 2) if half else 1.0
        total += weights[n]
    for n in range(2 * half + 1):
        weights[n] /= total
    return offsets, weights


@subkernel
def _step_inside(position: float, length: int, beam_variance: float) -> tuple[float, float]:
    """Return the step that brings a point onto the grid along one axis, and its share of flux.

    The share is the least-squares fit of a beam at the last pixel to the point's own beam, over the
    image's side of the edge.
    """
    step = min(max(position, 0.0), length - 1.0) - position
    if abs(step) <= 0.5:
        return 0.0, 1.0
    gap = abs(step) / math.sqrt(beam_variance)
    half_pixel = 0.5 / math.sqrt(beam_variance)
    return step, math.exp(-(gap**2) / 4) * math.erfc(gap / 2 - half_pixel) / math.erfc(-half_pixel)


@subkernel
def _onto_grid(
    x: float, y: float, width: int, height: int, beam: Floats
) -> tuple[float, float, float]:
    """Return where the ridge of a point's beam enters the image, and its share of flux there."""
    step, x_share = _step_inside(x, width, beam[0])
    x += step
    y += step * beam[1] / beam[0]
    step, y_share = _step_inside(y, height, beam[2])
    return x + step * beam[1] / beam[2], y + step, x_share * y_share


@kernel
def _deposit(model: Floats, rows: Floats, beam: Floats) -> None:
    """Add each Gaussian as a grid of points along its axes, each point interpolated onto pixels."""
    height, width = model.shape
    x_weights = np.empty(_TAPS)
    y_weights = np.empty(_TAPS)
    for row in rows:
        major_offsets, major_weights = _quadrature(row[_SIGMA_MAJOR])
        minor_offsets, minor_weights = _quadrature(row[_SIGMA_MINOR])
        sin = math.sin(row[_ANGLE])
        cos = math.cos(row[_ANGLE])
        for a in range(len(major_offsets)):
            for b in range(len(minor_offsets)):
                x = row[_X] - major_offsets[a] * sin + minor_offsets[b] * cos
                y = row[_Y] + major_offsets[a] * cos + minor_offsets[b] * sin
                x, y, share = _onto_grid(x, y, width, height, beam)
                if share < _LEAST_SHARE:
                    continue
                x0 = _lagrange_weights(x, width, x_weights)
                y0 = _lagrange_weights(y, height, y_weights)
                flux = share * row[_FLUX] * major_weights[a] * minor_weights[b]
                for j in range(min(_TAPS, height - y0)):
                    for i in range(min(_TAPS, width - x0)):
                        model[y0 + j, x0 + i] += flux * y_weights[j] * x_weights[i]
