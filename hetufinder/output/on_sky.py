"""Components, which are in pixels, as positions and ellipses on the sky with their errors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.image.gaussians import FWHM_PER_SIGMA, SHAPE, ellipse_of, transformed
from hetufinder.image.geometry import Geometry
from hetufinder.measure.components import Components, spread

Ellipses = tuple[Floats, Floats, Floats]  # major and minor FWHM and angle, all in degrees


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
        covariance = self.rows.covariance[:, 1:3, 1:3]
        return spread(self.matrix[:, 0], covariance), spread(self.matrix[:, 1], covariance)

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
        sin, cos = np.sin(np.deg2rad(angle)), np.cos(np.deg2rad(angle))
        long, short = (
            np.einsum("in,nij->jn", axis, self.matrix) for axis in ([-sin, cos], [cos, sin])
        )

        def error_of(a: Floats, b: Floats) -> Floats:
            """Of ``a' shape b``, in FWHM squared."""
            gradient = np.column_stack([a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[1] * b[1]])
            return FWHM_PER_SIGMA**2 * spread(gradient, self.rows.covariance[:, SHAPE, SHAPE])

        turn = error_of(long, short) / np.maximum(major**2 - minor**2, 1e-9 * major**2)
        return (
            error_of(long, long) / (2 * major),
            error_of(short, short) / (2 * minor),
            np.rad2deg(turn).clip(max=180),
        )
