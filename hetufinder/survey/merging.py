"""One hetu catalogue from many images, with each source once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.component_lists import PIXEL_COLUMNS
from hetufinder.catalog.names import made_unique
from hetufinder.catalog.physical_list import decoded
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Flags, Ints
from hetufinder.measure.quality import cut_sets
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.geometry import unit_vectors
from hetufinder.sky.pixel_sets import PixelBox

_WHOLE = 1.3  # a copy with this much more flux is the whole of which the other is a part
_AS_DEEP = 1.5  # unless it is this many times noisier, and so less sure of what belongs together
_SECURE_SIGMA = 5.0  # a fainter row is listed only because it shares a brighter one's island


def cut_sources(findings: Findings) -> Flags:
    """Which physical sources reach within a beam of the image's edge or of a blank."""
    image = findings.image
    return cut_sets(image, findings.measurement.physical.masks, round(image.geometry.beam_major_px))


@dataclass(frozen=True)
class ImageCatalogue:
    """What merging needs of one image, as plain data. Positions are J2000."""

    columns: dict[str, list[Any]]  # of the hetu catalogue
    units: dict[str, str]
    cut: list[bool]  # for each row, whether an edge or a blank cuts it
    wcs: str  # as header cards; empty for a picture
    pixel_deg: float

    @classmethod
    def of(cls, findings: Findings, filename: str) -> ImageCatalogue:
        geometry = findings.image.geometry.in_j2000()
        table = catalogue_columns(findings.measurement.in_frame_of(geometry), "hetu")
        table.add("image_filename", np.full(len(table), filename))
        names = [name for name in table.columns if name not in PIXEL_COLUMNS]
        return cls(
            columns={name: table[name].tolist() for name in names},
            units={name: table.units[name] for name in names},
            cut=cut_sources(findings).tolist(),
            wcs=geometry.wcs.to_header_string(relax=True) if geometry.wcs else "",
            pixel_deg=float(geometry.pixel_deg.max()),
        )


def _near_pairs(
    table: Columns, image: Ints, catalogues: Sequence[ImageCatalogue]
) -> dict[int, list[tuple[int, int]]]:
    """Return row pairs of which the second may lie in the first's mask, in the first's image."""
    from scipy.spatial import KDTree

    placed = np.flatnonzero(np.isfinite(table["ra"]))
    boxes = [PixelBox.parse(text) for text in table["box"][placed]]
    diagonals_px = np.array([math.hypot(box.x1 - box.x0, box.y1 - box.y0) for box in boxes])
    pixel_deg = np.array([one.pixel_deg for one in catalogues])[image[placed]]
    points = unit_vectors(table["ra"][placed], table["dec"][placed])
    near = KDTree(points).query_ball_point(points, np.deg2rad(pixel_deg) * diagonals_px)
    pairs = defaultdict(list)
    for row, others in zip(placed.tolist(), near, strict=True):
        for other in placed[others].tolist():
            if image[row] != image[other]:
                pairs[int(image[row])].append((row, other))
    return pairs


def _duplicates(table: Columns, catalogues: Sequence[ImageCatalogue]) -> dict[int, set[int]]:
    """Return, for each row, the rows of other images that are the same emission."""
    from astropy.coordinates import SkyCoord

    image = np.repeat(np.arange(len(catalogues)), [len(one.cut) for one in catalogues])
    duplicates = defaultdict(set)
    for number, pairs in _near_pairs(table, image, catalogues).items():
        others = [other for _, other in pairs]
        positions = SkyCoord(table["ra"][others], table["dec"][others], unit="deg", frame="fk5")
        wcs = WCS(fits.Header.fromstring(catalogues[number].wcs), fix=False)
        for (row, other), x, y in zip(pairs, *wcs.world_to_pixel(positions), strict=True):
            mask_y, mask_x = decoded(table["box"][row], table["mask"][row])
            gap_px = np.hypot(mask_x - x, mask_y - y).min()
            if gap_px < 1.5:
                duplicates[row].add(other)
                duplicates[other].add(row)
            elif _is_noise_beside(table, other, row, 3600 * gap_px * catalogues[number].pixel_deg):
                duplicates[other].add(row)
    return duplicates


def _is_noise_beside(table: Columns, row: int, deeper: int, gap_arcsec: float) -> bool:
    """Return whether a row is a marginal peak on the wing of a source that a deeper image shows.

    That image has no source at the row's own place, or the row would be its duplicate anyway.
    """
    is_marginal = table["peak_flux"][row] < _SECURE_SIGMA * table["local_rms"][row]
    is_shallower = table["local_rms"][row] > _AS_DEEP * table["local_rms"][deeper]
    return bool(is_marginal and is_shallower and gap_arcsec < table["major"][row])


def _is_part_of(table: Columns, row: int, other: int) -> bool:
    """Return whether a row is only a part of a galaxy that another image shows whole."""
    error = math.hypot(table["err_int_flux"][row], table["err_int_flux"][other])
    is_brighter = table["int_flux"][other] > _WHOLE * table["int_flux"][row] + 3 * error
    is_as_deep = table["local_rms"][other] < _AS_DEEP * table["local_rms"][row]
    return bool(is_brighter and is_as_deep and table["label"][other] != "cs")


def merged_catalogue(catalogues: Sequence[ImageCatalogue]) -> Columns:
    """Return the rows of all the images, with one copy of each source.

    A copy that no edge cuts wins, then a whole galaxy over a part of it, then the lower noise.
    """
    types = {"mask": object, "Hetu_id": int, "Flags": int}
    types |= dict.fromkeys(("source_name", "image_filename", "label", "box"), str)
    table = Columns()
    for name, unit in catalogues[0].units.items():
        values = [value for one in catalogues for value in one.columns[name]]
        is_count = bool(values) and all(isinstance(value, int) for value in values)
        table.add(name, np.array(values, types.get(name, int if is_count else float)), unit)
    is_cut = np.array([flag for one in catalogues for flag in one.cut], bool)
    duplicates = _duplicates(table, catalogues)
    is_part = np.zeros(len(table), bool)
    for row, others in duplicates.items():
        is_part[row] = any(not is_cut[other] and _is_part_of(table, row, other) for other in others)
    is_kept = np.zeros(len(table), bool)
    for row in np.lexsort([table["local_rms"], is_part, is_cut]):
        is_kept[row] = not any(is_kept[other] for other in duplicates.get(row, ()))
    table = table.select(is_kept)
    table.add("source_name", made_unique(table["source_name"].tolist(), table["ra"], table["dec"]))
    return table
