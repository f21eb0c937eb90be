"""The panels of ``show_fit`` that draw the PSF."""

from __future__ import annotations

import math
from functools import partial

from matplotlib.axes import Axes

from hetufinder.pipeline.findings import PLANE_UNITS, Detection
from hetufinder.plot.panels import Panel

_MAX_SIDE_PX = 500  # a larger plane is thinned for display


def _draw_psf(kind: str, title: str, axes: Axes, findings: Detection) -> None:
    plane = findings.plane_values(kind)
    step = math.ceil(max(plane.shape) / _MAX_SIDE_PX)
    colours = "twilight" if kind == "psf_pa" else "viridis"
    shown = axes.imshow(plane[::step, ::step], colours, origin="lower")
    axes.figure.colorbar(shown, ax=axes, label=PLANE_UNITS[kind], shrink=0.8)
    axes.set(title=title, xticks=[], yticks=[])


PSF_PANELS: dict[str, Panel] = {
    "psf_major": partial(_draw_psf, "psf_major", "PSF: major axis"),
    "psf_minor": partial(_draw_psf, "psf_minor", "PSF: minor axis"),
    "psf_pa": partial(_draw_psf, "psf_pa", "PSF: position angle"),
}
