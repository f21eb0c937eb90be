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
    _deposit(model, rows[~is_sampled], math.sqrt(beam[0]), math.sqrt(beam[2]))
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
def _share_on_grid(position: float, length: int, beam_sigma: float) -> float:
    """Return the share of a point's flux that the grid takes, along one axis.

    For a point beyond the edge, it is the least-squares fit of a beam at the last pixel to the
    point's own beam, over the image's side of the edge.
    """
    gap = max(-position, position - (length - 1)) / beam_sigma
    half_pixel = 0.5 / beam_sigma
    if gap <= half_pixel:
        return 1.0
    return math.exp(-(gap**2) / 4) * math.erfc(gap / 2 - half_pixel) / math.erfc(-half_pixel)


@kernel
def _deposit(model: Floats, rows: Floats, beam_sigma_x: float, beam_sigma_y: float) -> None:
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
                share = _share_on_grid(x, width, beam_sigma_x)
                share *= _share_on_grid(y, height, beam_sigma_y)
                if share < _LEAST_SHARE:
                    continue
                x0 = _lagrange_weights(x, width, x_weights)
                y0 = _lagrange_weights(y, height, y_weights)
                flux = share * row[_FLUX] * major_weights[a] * minor_weights[b]
                for j in range(min(_TAPS, height - y0)):
                    for i in range(min(_TAPS, width - x0)):
                        model[y0 + j, x0 + i] += flux * y_weights[j] * x_weights[i]
