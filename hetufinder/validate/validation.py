"""All the checks of one run, as one value."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import QTable, Table

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Values, from_options, parse_all
from hetufinder.pipeline.findings import Findings
from hetufinder.pipeline.settings import Settings
from hetufinder.sky.image import RadioImage
from hetufinder.validate.completeness import Completeness, measure_completeness
from hetufinder.validate.counts import count_sources
from hetufinder.validate.reference import CrossCheck, Reference, cross_check, read_reference
from hetufinder.validate.reliability import Reliability, measure_reliability
from hetufinder.validate.rounds import Progress
from hetufinder.validate.search import check_can_validate
from hetufinder.validate.settings import (
    VALIDATION_OPTIONS,
    CountSettings,
    InjectionSettings,
    ReferenceSettings,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Validation:
    """All that `validate_catalogue` measured.

    Attributes
    ----------
    findings : Findings
    completeness : Completeness
        From `measure_completeness`.
    reliability : Reliability
        From `measure_reliability`.
    counts : astropy.table.QTable
        From `count_sources`.
    cross_check : CrossCheck or None
        From `compare_with_reference`, if there was a reference.
    """

    findings: Findings
    completeness: Completeness
    reliability: Reliability
    counts: QTable
    cross_check: CrossCheck | None

    @property
    def warnings(self) -> list[str]:
        """Figures that could not be measured, or cannot be trusted."""
        warnings = []
        if math.isnan(self.completeness.flux_90):
            warnings.append("At no flux are 90% of the injected points found.")
        return warnings + (self.cross_check.warnings if self.cross_check else [])

    @property
    def figures(self) -> dict[str, float | None]:
        """The headline figures by name, as docs/validation.md lists them; None if not known."""
        area = self.completeness.area
        least_false, most_false = self.reliability.false_fraction_interval
        figures = {
            "sources": len(self.reliability.real),
            "area_deg2": math.degrees(1) ** 2 * area.total_sr,
            "median_rms": float(np.median(area.rms)),
            "injections": len(self.completeness.injections),
            "flux_50": self.completeness.flux_50,
            "flux_90": self.completeness.flux_90,
            "inverted_sources": len(self.reliability.inverted),
            "false_fraction": self.reliability.false_fraction,
            "false_fraction_low": least_false,
            "false_fraction_high": most_false,
        }
        check = self.cross_check
        if check:
            figures |= {
                "match_candidates": check.candidates,
                "matches": len(check.table),
                "chance_fraction": check.chance_fraction,
                "ra_offset_arcsec": check.ra_offset_arcsec.value,
                "ra_offset_error_arcsec": check.ra_offset_arcsec.error,
                "ra_scatter_arcsec": check.ra_offset_arcsec.scatter,
                "dec_offset_arcsec": check.dec_offset_arcsec.value,
                "dec_offset_error_arcsec": check.dec_offset_arcsec.error,
                "dec_scatter_arcsec": check.dec_offset_arcsec.scatter,
                "flux_scale": check.flux_scale.value,
                "flux_scale_error": check.flux_scale.error,
                "flux_scale_scatter": check.flux_scale.scatter,
            }
        return {name: None if math.isnan(value) else value for name, value in figures.items()}

    def summary_lines(self) -> list[str]:
        """Return the headline figures and the warnings, in words."""
        completeness = self.completeness
        reliability = self.reliability
        lines = [
            f"{len(completeness.injections)} sources injected: half of the points are found at "
            f"{completeness.flux_50:.3g} Jy, and 90% at {completeness.flux_90:.3g} Jy",
            f"{len(reliability.inverted)} sources in the inverted image: about that many of the "
            f"{len(reliability.real)} are false",
        ]
        check = self.cross_check
        if check and not math.isnan(check.flux_scale.value):
            lines.append(
                f"{len(check.table)} matches: image minus reference is "
                f"{check.ra_offset_arcsec.value:+.3g} arcsec in RA and "
                f"{check.dec_offset_arcsec.value:+.3g} in Dec, and the flux scale is "
                f"{check.flux_scale.value:.3f}"
            )
        return lines + [f"Warning: {warning}" for warning in self.warnings]

    def __repr__(self) -> str:
        injected = len(self.completeness.injections)
        return f"<Validation of {self.findings.image.name}: {injected} sources injected>"


@dataclass(frozen=True)
class Checks:
    """The checks that are to be made of a run, with every mistake in their options refused."""

    injection: InjectionSettings
    counts: CountSettings
    reference: Reference | None

    @classmethod
    def prepare(
        cls,
        image: RadioImage,
        settings: Settings,
        reference: Table | str | Path | None,
        values: Values,
    ) -> Checks:
        """Return the checks that the options ``values`` ask for. The image is not searched."""
        check_can_validate(image, settings)
        counts = from_options(CountSettings, values)
        counts.check_network(settings.network.hetu_do)
        matching = from_options(ReferenceSettings, values)
        if reference is None and matching != ReferenceSettings():
            raise InputError(f"{matching!r} has no effect without a reference. Give reference=.")
        listed = None if reference is None else read_reference(reference, image, matching)
        return cls(from_options(InjectionSettings, values), counts, listed)

    def run(
        self, findings: Findings, scheduler: str | None, progress: Progress | None
    ) -> Validation:
        completeness = measure_completeness(
            findings, self.injection, scheduler=scheduler, progress=progress
        )
        reliability = measure_reliability(findings)
        counts = count_sources(findings, completeness, reliability, self.counts)
        check = cross_check(findings, self.reference) if self.reference else None
        validation = Validation(findings, completeness, reliability, counts, check)
        for warning in validation.warnings:
            _log.warning("%s: %s", findings.image.name, warning)
        return validation


def validate_catalogue(
    findings: Findings,
    reference: Table | str | Path | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Validation:
    """Measure the completeness, reliability and counts of a run, and compare it with a reference.

    Nothing is printed or written. docs/validation.md gives the methods and their limits.

    Parameters
    ----------
    findings : Findings
        From `find_sources` or `find_in_tiles`. The searches are repeated with its settings.
    reference : astropy.table.Table or path, optional
        Positions and total fluxes, in any table that the task associate reads.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then search for the injected sources.
    progress : callable, optional
        It is called with how many of the injected sources are done, and how many there are.
    **options
        Fields of `InjectionSettings`, `CountSettings` and `ReferenceSettings`.

    Returns
    -------
    Validation
        Its ``figures`` has ``flux_50`` and ``flux_90`` in Jy, ``false_fraction`` and the others.

    Examples
    --------
    >>> validation = hf.validate_catalogue(findings, injections=500)
    >>> round(validation.figures["flux_50"], 4), validation.figures["false_fraction"]
    (0.0005, 0.0)
    """
    if not isinstance(findings, Findings):
        raise InputError("validate_catalogue takes what find_sources returns.")
    values = parse_all(options, VALIDATION_OPTIONS)
    checks = Checks.prepare(findings.image, findings.settings, reference, values)
    return checks.run(findings, scheduler, progress)
