"""Tables that users bring or take away: FITS, VOTable, ECSV and CSV."""

from __future__ import annotations

import csv
import warnings
from pathlib import Path

from astropy.table import Table

from hetufinder.core.errors import InputError

_FORMATS = {
    ".fits": "fits",
    ".fit": "fits",
    ".xml": "votable",
    ".vot": "votable",
    ".ecsv": "ascii.ecsv",
}


def _text_table(text: str) -> Table:
    """The names are on the first line of the table, or on the comment that has as many words.

    That covers plain CSV, and the listings of PyBDSF and Selavy.
    """
    lines = [line for line in text.splitlines() if line.strip(" \t,;")]
    first = next(n for n, line in enumerate(lines) if not line.startswith("#"))
    rows = [line for line in lines[first:] if not line.startswith("#")]
    delimiter = max(
        " ,;\t", key=lambda mark: (mark != " " and mark in rows[-1]) * (1 + rows[0].count(mark))
    )

    def cells(line: str) -> list[str]:
        return next(csv.reader([line.strip("# ")], delimiter=delimiter, skipinitialspace=True))

    width = len(cells(rows[-1]))
    while len(cells(rows[0])) < width or not all(cells(rows[0])[1:2]):  # a title above the names
        rows.pop(0)
    if any(cell.lstrip("+-").replace(".", "", 1).isdigit() for cell in cells(rows[0])):
        comments = [line for line in lines[:first] if len(cells(line)) in (width, width + 1)]
        rows.insert(0, delimiter.join(cells(comments[0])[:width]))
    return Table.read(rows, format="ascii.basic", delimiter=delimiter, guess=False)


def read_table(path: Path) -> Table:
    kind = _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    try:
        with warnings.catch_warnings(action="ignore"):
            if kind is None:
                return _text_table(path.read_text(encoding="utf-8-sig"))
            return Table.read(path, format=kind)
    except UnicodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or name it .fits or .xml."
        ) from None
    except (OSError, ValueError, IndexError, StopIteration, csv.Error) as error:
        cause = str(error).partition("\n")[0] or "it has no rows"
        raise InputError(
            f"Cannot read the table {path} ({cause}). Give FITS, VOTable or CSV."
        ) from None


def write_table(draft: Path, table: Table, name: Path) -> None:
    """Write to ``draft`` in the format that ``name`` asks for, or as CSV if it asks for none."""
    with warnings.catch_warnings(action="ignore"):
        table.write(draft, format=_FORMATS.get(name.suffix.lower(), "ascii.csv"))
