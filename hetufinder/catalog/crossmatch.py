"""Giving the components of another finder's catalogue to the physical sources."""

from __future__ import annotations

from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table

from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.sky.gaussians import deconvolved, ellipse_of, transformed
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage

_RA = ("ra", "ra_deg_cont", "col_ra_deg_cont", "_raj2000", "raj2000", "ra_deg")
_DEC = ("dec", "dec_deg_cont", "col_dec_deg_cont", "_dej2000", "dej2000", "decj2000", "dec_deg")
# The unit that each finder uses, for tables that do not state one.
_FLUX = {
    "total_flux": "Jy",
    "int_flux": "Jy",
    "flux_int": "mJy",
    "col_flux_int": "mJy",
    "fint": "mJy",
}
_FLUX |= {"flux_jy": "Jy", "flux_mjy": "mJy"}
_REACH_FWHM = 0.5  # a component this near a mask is in it


@dataclass(frozen=True, slots=True)
class ForeignColumns:
    ra: str | None = None
    dec: str | None = None
    flux: str | None = None
    flux_unit: str | None = None


def _column(table: Table, given: str | None, usual: tuple[str, ...], option: str) -> Table.Column:
    names = {name.lower(): name for name in table.colnames}
    for name in [given.lower()] if given else usual:
        if name in names:
            return table[names[name]]
    raise InputError(
        f"The catalogue has no column {given or usual[0]!r}. "
        f"Give {option}= one of: {', '.join(table.colnames)}."
    )


def _numbers(column: Table.Column) -> Floats:
    try:
        return np.ma.filled(np.ma.asarray(column).astype(float), np.nan)
    except ValueError as error:
        raise InputError(
            f"The column {column.name} must hold numbers with decimal points ({error})."
        ) from None


def component_fluxes_jy(table: Table, columns: ForeignColumns) -> Floats:
    column = _column(table, columns.flux, tuple(_FLUX), "flux_column")
    unit = u.Unit(
        columns.flux_unit or column.unit or _FLUX.get(column.name.lower(), ""),
        parse_strict="silent",
    )
    if not unit.is_equivalent(u.Jy):
        raise InputError(
            f"The unit of the column {column.name} is not known. Give flux_unit=Jy or mJy."
        )
    return unit.to(u.Jy, _numbers(column))


def component_places(table: Table, columns: ForeignColumns) -> SkyCoord:
    """Degrees, or sexagesimal text in hours and degrees; J2000 unless the table says B1950."""
    ra, dec = (
        _column(table, columns.ra, _RA, "ra_column"),
        _column(table, columns.dec, _DEC, "dec_column"),
    )
    frame = "fk4" if str(table.meta.get("EQUINOX", "")).startswith("1950") else "fk5"
    try:
        if ra.dtype.kind in "US" and all(
            len(str(cell).replace(":", " ").split()) == 3 for cell in ra
        ):
            return SkyCoord(
                list(map(str, ra)), list(map(str, dec)), unit=(u.hourangle, u.deg), frame=frame
            )
        units = [axis.unit if axis.unit in (u.rad, u.hourangle) else u.deg for axis in (ra, dec)]
        return SkyCoord(_numbers(ra), _numbers(dec), unit=units, frame=frame)
    except ValueError as error:
        raise InputError(
            f"The columns {ra.name} and {dec.name} are not sky positions ({error})."
        ) from None


def owners(image: RadioImage, physical: PhysicalSources, places: SkyCoord) -> Ints:
    """The source whose mask holds each place, or -1."""
    if image.geometry.wcs is None:
        raise InputError("A picture has no sky coordinates, so no catalogue can be matched to it.")
    x, y = np.rint(
        np.nan_to_num(image.geometry.wcs.world_to_pixel(places), nan=-1).clip(-1, 2**20)
    ).astype(int)
    return physical.masks.dilate(image.pixels, image.geometry.beam_px, _REACH_FWHM)[0].id_at(x, y)


def largest_sizes_deg(geometry: Geometry, physical: PhysicalSources) -> Floats:
    """A fit's deconvolved major axis; else the span of the mask, less the beam in quadrature."""
    rows, masks = physical.components, physical.masks
    matrix = geometry.jacobian(rows.x, rows.y)
    sizes = ellipse_of(transformed(deconvolved(rows.shape, rows.beam), matrix))[0]
    turns = np.linspace(0, np.pi, 180, endpoint=False)
    for n in np.flatnonzero(~physical.has_gaussian_fit).tolist():
        along = np.column_stack([np.cos(turns), np.sin(turns)]) @ matrix[n]
        y, x = np.nonzero(
            np.diff(np.pad(masks.mask(n).astype(int), 1), axis=1)
        )  # the ends of its rows
        span = np.ptp(along @ [x, y], axis=1).max()
        sizes[n] = np.sqrt(max(span**2 - geometry.beam.major_deg**2, 0))
    return sizes
