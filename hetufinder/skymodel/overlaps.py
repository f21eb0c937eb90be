"""The two integrals that every fit of the sky model is made of.

One is an image weighted by a Gaussian, which is summed over pixels. The other is the overlap of two
Gaussians, which is itself a Gaussian of their separation and needs no pixels. All Gaussians here
have unit integral.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.gaussians import area_of, bell, ellipse_of, entries_of, shape_of

_REACH_SIGMA = 4.5
_LEAST_BLUR_BEAMS = 0.25  # of the beam's variance
_NARROWEST_WEIGHT_PX = 1.7  # FWHM; pixels sample a narrower Gaussian too coarsely


def weight_blur(beam: Floats) -> Floats:
    """Return the shape by which a component is widened to weight an image that has this beam.

    Plain least squares would widen it by the whole beam. Noise is correlated over the beam, so the
    best weight is the component itself. A part of the beam is kept, because the finest scales of a
    real image hold little but rounding and regridding errors.
    """
    major, minor, angle = ellipse_of(beam)
    axes = np.array([major, minor])
    least = np.minimum(axes, _NARROWEST_WEIGHT_PX)
    major, minor = np.maximum(math.sqrt(_LEAST_BLUR_BEAMS) * axes, least)
    return shape_of(major, minor, angle)


def overlaps(dx: Floats, dy: Floats, shape: Floats) -> Floats:
    """Return the overlaps of pairs of Gaussians, given their separations and summed shapes."""
    xx, xy, yy = entries_of(shape)
    distance2 = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / (xx * yy - xy**2)
    return np.exp(-distance2 / 2) / area_of(shape)


@subkernel
def overlap_derivatives(
    dx: float, dy: float, xx: float, xy: float, yy: float, order: int, out: Floats
) -> None:
    """Set ``out[i, j]`` to the overlap's i-th derivative by dx and j-th by dy, up to ``order``."""
    det = xx * yy - xy * xy
    inverse_xx = yy / det
    inverse_xy = -xy / det
    inverse_yy = xx / det
    u = inverse_xx * dx + inverse_xy * dy
    v = inverse_xy * dx + inverse_yy * dy
    out[0, 0] = math.exp(-0.5 * (u * dx + v * dy)) / (2 * math.pi * math.sqrt(det))
    for j in range(order):  # the recurrence of Hermite's polynomials
        out[0, j + 1] = -v * out[0, j] - j * inverse_yy * out[0, max(j - 1, 0)]
    for i in range(order):
        for j in range(order - i):
            out[i + 1, j] = (
                -u * out[i, j]
                - i * inverse_xx * out[max(i - 1, 0), j]
                - j * inverse_xy * out[i, max(j - 1, 0)]
            )


@subkernel
def weighted_sum_derivatives(
    plane: Floats, x: float, y: float, xx: float, xy: float, yy: float, out: Floats
) -> None:
    """Set ``out`` to the sum of ``plane`` times a Gaussian, and to five derivatives of that sum.

    They are by x, y, xx, xy and yy. Blank pixels count as zero.
    """
    slope = xy / yy
    row_variance = xx - slope * xy
    reach = _REACH_SIGMA * math.sqrt(yy)
    total = by_x = by_y = by_xx = by_xy = by_yy = 0.0
    for row in range(max(math.ceil(y - reach), 0), min(math.floor(y + reach) + 1, len(plane))):
        dy = row - y
        row_distance2 = dy * dy / yy
        middle = x + slope * dy
        half_width = math.sqrt(max(_REACH_SIGMA**2 - row_distance2, 0.0) * row_variance)
        left = max(math.ceil(middle - half_width), 0)
        values = plane[row, left : max(math.floor(middle + half_width) + 1, 0)]
        zeroth = first = second = 0.0
        for n in range(len(values)):
            offset = n + left - middle
            value = values[n] if values[n] == values[n] else 0.0
            weighted = value * bell(row_distance2 + offset * offset / row_variance)
            zeroth += weighted
            first += weighted * offset
            second += weighted * offset * offset
        # The exponent's gradient is u = offset / row_variance, and v = dy / yy - slope * u.
        u = first / row_variance
        uu = (second / row_variance - zeroth) / row_variance
        along = dy / yy
        total += zeroth
        by_x += u
        by_y += along * zeroth - slope * u
        by_xx += uu / 2
        by_xy += along * u - slope * uu
        by_yy += ((along * along - 1 / yy) * zeroth - 2 * along * slope * u + slope**2 * uu) / 2
    area = 2 * math.pi * math.sqrt(row_variance * yy)
    for n, one in enumerate((total, by_x, by_y, by_xx, by_xy, by_yy)):
        out[n] = one / area


@kernel
def weighted_sums(plane: Floats, x: Floats, y: Floats, shape: Floats) -> Floats:
    """Return the sum of ``plane`` times each Gaussian. Blank pixels count as zero."""
    sums = np.empty(len(x))
    derivatives = np.empty(6)
    for n in range(len(x)):
        weighted_sum_derivatives(
            plane, x[n], y[n], shape[n, 0], shape[n, 1], shape[n, 2], derivatives
        )
        sums[n] = derivatives[0]
    return sums
