"""Elliptical Gaussians on a pixel grid.

A shape is the covariance ``(xx, xy, yy)``, so that convolution is addition. A Gaussian is the six
numbers ``(peak, x, y, xx, xy, yy)``. Ellipses have FWHM axes, and an angle in degrees from +y
towards -x, which is north through east on a usual image.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.core.planes import zeros_like
from hetufinder.core.threads import in_slices

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
PEAK, X, Y, XX, XY, YY = range(6)
SHAPE = slice(XX, YY + 1)

_FAR2 = 40.0
_STRIP = 256  # rows that are drawn at a time
_REACH_SIGMA = 6.0  # beyond it a Gaussian is under 2e-8 of its peak, which float32 cannot hold


def shape_of(major: ArrayLike, minor: ArrayLike, angle_deg: ArrayLike) -> Floats:
    """Covariance of ellipses, along a last axis of three."""
    long, short = np.square(major) / FWHM_PER_SIGMA**2, np.square(minor) / FWHM_PER_SIGMA**2
    sin, cos = np.sin(np.deg2rad(angle_deg)), np.cos(np.deg2rad(angle_deg))
    parts = (
        long * sin**2 + short * cos**2,
        (short - long) * sin * cos,
        long * cos**2 + short * sin**2,
    )
    return np.stack(parts, axis=-1)


def ellipse_of(shape: Floats) -> tuple[Floats, Floats, Floats]:
    """Major axis, minor axis and angle (0 to 180). An axis of negative variance is 0."""
    xx, xy, yy = np.moveaxis(shape, -1, 0)
    middle, split = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major = FWHM_PER_SIGMA * np.sqrt(np.maximum(middle + split, 0))
    minor = FWHM_PER_SIGMA * np.sqrt(np.maximum(middle - split, 0))
    return major, minor, np.rad2deg(np.arctan2(-2 * xy, yy - xx) / 2) % 180


def area_of(shape: Floats) -> Floats:
    """Integral of a Gaussian of unit peak."""
    xx, xy, yy = np.moveaxis(shape, -1, 0)
    return 2 * np.pi * np.sqrt(np.maximum(xx * yy - xy**2, 0))


def deconvolved(shape: Floats, beam: Floats) -> Floats:
    """``shape`` without the beam. An axis narrower than the beam becomes zero."""
    return shape_of(*ellipse_of(shape - beam))


def transformed(shape: Floats, matrix: Floats) -> Floats:
    """Shapes as seen after the linear maps ``matrix`` (..., 2, 2)."""
    full = matrix @ shape[..., [[0, 1], [1, 2]]] @ np.swapaxes(matrix, -1, -2)
    return full[..., [0, 0, 1], [0, 1, 1]]


def render(
    gaussians: Floats, size: tuple[int, int], *, like: Floats | None = None, cores: int = 1
) -> Floats:
    """The sum of ``gaussians`` (n, 6), sampled at the pixel centres of a (rows, columns) image."""
    return _added(gaussians, zeros_like(like, shape=size), cores)


def subtract(gaussians: Floats, image: Floats, *, cores: int = 1) -> Floats:
    """Take ``gaussians`` from a float32 image in place, and return it."""
    return _added(gaussians * [-1, 1, 1, 1, 1, 1], image, cores)


def _added(gaussians: Floats, image: Floats, cores: int) -> Floats:
    rows = np.ascontiguousarray(gaussians, np.float64)
    in_slices(
        lambda y0, y1: add_gaussians(image[y0:y1], rows, 0, y0), len(image), cores, step=_STRIP
    )
    return image


def sampled(gaussians: Floats, x: Ints, y: Ints) -> Floats:
    """The sum of ``gaussians`` at some pixels, without the memory for an image of it."""
    values, order = np.zeros(len(x)), np.argsort(y, kind="stable")
    rows = np.ascontiguousarray(gaussians, np.float64)
    strip = np.empty((_STRIP, x.max(initial=0) + 1), np.float32)
    for points in np.split(order, np.flatnonzero(np.diff(y[order] // _STRIP)) + 1):
        first = y[points[0]] // _STRIP * _STRIP if len(points) else 0
        strip.fill(0)
        add_gaussians(strip, rows, 0, first)
        values[points] = strip[y[points] - first, x[points]]
    return values


def heights_at(gaussians: Floats, x: ArrayLike, y: ArrayLike) -> Floats:
    """Return the values of one Gaussian at many points, or of many Gaussians at one point."""
    peak, x0, y0, xx, xy, yy = gaussians.T
    dx = x - x0
    dy = y - y0
    return peak * np.exp(-0.5 * (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / (xx * yy - xy**2))


def unit_kernel(shape: Floats, *, reach_sigma: float = 4.0) -> Floats:
    """A centred Gaussian of unit peak, in a square of odd side."""
    reach = math.ceil(reach_sigma * math.sqrt(max(shape[0], shape[2])))
    return render(np.array([[1.0, reach, reach, *shape]]), (2 * reach + 1, 2 * reach + 1))


@subkernel
def bell(distance2: float) -> float:
    """exp(-distance2 / 2), to 1e-10 of the peak; 0 far out. Unlike libm's, it vectorises."""
    t = -min(distance2, _FAR2) / 128
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t / 720)))))
    for _ in range(6):
        value *= value
    return value if distance2 < _FAR2 else 0.0


@subkernel
def distance2(gaussian: Floats, x: float, y: float) -> float:
    """Squared distance of a point from the centre, in standard deviations."""
    dx, dy = x - gaussian[X], y - gaussian[Y]
    xx, xy, yy = gaussian[XX], gaussian[XY], gaussian[YY]
    return (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)


@kernel
def value_at(gaussians: Floats, x: float, y: float) -> float:
    """The sum of ``gaussians`` at one point."""
    total = 0.0
    for n in range(len(gaussians)):
        far = distance2(gaussians[n], x, y)
        if far < _REACH_SIGMA**2:
            total += gaussians[n, PEAK] * bell(far)
    return total


@kernel
def add_gaussians(image: Floats, gaussians: Floats, x0: int, y0: int) -> None:
    """Add ``gaussians`` to an image whose first pixel lies at ``(x0, y0)``."""
    for n in range(len(gaussians)):
        one, peak = gaussians[n], gaussians[n, PEAK]
        reach = _REACH_SIGMA * math.sqrt(one[YY])
        slope = one[XY] / one[YY]
        row_variance = one[XX] - slope * one[XY]
        for y in range(
            max(math.ceil(one[Y] - reach), y0), min(math.floor(one[Y] + reach) + 1, y0 + len(image))
        ):
            dy = y - one[Y]
            across, middle = dy * dy / one[YY], one[X] + slope * dy
            half = math.sqrt(max(_REACH_SIGMA**2 - across, 0.0) * row_variance)
            left = max(math.ceil(middle - half), x0)
            row = image[y - y0, left - x0 : max(math.floor(middle + half) + 1 - x0, 0)]
            for x in range(len(row)):
                row[x] += peak * bell(across + (x + left - middle) ** 2 / row_variance)
