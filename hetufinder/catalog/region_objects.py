"""Catalogues as objects of the ``regions`` package, which is slow to import."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import astropy.units as u
import regions
from astropy.coordinates import SkyCoord

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.outlines import COLOURS, outlines
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Floats
from hetufinder.sky.gaussians import ellipse_of
from hetufinder.sky.geometry import Geometry


class _Meta(regions.RegionMeta):
    """Metadata with the catalogues' ids; the base class refuses keys that it does not know."""

    valid_keys = (*regions.RegionMeta.valid_keys, "Hetu_id", "Source_id", "Gaus_id", "score")


def regions_of(measurement: Measurement, kind: str) -> regions.Regions:
    """Return outlines of the physical sources, or FWHM ellipses of the Gaussians or sources.

    They are on the sky, unless the image has no WCS.
    """
    table = catalogue_columns(measurement, kind)
    shapes = _outlines(measurement) if kind == "hetu" else _ellipses(measurement, table, kind)
    return regions.Regions(list(shapes))


def _positions(geometry: Geometry, x: Floats, y: Floats) -> Any:
    if geometry.wcs is None:
        return regions.PixCoord(x, y)
    return SkyCoord(*geometry.to_sky(x, y), unit="deg", frame=geometry.frame)


def _outlines(measurement: Measurement) -> Iterator[regions.Region]:
    """Yield a polygon for each separate piece of each mask."""
    geometry = measurement.image.geometry
    physical = measurement.physical
    polygon = regions.PolygonPixelRegion if geometry.wcs is None else regions.PolygonSkyRegion
    for n, rings in enumerate(outlines(physical.masks)):
        label = str(physical.label[n])
        for ring in rings:
            meta = _Meta(Hetu_id=n + 1, label=label, score=float(physical.score[n]))
            visual = regions.RegionVisual(color=COLOURS[label])
            yield polygon(_positions(geometry, *ring[:-1].T), meta=meta, visual=visual)


def _ellipses(measurement: Measurement, table: Columns, kind: str) -> Iterator[regions.Region]:
    """Yield the FWHM ellipse of each row of the Gaussian list or the source list."""
    geometry = measurement.image.geometry
    rows = measurement.gaussians if kind == "gaul" else measurement.sources.components
    centres = _positions(geometry, rows.x, rows.y)
    if geometry.wcs is None:
        ellipse = regions.EllipsePixelRegion
        major, minor, angle = ellipse_of(rows.shape)
    else:
        ellipse = regions.EllipseSkyRegion
        major = table["Maj"] * u.deg
        minor = table["Min"] * u.deg
        angle = table["PA"]
    ids = [name for name in ("Hetu_id", "Source_id", "Gaus_id") if name in table.columns]
    for n, numbers in enumerate(table.rows(*ids)):
        meta = _Meta(dict(zip(ids, numbers, strict=True)))
        yield ellipse(centres[n], major[n], minor[n], (angle[n] + 90) * u.deg, meta=meta)
