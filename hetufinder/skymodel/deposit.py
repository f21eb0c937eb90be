"""Points and deconvolved Gaussians as pixels of Jy."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, ellipse_of

_TAPS = 8
_FINEST_PX = 0.75  # spacing of the points that stand for a wide Gaussian
_REACH_SIGMA = 4.5


def deposit(model: Floats, flux: Floats, x: Floats, y: Floats, shape: Floats) -> None:
    """Add Gaussians of any width, zero included, to a Jy/pixel image.

    A point between pixels is spread with interpolation weights, some of them negative, that keep
    its flux and position and do not widen it. Splitting it between four pixels would lower its
    restored peak by up to a tenth.
    """
    major, minor, angle = ellipse_of(shape)
    rows = np.column_stack(
        [flux, x, y, major / FWHM_PER_SIGMA, minor / FWHM_PER_SIGMA, np.deg2rad(angle)]
    )
    _deposit(model, rows)


@subkernel
def _weights(position: float, length: int, weights: Floats) -> int:
    """Lagrange weights; returns their first pixel. At an edge there are fewer, all on the image."""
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
def _nodes(sigma: float) -> Floats:
    """(2, n) offsets and weights that integrate a Gaussian along one axis."""
    step = min(sigma, _FINEST_PX)
    half = math.ceil(_REACH_SIGMA * sigma / step) if sigma > 1e-3 else 0
    nodes, total = np.empty((2, 2 * half + 1)), 0.0
    for n in range(2 * half + 1):
        nodes[0, n] = (n - half) * step
        nodes[1, n] = math.exp(-0.5 * (nodes[0, n] / sigma) ** 2) if half else 1.0
        total += nodes[1, n]
    for n in range(2 * half + 1):
        nodes[1, n] /= total
    return nodes


@kernel
def _deposit(model: Floats, rows: Floats) -> None:
    height, width = model.shape
    across, down = np.empty(_TAPS), np.empty(_TAPS)
    for row in rows:
        along, sideways, sin, cos = (
            _nodes(row[3]),
            _nodes(row[4]),
            math.sin(row[5]),
            math.cos(row[5]),
        )
        for a in range(along.shape[1]):
            for b in range(sideways.shape[1]):
                x = row[1] - along[0, a] * sin + sideways[0, b] * cos
                y = row[2] + along[0, a] * cos + sideways[0, b] * sin
                if not (-1 < x < width and -1 < y < height):
                    continue
                x0, y0 = _weights(x, width, across), _weights(y, height, down)
                flux = row[0] * along[1, a] * sideways[1, b]
                for j in range(min(_TAPS, height - y0)):
                    for i in range(min(_TAPS, width - x0)):
                        model[y0 + j, x0 + i] += flux * down[j] * across[i]
