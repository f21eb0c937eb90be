"""An image too large for memory, in overlapping tiles that go through the usual stages.

Every tile measures noise on the whole image's grid of boxes and shows the network the whole
image's lattice, so two tiles see a source alike. It belongs to the tile whose core holds it.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from hetufinder.errors import AllBlank, InputError
from hetufinder.files import replacing
from hetufinder.findings import Findings
from hetufinder.image.cube import Cube
from hetufinder.options import Options
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.fits_table import write_fits_table
from hetufinder.output.hetu_columns import decoded
from hetufinder.output.images import PLANES, image_header, stream_bands
from hetufinder.output.options import ContentOptions, ProductOptions
from hetufinder.output.summary import counting
from hetufinder.output.table import Table
from hetufinder.output.tables import table_cards
from hetufinder.pipeline import find_sources
from hetufinder.survey.engine import completed
from hetufinder.survey.merging import sighting_of

_OVERLAP_BEAMS = 90
_BOX_BEAMS = 100
_IDS = ("Gaus_id", "Source_id", "Isl_id", "Hetu_id")
Corners = tuple[int, int, int, int]  # x0, x1, y0, y1, as in trim_box


@dataclass(frozen=True)
class Tile:
    core: Corners
    whole: Corners
    overlap: int
    options: Options
    content: ContentOptions
    images: tuple[str, ...]
    scratch: Path

    def part(self, kind: str) -> Path:
        return self.scratch / f"{kind}-{self.core[0]}-{self.core[2]}.npy"


@dataclass(frozen=True)
class TileResult:
    tables: dict[str, Table]  # of the sources that it owns, in the whole image's pixels
    cards: dict[str, Any]
    headers: dict[str, fits.Header]
    sighting: dict[str, Any]


def _seen_whole(tile: Tile) -> tuple[Findings, np.ndarray, tuple[int, int]] | None:
    """The findings, which sources are the tile's own, and its corner in the whole; None if blank.

    If the tile's edge cuts one of its own sources, the overlap is doubled and it is run again.
    """
    (x0, x1, y0, y1), (left, right, bottom, top), overlap = tile.core, tile.whole, tile.overlap
    while True:
        box = (
            max(x0 - overlap, left),
            min(x1 + overlap, right),
            max(y0 - overlap, bottom),
            min(y1 + overlap, top),
        )
        frame = slice(bottom - box[2], top - box[2]), slice(left - box[0], right - box[0])
        try:
            findings = find_sources(replace(tile.options, trim_box=box), frame=frame)
        except AllBlank:
            return None
        physical = findings.measurement.physical
        x, y = physical.xy.T + np.array([[box[0]], [box[2]]])
        own = (x.clip(left, right - 1) >= x0 - 0.5) & (x.clip(left, right - 1) < x1 - 0.5)
        own &= (y.clip(bottom, top - 1) >= y0 - 0.5) & (y.clip(bottom, top - 1) < y1 - 0.5)
        edges = physical.apertures.boxes[own][:, [0, 2, 1, 3]] + np.repeat([box[0], box[2]], 2)
        if not np.any((edges == box) & np.not_equal(box, tile.whole)):
            return findings, own, (box[0] - left, box[2] - bottom)
        overlap *= 2
        del findings, physical


def run_tile(tile: Tile) -> TileResult | None:
    if (seen := _seen_whole(tile)) is None:
        return None
    findings, own, (dx, dy) = seen
    x0, x1, y0, y1 = np.subtract(tile.core, np.repeat([tile.whole[0] + dx, tile.whole[2] + dy], 2))
    for kind in set(tile.images) - {"source_mask"}:
        np.save(tile.part(kind), PLANES[kind](findings)[y0:y1, x0:x1].astype(np.float32))
    tables = {}
    for kind in ("gaul", "srl", "hetu"):
        table = Catalogue(findings, kind, tile.content).table
        tables[kind] = table.only(own[table["Hetu_id"] - 1])
    tables["gaul"].columns["Xposn"] += dx
    tables["gaul"].columns["Yposn"] += dy
    boxes = findings.measurement.physical.masks.boxes[own] + np.tile([dx, dy], 2)
    tables["hetu"].add("box", np.array(["-".join(map(str, box)) for box in boxes.tolist()], str))
    headers = {kind: image_header(findings.image, kind) for kind in tile.images}
    for header in headers.values():
        header.update(CRPIX1=header["CRPIX1"] + dx, CRPIX2=header["CRPIX2"] + dy)
    sighting = sighting_of(findings, own)
    if wcs := findings.image.geometry.wcs and findings.image.geometry.wcs.deepcopy():
        wcs.wcs.crpix += dx, dy
        sighting["wcs"] = wcs.to_header_string(relax=True)
    return TileResult(tables, table_cards(findings.image), headers, sighting)


def _renumbered(results: list[TileResult]) -> dict[str, Table]:
    """The tiles' tables in one, with each kind of id running on from tile to tile."""
    for name in _IDS:
        start = int(name == "Hetu_id")
        for result in results:
            holders = [table for table in result.tables.values() if name in table.columns]
            used = np.unique(np.concatenate([table[name][table[name] >= 0] for table in holders]))
            for table in holders:
                table.add(
                    name,
                    np.where(
                        table[name] < 0, table[name], start + np.searchsorted(used, table[name])
                    ),
                )
            start += len(used)
    tables = {
        kind: Table.joined([result.tables[kind] for result in results])
        for kind in results[0].tables
    }
    empty = tables["srl"]["Source_id"] < 0
    tables["srl"]["Source_id"][empty] = -np.arange(1, empty.sum() + 1)
    return tables


def _bands(tiles: list[Tile], kind: str, hetu: Table) -> Iterator[np.ndarray]:
    left, right, bottom, _ = tiles[0].whole
    for y0, y1 in dict.fromkeys(tile.core[2:] for tile in tiles):
        band = np.full(
            (y1 - y0, right - left),
            0 if kind.endswith(("mask", "sky_model")) else np.nan,
            np.float32,
        )
        for tile in tiles:
            if tile.core[2] == y0 and tile.part(kind).exists():
                band[:, tile.core[0] - left : tile.core[1] - left] = np.load(tile.part(kind))
        for number, box, runs in (
            hetu.rows("Hetu_id", "box", "mask") if kind == "source_mask" else ()
        ):
            if int(box.split("-")[1]) < y1 - bottom and int(box.split("-")[3]) > y0 - bottom:
                y, x = decoded(box, runs)
                inside = (y >= y0 - bottom) & (y < y1 - bottom)
                band[y[inside] - (y0 - bottom), x[inside]] = number
        yield band


def tiles_of(
    cube: Cube,
    side: int,
    options: Options,
    content: ContentOptions,
    images: tuple[str, ...],
    scratch: Path,
) -> list[Tile]:
    beam_px = cube.geometry(
        next(filter(None, map(cube.beam_of, range(cube.channels))))
    ).beam_major_px
    size = min(int(_BOX_BEAMS * beam_px), side // 4)
    box = options.rms_box or (size, size // 3)
    if box[0] > side / 4:
        raise InputError(f"tile_size must be at least four times rms_box, so {4 * box[0]}.")
    options = replace(
        options, rms_box=box, rms_map=options.rms_map is not False and not options.rms_value
    )
    rows, columns = cube.window
    cuts = (
        np.linspace(s.start, s.stop, math.ceil((s.stop - s.start) / side) + 1).astype(int).tolist()
        for s in (rows, columns)
    )
    whole, overlap = (
        (columns.start, columns.stop, rows.start, rows.stop),
        max(int(_OVERLAP_BEAMS * beam_px), box[0]),
    )
    return [
        Tile((*across, *down), whole, overlap, options, content, images, scratch)
        for down, across in product(*map(pairwise, cuts))
    ]


def write_mosaic(
    stem: Path,
    cube: Cube,
    side: int,
    options: Options,
    content: ContentOptions,
    products: ProductOptions,
    scheduler: str | None,
) -> tuple[list[Path], dict[str, Any]]:
    """The files written, and the sighting for a batch. On one machine the tiles take turns."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".hetufinder-", dir=stem.parent.absolute()) as scratch:
        tiles, done = tiles_of(cube, side, options, content, products.images, Path(scratch)), {}
        with counting(len(tiles), "tiles", quiet=options.quiet) as advance:
            for tile, result in completed(run_tile, tiles, scheduler=scheduler, workers=1):
                if isinstance(result, Exception):
                    raise result
                done[tile.core] = result
                advance()
        if not (results := [result for tile in tiles if (result := done[tile.core])]):
            raise AllBlank
        tables, files = _renumbered(results), []
        for kind in products.catalogs:
            files.append(Path(f"{stem}.{kind}.fits"))
            with replacing(files[-1]) as draft:
                write_fits_table(draft, tables[kind], results[0].cards)
        size = tiles[0].whole[3] - tiles[0].whole[2], tiles[0].whole[1] - tiles[0].whole[0]
        for kind in products.images:
            files.append(Path(f"{stem}.{kind}.fits"))
            with replacing(files[-1]) as draft:
                stream_bands(
                    draft,
                    results[0].headers[kind],
                    (1, 1, *size),
                    _bands(tiles, kind, tables["hetu"]),
                )
    seen = [result.sighting for result in results]
    columns = {
        name: [value for one in seen for value in one["columns"][name]]
        for name in seen[0]["columns"]
    }
    columns |= {name: tables["hetu"][name].tolist() for name in ("box", "Hetu_id")}
    return files, seen[0] | {
        "columns": columns,
        "cut": [flag for one in seen for flag in one["cut"]],
    }
