"""PyBDSF's ``show_fit``: the chosen panels in a window."""

from __future__ import annotations

import sys
from dataclasses import asdict

from hetufinder.compat.options import PanelOptions
from hetufinder.core.errors import Unavailable
from hetufinder.pipeline.findings import Detection, Reading
from hetufinder.plot.panels import PANELS, draw_panels
from hetufinder.plot.psf import PSF_PANELS


def show_panels(results: Reading, chosen: PanelOptions) -> None:
    from matplotlib import pyplot

    wanted = [name for name, is_shown in asdict(chosen).items() if is_shown]
    offered = PANELS | PSF_PANELS
    lacking = [name for name in wanted if name not in offered]
    if lacking:
        print(f"hetufinder cannot show {', '.join(lacking)}.", file=sys.stderr)
    panels = [panel for name, panel in offered.items() if name in wanted]
    if not panels or not isinstance(results, Detection):
        raise Unavailable(
            "There is nothing to show: no panel is on, or the run only read the image."
        )
    figure = pyplot.figure("hetufinder", clear=True)
    draw_panels(figure, results, panels, min(len(panels), 3))
    if figure.canvas.required_interactive_framework or "inline" in pyplot.get_backend():
        pyplot.show()
