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
from hetufinder.core.jit import shared_kernel, subkernel
from hetufinder.core.planes import zeros_like
from hetufinder.core.threads import in_slices

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
PEAK, X, Y, XX, XY, YY = range(6)
SHAPE = slice(XX, YY + 1)

_MAX_DISTANCE2 = 40.0  # squared sigmas, beyond which `bell` is 0
_STRIP_ROWS = 256  # rows that are drawn at a time
_REACH_SIGMA = 6.0  # beyond it a Gaussian is under 2e-8 of its peak, which float32 cannot hold


def shape_of(major: ArrayLike, minor: ArrayLike, angle_deg: ArrayLike) -> Floats:
    """Return the covariances (..., 3) of ellipses with these FWHMs and angles."""
    long = np.square(major) / FWHM_PER_SIGMA**2
    short = np.square(minor) / FWHM_PER_SIGMA**2
    sin, cos = np.sin(np.deg2rad(angle_deg)), np.cos(np.deg2rad(angle_deg))
    parts = (
        long * sin**2 + short * cos**2,
        (short - long) * sin * cos,
        long * cos**2 + short * sin**2,
    )
    return np.stack(parts, axis=-1)


def entries_of(shape: Floats) -> tuple[Floats, Floats, Floats]:
    """Return xx, xy and yy of shapes (..., 3)."""
    shape = np.asarray(shape)
    return shape[..., 0], shape[..., 1], shape[..., 2]


def ellipse_of(shape: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the major and minor FWHM and the angle (0 to 180). A negative variance gives 0."""
    xx, xy, yy = entries_of(shape)
    middle = (xx + yy) / 2
    split = np.hypot((xx - yy) / 2, xy)
    major = FWHM_PER_SIGMA * np.sqrt(np.maximum(middle + split, 0))
    minor = FWHM_PER_SIGMA * np.sqrt(np.maximum(middle - split, 0))
    return major, minor, np.rad2deg(np.arctan2(-2 * xy, yy - xx) / 2) % 180


def area_of(shape: Floats) -> Floats:
    """Return the integral of a Gaussian of unit peak, in the units of ``shape``."""
    xx, xy, yy = entries_of(shape)
    return 2 * np.pi * np.sqrt(np.maximum(xx * yy - xy**2, 0))


def deconvolved(shape: Floats, beam: Floats) -> Floats:
    """Return ``shape`` deconvolved from the beam. An axis narrower than the beam becomes 0."""
    return shape_of(*ellipse_of(shape - beam))


def transformed(shape: Floats, matrix: Floats) -> Floats:
    """Return the shapes after the linear maps ``matrix`` (..., 2, 2)."""
    full = matrix @ shape[..., [[0, 1], [1, 2]]] @ np.swapaxes(matrix, -1, -2)
    return full[..., [0, 0, 1], [0, 1, 1]]


def render(
    gaussians: Floats, size: tuple[int, int], *, like: Floats | None = None, cores: int = 1
) -> Floats:
    """Return a (rows, columns) image of ``gaussians`` (n, 6), sampled at the pixel centres."""
    return _add_in_strips(gaussians, zeros_like(like, shape=size), cores)


def subtract(gaussians: Floats, image: Floats, *, cores: int = 1) -> Floats:
    """Subtract ``gaussians`` from a float32 image in place, and return the image."""
    return _add_in_strips(gaussians * [-1, 1, 1, 1, 1, 1], image, cores)


def _add_in_strips(gaussians: Floats, image: Floats, cores: int) -> Floats:
    rows = np.ascontiguousarray(gaussians, np.float64)
    in_slices(
        lambda y0, y1: add_gaussians(image[y0:y1], rows, 0, y0), len(image), cores, step=_STRIP_ROWS
    )
    return image


def sampled(gaussians: Floats, x: Ints, y: Ints) -> Floats:
    """Return the sum of ``gaussians`` at some pixels, without the memory for a whole image."""
    values = np.zeros(len(x))
    order = np.argsort(y, kind="stable")
    rows = np.ascontiguousarray(gaussians, np.float64)
    strip = np.empty((_STRIP_ROWS, x.max(initial=0) + 1), np.float32)
    for points in np.split(order, np.flatnonzero(np.diff(y[order] // _STRIP_ROWS)) + 1):
        first = y[points[0]] // _STRIP_ROWS * _STRIP_ROWS if len(points) else 0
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
    """Return an image of a centred Gaussian of unit peak, in a square of odd side."""
    reach = math.ceil(reach_sigma * math.sqrt(max(shape[0], shape[2])))
    return render(np.array([[1.0, reach, reach, *shape]]), (2 * reach + 1, 2 * reach + 1))


@subkernel
def bell(distance2: float) -> float:
    """Return exp(-distance2 / 2) to 1e-10, and 0 far out. Unlike libm's exp, this vectorises."""
    # A Taylor series gives the 64th root, which is then squared six times.
    t = -min(distance2, _MAX_DISTANCE2) / 128
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t / 720)))))
    for _ in range(6):
        value *= value
    return value if distance2 < _MAX_DISTANCE2 else 0.0


@subkernel
def distance2(gaussian: Floats, x: float, y: float) -> float:
    """Return the squared distance of a point from a Gaussian's centre, in sigmas."""
    dx, dy = x - gaussian[X], y - gaussian[Y]
    xx, xy, yy = gaussian[XX], gaussian[XY], gaussian[YY]
    return (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)


@shared_kernel
def value_at(gaussians: Floats, x: float, y: float) -> float:
    """Return the sum of ``gaussians`` at one point."""
    total = 0.0
    for n in range(len(gaussians)):
        squared_distance = distance2(gaussians[n], x, y)
        if squared_distance < _REACH_SIGMA**2:
            total += gaussians[n, PEAK] * bell(squared_distance)
    return total


@shared_kernel
def add_gaussians(image: Floats, gaussians: Floats, x0: int, y0: int) -> None:
    """Add ``gaussians`` to an image whose first pixel lies at ``(x0, y0)``."""
    for n in range(len(gaussians)):
        gaussian = gaussians[n]
        peak = gaussians[n, PEAK]
        reach = _REACH_SIGMA * math.sqrt(gaussian[YY])
        slope = gaussian[XY] / gaussian[YY]
        row_variance = gaussian[XX] - slope * gaussian[XY]
        first_row = max(math.ceil(gaussian[Y] - reach), y0)
        stop_row = min(math.floor(gaussian[Y] + reach) + 1, y0 + len(image))
        for y in range(first_row, stop_row):  # along each row, the profile is a 1-D Gaussian
            dy = y - gaussian[Y]
            row_distance2 = dy * dy / gaussian[YY]
            middle = gaussian[X] + slope * dy
            half_width = math.sqrt(max(_REACH_SIGMA**2 - row_distance2, 0.0) * row_variance)
            left = max(math.ceil(middle - half_width), x0)
            row = image[y - y0, left - x0 : max(math.floor(middle + half_width) + 1 - x0, 0)]
            for x in range(len(row)):
                row[x] += peak * bell(row_distance2 + (x + left - middle) ** 2 / row_variance)
