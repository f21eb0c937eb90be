"""The picture of Oddity's boxes and outlines."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from hetufinder.catalog.outlines import COLOURS, outlines
from hetufinder.core.arrays import Floats
from hetufinder.diffuse.oddity import cell_means, lower_half_sigma
from hetufinder.pipeline.findings import Findings
from hetufinder.plot.panels import show_plane
from hetufinder.sky.classes import DIFFUSE


def diffuse_rings(findings: Findings) -> Iterator[tuple[int, Floats, list[Floats]]]:
    """Each source's Hetu_id, box and outlines."""
    assert findings.diffuse is not None
    masks, boxes = findings.measurement.physical.masks, findings.diffuse.boxes - 0.5
    first = len(masks) - len(boxes)
    rings = outlines(masks.select(np.arange(len(masks)) >= first))
    for n, (x0, y0, x1, y1) in enumerate(boxes):
        yield (
            first + n + 1,
            np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]),
            rings[n],
        )


def diffuse_figure(findings: Findings) -> Figure:
    figure = Figure((14, 7.2), layout="constrained")
    image, smooth = figure.subplots(1, 2)
    show_plane(image, findings, "ch0", "Image")
    side = max(
        round(findings.image.geometry.beam_major_px), max(findings.image.pixels.shape) // 1000
    )
    cells = cell_means(findings.background.snr(findings.plane_values("gaus_resid")), side)
    shown = gaussian_filter(np.nan_to_num(cells), 2)
    level, sigma, (rows, columns) = (
        np.median(shown),
        lower_half_sigma(shown),
        np.multiply(cells.shape, side) - 0.5,
    )
    smooth.imshow(
        shown,
        "gray",
        vmin=level - 3 * sigma,
        vmax=level + 8 * sigma,
        origin="lower",
        extent=(-0.5, columns, -0.5, rows),
    )
    smooth.set(title="Residual, smoothed", xticks=[], yticks=[], autoscale_on=False)
    for number, box, rings in diffuse_rings(findings):
        for axes in (image, smooth):
            axes.add_collection(LineCollection(rings, colors=COLOURS[DIFFUSE], linewidths=0.9))
            axes.plot(*box.T, color="cyan", linewidth=0.8)
            axes.text(*box[3], str(number), color="cyan", va="bottom", fontsize=8, clip_on=True)
    return figure
