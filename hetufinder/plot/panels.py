"""Pictures of the results: the panels of ``show_fit``, and the overview."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hetufinder.catalog.outlines import COLOURS, outlines
from hetufinder.core.arrays import Floats
from hetufinder.core.errors import Unavailable
from hetufinder.pipeline.findings import Detection, Findings
from hetufinder.sky.classes import CLASSES, COMPACT, UNCLASSIFIED
from hetufinder.sky.gaussians import SHAPE, X, Y, ellipse_of

Panel = Callable[[Axes, Detection], None]

_MAX_SIDE_PX = 2000  # a larger plane is thinned for display
_MAX_LABELS = 40
_BLANK_COLOUR = "#8c7a5b"  # which is in neither colour map
_FLAG = 6  # the column of a rejected Gaussian that holds its flag


def _require_complete(findings: Detection) -> Findings:
    if not isinstance(findings, Findings):
        raise Unavailable("The run ended before that, at stop_at='isl'.")
    return findings


def show_plane(axes: Axes, findings: Detection, kind: str, title: str) -> None:
    """Draw the plane that ``export_image`` calls ``kind``.

    All but the rms and mean maps share one stretch, set by the noise, so that panels can be
    compared.
    """
    plane = findings.plane_values(kind)
    rms = findings.background.typical_rms
    if kind == "sky_model":  # which is in Jy/pixel
        rms = rms / findings.image.geometry.beam_area_px
    norm = None if kind in ("rms", "mean") else AsinhNorm(3 * rms, -3 * rms, 100 * rms)
    step = math.ceil(max(plane.shape) / _MAX_SIDE_PX)
    extent = (-0.5, plane.shape[1] - 0.5, -0.5, plane.shape[0] - 0.5)
    colours = colormaps["gray" if norm else "viridis"].with_extremes(bad=_BLANK_COLOUR)
    shown = axes.imshow(plane[::step, ::step], colours, norm, origin="lower", extent=extent)
    if findings.image.is_picture:  # whose first row is its top
        axes.invert_yaxis()
    if norm is None:
        unit = "" if findings.image.is_picture else "Jy/beam"
        axes.figure.colorbar(shown, ax=axes, label=unit, shrink=0.8)
    axes.set(title=title, xticks=[], yticks=[], autoscale_on=False)


def _draw_ellipses(axes: Axes, gaussians: Floats, colour: str) -> None:
    """Draw the FWHM ellipse of each Gaussian."""
    major, minor, angle = ellipse_of(gaussians[:, SHAPE])
    places = {"offsets": gaussians[:, [X, Y]], "offset_transform": axes.transData, "units": "xy"}
    style: dict[str, Any] = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.7} | places
    axes.add_collection(EllipseCollection(minor, major, angle, **style))


def _draw_islands(axes: Axes, findings: Detection) -> None:
    show_plane(axes, findings, "ch0", "Islands and Gaussians")
    islands = findings.islands.pixels
    rings = [ring for island_rings in outlines(islands) for ring in island_rings]
    axes.add_collection(LineCollection(rings, colors="cyan", linewidths=0.6))
    if isinstance(findings, Findings):
        _draw_ellipses(axes, findings.measurement.gaussians.gaussians, "red")


def _draw_rejected(axes: Axes, findings: Detection) -> None:
    rejected = _require_complete(findings).fit.rejected
    show_plane(axes, findings, "ch0", "Rejected Gaussians, with their flags")
    _draw_ellipses(axes, rejected, "red")
    for row in rejected[:_MAX_LABELS]:
        axes.text(row[X], row[Y], f"{row[_FLAG]:.0f}", color="red", fontsize=7, clip_on=True)


def _draw_classes(axes: Axes, findings: Detection) -> None:
    """Outline each source in its class's colour, and label the brightest extended ones."""
    physical = _require_complete(findings).measurement.physical
    show_plane(axes, findings, "ch0", "Sources by class")
    rings = []
    colours = []
    for label, source_rings in zip(physical.label, outlines(physical.masks), strict=True):
        rings += source_rings
        colours += [COLOURS[label]] * len(source_rings)
    axes.add_collection(LineCollection(rings, colors=colours, linewidths=0.9))
    extended = np.flatnonzero(~np.isin(physical.label, [CLASSES[COMPACT], UNCLASSIFIED]))
    for n in extended[np.argsort(-physical.components.flux[extended])][:_MAX_LABELS]:
        x0, y0, x1, y1 = physical.masks.boxes[n] + [-2.5, -2.5, 1.5, 1.5]
        colour = COLOURS[physical.label[n]]
        text = f"{physical.label[n]} {physical.score[n]:.2f}"
        axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], ":", color=colour, linewidth=0.6)
        axes.text(x0, y1, text, color=colour, fontsize=8, va="bottom", clip_on=True)
    legend_lines = [
        Line2D([], [], color=c, label=name) for name, c in COLOURS.items() if name in physical.label
    ]
    if legend_lines:
        axes.legend(
            handles=legend_lines,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=6,
            fontsize=8,
            facecolor="0.2",
            labelcolor="w",
        )


def _draw_spectra(axes: Axes, findings: Detection) -> None:
    """Draw the spectra of the eight brightest sources."""
    found = _require_complete(findings).measurement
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


def _plane_panel(kind: str, title: str) -> Panel:
    return lambda axes, findings: show_plane(axes, findings, kind, title)


PANELS: dict[str, Panel] = {
    "ch0_image": _plane_panel("ch0", "Image"),
    "ch0_islands": _draw_islands,
    "ch0_flagged": _draw_rejected,
    "hetu_sources": _draw_classes,
    "gmodel_image": _plane_panel("gaus_model", "Gaussian model"),
    "gresid_image": _plane_panel("gaus_resid", "Image minus Gaussians"),
    "rms_image": _plane_panel("rms", "rms"),
    "mean_image": _plane_panel("mean", "Mean"),
    "pi_image": _plane_panel("pi", "Polarised intensity"),
    "source_seds": _draw_spectra,
}


def draw_panels(figure: Figure, findings: Detection, panels: list[Panel], columns: int) -> None:
    """Draw the panels in a grid. A panel whose stage did not run says so in its place."""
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


def overview_figure(findings: Findings) -> Figure:
    """Return the sources by class, the sky model and its residual, side by side."""
    figure = Figure()
    model = _plane_panel("sky_model", "Sky model (Jy/pixel)")
    draw_panels(
        figure,
        findings,
        [_draw_classes, model, _plane_panel("sky_resid", "Image minus sky model")],
        3,
    )
    return figure
