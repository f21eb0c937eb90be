"""Pictures of the results: the panels of ``show_fit``, and the overview."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hetufinder.arrays import Floats
from hetufinder.errors import Unavailable
from hetufinder.findings import Findings
from hetufinder.image.gaussians import SHAPE, X, Y, ellipse_of
from hetufinder.output.images import PLANES
from hetufinder.output.options import PanelOptions
from hetufinder.output.outlines import COLOURS, outlines
from hetufinder.output.writing import writing
from hetufinder.segment.classes import CLASSES, COMPACT, UNCLASSIFIED

Panel = Callable[[Axes, Findings], None]

_MAX_SIDE_PX = 2000  # a larger plane is thinned for display
_MAX_LABELS = 40


def show_plane(axes: Axes, findings: Findings, kind: str, title: str) -> None:
    """All but the maps share one stretch, set by the noise, so that panels can be compared."""
    plane = PLANES[kind](findings)
    rms = findings.typical_rms / (
        findings.image.geometry.beam_area_px if kind == "sky_model" else 1
    )
    norm = None if kind in ("rms", "mean") else AsinhNorm(3 * rms, -3 * rms, 100 * rms)
    step = math.ceil(max(plane.shape) / _MAX_SIDE_PX)
    extent = (-0.5, plane.shape[1] - 0.5, -0.5, plane.shape[0] - 0.5)
    shown = axes.imshow(
        plane[::step, ::step], "gray" if norm else "viridis", norm, origin="lower", extent=extent
    )
    if norm is None:
        axes.figure.colorbar(shown, ax=axes, label="Jy/beam", shrink=0.8)
    axes.set(title=title, xticks=[], yticks=[], autoscale_on=False)


def _ellipses(axes: Axes, gaussians: Floats, colour: str) -> None:
    major, minor, angle = ellipse_of(gaussians[:, SHAPE])
    places = {"offsets": gaussians[:, [X, Y]], "offset_transform": axes.transData, "units": "xy"}
    style: dict[str, Any] = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.7} | places
    axes.add_collection(EllipseCollection(minor, major, angle, **style))


def _islands(axes: Axes, findings: Findings) -> None:
    show_plane(axes, findings, "ch0", "Islands and Gaussians")
    islands = findings.detection.islands
    rings = [ring for own in outlines(islands) for ring in own]
    axes.add_collection(LineCollection(rings, colors="cyan", linewidths=0.6))
    if findings.measured:
        _ellipses(axes, findings.measured.gaussians.gaussians, "red")


def _flagged(axes: Axes, findings: Findings) -> None:
    rejected = findings.measurement.rejected
    show_plane(axes, findings, "ch0", "Rejected Gaussians, with their flags")
    _ellipses(axes, rejected, "red")
    for row in rejected[:_MAX_LABELS]:
        axes.text(row[X], row[Y], f"{row[6]:.0f}", color="red", fontsize=7, clip_on=True)


def _classes(axes: Axes, findings: Findings) -> None:
    physical = findings.measurement.physical
    show_plane(axes, findings, "ch0", "Sources by class")
    rings = [
        (ring, COLOURS[label])
        for label, own in zip(physical.label, outlines(physical.masks), strict=True)
        for ring in own
    ]
    axes.add_collection(
        LineCollection([r for r, _ in rings], colors=[c for _, c in rings], linewidths=0.9)
    )
    extended = np.flatnonzero(~np.isin(physical.label, [CLASSES[COMPACT], UNCLASSIFIED]))
    for n in extended[np.argsort(-physical.components.flux[extended])][:_MAX_LABELS]:
        x0, y0, x1, y1 = physical.masks.boxes[n] + [-2.5, -2.5, 1.5, 1.5]
        colour, text = COLOURS[physical.label[n]], f"{physical.label[n]} {physical.score[n]:.2f}"
        axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], ":", color=colour, linewidth=0.6)
        axes.text(x0, y1, text, color=colour, fontsize=8, va="bottom", clip_on=True)
    keys = [
        Line2D([], [], color=c, label=name) for name, c in COLOURS.items() if name in physical.label
    ]
    if keys:
        axes.legend(
            handles=keys,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=6,
            fontsize=8,
            facecolor="0.2",
            labelcolor="w",
        )


def _spectra(axes: Axes, findings: Findings) -> None:
    found = findings.measurement
    if not found.spectra:
        raise Unavailable("There are no spectra without spectralindex_do=True.")
    spectra = found.spectra["srl"]
    if not (spectra.flux > 0).any():
        raise Unavailable("There is no source with a spectrum to show.")
    for n in np.argsort(-found.sources.components.flux)[:8]:
        name = f"source {n}: {spectra.index[n]:.2f}"
        axes.errorbar(
            spectra.frequency_hz / 1e6, spectra.flux[n], spectra.flux_error[n], label=name
        )
    axes.set(xscale="log", yscale="log", xlabel="MHz", ylabel="Jy", title="Spectra")
    axes.legend(fontsize=7)


def _of(kind: str, title: str) -> Panel:
    return lambda axes, findings: show_plane(axes, findings, kind, title)


_PANELS: dict[str, Panel] = {
    "ch0_image": _of("ch0", "Image"),
    "ch0_islands": _islands,
    "ch0_flagged": _flagged,
    "hetu_sources": _classes,
    "gmodel_image": _of("gaus_model", "Gaussian model"),
    "gresid_image": _of("gaus_resid", "Image minus Gaussians"),
    "rms_image": _of("rms", "rms"),
    "mean_image": _of("mean", "Mean"),
    "pi_image": _of("pi", "Polarised intensity"),
    "source_seds": _spectra,
}


def _draw(figure: Figure, findings: Findings, panels: list[Panel], columns: int) -> None:
    """A panel whose stage did not run says so in its place."""
    rows = math.ceil(len(panels) / columns)
    figure.set_size_inches(5.5 * columns, 5.7 * rows)
    figure.set_layout_engine("constrained")
    figure.suptitle(findings.image.name, parse_math=False)
    for n, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, n)
        try:
            panel(axes, findings)
        except Unavailable as reason:
            axes.text(0.5, 0.5, str(reason), ha="center", fontsize=8, transform=axes.transAxes)
            axes.set_axis_off()


def show_panels(findings: Findings, chosen: PanelOptions) -> None:
    from matplotlib import pyplot

    wanted = [name for name, shown in asdict(chosen).items() if shown]
    if lacking := [name for name in wanted if name not in _PANELS]:
        print(f"hetufinder cannot show {', '.join(lacking)}.", file=sys.stderr)
    panels = [panel for name, panel in _PANELS.items() if name in wanted]
    if not panels or findings.detected is None:
        raise Unavailable(
            "There is nothing to show: no panel is on, or the run only read the image."
        )
    _draw(pyplot.figure("hetufinder", clear=True), findings, panels, min(len(panels), 3))
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # a back end without windows
        pyplot.show()


def report_figure(findings: Findings) -> Figure:
    _draw(
        figure := Figure(), findings, [_classes, _PANELS["rms_image"], _PANELS["gresid_image"]], 3
    )
    figure.suptitle("")
    return figure


def save_overview(path: Path, findings: Findings) -> None:
    figure = Figure()
    panels = [
        _classes,
        _of("sky_model", "Sky model (Jy/pixel)"),
        _of("sky_resid", "Image minus sky model"),
    ]
    with (
        writing(path, findings) as draft,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        _draw(figure, findings, panels, 3)
        figure.savefig(draft, format="png", dpi=110)
