"""Tables that users bring or take away: FITS, VOTable, ECSV and CSV, gzipped or not."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table

from hetufinder.core.errors import InputError
from hetufinder.read.gzipped import is_gzipped
from hetufinder.read.text_tables import HAS_UNITS_LINE, parse_text_table

_CSV = "ascii.csv"
_FORMAT_OF_ENDING = {
    ".fits": "fits",
    ".fit": "fits",
    ".fts": "fits",
    ".xml": "votable",
    ".vot": "votable",
    ".votable": "votable",
    ".ecsv": "ascii.ecsv",
}
# A file of such a name that held CSV text would mislead whatever opens it.
_OTHER_FORMATS = ".xls .xlsx .ods .parquet .h5 .hdf5 .json .html .png .fz .bz2 .xz .zip".split()  # noqa: SIM905
_FITS_START = b"SIMPLE  ="
_PNG_START = b"\x89PNG"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A leading zero, or more digits than an integer holds, marks an identifier.
_INTEGER = re.compile(r"0|[-+]?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(
    r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?|[-+]?inf|nan|NaN"
)
_ASTROPY_ERRORS = (ValueError, TypeError, KeyError, IndexError, fits.VerifyError)
_FILE_ERRORS = (OSError, EOFError, zlib.error, csv.Error, *_ASTROPY_ERRORS)


def table_ending(path: Path) -> str:
    """Return the ending that names a table's format, in lower case and without ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_plain_text(path: Path) -> bool:
    """Return whether a table of this name is delimited text, whose columns have no types."""
    return table_ending(path) not in _FORMAT_OF_ENDING


def _open(path: Path, mode: str, **how: Any) -> Any:
    return gzip.open(path, mode, **how) if is_gzipped(path) else path.open(mode, **how)


def _first_bytes(path: Path) -> bytes:
    with _open(path, "rb") as file:
        return file.read(80)


def _cause(error: Exception) -> str:
    message = getattr(error, "strerror", None) or str(error)
    return message.partition("\n")[0].rstrip(". ")


def _read(path: Path, keep_text: bool) -> Table:
    start = _first_bytes(path)
    if start.startswith(_WORKBOOK_STARTS):
        raise ValueError("it is a spreadsheet or an archive. Save the table as CSV")
    if start.startswith(_FITS_START):
        return Table.read(path, format="fits", mask_invalid=False, unit_parse_strict="silent")
    if _FORMAT_OF_ENDING.get(table_ending(path)) == "votable" or b"<?xml" in start:
        return Table.read(path, format="votable", use_names_over_ids=True)
    with _open(path, "rt", encoding="utf-8-sig") as file:
        text = file.read()
    if text.startswith("# %ECSV"):
        return Table.read(text.split("\n"), format="ascii.ecsv")
    table = parse_text_table(text)
    return table if keep_text else with_numbers(table)


def read_table(path: Path, *, keep_text: bool = False) -> Table:
    """Return the table in a file. With ``keep_text``, numbers in plain text stay as typed."""
    try:
        return _read(path, keep_text)
    except UnicodeError:
        raise InputError(
            f"{path} is not UTF-8 text, FITS or VOTable. Save it as one of those."
        ) from None
    except _FILE_ERRORS as error:
        raise InputError(f"Cannot read the table {path}: {_cause(error)}.") from None


def _as_numbers(column: Column) -> Column:
    """Return a column of text as integers or floats, or unchanged if that would lose anything."""
    cells = np.ma.filled(column, "").tolist()
    filled = [cell for cell in cells if cell]
    blank: float
    if filled and all(map(_INTEGER.fullmatch, filled)):
        blank = np.iinfo(np.int64).min
        values = np.array([int(cell) if cell else blank for cell in cells], np.int64)
    elif filled and all(map(_DECIMAL.fullmatch, filled)):
        blank = np.nan
        values = np.array([float(cell) if cell else blank for cell in cells])
    else:
        return column
    if len(filled) == len(cells):
        return Column(values, unit=column.unit)
    return MaskedColumn(values, mask=column.mask, fill_value=blank, unit=column.unit)


def with_numbers(table: Table) -> Table:
    """Return a table from plain text with its columns of numbers typed. Others are unchanged."""
    if HAS_UNITS_LINE not in table.meta:
        return table
    typed = table.copy(copy_data=False)
    typed.meta = {key: value for key, value in table.meta.items() if key != HAS_UNITS_LINE}
    for name in typed.colnames:
        if typed[name].dtype.kind == "U":
            typed.replace_column(name, _as_numbers(typed[name]))
    return typed


def _is_image(path: Path) -> bool:
    try:
        start = _first_bytes(path)
        if not start.startswith(_FITS_START):
            return start.startswith(_PNG_START)
        with fits.open(path) as hdus:
            return any(hdu.is_image and hdu.header.get("NAXIS", 0) >= 2 for hdu in hdus)
    except _FILE_ERRORS:
        return False


def check_table_name(path: Path) -> None:
    """Refuse a name whose format cannot be written, or that of an existing image."""
    if path.is_dir() or (path.is_file() and _is_image(path)):
        raise InputError(
            f"{path} is an image or a folder, and a table never replaces one. Choose another name."
        )
    if table_ending(path) in _OTHER_FORMATS:
        raise InputError(
            f"Cannot write a table as {path.name}. End its name in .fits, .xml, .ecsv or .csv."
        )


def _fits_bytes(table: Table) -> bytes:
    for name in table.colnames:
        if not name.isascii():
            raise ValueError(f"FITS allows only ASCII in the name of the column {name}")
    table = table.copy()
    for name in table.colnames:
        column = table[name]
        if column.dtype.kind == "O" and all(isinstance(cell, str) for cell in np.asarray(column)):
            table.replace_column(name, column.astype(str))  # a VOTable's text of any length
        if table[name].dtype.kind == "U":
            cells = np.char.encode(np.asarray(np.ma.filled(table[name], "")), "utf-8")
            table.replace_column(name, Column(cells, unit=column.unit, meta=column.meta))
            table[name].description = column.description
    if "comments" in table.meta:
        table.meta["comments"] = [
            str(line).encode("unicode_escape").decode() for line in table.meta["comments"]
        ]
    buffer = io.BytesIO()
    table.write(buffer, format="fits")
    return buffer.getvalue()


def _votable_bytes(table: Table) -> bytes:
    table = table.copy()
    table.convert_bytestring_to_unicode()  # a VOTable's fields of bytes hold only ASCII
    buffer = io.BytesIO()
    table.write(buffer, format="votable")
    return buffer.getvalue()


def _plain_text(table: Table, delimiter: str) -> str:
    """Return CSV. A line of units that the user gave is kept, as is an equinox other than 2000."""
    buffer = io.StringIO()
    table.write(buffer, format=_CSV, delimiter=delimiter, fast_writer=False)
    names, _, rows = buffer.getvalue().partition("\n")
    heading = [names]
    if table.meta.get(HAS_UNITS_LINE):
        heading.append(delimiter.join(str(column.unit or "") for column in table.itercols()))
    if table.meta.get("EQUINOX", 2000) != 2000:
        heading.insert(0, f"# Equinox : {table.meta['EQUINOX']}")
    return "\n".join([*heading, rows])


def encode_table(table: Table, name: Path) -> bytes:
    """Return the bytes of a table in the format that ``name`` asks for, or else as CSV."""
    ending = table_ending(name)
    table_format = _FORMAT_OF_ENDING.get(ending, _CSV)
    try:
        if table_format == "fits":
            return _fits_bytes(table)
        if table_format == "votable":
            return _votable_bytes(table)
        if table_format == _CSV:
            text = _plain_text(table, "\t" if ending == ".tsv" else ",")
        else:
            buffer = io.StringIO()
            table.write(buffer, format=table_format)
            text = buffer.getvalue()
    except _ASTROPY_ERRORS as error:
        raise InputError(
            f"{name} cannot hold this table: {_cause(error)}. Give a name that ends in .ecsv."
        ) from None
    return text.encode("utf-8", errors="backslashreplace")


def write_table(draft: Path, table: Table, name: Path) -> None:
    """Write to ``draft`` the table that is to become the file ``name``."""
    check_table_name(name)
    content = encode_table(table, name)
    if name.suffix.lower() == ".gz":
        content = gzip.compress(content, mtime=0)
    draft.write_bytes(content)
