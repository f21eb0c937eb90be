"""A model of the sky's sources, fitted so that its injections give the observed source list.

How many sources a bin of measured flux lacks depends on the sky. Steep counts scatter more sources
up than down, and wide sources go missing sooner than points. So the injections are weighted, by a
smooth function of flux and size, until their rows have the real rows' fluxes and extents.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

from hetufinder.core.arrays import Floats, Ints
from hetufinder.validate.completeness import Completeness
from hetufinder.validate.search import SourceRows

_CELL_DEX = 0.15  # of measured flux
_EXTENT_EDGES = np.exp([-0.1, 0.05, 0.2, 0.4, 0.7, 1.1, 1.6, 2.2])  # of total over peak flux
_MARGIN = 1.5  # the brightest injected point is this many times the brightest row that is fitted
_STEPS_PER_BIN = 16
# The prior, as means and standard deviations. It decides only what the image cannot. Counts per
# ln(flux) fall as flux ** -0.5 to -1.5 in radio surveys, and bend slowly.
_PRIOR_SLOPE = -1.0
_LEVEL_WIDTH = 10.0
_SLOPE_WIDTH = 0.5
_BEND_WIDTHS = (0.1, 0.02)  # of the square and the cube of ln(flux)
_SHARE_WIDTH = 2.0  # of ln(share) of each size
_GROWTH_WIDTH = 0.5  # of the change of ln(share) with ln(flux), for the widest sources


@dataclass(frozen=True)
class PopulationModel:
    """The number of sources per sr and per ln(flux), for each size.

    Its logarithm is a cubic in ln(flux), plus a share for each size that drifts with flux.
    """

    sizes: Floats  # in beams
    pivot_jy: float
    typical_density: float  # per sr and per ln(flux), at the pivot

    def terms(self, flux: Floats, size: Floats) -> Floats:
        """Return the (n, k) terms whose sum, weighted by the parameters, is ln(density)."""
        x = np.log(flux / self.pivot_jy)
        rank = np.searchsorted(self.sizes, size)
        width = rank / max(len(self.sizes) - 1, 1)
        is_size = rank[:, None] == np.arange(len(self.sizes))
        return np.column_stack([np.ones_like(x), x, x**2, x**3, width * x, is_size])

    @property
    def prior(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each parameter."""
        shares = np.full(len(self.sizes), _SHARE_WIDTH)
        widths = np.array([_LEVEL_WIDTH, _SLOPE_WIDTH, *_BEND_WIDTHS, _GROWTH_WIDTH, *shares])
        means = np.zeros(len(widths))
        means[:2] = np.log(self.typical_density / len(self.sizes)), _PRIOR_SLOPE
        return means, widths

    def totals(self, parameters: Floats, edges: Floats) -> Floats:
        """Return the number of sources per sr in each bin of true flux."""
        log_widths = np.diff(np.log(edges))
        steps = (np.arange(_STEPS_PER_BIN) + 0.5) / _STEPS_PER_BIN
        flux = edges[:-1, None] * np.exp(np.outer(log_widths, steps))
        density = sum(
            np.exp(self.terms(flux.ravel(), np.full(flux.size, size)) @ parameters)
            for size in self.sizes
        )
        return np.reshape(density, flux.shape).mean(axis=1) * log_widths


class PopulationFit:
    """The real rows and the injections' rows, in cells of measured flux and extent."""

    def __init__(self, completeness: Completeness, real: SourceRows, inverted: SourceRows) -> None:
        injections = completeness.injections
        recovered = completeness.recovered
        is_found = recovered.is_found
        self.brightest_jy = injections.flux[injections.size == 0].max() / _MARGIN
        self.model = PopulationModel(
            sizes=np.unique(injections.size),
            pivot_jy=2 * completeness.thresh_pix * float(np.median(completeness.area.rms)),
            typical_density=max(len(real), 1) / completeness.area.total_sr / 2,
        )
        self.injections = injections[is_found]
        self.measured_jy = recovered.flux[is_found]
        self._rank = np.argsort(np.lexsort([injections.flux, injections.size]))[is_found]
        self._terms = self.model.terms(self.injections.flux, self.injections.size)

        cells = self._cell_of(self.measured_jy, recovered.peak[is_found])
        reached = np.unique(cells[cells >= 0])  # a cell that no injection reaches says nothing
        self._membership = sparse.csr_array(reached[:, None] == cells, dtype=float)
        self._real, self._false = (
            (reached[:, None] == self._cell_of(rows.flux, rows.peak)).sum(axis=1)
            for rows in (real, inverted)
        )

    def _cell_of(self, flux: Floats, peak: Floats) -> Ints:
        """Return the cell of each row, or a negative number for one that is too bright."""
        flux_step = np.floor(np.log10(self.brightest_jy / flux) / _CELL_DEX).astype(int)
        return flux_step * (len(_EXTENT_EDGES) + 1) + np.digitize(flux / peak, _EXTENT_EDGES)

    def best(self) -> tuple[Floats, Floats]:
        """Return the parameters, and how many of the sky's sources each injection stands for."""
        means, _ = self.model.prior
        return self._fit(self._real - self._false, self.injections.volume, means, start=means)

    def resampled(self, start: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return what `best` might have, had the sky, the injections and the prior been others."""
        rows = rng.poisson(self._real) - rng.poisson(self._false)
        # The injected fluxes are evenly spaced, not random. So one of each two neighbours in flux
        # is dropped, and the other counts twice.
        kept_side = rng.integers(2, size=self._rank.max(initial=0) // 2 + 1)
        is_kept = self._rank % 2 == kept_side[self._rank // 2]
        volume = np.where(is_kept, 2 * self.injections.volume, 0)
        return self._fit(rows, volume, rng.normal(*self.model.prior), start=start)

    def _fit(
        self, rows: Ints, volume: Floats, means: Floats, *, start: Floats
    ) -> tuple[Floats, Floats]:
        _, widths = self.model.prior

        def weights(parameters: Floats) -> Floats:
            return volume * np.exp(np.minimum(self._terms @ parameters, 100))

        def stabilised(count: Floats) -> Floats:
            """Return counts on a scale on which Poisson errors are 1."""
            return 2 * np.sqrt(count + 3 / 8)

        def residuals(parameters: Floats) -> Floats:
            expected = self._membership @ weights(parameters)
            # On this scale, counts lie below their mean by a quarter of a source.
            misfit = stabilised(expected) - stabilised(rows.clip(0) + 0.25 * (rows > 0))
            return np.concatenate([misfit, (parameters - means) / widths])

        def jacobian(parameters: Floats) -> Floats:
            own = weights(parameters)
            gradient = self._membership @ (own[:, None] * self._terms)
            slope = 2 / stabilised(self._membership @ own)
            return np.vstack([slope[:, None] * gradient, np.diag(1 / widths)])

        fit = least_squares(residuals, start, jacobian, x_scale=widths, ftol=1e-5)
        return fit.x, weights(fit.x)
