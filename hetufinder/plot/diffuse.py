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
    """Yield each diffuse source's Hetu_id, and its box and outlines as closed rings of x, y."""
    assert findings.diffuse is not None
    masks = findings.measurement.physical.masks
    boxes = findings.diffuse.boxes - 0.5
    first = len(masks) - len(boxes)  # diffuse sources come last
    rings = outlines(masks.select(np.arange(len(masks)) >= first))
    for n, (x0, y0, x1, y1) in enumerate(boxes):
        box_ring = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]])
        yield first + n + 1, box_ring, rings[n]


def diffuse_figure(findings: Findings) -> Figure:
    """Return the image beside its smoothed residual, with the diffuse sources drawn on both."""
    figure = Figure((14, 7.2), layout="constrained")
    image_axes, residual_axes = figure.subplots(1, 2)
    show_plane(image_axes, findings, "ch0", "Image")
    cell_px = max(
        round(findings.image.geometry.beam_major_px), max(findings.image.pixels.shape) // 1000
    )
    cells = cell_means(findings.background.snr(findings.plane_values("gaus_resid")), cell_px)
    shown = gaussian_filter(np.nan_to_num(cells), 2)
    level = np.median(shown)
    sigma = lower_half_sigma(shown)
    top, right = np.multiply(cells.shape, cell_px) - 0.5
    residual_axes.imshow(
        shown,
        "gray",
        vmin=level - 3 * sigma,
        vmax=level + 8 * sigma,
        origin="lower",
        extent=(-0.5, right, -0.5, top),
    )
    residual_axes.set(title="Residual, smoothed", xticks=[], yticks=[], autoscale_on=False)
    for hetu_id, box, rings in diffuse_rings(findings):
        for axes in (image_axes, residual_axes):
            axes.add_collection(LineCollection(rings, colors=COLOURS[DIFFUSE], linewidths=0.9))
            axes.plot(*box.T, color="cyan", linewidth=0.8)
            axes.text(*box[3], str(hetu_id), color="cyan", va="bottom", fontsize=8, clip_on=True)
    return figure
