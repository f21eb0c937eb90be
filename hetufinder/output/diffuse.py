"""The products of ``find_diffuse``: a table, regions and a picture of the nested boxes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from hetufinder.arrays import Floats
from hetufinder.diffuse.oddity import cell_means, spread_of
from hetufinder.findings import Findings
from hetufinder.output.figures import show_plane
from hetufinder.output.fits_table import write_fits_table
from hetufinder.output.hetu_columns import hetu_table
from hetufinder.output.outlines import COLOURS, outlines
from hetufinder.output.regions import ds9_polygons
from hetufinder.output.table import Table
from hetufinder.output.tables import table_cards
from hetufinder.output.writing import save_lines, writing
from hetufinder.segment.classes import DIFFUSE

_FROM_HETU = {
    "Hetu_id": "Hetu_id", "RA": "ra", "DEC": "dec", "Total_flux": "int_flux",
    "E_Total_flux": "err_int_flux", "Maj": "major", "Min": "minor", "PA": "pa",
    "Mask_box": "box", "Mask": "mask",
}  # fmt: skip


def diffuse_table(findings: Findings) -> Table:
    diffuse, hetu, table = findings.diffuse, hetu_table(findings), Table()
    rows = hetu["label"] == DIFFUSE
    for name, source in _FROM_HETU.items():
        table.add(name, hetu[source][rows], hetu.units[source])
    table.add("Box", np.array(["-".join(map(str, box)) for box in diffuse.boxes.tolist()], str))
    table.add("Log_odds", diffuse.log_odds)
    table.add("Parent", np.append(table["Hetu_id"], 0)[diffuse.parent])
    return table.calibrated(findings.jansky)


def _rings(findings: Findings) -> Iterator[tuple[int, Floats, list[Floats]]]:
    """Each source's Hetu_id, box and outlines."""
    masks, boxes = findings.measurement.physical.masks, findings.diffuse.boxes - 0.5
    first = len(masks) - len(boxes)
    rings = outlines(masks.only(np.arange(len(masks)) >= first))
    for n, (x0, y0, x1, y1) in enumerate(boxes):
        yield (
            first + n + 1,
            np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]),
            rings[n],
        )


def _figure(findings: Findings) -> Figure:
    figure = Figure((14, 7.2), layout="constrained")
    image, smooth = figure.subplots(1, 2)
    show_plane(image, findings, "ch0", "Image")
    side = max(
        round(findings.image.geometry.beam_major_px), max(findings.image.pixels.shape) // 1000
    )
    cells = cell_means(findings.detection.background.snr(findings.gaussian_residual()), side)
    shown = gaussian_filter(np.nan_to_num(cells), 2)
    level, sigma, (rows, columns) = (
        np.median(shown),
        spread_of(shown),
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
    for number, box, rings in _rings(findings):
        for axes in (image, smooth):
            axes.add_collection(LineCollection(rings, colors=COLOURS[DIFFUSE], linewidths=0.9))
            axes.plot(*box.T, color="cyan", linewidth=0.8)
            axes.text(*box[3], str(number), color="cyan", va="bottom", fontsize=8, clip_on=True)
    return figure


def diffuse_paths(outfile: Path) -> tuple[Path, Path, Path]:
    return outfile, Path(f"{outfile.with_suffix('')}.reg"), Path(f"{outfile.with_suffix('')}.png")


def write_diffuse(outfile: Path, findings: Findings) -> None:
    table, regions, picture = diffuse_paths(outfile)
    with writing(table, findings) as draft:
        write_fits_table(draft, diffuse_table(findings), table_cards(findings.image))
    shapes = []
    for number, box, rings in _rings(findings):
        shapes.append((box, f"color=cyan text={{{DIFFUSE} {number}}}"))
        shapes += [(ring, f"color={COLOURS[DIFFUSE]} tag={{Hetu_id {number}}}") for ring in rings]
    save_lines(regions, findings, ds9_polygons(findings.image.geometry, shapes))
    with writing(picture, findings) as draft:
        _figure(findings).savefig(draft, format="png", dpi=110)
