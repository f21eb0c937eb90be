"""Catalogues as overlays for viewers and imagers: DS9, kvis, AIPS stars and CASA boxes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from hetufinder.catalog.columns import sexagesimal
from hetufinder.core.arrays import Floats
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.text import as_line
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, XX, YY, ellipse_of
from hetufinder.sky.geometry import Geometry

_BOX_FWHM = 3.0
_LEAST_DRAWN_LINK = 0.1  # a probability


def _for_ds9(geometry: Geometry) -> tuple[Geometry, str]:
    """DS9 knows the equinoxes J2000 and B1950 only."""
    if geometry.wcs is None:
        return geometry, "image"
    return (
        (geometry, "fk4")
        if geometry.equinox == 1950 and geometry.frame.name == "fk4"
        else (geometry.in_j2000(), "fk5")
    )


def _ds9_heading(system: str) -> Iterator[str]:
    yield "# Region file format: DS9 version 4.0"
    yield 'global color=green font="helvetica 10 normal" select=1 highlite=1 include=1 fixed=0'
    yield system


def ds9_polygons(geometry: Geometry, shapes: list[tuple[Floats, str]]) -> Iterator[str]:
    """A whole file, from closed rings in pixels and the properties of each."""
    geometry, system = _for_ds9(geometry)
    yield from _ds9_heading(system)
    points = np.concatenate([np.empty((0, 2)), *(ring for ring, _ in shapes)])
    points = points + 1 if geometry.wcs is None else np.column_stack(geometry.to_sky(*points.T))
    for (ring, properties), end in zip(
        shapes, np.cumsum([len(ring) for ring, _ in shapes]), strict=True
    ):
        corners = ",".join(map(str, points[end - len(ring) : end - 1].round(11).ravel().tolist()))
        yield f"polygon({corners}) # {properties}"


def _class_outlines(catalogue: Catalogue) -> Iterator[tuple[Floats, str]]:
    from hetufinder.catalog.outlines import COLOURS, outlines

    physical = catalogue.findings.measurement.physical
    rows = zip(physical.label, physical.score, outlines(physical.masks), strict=True)
    for n, (label, score, rings) in enumerate(rows):
        text = f" text={{{label}{'' if np.isnan(score) else f' {score:.2f}'}}}"
        for rank, ring in enumerate(rings):
            yield ring, f"color={COLOURS[label]}{text * (rank == 0)} tag={{Hetu_id {n + 1}}}"


def _ds9_ellipses(catalogue: Catalogue, geometry: Geometry) -> Iterator[str]:
    """As in PyBDSF the radii are whole FWHMs, of at least an arcsecond where the beam is."""
    if geometry.wcs is None:
        found = catalogue.findings.measurement
        rows = found.gaussians if catalogue.kind == "gaul" else found.sources.components
        columns, unit = [rows.x + 1, rows.y + 1, *ellipse_of(rows.shape)], ""
    else:
        table, unit = catalogue.table_in_frame_of(geometry), '"'
        least = min(1.0, 3600 * geometry.beam.minor_deg / 2)
        axes = (np.maximum(3600 * table[axis], least) for axis in ("Maj", "Min"))
        columns = [table["RA"], table["DEC"], *axes, table["PA"]]
    for name, x, y, major, minor, angle in zip(
        catalogue.names(), *(c.tolist() for c in columns), strict=False
    ):
        if "_s-" in name[name.rindex("_") :]:  # an island without a fit has no size
            yield f"point({x},{y}) # point=cross width=2 text={{{name}}}"
        else:
            radii = f"{major:.9f}{unit},{minor:.9f}{unit}"
            yield f"ellipse({x},{y},{radii},{angle + 90:.4f}) # text={{{name}}}"


def _ds9_links(catalogue: Catalogue, geometry: Geometry) -> Iterator[str]:
    """Yield a line for each join, and a dashed one for each other link that is not unlikely."""
    table = catalogue.table_in_frame_of(geometry)
    if geometry.wcs is None:
        ends = [table[f"{axis}posn_{part}"] + 1 for part in "12" for axis in "XY"]
    else:
        ends = [table[f"{axis}_{part}"] for part in "12" for axis in ("RA", "DEC")]
    rows = zip(np.column_stack(ends).tolist(), table["Probability"], table["Joined"], strict=True)
    for line, probability, is_joined in rows:
        if is_joined or probability > _LEAST_DRAWN_LINK:
            style = "color=green" if is_joined else "color=yellow dash=1"
            yield f"line({','.join(map(str, line))}) # line=0 0 {style} text={{{probability:.2f}}}"


def ds9_lines(catalogue: Catalogue) -> Iterator[str]:
    if catalogue.kind == "hetu":
        return ds9_polygons(catalogue.findings.image.geometry, list(_class_outlines(catalogue)))
    geometry, system = _for_ds9(catalogue.findings.image.geometry)
    if catalogue.kind == "links":
        return chain(_ds9_heading(system), _ds9_links(catalogue, geometry))
    return chain(_ds9_heading(system), _ds9_ellipses(catalogue, geometry))


def kvis_lines(catalogue: Catalogue) -> Iterator[str]:
    yield f"### KVis annotation file for {as_line(catalogue.findings.image.name)}"
    yield "color green"
    names = ("Isl_id", "RA", "DEC", "Maj_img_plane", "Min_img_plane", "PA_img_plane")
    for island, ra, dec, major, minor, angle in catalogue.table.rows(*names):
        yield f"text {ra:.10f} {dec:.10f} {island}"
        yield f"ellipse {ra:.10f} {dec:.10f} {major:.10f} {minor:.10f} {angle:.4f}"


def star_lines(catalogue: Catalogue) -> Iterator[str]:
    names = ("RA", "DEC", "Maj_img_plane", "Min_img_plane", "PA_img_plane", "Peak_flux")
    for ra, dec, major, minor, angle, peak in catalogue.table.rows(*names):
        place = "{1:2} {2:2} {3:6.3f} ".format(*sexagesimal(ra / 15, 3, wrap=24))
        place += "{}{:02} {:2} {:6.3f}".format(*sexagesimal(dec, 3))
        shape = f"{3600 * major:9.4f} {3600 * minor:9.4f} {angle:7.2f}"
        yield f"{place} {shape} {4:2} {peak:13.7f} {'':10}"


def casa_position(ra_deg: float, dec_deg: float, *, decimals: int) -> tuple[str, str]:
    """``hh:mm:ss.sss`` and ``+dd.mm.ss.sss``, as CASA and makesourcedb read them."""
    _, hours, minutes, seconds = sexagesimal(ra_deg / 15, decimals, wrap=24)
    sign, degrees, arcmin, arcsec = sexagesimal(dec_deg, decimals)
    style = f"0{decimals + 3}.{decimals}f"
    return (
        f"{hours:02}:{minutes:02}:{seconds:{style}}",
        f"{sign}{degrees:02}.{arcmin:02}.{arcsec:{style}}",
    )


def decimals_for(geometry: Geometry) -> int:
    """Three decimals of a second, or as many more as a small beam needs."""
    return max(3, int(np.ceil(-np.log10(geometry.beam.minor_deg * 240 / 200))))


def casabox_lines(catalogue: Catalogue) -> Iterator[str]:
    geometry, rows = (
        catalogue.findings.image.geometry.in_j2000(),
        catalogue.findings.measurement.gaussians,
    )
    reach: Floats = _BOX_FWHM * FWHM_PER_SIGMA * np.sqrt(rows.gaussians[:, [XX, YY]].T)
    low, high = (
        np.column_stack(geometry.to_sky(*([rows.x, rows.y] + sign * reach))) for sign in (-1, 1)
    )
    decimals = decimals_for(geometry)
    yield "#CRTFv0 CASA Region Text Format version 0"
    for corners in zip(low, high, strict=True):
        first, second = (", ".join(casa_position(*at, decimals=decimals)) for at in corners)
        yield f"box [[{first}], [{second}]] coord=J2000"
