"""The report of a batch: what failed, a link to each image's report, and the merged sources."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.core.arrays import Floats
from hetufinder.core.fields import Values
from hetufinder.output.report import quality, sources
from hetufinder.output.report.charts import Axis, flux_charts, inverted_chart, scatter_chart
from hetufinder.output.report.page import (
    Column,
    Data,
    Fact,
    FluxUnit,
    as_list,
    counted,
    decimals_for,
    flux_text,
    table_data,
    write_page,
)
from hetufinder.output.report.pictures import SIGMA_OF_LEVEL, cutout_data, joined_cutouts
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.classes import CLASSES, COMPACT, UNCLASSIFIED
from hetufinder.sky.geometry import unit_vectors

_GALLERY_SIZE = 24


class ImageDigest(NamedTuple):
    """What a batch's report needs of one image beyond its catalogue. It can be stored as JSON."""

    rms: float | None  # the median, in Jy/beam; None for a picture
    residual_sigma: float  # the residual's rms, in units of the rms map
    beam_deg: float | None
    warnings: list[str]
    # J2000 RA and Dec in degrees, and sigma, of each negative island; None if they tell nothing.
    negative_peaks: list[list[float | None]] | None
    galaxies: dict[str, Data]  # the cutouts of the brightest extended sources, by Hetu_id

    @classmethod
    def of(cls, findings: Findings) -> ImageDigest:
        geometry = findings.image.geometry.in_j2000()
        negative_peaks = None
        if not quality.why_no_inverted_search(findings):
            search = quality.search_inverted(findings)
            peaks = np.column_stack(
                [*geometry.to_sky(*search.inverted_xy.T), search.inverted_sigma]
            )
            negative_peaks = [as_list(peak, 13) for peak in peaks]
        residual = quality.residual_figures(findings, findings.plane_values("gaus_resid"))
        return cls(
            rms=None if findings.image.is_picture else findings.background.typical_rms,
            residual_sigma=residual.rms_sigma,
            beam_deg=geometry.beam.major_deg if geometry.wcs else None,
            warnings=findings.warnings,
            negative_peaks=negative_peaks,
            galaxies=_galaxy_cutouts(findings),
        )


def _galaxy_cutouts(findings: Findings) -> dict[str, Data]:
    physical = findings.measurement.physical
    image = findings.image
    extended = np.flatnonzero(~np.isin(physical.label, [CLASSES[COMPACT], UNCLASSIFIED]))
    owners = findings.plane_values("source_mask")
    cutouts = {}
    for row in extended[np.argsort(-physical.components.flux[extended])][:_GALLERY_SIZE]:
        rows = np.array([row])
        place = physical.masks.boxes[rows], physical.components.noise[rows]
        cutouts[str(row + 1)] = cutout_data(
            image.geometry, [image.pixels], *place, owners, rows + 1
        )
    return cutouts


class FinishedImage(NamedTuple):
    name: str
    report: Path  # relative to the batch's report
    sources: int
    seconds: float
    digest: ImageDigest


def write_batch_report(
    path: Path,
    failures: dict[str, str],
    images: Sequence[FinishedImage],
    hetu: Columns | None,
    changed: Values,
) -> None:
    """Write the report. ``failures`` has the cause by image, and ``hetu`` is None if all failed."""
    total = len(failures) + len(images)
    facts = [Fact("Images", f"{total:,}", f"{len(images):,} done, {len(failures):,} failed.")]
    data: Data = {}
    if hetu is not None:
        unit = FluxUnit.suiting(hetu["int_flux"])
        snr = hetu["peak_flux"] / hetu["local_rms"]
        charts = [*_sky_charts(hetu), *flux_charts(hetu, unit)]
        facts += _source_facts(images, hetu)
        negative_sigma = _distinct_negative_peaks([image.digest for image in images])
        if negative_sigma is not None:
            facts.append(_false_fact(len(negative_sigma), len(hetu)))
            charts.append(inverted_chart("Sources", snr, negative_sigma))
        data = _tables(images, hetu, snr, unit) | _gallery(images, hetu) | {"charts": charts}
    write_page(
        path,
        "batch.html",
        data,
        changed,
        title="Batch",
        subtitle=f"{counted(total, 'image')}, {len(failures):,} failed",
        facts=facts,
        failures=failures,
        has_sources=hetu is not None,
        has_gallery="gallery" in data,
        warnings=[],
        notes=[],
        labels=sources.LABEL_MEANINGS,
        flags=sources.FLAG_MEANINGS,
    )


def _source_facts(images: Sequence[FinishedImage], hetu: Columns) -> list[Fact]:
    counts = Counter(hetu["label"].tolist())
    labels = ", ".join(f"{counts[one]} {one}" for one in sources.LABEL_MEANINGS if counts[one])
    repeats = sum(image.sources for image in images) - len(hetu)
    detail = f"{labels or 'None'}. Each is counted once"
    detail += f", without {counted(repeats, 'repeat')} where images overlap." if repeats else "."
    facts = [Fact("Sources", f"{len(hetu):,}", detail)]
    if np.isfinite(hetu["int_flux"]).any():
        total = flux_text(np.nansum(hetu["int_flux"]))
        facts.append(Fact("Total flux", total, "The sum of the table of sources."))
    return facts


def _false_fact(negative: int, count: int) -> Fact:
    return Fact(
        "False sources",
        f"about {min(negative, count):,} of {count:,}",
        f"The negative images have {counted(negative, 'island')}, each counted once.",
    )


def _distinct_negative_peaks(digests: Sequence[ImageDigest]) -> Floats | None:
    """Return the sigma of the negative peaks, but for those that an earlier image has too.

    It is None unless every image could be searched, and placed on the sky.
    """
    from scipy.spatial import KDTree

    if any(one.negative_peaks is None or one.beam_deg is None for one in digests):
        return None
    peaks = [np.array(one.negative_peaks, float).reshape(-1, 3) for one in digests]
    image = np.repeat(np.arange(len(digests)), [len(one) for one in peaks])
    ra_deg, dec_deg, sigma = np.concatenate(peaks).T
    if not len(sigma):
        return sigma
    points = unit_vectors(ra_deg, dec_deg)
    beam_rad = np.deg2rad(np.array([one.beam_deg for one in digests], float))[image]
    neighbours = KDTree(points).query_ball_point(points, beam_rad)
    first_image = np.array([image[near].min() for near in neighbours])
    return sigma[first_image == image]


def _sky_charts(hetu: Columns) -> list[Data]:
    ra_deg = hetu["ra"]
    if not np.isfinite(ra_deg).any():
        return []
    about_zero = (ra_deg + 180) % 360 - 180
    if np.nanstd(about_zero) < np.nanstd(ra_deg) / 2:  # the images lie on both sides of 0h
        ra_deg = about_zero
    x = Axis("RA (deg)", ra_deg, is_reversed=True)
    y = Axis("Dec (deg)", hetu["dec"])
    return [scatter_chart("On the sky", "The merged sources, in J2000.", x, y)]


def _gallery(images: Sequence[FinishedImage], hetu: Columns) -> Data:
    """Return the rows and the cutouts of the brightest extended sources, if there are any.

    Pictures have no fluxes to be ranked by, so theirs are shown only in a batch of pictures.
    """
    calibrated = [image for image in images if image.digest.rms is not None]
    galaxies = {image.name: image.digest.galaxies for image in calibrated or images}
    rows: list[int] = []
    cutouts = []
    for row in np.argsort(-hetu["int_flux"], kind="stable").tolist():
        cutout = galaxies.get(hetu["image_filename"][row], {}).get(str(hetu["Hetu_id"][row]))
        if cutout and len(rows) < _GALLERY_SIZE:
            rows.append(row)
            cutouts.append(cutout)
    if not rows:
        return {}
    display = {"isTopDown": not calibrated, "sigmaOfLevel": as_list(SIGMA_OF_LEVEL)}
    return display | {"gallery": rows, "cutouts": joined_cutouts(cutouts)}


def _tables(images: Sequence[FinishedImage], hetu: Columns, snr: Floats, unit: FluxUnit) -> Data:
    """Return the table of images and the table of sources."""
    digests = [image.digest for image in images]
    rms = unit.per_jy * np.array([one.rms for one in digests], float)
    residual_sigma = np.array([one.residual_sigma for one in digests])
    image_columns = [
        Column("image", "Image", np.array([image.name for image in images]), kind="text"),
        Column("sources", "Sources", np.array([one.sources for one in images]), kind="integer"),
        Column("rms", "rms", rms, f"{unit.name}/beam", "Median of the rms map"),
        Column("residual", "Residual", residual_sigma, "sigma", "Its rms, where 1 is ideal"),
        Column("time", "Time", np.array([image.seconds for image in images]), "s"),
        Column(
            "warnings", "Warnings", np.array([" ".join(d.warnings) for d in digests]), kind="text"
        ),
    ]
    columns = [
        Column("image", "Image", hetu["image_filename"], kind="text"),
        *sources.source_columns(hetu, snr, unit),
        *sources.position_columns(hetu["ra"], hetu["dec"]),
    ]
    finest_beam_deg = min((one.beam_deg for one in digests if one.beam_deg), default=1.0)
    return {
        "images": table_data(image_columns),
        "reports": [quote(os.fsencode(image.report.as_posix())) for image in images],
        "table": table_data(columns),
        "selections": sources.source_selections(hetu),
        "flags": sources.FLAG_MEANINGS,
        "unit": unit._asdict(),
        "decimals": decimals_for(finest_beam_deg),
    }
