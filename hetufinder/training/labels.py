"""The table of labels that ``annotate`` reads: one row for each labelled source."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError
from hetufinder.core.parsers import boolean, number
from hetufinder.read.settings import Ellipse
from hetufinder.read.tables import read_table
from hetufinder.sky.classes import CLASSES

_UNSURE_WEIGHT = 0.3
_SPLITS = ("train", "valid", "test", "excluded")


@dataclass(frozen=True, slots=True)
class Label:
    """The source is in ``box``, or else at ``xy``, at ``ra_dec`` or at the image's centre."""

    name: str
    box: tuple[float, ...] | None
    xy: tuple[float, ...] | None
    ra_dec: tuple[float, ...] | None
    extent_arcsec: float | None
    beam: Ellipse | None
    weight: float


def _numbers(row: dict[str, Any], *columns: str) -> tuple[float, ...] | None:
    """Return a row's numbers in these columns, or None if all of the cells are empty."""
    given = [row[column] for column in columns if column in row]
    if not given:
        return None
    if len(given) < len(columns):
        raise ValueError(f"given for all of {', '.join(columns)} or for none")
    return tuple(map(number(), given))


def _label(row: dict[str, Any], name: str, table_weight: float) -> Label:
    """Return the label that a row's non-empty cells describe."""
    axes = _numbers(row, "bmaj_arcsec", "bmin_arcsec")
    extent = _numbers(row, "extent_arcsec")
    beam = None
    if axes:
        major_arcsec, minor_arcsec = axes
        beam = (major_arcsec / 3600, minor_arcsec / 3600, number()(row.get("bpa_deg", 0)))
    default_weight = 1 if boolean(row.get("confident", 1)) else _UNSURE_WEIGHT
    weight = number(above=0)(row.get("weight", default_weight))
    return Label(
        name=name,
        box=_numbers(row, "xmin", "ymin", "xmax", "ymax"),
        xy=_numbers(row, "x", "y"),
        ra_dec=_numbers(row, "ra", "dec"),
        extent_arcsec=extent[0] if extent else None,
        beam=beam,
        weight=table_weight * weight,
    )


def _check_columns(path: Path, columns: Collection[str], split: str | None) -> None:
    """Refuse a table that lacks a needed column, or has splits of which none is chosen."""
    has_labels = "label" in columns or "class" in columns
    if "file" not in columns or not has_labels or (split and "split" not in columns):
        and_split = ", and split" if split else ""
        raise InputError(f"{path} needs the columns file and label{and_split}.")
    if "split" in columns and not split:
        raise InputError(f"{path} has a column split. Choose one, as in split=train, or split=all.")


def _is_in_split(row: dict[str, Any], split: str | None, place: str) -> bool:
    """Return whether a row is in the chosen split.

    A row whose split is neither a usual one nor the chosen one is refused, because a typing mistake
    would otherwise drop the row unnoticed.
    """
    if not split or split == "all":
        return True
    given = row.get("split", "")
    allowed = _SPLITS if split in _SPLITS else (*_SPLITS, split)
    if given.lower() not in allowed:
        found = repr(given) if given else "empty"
        raise InputError(f"{place}: split is {found}, but must be one of {', '.join(allowed)}.")
    return given.lower() == split


def read_labels(path: Path, split: str | None, weight: float = 1.0) -> dict[Path, list[Label]]:
    """Return the labels in the chosen split, by image file.

    Rows labelled ``none`` are skipped. File names are relative to the table's folder.
    """
    if split:
        split = split.strip().lower()
    table = read_table(path)
    columns = {name.strip().lower(): name for name in table.colnames}
    _check_columns(path, columns, split)
    labels: dict[Path, list[Label]] = {}
    for line, values in enumerate(table, start=1):
        place = f"{path}, row {line}"
        cells = {key: str(values[name]).strip() for key, name in columns.items()}
        row = {key: cell for key, cell in cells.items() if cell not in ("", "--", "nan")}
        name = row.get("label", row.get("class", "")).lower()
        if not row or name == "none" or not _is_in_split(row, split, place):
            continue
        if name not in CLASSES or "file" not in row:
            raise InputError(f"{place}: needs a file, and a label of {', '.join(CLASSES)} or none.")
        try:
            labels.setdefault(path.parent / row["file"], []).append(_label(row, name, weight))
        except ValueError as error:
            raise InputError(f"{place}: a value must be {error}.") from None
    if not labels:
        in_split = f" in the split {split!r}" if split else ""
        raise InputError(f"{path} has no labelled rows{in_split}.")
    return labels
