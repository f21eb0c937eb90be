"""The table of labels that ``annotate`` reads: one row for each labelled source."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError
from hetufinder.core.parsers import boolean, number
from hetufinder.read.settings import Ellipse
from hetufinder.read.tables import read_table
from hetufinder.sky.classes import CLASSES

_UNSURE_WEIGHT = 0.3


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


def _label(row: dict[str, Any], name: str, scale: float) -> Label:
    def numbers(*columns: str) -> tuple[float, ...] | None:
        given = [row[column] for column in columns if column in row]
        if given and len(given) < len(columns):
            raise ValueError(f"given for all of {', '.join(columns)} or for none")
        return tuple(map(number(), given)) or None

    axes, extent = numbers("bmaj_arcsec", "bmin_arcsec"), numbers("extent_arcsec")
    beam = (axes[0] / 3600, axes[1] / 3600, number()(row.get("bpa_deg", 0))) if axes else None
    weight = number(above=0)(
        row.get("weight", 1 if boolean(row.get("confident", 1)) else _UNSURE_WEIGHT)
    )
    places = numbers("xmin", "ymin", "xmax", "ymax"), numbers("x", "y"), numbers("ra", "dec")
    return Label(name, *places, extent[0] if extent else None, beam, scale * weight)


def read_labels(path: Path, split: str | None, weight: float = 1.0) -> dict[Path, list[Label]]:
    """By image. Rows labelled ``none`` are passed over; files are relative to the table."""
    table, labels = read_table(path), dict[Path, list[Label]]()
    columns = {name.strip().lower(): name for name in table.colnames}
    if (
        "file" not in columns
        or not {"label", "class"} & set(columns)
        or (split and "split" not in columns)
    ):
        raise InputError(f"{path} needs the columns file and label{', and split' * bool(split)}.")
    if "split" in columns and not split:
        raise InputError(f"{path} has a column split. Choose one, as in split=train, or split=all.")
    for line, values in enumerate(table, start=1):
        cells = {key: str(values[name]).strip() for key, name in columns.items()}
        row = {key: cell for key, cell in cells.items() if cell not in ("", "--", "nan")}
        name = row.get("label", row.get("class", "")).lower()
        if (
            not row
            or name == "none"
            or (split not in (None, "all") and row.get("split", "").lower() != str(split).lower())
        ):
            continue
        if name not in CLASSES or "file" not in row:
            raise InputError(
                f"{path}, row {line}: needs a file, and a label of {', '.join(CLASSES)} or none."
            )
        try:
            labels.setdefault(path.parent / row["file"], []).append(_label(row, name, weight))
        except ValueError as error:
            raise InputError(f"{path}, row {line}: a value must be {error}.") from None
    if not labels:
        raise InputError(f"{path} has no labelled rows{f' in the split {split!r}' * bool(split)}.")
    return labels
