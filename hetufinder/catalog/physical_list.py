"""The hetu catalogue: the 24 columns of the HeTu-v2 paper's Table 4, then our own."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.component_lists import add_flags, add_pixel_columns
from hetufinder.catalog.flags import flags_of_physical_sources
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.names import source_names
from hetufinder.catalog.on_sky import OnSky
from hetufinder.core.arrays import Array, Ints
from hetufinder.sky.classes import DIFFUSE
from hetufinder.sky.gaussians import PEAK
from hetufinder.sky.pixel_sets import PixelBox, PixelSets

if TYPE_CHECKING:
    from hetufinder.diffuse.sources import DiffuseSources

_DIFFUSE_FROM_HETU = {
    "Hetu_id": "Hetu_id", "RA": "ra", "DEC": "dec", "Total_flux": "int_flux",
    "E_Total_flux": "err_int_flux", "Maj": "major", "Min": "minor", "PA": "pa",
    "Mask_box": "box", "Mask": "mask",
}  # fmt: skip


def run_lengths(masks: PixelSets) -> list[str]:
    """Return each mask in COCO's uncompressed run-length code.

    The code is the lengths of the runs down the columns of the mask's box, alternately outside and
    inside the mask, starting outside.
    """
    x0, y0, x1, y1 = masks.boxes.T
    heights = y1 - y0
    areas = (x1 - x0) * heights
    # All the boxes are laid end to end on one line, with a gap of one pixel after each.
    origins = np.cumsum(areas + 1) - areas - 1
    ids = masks.ids
    on_line = np.sort(origins[ids] + (masks.x - x0[ids]) * heights[ids] + masks.y - y0[ids])
    run_starts = on_line[np.diff(on_line, prepend=-2) > 1]
    run_stops = on_line[np.diff(on_line, append=2**62) > 1] + 1
    edges = np.sort(np.concatenate([origins, run_starts, run_stops, origins + areas]))
    lengths = np.diff(edges).tolist()
    first_edges = [*np.searchsorted(edges, origins), len(edges)]

    codes = []
    for first, following in pairwise(first_edges):
        runs = lengths[first : following - 1]  # without the gap
        if runs[-1] == 0:  # the box ends inside the mask
            runs.pop()
        codes.append(" ".join(map(str, runs)))
    return codes


def decoded(box: str, runs: str) -> tuple[Ints, Ints]:
    """Return the y and x of a mask's pixels, from a row's ``box`` and ``mask`` columns."""
    x0, y0, _, y1 = PixelBox.parse(box)
    lengths = np.array(runs.split(), int)
    inside = np.repeat(np.arange(len(lengths)) % 2, lengths)  # every second run
    x, y = np.divmod(np.flatnonzero(inside), y1 - y0)
    return y + y0, x + x0


def box_texts(boxes: Ints) -> Array:
    """Return (n, 4) boxes as the text that the ``box`` column holds."""
    return np.array([str(PixelBox(*box)) for box in boxes.tolist()], str)


def diffuse_table(measurement: Measurement, diffuse: DiffuseSources) -> Columns:
    """Return the table of the task find_diffuse."""
    hetu = hetu_table(measurement)
    rows = hetu["label"] == DIFFUSE
    table = Columns()
    for name, source in _DIFFUSE_FROM_HETU.items():
        table.add(name, hetu[source][rows], hetu.units[source])
    table.add("Box", box_texts(diffuse.boxes))
    table.add("Log_odds", diffuse.log_odds)
    table.add("Parent", np.append(table["Hetu_id"], 0)[diffuse.parent])
    table.add("Flags", hetu["Flags"][rows])
    return table.calibrated(measurement.image)


def part_counts(measurement: Measurement) -> Ints:
    """Return how many rows of the source list, and islands without one, each source is made of."""
    physical = measurement.physical
    unfitted = np.delete(physical.of_island, measurement.sources.components.island)
    return np.bincount(np.append(physical.of_source, unfitted), minlength=len(physical))


def hetu_table(measurement: Measurement) -> Columns:
    """Return the catalogue of physical sources."""
    physical = measurement.physical
    geometry = measurement.image.geometry
    rows = physical.components
    masks = physical.masks
    table = Columns()
    sky = OnSky(rows, geometry)
    table.add("source_name", source_names(*geometry.in_j2000().to_sky(*physical.xy.T)))
    table.add("image_filename", np.full(len(rows), measurement.image.name))
    table.add("label", physical.label)
    table.add("score", physical.score)
    table.add("box", box_texts(masks.boxes))
    table.add("mask", np.array(run_lengths(masks), object))
    table.add("local_rms", rows.noise.rms, "Jy/beam")
    table.add("peak_flux", rows.peak, "Jy/beam")
    table.add("err_peak_flux", np.sqrt(rows.covariance[:, PEAK, PEAK]), "Jy/beam")
    table.add("int_flux", rows.flux, "Jy")
    table.add("err_int_flux", rows.flux_error, "Jy")
    for prefix, (x, y) in (("", physical.xy.T), ("centre_", masks.centres)):
        for name, values in zip(("ra", "dec"), geometry.to_sky(x, y), strict=True):
            table.add(prefix + name, values, "deg")
    axes = ("major", 3600, "arcsec"), ("minor", 3600, "arcsec"), ("pa", 1, "deg")
    for (name, scale, unit), values, error in zip(
        axes, sky.ellipses, sky.ellipse_errors, strict=True
    ):
        table.add(name, scale * values, unit)
        table.add(f"err_{name}", scale * error, unit)
    for (name, scale, unit), values in zip(axes, sky.deconvolved, strict=True):
        table.add(f"deconv_{name}", scale * values, unit)
    table.add("Hetu_id", np.arange(1, len(rows) + 1))
    table.add("N_parts", part_counts(measurement))
    if geometry.wcs is None:
        add_pixel_columns(table, rows)
    add_flags(table, measurement, flags_of_physical_sources(measurement), rows.island)
    return table
