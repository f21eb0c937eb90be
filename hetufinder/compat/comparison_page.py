"""The report of the task compare, which leads with the largest disagreements."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from hetufinder.compat import comparison_regions as verdicts
from hetufinder.compat.comparison import Comparison
from hetufinder.compat.comparison_regions import VERDICTS, FinderRun, Share
from hetufinder.output.report.charts import Axis, scatter_chart
from hetufinder.output.report.image import display_data
from hetufinder.output.report.page import (
    Column,
    Data,
    Fact,
    FluxUnit,
    as_list,
    as_text,
    counted,
    table_data,
    write_page,
)
from hetufinder.output.report.pictures import cutout_data
from hetufinder.output.report.sources import position_columns, selection

_COLOURS = {
    verdicts.FLUX_DIFFERS: "#ff5050",
    verdicts.ONLY_OURS: "#ffb000",
    verdicts.ONLY_THEIRS: "#ff50d0",
    verdicts.SPLIT: "#00d0ff",
    verdicts.AGREE: "#50e050",
}


def write_comparison_report(path: Path, comparison: Comparison) -> None:
    findings = comparison.findings
    image = findings.image
    regions = comparison.regions
    unit = FluxUnit.suiting(np.maximum(regions.ours.flux_jy, regions.theirs.flux_jy))
    planes = [image.pixels]
    finders = []
    for name, run, share in (
        ("hetufinder", comparison.our_run, regions.ours),
        ("PyBDSF", comparison.their_run, regions.theirs),
    ):
        finder = {"name": name, "key": name.lower(), "sources": _source_data(run, share, unit)}
        finders.append(finder | {"modelPlane": len(planes), "residualPlane": len(planes) + 1})
        # A cutout is shown above its background, so the model is put on that too.
        planes += [image.pixels - run.residual + findings.background.mean, run.residual]
    pixels = regions.pixels
    ids = np.arange(1, len(pixels) + 1)
    owners = pixels.labels(first=1)
    data = display_data(image, unit) | {
        "colours": _COLOURS,
        "table": table_data(_columns(comparison, unit)),
        "selections": [selection(verdict, regions.verdict == verdict) for verdict in VERDICTS],
        "finders": finders,
        "cutouts": cutout_data(image.geometry, planes, pixels.boxes, regions.noise, owners, ids),
        "charts": _charts(comparison),
    }
    write_page(
        path,
        "comparison.html",
        data,
        findings.settings.changed_values(),
        title=f"{image.name}: hetufinder and PyBDSF",
        subtitle=image.describe().removeprefix(f"{image.name}: "),
        facts=_facts(comparison),
        warnings=findings.warnings,
        notes=list(image.origin.notes),
        verdicts=VERDICTS,
    )


def _source_data(run: FinderRun, share: Share, unit: FluxUnit) -> Data:
    return {
        "row": as_list(share.region),
        "id": as_list(run.sources["Source_id"]),
        "x": as_list(run.xy[:, 0], 7),
        "y": as_list(run.xy[:, 1], 7),
        "ra": as_list(run.sources["RA"], 13),
        "dec": as_list(run.sources["DEC"], 13),
        "flux": as_list(unit.per_jy * np.asarray(run.sources["Total_flux"])),
    }


def _columns(comparison: Comparison, unit: FluxUnit) -> list[Column]:
    regions = comparison.regions
    counts = zip(regions.ours.sources, regions.theirs.sources, strict=True)
    both_counts = np.array([f"{ours} : {theirs}" for ours, theirs in counts])
    difference = unit.per_jy * regions.difference_jy
    return [
        Column("id", "Region", np.arange(1, len(difference) + 1), kind="integer"),
        Column("label", "Verdict", regions.verdict, kind="label"),
        Column("hetufinder", "hetufinder", unit.per_jy * regions.ours.flux_jy, unit.name),
        Column("pybdsf", "PyBDSF", unit.per_jy * regions.theirs.flux_jy, unit.name),
        Column("difference", "Difference", difference, unit.name, "hetufinder minus PyBDSF"),
        Column("sources", "Sources", both_counts, help="hetufinder : PyBDSF", kind="text"),
        Column("snr", "S/N", regions.peak_sigma, help="Peak over the local rms"),
        *position_columns(*comparison.findings.image.geometry.to_sky(*regions.xy.T)),
    ]


def _facts(comparison: Comparison) -> list[Fact]:
    regions = comparison.regions
    figures = comparison.figures()
    tally = ", ".join(f"{np.sum(regions.verdict == verdict)} {verdict}" for verdict in VERDICTS)
    matches = "No source matches."
    if figures["matched"]:
        matches = (
            f"{figures['matched']:,} match within half a beam, with a median flux ratio of "
            f"{figures['median_flux_ratio']:.3f}."
        )
    unit = FluxUnit.suiting(regions.ours.flux_jy.sum())
    our_flux = as_text(unit.per_jy * regions.ours.flux_jy.sum())
    their_flux = unit.flux(regions.theirs.flux_jy.sum())
    seconds = f"{comparison.our_run.seconds:.1f} : {comparison.their_run.seconds:.1f} s"
    both = "hetufinder : PyBDSF."
    return [
        Fact(
            "Disagreements",
            f"{regions.disagree.sum():,} of {counted(len(regions.verdict), 'region')}",
            f"{tally}.",
        ),
        Fact(
            "Sources", f"{len(comparison.ours):,} : {len(comparison.theirs):,}", f"{both} {matches}"
        ),
        Fact("Total flux", f"{our_flux} : {their_flux}", f"{both} The sums of the source lists."),
        Fact("Time", seconds, both),
    ]


def _charts(comparison: Comparison) -> list[Data]:
    if not np.any(comparison.match >= 0):
        return []
    regions = comparison.regions
    their_flux_jy = np.where(regions.theirs.flux_jy > 0, regions.theirs.flux_jy, np.nan)
    east, north = comparison.offsets_arcsec
    return [
        scatter_chart(
            "Flux",
            "Each region in which both finders have a source.",
            Axis("Peak / rms", regions.peak_sigma, is_log=True),
            Axis("hetufinder / PyBDSF", regions.ours.flux_jy / their_flux_jy, is_log=True, guide=1),
        ),
        scatter_chart(
            "Position",
            "hetufinder minus PyBDSF, for the sources that match.",
            Axis("East (arcsec)", east, guide=0, is_reversed=True),
            Axis("North (arcsec)", north, guide=0),
            of_rows=False,
        ),
    ]
