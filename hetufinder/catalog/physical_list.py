"""The hetu catalogue: the 24 columns of the HeTu-v2 paper's Table 4, then ``Hetu_id``."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from hetufinder.catalog.columns import Columns, sexagesimal
from hetufinder.catalog.component_lists import add_pixel_columns
from hetufinder.catalog.measurement import Measurement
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


def source_name(ra_deg: float, dec_deg: float) -> str:
    """JHHMMSS+DDMMSS in J2000, cut off rather than rounded, as the IAU asks."""
    if np.isnan(ra_deg):
        return "unplaced"
    _, hours, minutes, seconds = sexagesimal(ra_deg / 15, 6, wrap=24)
    sign, degrees, arcmin, arcsec = sexagesimal(dec_deg, 6)
    return f"J{hours:02}{minutes:02}{int(seconds):02}{sign}{degrees:02}{arcmin:02}{int(arcsec):02}"


def run_lengths(masks: PixelSets) -> list[str]:
    """COCO's uncompressed code: lengths of runs down a box's columns, starting with one outside."""
    x0, y0, x1, y1 = masks.boxes.T
    sizes = (x1 - x0) * (y1 - y0)
    origins = np.cumsum(sizes + 1) - sizes - 1  # of the boxes, laid end to end with gaps
    ids = masks.ids
    places = np.sort(origins[ids] + (masks.x - x0[ids]) * (y1 - y0)[ids] + masks.y - y0[ids])
    starts, stops = np.diff(places, prepend=-2) > 1, np.diff(places, append=2**62) > 1
    edges = np.sort(np.concatenate([origins, places[starts], places[stops] + 1, origins + sizes]))
    lengths, cuts = np.diff(edges).tolist(), [*np.searchsorted(edges, origins), len(edges)]
    runs = (lengths[a : b - 1] for a, b in pairwise(cuts))
    return [" ".join(map(str, own if own[-1] else own[:-1])) for own in runs]


def decoded(box: str, runs: str) -> tuple[Ints, Ints]:
    """y and x of the pixels of a row's mask."""
    x0, y0, _, y1 = PixelBox.parse(box)
    lengths = np.array(runs.split(), int)
    x, y = np.divmod(np.flatnonzero(np.repeat(np.arange(len(lengths)) % 2, lengths)), y1 - y0)
    return y + y0, x + x0


def box_texts(boxes: Ints) -> Array:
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
    return table.calibrated(measurement.image)


def hetu_table(measurement: Measurement) -> Columns:
    physical, geometry = measurement.physical, measurement.image.geometry
    rows, masks, table = physical.components, physical.masks, Columns()
    sky = OnSky(rows, geometry)
    names = map(source_name, *geometry.in_j2000().to_sky(*physical.xy.T))
    table.add("source_name", np.array(list(names), str))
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
    if geometry.wcs is None:
        add_pixel_columns(table, rows)
    return table
