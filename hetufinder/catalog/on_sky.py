"""Components, which are in pixels, as positions and ellipses on the sky with their errors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.measure.components import Components, propagate_error
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, SHAPE, ellipse_of, transformed
from hetufinder.sky.geometry import Geometry

Ellipses = tuple[Floats, Floats, Floats]  # major and minor FWHM and angle, all in degrees

_NOISE_IN_SQUARE = 2.0  # errors; a point's squared deconvolved axis is seldom larger
_RANDOM_ANGLE_DEG = 180 / 12**0.5


@dataclass(frozen=True)
class OnSky:
    """``on_grid`` measures ellipses on the pixel grid, scaled by the pixel's nominal size."""

    rows: Components
    geometry: Geometry
    on_grid: bool = False

    @cached_property
    def position(self) -> tuple[Floats, Floats]:
        return self.geometry.to_sky(self.rows.x, self.rows.y)

    @cached_property
    def matrix(self) -> Floats:
        if self.on_grid:
            return np.broadcast_to(np.diag(self.geometry.pixel_deg), (len(self.rows), 2, 2))
        return self.geometry.jacobian(self.rows.x, self.rows.y)

    @property
    def position_errors(self) -> tuple[Floats, Floats]:
        """Both are angles on the sky."""
        return self.errors_on_sky(self.rows.covariance[:, 1:3, 1:3])

    def errors_on_sky(self, covariance: Floats) -> tuple[Floats, Floats]:
        """Return the errors in RA and Dec, from (n, 2, 2) covariances in pixels."""
        return propagate_error(self.matrix[:, 0], covariance), propagate_error(
            self.matrix[:, 1], covariance
        )

    @cached_property
    def ellipses(self) -> Ellipses:
        return ellipse_of(transformed(self.rows.shape, self.matrix))

    @cached_property
    def deconvolved(self) -> Ellipses:
        """An axis that is not wider than the beam is 0, and so is the angle of a point."""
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
        """Deconvolving leaves the error of a squared axis as it is, so a short axis has more."""
        excess = transformed(self.rows.shape - self.rows.beam, self.matrix)
        major, minor, angle = ellipse_of(excess)
        major2_error, minor2_error, cross_error = self._errors_of_squares(angle)
        xx, xy, yy = excess.T
        squares_apart = 2 * FWHM_PER_SIGMA**2 * np.hypot((xx - yy) / 2, xy)
        return (
            _root_error(major, major2_error),
            _root_error(minor, minor2_error),
            _angle_error(cross_error, squares_apart),
        )

    def _errors_of_squares(self, angle_deg: Floats) -> Ellipses:
        """Return the errors of the squared FWHMs along and across an angle, and of the skew."""
        sin = np.sin(np.deg2rad(angle_deg))
        cos = np.cos(np.deg2rad(angle_deg))
        along = np.einsum("in,nij->jn", [-sin, cos], self.matrix)
        across = np.einsum("in,nij->jn", [cos, sin], self.matrix)

        def error_of(a: Floats, b: Floats) -> Floats:
            """Of ``a' shape b``, in FWHM squared."""
            gradient = np.column_stack([a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[1] * b[1]])
            return FWHM_PER_SIGMA**2 * propagate_error(
                gradient, self.rows.covariance[:, SHAPE, SHAPE]
            )

        return error_of(along, along), error_of(across, across), error_of(along, across)


def _root_error(axis: Floats, square_error: Floats) -> Floats:
    """Return the error of an axis from that of its square, even if the axis is near zero.

    The axis is off by the square's offset over the sum of the measured and the true axis. An axis
    that is within its noise of zero may truly be zero, and then the true axis adds nothing.
    """
    likely_truth = np.sqrt(np.maximum(axis**2 - _NOISE_IN_SQUARE * square_error, 0))
    divisor = np.maximum(axis + likely_truth, np.sqrt(square_error))
    return np.divide(square_error, divisor, out=np.zeros_like(axis), where=divisor > 0)


def _angle_error(cross_error: Floats, squares_apart: Floats) -> Floats:
    """Return the error of a position angle in degrees. It is at most that of a random angle."""
    error = np.divide(
        cross_error,
        squares_apart,
        out=np.where(cross_error > 0, np.inf, 0),
        where=squares_apart > 0,
    )
    return np.minimum(np.rad2deg(error), _RANDOM_ANGLE_DEG)
