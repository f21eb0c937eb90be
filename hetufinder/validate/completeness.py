"""Completeness and flux bias against flux, from sources injected into the real image."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from astropy.stats import binom_conf_interval
from astropy.table import QTable, vstack
from scipy.optimize import isotonic_regression

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.fields import or_default
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.geometry import Geometry
from hetufinder.validate.area import SurveyArea, measure_area
from hetufinder.validate.injection import Injections, plan_injections
from hetufinder.validate.recovery import Recovered, recover_injections
from hetufinder.validate.rounds import Progress, search_rounds
from hetufinder.validate.search import check_can_validate, searched_images
from hetufinder.validate.settings import InjectionSettings
from hetufinder.validate.tables import column, flux_columns, flux_edges

_BIN_DEX = 0.1
_SIZE = "Half-light diameter in beams; 0 for points"
_SCATTER_QUANTILES = (0.16, 0.5, 0.84)


@dataclass(frozen=True, repr=False)
class Completeness:
    """The injected sources, and what the search made of them."""

    injections: Injections
    recovered: Recovered
    area: SurveyArea
    thresh_pix: float

    @property
    def flux_50(self) -> float:
        """The flux in Jy at which half of the points are found."""
        return self.flux_at(0.5)

    @property
    def flux_90(self) -> float:
        """The flux in Jy at which 90% of the points are found."""
        return self.flux_at(0.9)

    def flux_at(self, share: float, size: float = 0.0) -> float:
        """Return the flux in Jy at which a share of the sources of one size are found, or NaN."""
        rows = np.flatnonzero(self.injections.size == size)
        rows = rows[np.argsort(self.injections.flux[rows])]
        # Completeness rises with flux, and that is all that this fit assumes. It needs no bins.
        steps = isotonic_regression(self.recovered.is_found[rows].astype(float))
        levels = steps.x[steps.blocks[:-1]]
        if not len(rows) or not levels[0] <= share <= levels[-1]:
            return math.nan
        log_flux = np.log(self.injections.flux[rows])
        centres = np.add.reduceat(log_flux, steps.blocks[:-1]) / np.diff(steps.blocks)
        # The lowest and the highest step go on without end, so their inner ends stand for them.
        centres[0] = log_flux[steps.blocks[1] - 1]
        centres[-1] = log_flux[steps.blocks[-2]]
        return float(np.exp(np.interp(share, levels, centres)))

    @cached_property
    def table(self) -> QTable:
        """One row for each size and bin of flux."""
        return vstack([self._table_of(size) for size in np.unique(self.injections.size)])

    def injection_table(self, geometry: Geometry) -> QTable:
        """Return one row for each injected source. ``geometry`` is that of the image."""
        injections = self.injections
        ra, dec = geometry.to_sky(injections.x, injections.y)
        return QTable(
            [
                column("RA", ra, "deg", "Right ascension"),
                column("DEC", dec, "deg", "Declination"),
                column("Size", injections.size, "", _SIZE),
                column("Flux", injections.flux, "Jy", "True total flux"),
                column("Found", self.recovered.is_found, "", "Whether it got a row"),
                column("Total_flux", self.recovered.flux, "Jy", "Total flux of that row"),
                column("Peak_flux", self.recovered.peak, "Jy/beam", "Peak of that row"),
            ]
        )

    def _table_of(self, size: float) -> QTable:
        rows = self.injections.size == size
        flux = self.injections.flux[rows]
        ratio = self.recovered.flux[rows] / flux
        edges = flux_edges(flux, _BIN_DEX)
        bin_of = np.digitize(flux, edges).clip(1, len(edges) - 1) - 1
        bins, injected = np.unique(bin_of, return_counts=True)
        ratios = [ratio[(bin_of == n) & ~np.isnan(ratio)] for n in bins]
        found = np.array([len(one) for one in ratios])
        low, high = binom_conf_interval(found, injected)
        ratio_low, ratio_median, ratio_high = np.transpose([_scatter(one) for one in ratios])
        centres = np.sqrt(edges[bins] * edges[bins + 1])
        visible = self.area.below(centres / self.thresh_pix) / self.area.total_sr
        return QTable(
            [
                column("Size", np.full(len(bins), size), "", _SIZE),
                *flux_columns(edges[bins], edges[bins + 1], "True total flux"),
                column("Injected", injected, "", "Sources injected"),
                column("Found", found, "", "Those that got a row of the source list"),
                column("Completeness", found / injected, "", "Found / Injected"),
                column("Completeness_low", low, "", "Lower end of its 68% interval"),
                column("Completeness_high", high, "", "Upper end of its 68% interval"),
                column("Flux_ratio", ratio_median, "", "Median of Total_flux / true flux"),
                column("Flux_ratio_low", ratio_low, "", "16th percentile of that ratio"),
                column("Flux_ratio_high", ratio_high, "", "84th percentile of that ratio"),
                column("Visible_share", visible, "", "Of the area, where Flux > thresh_pix * rms"),
            ]
        )

    def __repr__(self) -> str:
        return f"<Completeness: half of the points found at {self.flux_50:.2g} Jy>"


def _scatter(values: Floats) -> Floats:
    return np.quantile(values, _SCATTER_QUANTILES) if len(values) else np.full(3, np.nan)


@checks_arguments
def measure_completeness(
    findings: Findings,
    settings: InjectionSettings | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Completeness:
    """Inject sources into the image of a run, and search it again with the run's settings.

    The sources are points and exponential discs, spread evenly over the image. They are seen
    through the run's PSF if it has one, and else through the restoring beam.

    Parameters
    ----------
    findings : Findings
        Its ``ncores`` limits the worker processes.
    settings : InjectionSettings, optional
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the searches.
    progress : callable, optional
        It is called with how many of the sources are done, and how many there are.

    Returns
    -------
    Completeness
        ``flux_50`` and ``flux_90`` are the fluxes in Jy at which those percentages of the points
        get a row of the source list. ``table`` has the completeness and the flux bias for each size
        and flux.

    Examples
    --------
    >>> completeness = hf.measure_completeness(findings, hf.InjectionSettings(injections=500))
    >>> round(completeness.flux_50, 4)
    0.0005
    """
    settings = or_default(settings, InjectionSettings)
    check_can_validate(findings.image, findings.settings)
    images = searched_images(findings)
    area = measure_area(images)
    injections = plan_injections(images, area, findings.thresh_pix, settings, findings.psf)
    rounds = search_rounds(
        findings, images, area, injections, scheduler=scheduler, progress=progress
    )
    recovered = recover_injections(injections, rounds, findings.fit.components.gaussians)
    return Completeness(injections, recovered, area, findings.thresh_pix)
