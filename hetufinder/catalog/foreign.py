"""The positions and fluxes in another finder's catalogue, however it names and writes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.coordinates import FK4, FK5, ICRS, Angle, BaseCoordinateFrame, SkyCoord
from astropy.table import Column, Table

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError

_RA_NAMES = ("ra", "ra_deg_cont", "col_ra_deg_cont", "_raj2000", "raj2000", "ra_deg")
_DEC_NAMES = (
    "dec", "dec_deg_cont", "col_dec_deg_cont", "_dej2000", "dej2000", "decj2000", "dec_deg",
)  # fmt: skip
# The unit that each finder uses, for tables that do not state one.
_UNIT_OF_FLUX_NAME = {
    "total_flux": "Jy",
    "int_flux": "Jy",
    "flux_int": "mJy",
    "col_flux_int": "mJy",
    "fint": "mJy",
    "flux_jy": "Jy",
    "flux_mjy": "mJy",
}
_UNIT_SPELLINGS = {"jy": "Jy", "JY": "Jy", "mjy": "mJy", "ujy": "uJy", "h": "hourangle"}
_UNIT_SPELLINGS |= dict.fromkeys(("hr", "hour", "hours"), "hourangle")
_UNIT_SPELLINGS |= {"radians": "rad", "RAD": "rad"}
_NAME_WITH_UNIT = re.compile(r"(.+?)\s*[\[(](.+)[\])]")  # Total_flux (mJy)
_FLUX_UNIT_IN_PROSE = re.compile(r"(?<![\w/.-])[mu\u00b5\u03bc]?Jy(?![\w/-]|\.\w)")
_BLANKS = ("", "-", "--", "---", "na", "n/a", "#n/a", "null", "none")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_CASA_DECLINATION = re.compile(r"^([-+]?\d+)\.(\d\d)\.(\d\d)")  # +30.15.00.0
_FIRST_FK5_EQUINOX = 1984  # the FITS standard's rule for a header without RADESYS


@dataclass(frozen=True, slots=True)
class ForeignColumns:
    """The names and the unit that the user gave; None stands for the usual ones."""

    ra: str | None = None
    dec: str | None = None
    flux: str | None = None
    flux_unit: str | None = None


def _plain_name(name: str) -> str:
    """Return a column's name in lower case, without its unit and with underscores for spaces."""
    with_unit = _NAME_WITH_UNIT.fullmatch(name)
    bare = with_unit[1] if with_unit else name
    return "_".join(bare.lower().split())


def _find_column(table: Table, given: str | None, usual: Iterable[str], option: str) -> Column:
    if given in table.colnames:
        return table[given]
    wanted_names = [_plain_name(given)] if given else list(usual)
    for wanted in wanted_names:
        matches = [name for name in table.colnames if _plain_name(name) == wanted]
        if len(matches) > 1:
            raise InputError(
                f"The catalogue has the columns {' and '.join(matches)}. Choose one with {option}=."
            )
        if matches:
            return table[matches[0]]
    raise InputError(
        f"The catalogue has no column {given or wanted_names[0]!r}. "
        f"Give {option}= one of: {', '.join(table.colnames)}."
    )


def _parse_unit(text: str) -> u.UnitBase:
    return u.Unit(_UNIT_SPELLINGS.get(text, text), parse_strict="silent")


def _stated_unit(column: Column) -> str:
    """Return the unit that a column has, or that its name has in brackets, or empty text."""
    with_unit = _NAME_WITH_UNIT.fullmatch(column.name)
    return str(column.unit or "") or (with_unit[2] if with_unit else "")


def _values(column: Column, parse: Callable[[str], float], expected: str) -> Floats:
    """Return a column as floats, with NaN for blanks. ``parse`` reads a cell of text."""
    if column.ndim != 1:
        raise InputError(f"The column {column.name} must hold one value in each row.")
    if column.dtype.kind in "iuf":
        return np.asarray(np.ma.filled(np.ma.asarray(column).astype(float), np.nan))
    values = np.full(len(column), np.nan)
    for row, cell in enumerate(column):
        text = str(cell).strip().replace("\u2212", "-")
        if text.lower() in _BLANKS:
            continue
        try:
            values[row] = parse(text)
        except (ValueError, u.UnitsError):
            raise InputError(
                f"The column {column.name} has {text!r} in row {row + 1}. Write {expected}."
            ) from None
    return values


def _has_decimal_commas(column: Column) -> bool:
    """Return whether the commas in a column can only be decimal ones, as in 0,02 but not 1,234."""
    if column.dtype.kind in "iuf":
        return False
    cells = [str(cell).strip() for cell in column]
    if any("." in cell for cell in cells):
        return False
    return any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)


def _usual_flux_unit(table: Table, column: Column) -> str:
    """Return the unit that goes with a column's name, unless the table's heading names another."""
    usual = _UNIT_OF_FLUX_NAME.get(_plain_name(column.name), "")
    if "INIMAGE" in table.meta:  # these comments are the image's header
        return usual
    mentioned = _FLUX_UNIT_IN_PROSE.findall(" ".join(map(str, table.meta.get("comments", ()))))
    if usual and mentioned and usual not in mentioned:
        raise InputError(
            f"The column {column.name} is usually in {usual}, but the catalogue's heading "
            f"mentions {mentioned[0]}. Give flux_unit={mentioned[0]} or flux_unit={usual}."
        )
    return usual


def component_fluxes_jy(table: Table, columns: ForeignColumns) -> Floats:
    """Return the total flux density of each component, in Jy."""
    column = _find_column(table, columns.flux, _UNIT_OF_FLUX_NAME, "flux_column")
    unit_text = columns.flux_unit or _stated_unit(column) or _usual_flux_unit(table, column)
    unit = _parse_unit(unit_text)
    if not unit.is_equivalent(u.Jy):
        problem = f"is {unit_text}, which is not a flux density" if unit_text else "is not known"
        raise InputError(
            f"The unit of the column {column.name} {problem}. Give flux_unit=Jy or mJy."
        )
    decimal_mark = "," if _has_decimal_commas(column) else "."
    fluxes = _values(
        column,
        lambda text: float(text.replace(decimal_mark, ".")),
        "a number with a decimal point, and no unit or thousands separator",
    )
    return unit.to(u.Jy, fluxes)


def _angles_deg(column: Column, sexagesimal_unit: u.UnitBase) -> Floats:
    """Return a column of angles in degrees. Plain numbers are degrees, unless it has a unit."""
    unit = _parse_unit(_stated_unit(column))
    if not unit.is_equivalent(u.deg):
        unit = u.deg

    def parse(text: str) -> float:
        text = text.replace(",", ".")  # no angle has thousands
        try:
            return float(text)
        except ValueError:
            text = _CASA_DECLINATION.sub(r"\1:\2:\3", text)
            return Angle(text, unit=sexagesimal_unit).to_value(unit)

    values = _values(column, parse, "degrees, or an angle such as 10:00:00 or 10h00m00s")
    return unit.to(u.deg, values)


def _frame(table: Table, ra_name: str) -> BaseCoordinateFrame:
    """Return the frame that the column's name or else the table states; by default, J2000."""
    if "2000" in ra_name:
        return FK5()
    if "1950" in ra_name:
        return FK4()
    system = str(table.meta.get("RADESYS", "")).strip().upper()
    if system == "ICRS":
        return ICRS()
    year = re.search(r"\d{4}(\.\d*)?", str(table.meta.get("EQUINOX", "")))
    if not year:
        return FK4() if system == "FK4" else FK5()
    equinox = float(year[0])
    if system == "FK4" or (system != "FK5" and equinox < _FIRST_FK5_EQUINOX):
        return FK4(equinox=f"B{equinox}")
    return FK5(equinox=f"J{equinox}")


def component_positions(table: Table, columns: ForeignColumns) -> SkyCoord:
    """Return the position of each component. Sexagesimal RA is in hours, unless marked d."""
    ra = _find_column(table, columns.ra, _RA_NAMES, "ra_column")
    dec = _find_column(table, columns.dec, _DEC_NAMES, "dec_column")
    ra_deg = _angles_deg(ra, u.hourangle)
    dec_deg = _angles_deg(dec, u.deg)
    for column, degrees, limit in ((ra, ra_deg, 360), (dec, dec_deg, 90)):
        for row in np.flatnonzero(np.abs(degrees) > limit)[:1]:
            raise InputError(
                f"The column {column.name} has {column[row]} in row {row + 1}, which is beyond "
                f"{limit} degrees. Correct it, or give ra_column= and dec_column=."
            )
    return SkyCoord(ra_deg, dec_deg, unit=u.deg, frame=_frame(table, ra.name))
