"""Source counts, corrected for false rows and for all that the injections show."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from astropy.stats import poisson_conf_interval
from astropy.table import Column, QTable

from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.core.fields import or_default
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.classes import CLASSES, COMPACT
from hetufinder.validate.completeness import Completeness
from hetufinder.validate.population import PopulationFit
from hetufinder.validate.reliability import Reliability
from hetufinder.validate.search import SourceRows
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
    findings: Findings,
    completeness: Completeness,
    reliability: Reliability,
    settings: CountSettings | None = None,
) -> QTable:
    """Make the Euclidean-normalised counts of a run's sources, with their corrections.

    False rows are subtracted. What is left is corrected for the area at each noise level, for
    sources that are missed because they are faint, wide or blended, and for those that noise and
    flux bias move between bins. The errors leave out clustering and the flux scale.

    Parameters
    ----------
    findings : Findings
        The rows of its source list are counted. Those of one radio galaxy are added up first.
    completeness : Completeness
        From `measure_completeness`, on this run.
    reliability : Reliability
        From `measure_reliability`, on this run.
    settings : CountSettings, optional

    Returns
    -------
    astropy.table.QTable
        One row for each bin of flux. ``Counts`` is S^2.5 dN/dS in Jy^1.5/sr. Use the rows whose
        ``Completeness`` is above 0.5: the others depend on sources that were not seen.

    Examples
    --------
    >>> completeness = hf.measure_completeness(findings, hf.InjectionSettings(injections=500))
    >>> counts = hf.count_sources(findings, completeness, hf.measure_reliability(findings))
    >>> int(counts["Rows"].sum())
    4
    """
    settings = or_default(settings, CountSettings)
    settings.check_network(findings.settings.network.hetu_do)
    real = SourceRows.of(findings.grouped)
    if not np.array_equal(real.flux, reliability.real.flux):
        raise InputError("The reliability is that of another run. Measure it on these findings.")
    if settings.join_galaxies is not False:
        real = _with_galaxies_joined(real, findings.measurement.physical)
    area = completeness.area
    edges = flux_edges(real.flux[real.flux > 0], settings.count_bin_dex)
    low = edges[:-1]
    high = edges[1:]
    rows = np.histogram(real.flux, edges)[0]
    false = np.histogram(reliability.inverted.flux, edges)[0]
    fit = PopulationFit(completeness, real, reliability.inverted)
    corrections = _corrections(fit, area.total_sr, edges)

    true_rows = np.maximum(rows - false, 0)
    fewest, most = poisson_conf_interval(rows, "frequentist-confidence")
    other_variance = false + (true_rows * corrections.log_error) ** 2
    number = corrections.factor * true_rows
    error_low = corrections.factor * np.sqrt((rows - fewest) ** 2 + other_variance)
    error_high = corrections.factor * np.sqrt((most - rows) ** 2 + other_variance)

    centres = np.sqrt(low * high)
    to_euclidean = centres**2.5 / (high - low) / area.total_sr
    visible_deg2 = area.below(centres / completeness.thresh_pix) * _SQUARE_DEG_PER_SR

    def euclidean(name: str, sources: Floats, description: str) -> Column:
        return column(name, to_euclidean * sources, _EUCLIDEAN_UNIT, description)

    return QTable(
        [
            *flux_columns(low, high, "Total flux"),
            column("Rows", rows, "", "Rows of the source list; a joined galaxy is one"),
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


def _with_galaxies_joined(rows: SourceRows, physical: PhysicalSources) -> SourceRows:
    """Return the rows with those of each radio galaxy as one: its brightest, with all the flux."""
    galaxy_labels = [label for label in CLASSES if label != CLASSES[COMPACT]]
    is_in_galaxy = np.isin(physical.label, galaxy_labels)[physical.of_source]
    group = np.where(is_in_galaxy, physical.of_source, len(physical) + np.arange(len(rows)))
    by_peak = np.argsort(-rows.peak, kind="stable")
    groups, first = np.unique(group[by_peak], return_index=True)
    flux = np.bincount(group, rows.flux)[groups].astype(float)
    return replace(rows[by_peak[first]], flux=flux)


def _corrections(fit: PopulationFit, area_sr: float, edges: Floats) -> _Corrections:
    """Return the sources in each bin over the rows in it, for the fitted population."""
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
    # A resampling may leave a bin without rows. The bin's error then comes from the other ones.
    log_error = np.ma.masked_invalid(np.log(others)).std(axis=0, ddof=1).filled(np.nan)
    found = np.histogram(fit.injections.flux, tested_edges, weights=weights)[0]
    found_share = found / (area_sr * fit.model.totals(parameters, tested_edges))
    return _Corrections(
        factor=with_bright_bins(factors(parameters, weights), 1.0),
        log_error=with_bright_bins(log_error, 0.0),
        found_share=with_bright_bins(np.minimum(found_share, 1), 1.0),
    )
