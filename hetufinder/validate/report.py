"""A validation's figures and plots, on the page of the run's report."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from astropy.table import Table
from matplotlib.figure import Figure

from hetufinder.output.report.image import Plot, ValidationSection, write_image_report
from hetufinder.output.report.page import Fact, as_text, counted, flux_text
from hetufinder.plot import validation as plots
from hetufinder.validate.reference import CrossCheck
from hetufinder.validate.validation import Validation

_PLOT_INCHES = (3.3, 2.7)  # at which the labels are about as large as the page's text
_PLOT_DPI = 150  # of crowded points, which are kept as an image
_TEXTS: dict[Callable, tuple[str, str]] = {
    plots.plot_completeness: ("Completeness", "The share of the injected sources that are found."),
    plots.plot_flux_bias: ("Flux bias", "Of the injected sources. The band holds 68% of points."),
    plots.plot_reliability: ("Reliability", "The share of the source list's rows that are real."),
    plots.plot_counts: ("Source counts", "Corrected for missed and false sources, and for bias."),
    plots.plot_offsets: ("Positions", "Of the sources that match the reference."),
    plots.plot_flux_ratios: ("Flux scale", "At the image's frequency."),
}


def write_validation_report(path: Path, validation: Validation) -> None:
    tables = {
        "completeness": validation.completeness.table,
        "reliability": validation.reliability.table,
        "counts": validation.counts,
    }
    facts = _completeness_facts(validation)
    if validation.cross_check:
        tables["matches"] = validation.cross_check.table
        facts += _reference_facts(validation.cross_check)
    drawn = [plot for name, table in tables.items() for plot in _plots(name, table)]
    section = ValidationSection(_false_fact(validation), facts, drawn, validation.warnings)
    write_image_report(path, validation.findings, section)


def _plots(name: str, table: Table) -> Iterator[Plot]:
    for draw in plots.PLOTS_OF_TABLE[name]:
        figure = Figure(_PLOT_INCHES, layout="constrained")
        draw(figure.subplots(), table)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", dpi=_PLOT_DPI)
        yield Plot(*_TEXTS[draw], svg.getvalue())


def _false_fact(validation: Validation) -> Fact:
    reliability = validation.reliability
    real = len(reliability.real)
    inverted = len(reliability.inverted)
    detail = f"The inverted image gives {counted(inverted, 'row')} of the source list."
    if real:
        low, high = reliability.false_fraction_interval
        detail += f" The 68% interval of the false share is {low:.1%} to {high:.1%}."
    return Fact("False rows of srl", f"about {min(inverted, real):,} of {real:,}", detail)


def _completeness_facts(validation: Validation) -> list[Fact]:
    completeness = validation.completeness
    injected = f"From {counted(len(completeness.injections), 'injected source')}."
    return [
        Fact(
            f"{share} of points are found at",
            "no flux" if math.isnan(flux_jy) else flux_text(flux_jy),
            injected,
        )
        for share, flux_jy in (("50%", completeness.flux_50), ("90%", completeness.flux_90))
    ]


def _with_error(value: float, error: float) -> str:
    """Return a value and its error, both to the second digit of the error."""
    decimals = max(1 - math.floor(math.log10(error)), 0) if error > 0 else 3
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


def _reference_facts(check: CrossCheck) -> list[Fact]:
    matches = f"{len(check.table):,} of {check.candidates:,} sources match the reference."
    if math.isnan(check.flux_scale.value):
        return [Fact("Reference", "too few matches", matches)]
    facts = [
        Fact(
            f"Offset in {axis}",
            f"{_with_error(offset.value, offset.error)} arcsec",
            f"Image minus reference. Single sources scatter by {as_text(offset.scatter, 2)}.",
        )
        for axis, offset in (("RA", check.ra_offset_arcsec), ("Dec", check.dec_offset_arcsec))
    ]
    scale = _with_error(check.flux_scale.value, check.flux_scale.error)
    return [*facts, Fact("Flux scale", scale, f"Image over reference. {matches}")]
