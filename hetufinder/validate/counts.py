"""Source counts, corrected for false rows and for all that the injections show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from astropy.stats import poisson_conf_interval
from astropy.table import QTable

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.fields import or_default
from hetufinder.validate.completeness import Completeness
from hetufinder.validate.population import PopulationFit
from hetufinder.validate.reliability import Reliability
from hetufinder.validate.settings import CountSettings
from hetufinder.validate.tables import column, flux_columns, flux_edges

_RESAMPLINGS = 40
_EUCLIDEAN_UNIT = "Jy(3/2) / sr"
_SQUARE_DEG_PER_SR = np.rad2deg(1) ** 2


@dataclass(frozen=True)
class _Corrections:
    """For each bin of flux, what turns the number of real rows into that of the sky's sources."""

    factor: Floats
    log_error: Floats
    found_share: Floats  # of the sources whose true flux is in the bin


@checks_arguments
def count_sources(
    completeness: Completeness, reliability: Reliability, settings: CountSettings | None = None
) -> QTable:
    """Make the Euclidean-normalised counts of a run's source list, with their corrections.

    False rows are subtracted. What is left is corrected for the area at each noise level, for
    sources that are missed because they are faint, wide or blended, and for those that noise and
    flux bias move between bins. The errors leave out clustering and the flux scale. Each lobe of a
    double is counted if it has a row of its own.

    Parameters
    ----------
    completeness : Completeness
        From `measure_completeness`.
    reliability : Reliability
        From `measure_reliability`, on the same run.
    settings : CountSettings, optional

    Returns
    -------
    astropy.table.QTable
        One row for each bin of flux. ``Counts`` is S^2.5 dN/dS in Jy^1.5/sr. Use the rows whose
        ``Completeness`` is above 0.5: the others depend on sources that were not seen.

    Examples
    --------
    >>> completeness = hf.measure_completeness(findings, hf.InjectionSettings(injections=500))
    >>> counts = hf.count_sources(completeness, hf.measure_reliability(findings))
    >>> int(counts["Rows"].sum())
    4
    """
    settings = or_default(settings, CountSettings)
    area = completeness.area
    real_jy = reliability.real.flux
    edges = flux_edges(real_jy[real_jy > 0], settings.count_bin_dex)
    low = edges[:-1]
    high = edges[1:]
    rows = np.histogram(real_jy, edges)[0]
    false = np.histogram(reliability.inverted.flux, edges)[0]
    corrections = _corrections(completeness, reliability, edges)

    true_rows = np.maximum(rows - false, 0)
    fewest, most = poisson_conf_interval(rows, "frequentist-confidence")
    other_variance = false + (true_rows * corrections.log_error) ** 2
    number = corrections.factor * true_rows
    error_low = corrections.factor * np.sqrt((rows - fewest) ** 2 + other_variance)
    error_high = corrections.factor * np.sqrt((most - rows) ** 2 + other_variance)

    centres = np.sqrt(low * high)
    to_euclidean = centres**2.5 / (high - low) / area.total_sr
    visible_deg2 = area.below(centres / completeness.thresh_pix) * _SQUARE_DEG_PER_SR

    def euclidean(name: str, sources: Floats, description: str) -> QTable:
        return column(name, to_euclidean * sources, _EUCLIDEAN_UNIT, description)

    return QTable(
        [
            *flux_columns(low, high, "Total flux"),
            column("Rows", rows, "", "Rows of the source list"),
            column("Inverted_rows", false, "", "Rows from the inverted image"),
            column("Visible_area", visible_deg2, "deg2", "Where Flux > thresh_pix * rms"),
            column("Completeness", corrections.found_share, "", "Share found, of all sizes"),
            column("Correction", corrections.factor, "", "Sources per real row; includes the area"),
            column("E_Correction", corrections.factor * corrections.log_error, "", "Its error"),
            column("Sources", number, "", "Correction * (Rows - Inverted_rows)"),
            euclidean("Raw_counts", rows, "S^2.5 dN/dS of Rows, over the whole area"),
            euclidean("Counts", number, "S^2.5 dN/dS of Sources, over the whole area"),
            euclidean("Elow_Counts", np.minimum(error_low, number), "Its 1-sigma error downwards"),
            euclidean("Ehigh_Counts", error_high, "Its 1-sigma error upwards"),
        ]
    )


def _corrections(
    completeness: Completeness, reliability: Reliability, edges: Floats
) -> _Corrections:
    """Return the sources in each bin over the rows in it, for the fitted population."""
    fit = PopulationFit(completeness, reliability.real, reliability.inverted)
    area_sr = completeness.area.total_sr
    # No source is injected as bright as the last bins, and none that bright needs a correction.
    is_tested = edges[1:] <= fit.brightest_jy
    tested_edges = edges[: is_tested.sum() + 1]

    def factors(parameters: Floats, weights: Floats) -> Floats:
        rows = np.histogram(fit.measured_jy, tested_edges, weights=weights)[0]
        sources = area_sr * fit.model.totals(parameters, tested_edges)
        return sources / np.where(rows > 0, rows, np.nan)

    def with_bright_bins(values: Floats, bright_value: float) -> Floats:
        return np.concatenate([values, np.full(np.sum(~is_tested), bright_value)])

    parameters, weights = fit.best()
    rng = np.random.default_rng(0)
    others = [factors(*fit.resampled(parameters, rng)) for _ in range(_RESAMPLINGS)]
    found = np.histogram(fit.injections.flux, tested_edges, weights=weights)[0]
    found_share = found / (area_sr * fit.model.totals(parameters, tested_edges))
    return _Corrections(
        factor=with_bright_bins(factors(parameters, weights), 1.0),
        log_error=with_bright_bins(np.std(np.log(others), axis=0, ddof=1), 0.0),
        found_share=with_bright_bins(np.minimum(found_share, 1), 1.0),
    )
