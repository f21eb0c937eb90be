"""The table that holds Gaussians, and sources described as Gaussians."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.detect.background import Noise
from hetufinder.sky.gaussians import PEAK, SHAPE, X, Y, area_of

_RESOLVED_SIGMA = 3.0
_LEAST_EXCESS = 0.02  # in ln(area / beam area); no beam is known better than this


def log_area_gradient(shape: Floats) -> Floats:
    """Return the derivatives of ln(area) by xx, xy and yy for each shape, as (n, 3)."""
    xx, xy, yy = shape.T
    return np.column_stack([yy, -2 * xy, xx]) / (2 * (xx * yy - xy**2))[:, None]


def propagate_error(gradient: Floats, covariance: Floats) -> Floats:
    """Return the 1-sigma errors of quantities, from gradients (n, k) and covariances (n, k, k)."""
    return np.sqrt(np.maximum(np.einsum("ni,nij,nj->n", gradient, covariance, gradient), 0))


@dataclass(frozen=True)
class Components:
    """One row a component. Peaks are in Jy/beam, fluxes in Jy, and lengths in pixels."""

    gaussians: Floats  # (n, 6) peak, x, y, xx, xy, yy, as in sky.gaussians
    covariance: Floats  # (n, 6, 6) of those parameters
    beam: Floats  # (n, 3) the beam's xx, xy, yy at the component's position
    flux: Floats
    flux_error: Floats
    point_flux: Floats  # with the shape fixed to the beam
    point_flux_error: Floats
    island: Ints
    wave: Ints  # the wavelet scale on which the component was found; 0 for none
    noise: Noise  # of the plane in which the component was fitted

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: Any) -> Components:
        return Components(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def stacked(parts: Sequence[Components]) -> Components:
        """Return one table with the rows of all ``parts``, in order."""

        def joined(name: str) -> Any:
            return np.concatenate(list(map(attrgetter(name), parts)))

        columns = {one.name: joined(one.name) for one in fields(Components) if one.name != "noise"}
        return Components(**columns, noise=Noise(joined("noise.mean"), joined("noise.rms")))

    def rescaled(self, peak: Floats, flux: Floats) -> Components:
        """Return a copy with peaks and fluxes, and their errors, multiplied by these factors."""
        scale = np.ones((len(self), 6))
        scale[:, PEAK] = peak
        return replace(
            self,
            gaussians=self.gaussians * scale,
            covariance=self.covariance * scale[:, None] * scale[..., None],
            flux=self.flux * flux,
            flux_error=self.flux_error * flux,
            point_flux=self.point_flux * peak,
            point_flux_error=self.point_flux_error * peak,
        )

    @property
    def peak(self) -> Floats:
        return self.gaussians[:, PEAK]

    @property
    def x(self) -> Floats:
        return self.gaussians[:, X]

    @property
    def y(self) -> Floats:
        return self.gaussians[:, Y]

    @property
    def shape(self) -> Floats:
        return self.gaussians[:, SHAPE]

    @property
    def resolved(self) -> Flags:
        """Whether the area exceeds the beam's by more than three times its error."""
        excess = np.log(area_of(self.shape) / area_of(self.beam))
        error = propagate_error(log_area_gradient(self.shape), self.covariance[:, SHAPE, SHAPE])
        return excess > np.maximum(_RESOLVED_SIGMA * error, _LEAST_EXCESS)
