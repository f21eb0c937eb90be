"""The report of one image."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Floats
from hetufinder.output.report import quality, sources
from hetufinder.output.report.charts import flux_charts, inverted_chart
from hetufinder.output.report.page import (
    Column,
    ColumnKind,
    Data,
    Fact,
    FluxUnit,
    as_list,
    as_text,
    counted,
    decimals_for,
    flux_text,
    table_data,
    write_page,
)
from hetufinder.output.report.pictures import SIGMA_OF_LEVEL, cutout_data, map_data
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.image import RadioImage

_LARGE_RESIDUAL_SIGMA = 5


class Plot(NamedTuple):
    title: str
    caption: str
    svg: str


class ValidationSection(NamedTuple):
    """What the task validate adds to the page. Its count of false sources is the only one shown."""

    false_sources: Fact
    facts: Sequence[Fact]
    plots: Sequence[Plot]
    warnings: Sequence[str]


def write_image_report(
    path: Path, findings: Findings, validation: ValidationSection | None = None
) -> None:
    image = findings.image
    hetu = catalogue_columns(findings.measurement, "hetu")
    unit = FluxUnit.suiting(hetu["int_flux"])
    residual = findings.plane_values("gaus_resid")
    charts = flux_charts(hetu, unit)
    if validation:
        false_sources = validation.false_sources
    else:
        false_sources, inverted_charts = _false_detections(findings)
        charts += inverted_charts
    facts = [
        _count_fact(findings),
        *_brightness_facts(findings, hetu, residual),
        false_sources,
    ]
    data = display_data(image, unit) | _review_data(findings, hetu, residual, unit)
    write_page(
        path,
        "image.html",
        data | {"charts": charts, "map": map_data(findings, residual)},
        findings.settings.changed_values(),
        title=image.name,
        subtitle=image.describe().removeprefix(f"{image.name}: "),
        facts=facts,
        warnings=[*findings.warnings, *(validation.warnings if validation else ())],
        notes=[*image.origin.notes, *([f"PSF {findings.psf.origin}"] if findings.psf else [])],
        validation=validation,
        labels=sources.LABEL_MEANINGS,
        flags=sources.FLAG_MEANINGS,
    )


def display_data(image: RadioImage, unit: FluxUnit) -> Data:
    """Return what the page needs to draw any picture of this image, and to write its numbers."""
    return {
        "unit": None if image.is_picture else unit._asdict(),
        "isTopDown": image.is_picture,  # a picture's first row is its top
        "decimals": decimals_for(image.geometry.beam.minor_deg),
        "sigmaOfLevel": as_list(SIGMA_OF_LEVEL),
    }


def _review_data(findings: Findings, hetu: Columns, residual: Floats, unit: FluxUnit) -> Data:
    """Return the table of sources, with their cutouts, parts and links."""
    measurement = findings.measurement
    physical = measurement.physical
    masks = physical.masks
    noise = physical.components.noise
    links = sources.listed_links(catalogue_columns(measurement, "links"))
    left_over = np.abs(masks.values(residual) - masks.values(findings.background.mean))
    residual_sigma = masks.reduce(np.fmax, left_over) / noise.rms
    x, y = physical.xy.T
    pixel_kind: ColumnKind = "hidden" if findings.image.geometry.wcs else "number"
    columns = [
        *sources.source_columns(hetu, physical.components.peak / noise.rms, unit),
        Column("residual", "Residual", residual_sigma, "sigma", "Largest within the outline"),
        *sources.position_columns(hetu["ra"], hetu["dec"]),
        Column("x", "x", x, "px", kind=pixel_kind),
        Column("y", "y", y, "px", kind=pixel_kind),
        Column("width", "Width", masks.sides.max(axis=1), "px", kind="hidden"),
    ]
    selections = [
        sources.selection("Doubtful joins", sources.with_doubtful_links(links, hetu["Hetu_id"])),
        sources.selection(
            f"Residual over {_LARGE_RESIDUAL_SIGMA} sigma", residual_sigma > _LARGE_RESIDUAL_SIGMA
        ),
        *sources.source_selections(hetu),
    ]
    cutouts = cutout_data(
        findings.image.geometry,
        [findings.image.pixels, residual],
        sources.boxes_with_partners(masks.boxes, links),
        noise,
        findings.plane_values("source_mask"),
        hetu["Hetu_id"],
    )
    return {
        "table": table_data(columns),
        "sortBy": "snr" if findings.image.is_picture else "flux",
        "selections": selections,
        "flags": sources.FLAG_MEANINGS,
        "labels": sources.LABEL_MEANINGS,
        "cutouts": cutouts,
        "isFitted": as_list(physical.has_gaussian_fit.astype(int)),
        "parts": sources.part_data(measurement, unit),
        "links": sources.link_data(links),
        "hasDecisions": "hetu_links" in findings.settings.changed_values(),
    }


def _count_fact(findings: Findings) -> Fact:
    found = findings.measurement
    made_of = (
        f"From {counted(len(found.islands.pixels), 'island')}, "
        f"with {counted(len(found.gaussians), 'Gaussian')}."
    )
    labels = f"{found.physical.count_labels()}. " if len(found.physical) else ""
    return Fact("Sources", f"{len(found.physical):,}", labels + made_of)


def _brightness_facts(findings: Findings, hetu: Columns, residual: Floats) -> list[Fact]:
    """Return the total flux, the noise and the residual. A picture has only the last."""
    left = quality.residual_figures(findings, residual)
    peak_sigma = f"{as_text(left.peak_sigma, 3)} sigma"
    if findings.image.is_picture:
        return [Fact("Residual rms", f"{left.rms_sigma:.2f} sigma", f"Its peak is {peak_sigma}.")]
    residual_detail = (
        f"{left.rms_sigma:.2f} times the local noise, where 1 is ideal. Its peak is "
        f"{flux_text(left.peak)}/beam, or {peak_sigma}."
    )
    return [
        _flux_fact(np.nansum(hetu["int_flux"]), findings.measurement.gaussians.flux.sum()),
        _noise_fact(findings),
        Fact("Residual rms", f"{flux_text(left.rms)}/beam", residual_detail),
    ]


def _flux_fact(total_jy: float, gaussians_jy: float) -> Fact:
    unit = FluxUnit.suiting(total_jy)
    residual_jy = round(total_jy - gaussians_jy, 12)
    detail = f"The sum of the table: {unit.flux(gaussians_jy)} in Gaussians"
    if residual_jy:
        sign = "plus" if residual_jy > 0 else "less"
        detail += f", {sign} {flux_text(abs(residual_jy))} of residual in extended sources"
    return Fact("Total flux", unit.flux(total_jy), f"{detail}.")


def _noise_fact(findings: Findings) -> Fact:
    rms = findings.background.typical_rms
    unit = FluxUnit.suiting(rms)
    low, high = quality.rms_range(findings)
    detail = "The rms is constant over the image."
    if high > low:
        ends = f"{as_text(unit.per_jy * low, 3)} to {as_text(unit.per_jy * high, 3)}"
        detail = f"The median of the rms map, which runs from {ends}."
    return Fact("Noise", f"{unit.flux(rms)}/beam", detail)


def _false_detections(findings: Findings) -> tuple[Fact, list[Data]]:
    """Return the number of false islands, and its chart if it can be estimated."""
    obstacle = quality.why_no_inverted_search(findings)
    if obstacle:
        return Fact("False islands", "not known", obstacle), []
    search = quality.search_inverted(findings)
    real = len(search.real_sigma)
    inverted = len(search.inverted_sigma)
    fact = Fact(
        "False islands",
        f"about {min(inverted, real):,} of {real:,}",
        f"The negative image has {counted(inverted, 'island')} above "
        f"{findings.thresh_pix:.3g} sigma. The task validate measures this more closely.",
    )
    return fact, [inverted_chart("Islands", search.real_sigma, search.inverted_sigma)]
