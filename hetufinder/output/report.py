"""One HTML file, with nothing outside it, that shows what a run or a batch found."""

from __future__ import annotations

import base64
import io
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from astropy.table import Table as UserTable
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.outlines import COLOURS
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.detect.islands import threshold_islands
from hetufinder.output.summary import summary_lines
from hetufinder.pipeline.findings import Findings
from hetufinder.plot.panels import report_figure
from hetufinder.sky.classes import CLASSES, COMPACT, UNCLASSIFIED

ReportData = dict[str, Any]

_SNR_EDGES = np.array([0, 4, 4.5, 5, 5.5, 6, 6.5, 7, 8, 10, 15, 30, np.inf])
_GALLERY, _ROWS = 28, 2000
_SHOWN = (
    "source_name",
    "image_filename",
    "Hetu_id",
    "label",
    "score",
    "ra",
    "dec",
    "int_flux",
    "err_int_flux",
    "peak_flux",
    "deconv_major",
)


def _encoded(save: Any) -> str:
    buffer = io.BytesIO()
    save(buffer, format="png")
    return base64.b64encode(buffer.getvalue()).decode()


def _thumbnail(findings: Findings, n: int) -> str:
    """A square about a source, tinted by its class within its mask."""
    physical = findings.measurement.physical
    x0, y0, x1, y1 = physical.masks.boxes[n]
    offsets = np.linspace(-0.7, 0.7, 80) * max(x1 - x0, y1 - y0)
    y, x = np.meshgrid(
        *(
            np.rint((a + b - 1) / 2 + offsets).astype(int).clip(0, size - 1)
            for a, b, size in zip((y0, x0), (y1, x1), physical.masks.size, strict=True)
        ),
        indexing="ij",
    )
    levels = (
        np.arcsinh(
            np.nan_to_num(findings.image.pixels[y, x]) / physical.components.noise.rms[n] / 3
        )
        + 0.8
    )
    tint = np.where(
        (physical.masks.id_at(x, y) == n)[..., None],
        0.4 + 0.6 * np.array(to_rgb(COLOURS[physical.label[n]])),
        1,
    )
    return _encoded(
        Image.fromarray(
            (255 * (levels / levels.max()).clip(0, 1)[::-1, :, None] * tint[::-1]).astype(np.uint8)
        ).save
    )


def report_data(findings: Findings) -> ReportData:
    """What a report needs beyond the catalogue, as plain data."""
    image = findings.image
    hetu = catalogue_columns(findings.measurement, "hetu")
    peaks = {}
    snr = findings.background.snr(image.pixels)
    for name in ("positive", "negative"):
        plane = snr if name == "positive" else np.negative(snr, out=snr)
        islands = threshold_islands(
            plane, image.geometry.beam_area_px, findings.thresh_pix, findings.settings.islands
        )
        peaks[name] = np.histogram(islands.reduce(np.maximum, islands.values(plane)), _SNR_EDGES)[
            0
        ].tolist()
    extended = np.flatnonzero(~np.isin(hetu["label"], [CLASSES[COMPACT], UNCLASSIFIED]))
    gallery = [
        {
            "flux": float(np.nan_to_num(hetu["int_flux"][n])),
            "name": str(hetu["source_name"][n]),
            "picture": _thumbnail(findings, n),
        }
        | {
            "caption": (
                f"{hetu['source_name'][n]} {hetu['label'][n]} {hetu['score'][n]:.2f}, "
                f"{hetu['int_flux'][n]:.3g} Jy"
            )
        }
        for n in extended[np.argsort(-hetu["int_flux"][extended])][:_GALLERY].tolist()
    ]
    return peaks | {"gallery": gallery}


def _statistics(hetu: Columns, positive: np.ndarray, negative: np.ndarray) -> Figure:
    figure = Figure((15, 4.4), layout="constrained")
    counts, ratios, reliability = figure.subplots(1, 3)
    shown = (hetu["int_flux"] > 0) & (hetu["peak_flux"] > 0)
    if shown.any():
        flux = hetu["int_flux"][shown]
        counts.hist(
            flux, np.geomspace(flux.min() / 1.1, flux.max() * 1.1, 25), log=True, color="0.4"
        )
        for label in (name for name in COLOURS if name in hetu["label"][shown]):
            rows = hetu.select(shown & (hetu["label"] == label))
            ratios.scatter(
                rows["peak_flux"] / rows["local_rms"],
                rows["int_flux"] / rows["peak_flux"],
                12,
                COLOURS[label],
                edgecolors="0.3",
                linewidths=0.3,
                label=label,
            )
        counts.set(xscale="log")
        ratios.set(xscale="log", yscale="log")
        ratios.legend()
    counts.set(xlabel="total flux (Jy)", ylabel="sources", title="Source counts")
    ratios.set(xlabel="peak / rms", ylabel="total / peak", title="Total to peak")
    filled = np.flatnonzero(positive)
    reliability.plot(
        [f"{edge:g}+" for edge in _SNR_EDGES[filled]],
        (1 - negative[filled] / positive[filled]).clip(0),
        "o-",
    )
    reliability.set(
        xlabel="peak / rms", ylim=(0, 1.05), title="Reliability, from the inverted image"
    )
    return figure


def _cell(name: str, value: Any) -> str:
    return (
        f"{value:.8g}"
        if name in ("ra", "dec")
        else f"{value:.4g}"
        if isinstance(value, float)
        else str(value)
    )


def _write(path: Path, hetu: Columns, reports: Sequence[ReportData], **page: Any) -> None:
    positive, negative = (
        sum((np.array(one[name]) for one in reports), np.zeros(len(_SNR_EDGES) - 1, int))
        for name in ("positive", "negative")
    )
    named = {entry["name"]: entry for one in reports for entry in one["gallery"]}
    gallery = sorted(
        (entry for name, entry in named.items() if name in set(hetu["source_name"])),
        key=lambda entry: -entry["flux"],
    )
    brightest = hetu.select(np.argsort(-hetu["int_flux"], kind="stable")[:_ROWS])
    rows = [list(map(_cell, _SHOWN, row)) for row in brightest.rows(*_SHOWN)]
    names = [f"{name} ({hetu.units[name]})" if hetu.units[name] else name for name in _SHOWN]
    page["pictures"].append(("Statistics", _encoded(_statistics(hetu, positive, negative).savefig)))
    page["tables"].append((f"Sources: the brightest {len(rows)} of {len(hetu)}", names, rows))
    reliability = (
        f"Inverted, the sky gives {negative.sum()} islands against {positive.sum()}: about that "
        "many are false."
    )
    template = jinja2.Template(
        files("hetufinder.output").joinpath("report.html").read_text("utf-8"), autoescape=True
    )
    page_text = template.render(page, gallery=gallery[:_GALLERY], reliability=reliability)
    path.write_text(page_text, "utf-8", "backslashreplace")


def write_image_report(path: Path, findings: Findings) -> None:
    _write(
        path,
        catalogue_columns(findings.measurement, "hetu"),
        [report_data(findings)],
        title=findings.image.name,
        summary=summary_lines(findings),
        pictures=[("Sources, noise and residual", _encoded(report_figure(findings).savefig))],
        tables=[],
    )


def write_batch_report(
    path: Path, hetu: Columns, reports: Sequence[ReportData], outcomes: UserTable
) -> None:
    classes = ", ".join(
        f"{count} {label}" for label, count in Counter(hetu["label"].tolist()).most_common()
    )
    summary = [
        f"{len(outcomes)} images, {np.sum(outcomes['outcome'] != 'ok')} failed; each has "
        "its own report in its folder",
        f"{len(hetu)} sources: {classes}",
    ]
    rows = sorted(outcomes.as_array().tolist(), key=lambda row: row[2] == "ok")[:_ROWS]
    _write(
        path,
        hetu,
        reports,
        title="Batch",
        summary=summary,
        pictures=[],
        tables=[("Images", outcomes.colnames, rows)],
    )
