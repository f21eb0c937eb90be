"""Components, which are in pixels, as positions and ellipses on the sky with their errors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.measure.components import Components, propagate_error
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, SHAPE, X, Y, ellipse_of, transformed
from hetufinder.sky.geometry import Geometry

Ellipses = tuple[Floats, Floats, Floats]  # major and minor FWHM and angle, all in degrees

POSITION = slice(X, Y + 1)  # of a Gaussian's parameters

_NOISE_IN_SQUARE = 2.0  # a point's squared deconvolved axis is seldom more than this many errors
_RANDOM_ANGLE_DEG = 180 / 12**0.5  # the standard deviation of a uniformly random position angle


@dataclass(frozen=True)
class OnSky:
    """The positions and ellipses of components on the sky, with their errors, in degrees.

    With ``on_grid``, ellipses are measured on the pixel grid and scaled by the pixel's nominal
    size.
    """

    rows: Components
    geometry: Geometry
    on_grid: bool = False

    @cached_property
    def position(self) -> tuple[Floats, Floats]:
        return self.geometry.to_sky(self.rows.x, self.rows.y)

    @cached_property
    def matrix(self) -> Floats:
        """Return (n, 2, 2) matrices from offsets in pixels to offsets in degrees."""
        if self.on_grid:
            return np.broadcast_to(np.diag(self.geometry.pixel_deg), (len(self.rows), 2, 2))
        return self.geometry.jacobian(self.rows.x, self.rows.y)

    @property
    def position_errors(self) -> tuple[Floats, Floats]:
        """Return the errors in RA and Dec, both as angles on the sky in degrees."""
        return self.errors_on_sky(self.rows.covariance[:, POSITION, POSITION])

    def errors_on_sky(self, covariance: Floats) -> tuple[Floats, Floats]:
        """Return the errors in RA and Dec, from (n, 2, 2) covariances in pixels."""
        ra_error = propagate_error(self.matrix[:, 0], covariance)
        dec_error = propagate_error(self.matrix[:, 1], covariance)
        return ra_error, dec_error

    @cached_property
    def ellipses(self) -> Ellipses:
        return ellipse_of(transformed(self.rows.shape, self.matrix))

    @cached_property
    def deconvolved(self) -> Ellipses:
        """Return the ellipses without the beam.

        An axis that is not wider than the beam is 0, and so is the angle of a point.
        """
        excess = self.rows.shape - self.rows.beam
        excess[np.abs(excess).max(axis=1, initial=0) < 1e-9] = 0
        major, minor, angle = ellipse_of(transformed(excess, self.matrix))
        return major, minor, np.where(major == 0, 0, angle)

    @cached_property
    def ellipse_errors(self) -> Ellipses:
        major, minor, angle = self.ellipses
        major2_error, minor2_error, cross_error = self._errors_of_squares(angle)
        angle_error = _angle_error(cross_error, major**2 - minor**2)
        return major2_error / (2 * major), minor2_error / (2 * minor), angle_error

    @cached_property
    def deconvolved_errors(self) -> Ellipses:
        """Return the errors of the ellipses without the beam.

        Deconvolving does not change the error of a squared axis, so a shorter axis has a larger
        error.
        """
        excess = transformed(self.rows.shape - self.rows.beam, self.matrix)
        major, minor, angle = ellipse_of(excess)
        major2_error, minor2_error, cross_error = self._errors_of_squares(angle)
        xx, xy, yy = excess.T
        major2_minus_minor2 = 2 * FWHM_PER_SIGMA**2 * np.hypot((xx - yy) / 2, xy)
        return (
            _axis_error(major, major2_error),
            _axis_error(minor, minor2_error),
            _angle_error(cross_error, major2_minus_minor2),
        )

    def _errors_of_squares(self, angle_deg: Floats) -> Ellipses:
        """Return the errors of the squared FWHMs along and across an angle, and of the skew."""
        sin = np.sin(np.deg2rad(angle_deg))
        cos = np.cos(np.deg2rad(angle_deg))
        along = np.einsum("in,nij->jn", [-sin, cos], self.matrix)
        across = np.einsum("in,nij->jn", [cos, sin], self.matrix)

        def error_of(a: Floats, b: Floats) -> Floats:
            """Return the error of the quadratic form ``a' shape b``, as a squared FWHM."""
            gradient = np.column_stack([a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[1] * b[1]])
            return FWHM_PER_SIGMA**2 * propagate_error(
                gradient, self.rows.covariance[:, SHAPE, SHAPE]
            )

        return error_of(along, along), error_of(across, across), error_of(along, across)


def _axis_error(axis: Floats, square_error: Floats) -> Floats:
    """Return the error of an axis from that of its square, even if the axis is near zero.

    The axis is off by the square's offset over the sum of the measured and the true axis. An axis
    that is within its noise of zero may truly be zero, and then the true axis adds nothing.
    """
    likely_truth = np.sqrt(np.maximum(axis**2 - _NOISE_IN_SQUARE * square_error, 0))
    divisor = np.maximum(axis + likely_truth, np.sqrt(square_error))
    return np.divide(square_error, divisor, out=np.zeros_like(axis), where=divisor > 0)


def _angle_error(cross_error: Floats, major2_minus_minor2: Floats) -> Floats:
    """Return the error of a position angle in degrees. It is at most that of a random angle."""
    error = np.divide(
        cross_error,
        major2_minus_minor2,
        out=np.where(cross_error > 0, np.inf, 0),
        where=major2_minus_minor2 > 0,
    )
    return np.minimum(np.rad2deg(error), _RANDOM_ANGLE_DEG)
