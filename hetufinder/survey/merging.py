"""One hetu catalogue from many images, with each source once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from hetufinder.arrays import Flags
from hetufinder.findings import Findings
from hetufinder.image.geometry import unit_vectors
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.hetu_columns import decoded
from hetufinder.output.options import ContentOptions
from hetufinder.output.table import Table

_WHOLE = 1.3  # a copy with this much more flux is the whole of which the other is a part


def cut_sources(findings: Findings) -> Flags:
    """Which physical sources reach within a beam of the image's edge or of a blank."""
    masks, image = findings.measurement.physical.masks, findings.image
    reach, (rows, columns) = round(image.geometry.beam_major_px), image.pixels.shape
    cut = np.zeros(len(masks.index), bool)
    for dx, dy in ((reach, 0), (-reach, 0), (0, reach), (0, -reach)):
        x, y = masks.x + dx, masks.y + dy
        cut |= (x < 0) | (x >= columns) | (y < 0) | (y >= rows)
        cut |= np.isnan(image.pixels[y.clip(0, rows - 1), x.clip(0, columns - 1)])
    return masks.reduce(np.logical_or, cut)


def sighting_of(findings: Findings, own: Flags | slice = slice(None)) -> dict[str, Any]:
    """What merging needs of one image, as plain data. Positions are J2000."""
    geometry = findings.image.geometry.in_j2000()
    table = Catalogue(findings, "hetu", ContentOptions()).with_geometry(geometry).table
    return {
        "columns": {column: values[own].tolist() for column, values in table.columns.items()},
        "units": table.units,
        "cut": cut_sources(findings)[own].tolist(),
        "wcs": geometry.wcs.to_header_string(relax=True) if geometry.wcs else "",
        "pixel_deg": float(geometry.pixel_deg.max()),
    }


@dataclass(frozen=True)
class _Rows:
    table: Table
    image: np.ndarray
    sightings: Sequence[dict[str, Any]]

    def near_pairs(self) -> set[tuple[int, int]]:
        """Rows of different images of which the second may lie in the first's mask."""
        from scipy.spatial import KDTree

        placed = np.flatnonzero(np.isfinite(self.table["ra"]))
        boxes = np.array([box.split("-") for box in self.table["box"][placed]], float).reshape(
            -1, 4
        )
        scale = np.array([one["pixel_deg"] for one in self.sightings])[self.image[placed]]
        points = unit_vectors(self.table["ra"][placed], self.table["dec"][placed])
        near = KDTree(points).query_ball_point(
            points, np.deg2rad(scale) * np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)
        )
        return {
            (int(a), int(b))
            for a, others in zip(placed, near, strict=True)
            for b in placed[others]
            if self.image[a] != self.image[b]
        }

    def rivals(self) -> dict[int, set[int]]:
        """For each row, the rows of other images that are the same emission."""
        from astropy.coordinates import SkyCoord

        by_image: dict[int, list[tuple[int, int]]] = {}
        for a, b in self.near_pairs():
            by_image.setdefault(self.image[a], []).append((a, b))
        found: dict[int, set[int]] = {}
        for image, pairs in by_image.items():
            others = [b for _, b in pairs]
            places = SkyCoord(
                self.table["ra"][others], self.table["dec"][others], unit="deg", frame="fk5"
            )
            wcs = WCS(fits.Header.fromstring(self.sightings[image]["wcs"]), fix=False)
            for (a, b), x, y in zip(pairs, *wcs.world_to_pixel(places), strict=True):
                rows, columns = decoded(self.table["box"][a], self.table["mask"][a])
                if np.hypot(columns - x, rows - y).min() < 1.5:
                    found.setdefault(a, set()).add(b)
                    found.setdefault(b, set()).add(a)
        return found


def merged_catalogue(sightings: Sequence[dict[str, Any]]) -> Table:
    """Of copies, an uncut one wins; then the whole over a part; then the best score."""
    first = sightings[0]
    columns = {
        name: [value for one in sightings for value in one["columns"][name]]
        for name in first["columns"]
    }
    kinds = {"mask": object, "Hetu_id": int} | dict.fromkeys(
        ("source_name", "image_filename", "label", "box"), str
    )
    table = Table(
        {name: np.array(values, kinds.get(name, float)) for name, values in columns.items()},
        first["units"],
    )
    cut = np.array([flag for one in sightings for flag in one["cut"]], bool)
    rivals = _Rows(
        table,
        np.repeat(np.arange(len(sightings)), [len(one["cut"]) for one in sightings]),
        sightings,
    ).rivals()
    flux, part = table["int_flux"], np.zeros(len(table), bool)
    for row, others in rivals.items():
        least = _WHOLE * flux[row] + 3 * table["err_int_flux"][row]
        part[row] = any(
            not cut[other] and table["label"][other] != "cs" and flux[other] > least
            for other in others
        )
    kept = np.zeros(len(table), bool)
    for row in np.lexsort([-np.nan_to_num(table["score"]), part, cut]):
        kept[row] = not any(kept[other] for other in rivals.get(row, ()))
    return table.only(kept)
