"""A smooth surface through noisy measurements of the PSF: a Gaussian process.

Bandwidth and time smearing widen a point by a covariance that is quadratic in its position, so the
surface is a quadratic. On top of it come bumps, for the pointings of a mosaic or the facets of a
calibration. How large each part is, and how wide the bumps are, is found from the measurements.

A faint source can hide a size of its own within its error. So the measurements may also share an
offset that grows as they get fainter, which is fitted and is no part of the surface.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from hetufinder.core.arrays import Flags, Floats

_BUMP_SPACINGS = 1.5  # the least width of a bump, in the spacing of the measurements
_HIDDEN_SIZE = 3.0  # the likely size of that offset, at a signal-to-noise ratio of 1
_CHUNK = 4096  # places at which the surface is worked out at a time


class Scales(NamedTuple):
    """The sizes of the surface's parts, in the unit of its values."""

    trend: float  # of the quadratic, at a distance of 1 from the centre
    bumps: float
    bump_width: float  # in the unit of the places
    scatter: float  # between neighbouring measurements, beyond their errors


_FIRST_GUESS = Scales(trend=0.1, bumps=0.05, bump_width=0.2, scatter=0.02)
# No fitted shape is better than half a percent, which sets the least scatter. Much more than
# that is the mark of resolved sources, which the surface must not excuse.
_LEAST = Scales(trend=1e-3, bumps=1e-3, bump_width=0.03, scatter=5e-3)
_MOST = Scales(trend=3.0, bumps=3.0, bump_width=2.0, scatter=0.03)


def _covariance(places: Floats, others: Floats, scales: Scales) -> Floats:
    """Return the prior covariance of the surface between two sets of places."""
    products = places @ others.T
    distance2 = cdist(places, others, "sqeuclidean")
    bumps = np.exp(-0.5 * np.minimum(distance2 / scales.bump_width**2, 100))
    return 1 + scales.trend**2 * (products + products**2) + scales.bumps**2 * bumps


@dataclass(frozen=True)
class Measurements:
    """n measurements of k values each, at places between -1 and 1."""

    places: Floats  # (n, 2)
    values: Floats  # (n, k)
    variance: Floats  # (n,) of each of a measurement's values
    faintness: Floats  # (n,) the noise over the source's flux, less that of the brightest

    def __getitem__(self, rows: Flags) -> Measurements:
        return Measurements(*(column[rows] for column in vars(self).values()))

    def covariance_with(self, others: Measurements, scales: Scales) -> Floats:
        """Return the prior covariance of these and other measurements, without their errors."""
        hidden = _HIDDEN_SIZE**2 * np.outer(self.faintness, others.faintness)
        return hidden + _covariance(self.places, others.places, scales)


@dataclass(frozen=True)
class Surface:
    """The surface through some measurements."""

    data: Measurements
    scales: Scales = _FIRST_GUESS

    @cached_property
    def _factor(self) -> tuple[Floats, bool]:
        noise = np.diag(self.data.variance + self.scales.scatter**2)
        return cho_factor(self.data.covariance_with(self.data, self.scales) + noise)

    @cached_property
    def _weights(self) -> Floats:
        return cho_solve(self._factor, self.data.values)

    def most_likely(self) -> Surface:
        """Return the surface with the scales that make the measurements most likely."""

        def with_scales(logarithms: Floats) -> Surface:
            return Surface(self.data, Scales(*np.exp(logarithms)))

        def cost(logarithms: Floats) -> float:
            surface = with_scales(logarithms)
            log_determinant = 2 * np.log(surface._factor[0].diagonal()).sum()
            misfit = np.sum(self.data.values * surface._weights)
            return float(misfit + self.data.values.shape[1] * log_determinant) / len(
                self.data.values
            )

        # A bump must span several measurements, or it would follow the size of one source.
        spacing = math.sqrt(np.prod(np.ptp(self.data.places, axis=0)) / len(self.data.places))
        least_width = float(np.clip(_BUMP_SPACINGS * spacing, _LEAST.bump_width, 1))
        bounds = np.log([_LEAST._replace(bump_width=least_width), _MOST]).T
        steps = {"eps": 1e-4, "ftol": 1e-4, "maxiter": 15}
        return with_scales(minimize(cost, np.log(_FIRST_GUESS), bounds=bounds, options=steps).x)

    def at(self, places: Floats) -> Floats:
        """Return the (m, k) values of the surface at some places."""
        chunks = np.split(places, range(_CHUNK, len(places), _CHUNK))
        covariances = (_covariance(chunk, self.data.places, self.scales) for chunk in chunks)
        return np.concatenate([covariance @ self._weights for covariance in covariances])

    def own_deviations(self) -> Floats:
        """Return how far each measurement lies from a surface through the others, in sigma."""
        precision = cho_solve(self._factor, np.eye(len(self.data.places))).diagonal()
        return self._weights / np.sqrt(precision)[:, None]

    def deviations(self, others: Measurements) -> Floats:
        """Return how far some further measurements lie from the surface, in sigma."""
        between = self.data.covariance_with(others, self.scales)
        prior = others.covariance_with(others, self.scales).diagonal()
        unknown = prior - np.sum(between * cho_solve(self._factor, between), axis=0)
        sigma = np.sqrt(unknown + others.variance + self.scales.scatter**2)
        return (others.values - between.T @ self._weights) / sigma[:, None]
