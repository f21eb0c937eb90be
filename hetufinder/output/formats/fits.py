"""FITS binary tables and headers. astropy's classes would take half of a batch of cutouts' time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.descriptions import description_of
from hetufinder.core.arrays import Array
from hetufinder.core.errors import InputError
from hetufinder.core.version import __version__
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.text import as_line
from hetufinder.sky.image import RadioImage

CREATOR = {"CREATOR": f"hetufinder {__version__}"}
_FITS_BLOCK = 2880
_COMMENT_WIDTH = 72
_PLAIN_TEXT = re.compile(r"[ -&(-~]{1,68}")  # printable, without quotation marks, and on one card
_MAX_COLUMNS = 999
_MAX_PADDED_BYTES = 2**25


def _stored(values: Array, heap: bytearray) -> tuple[str, Array]:
    """A column's TFORM and cells. Texts go to ``heap`` if one would widen every row too far."""
    if values.dtype.kind == "b":
        return "L", np.where(values, b"T", b"F")
    if values.dtype.kind == "i":
        return "J", values.astype(">i4")
    if values.dtype.kind not in "UO":
        return "D", values.astype(">f8")
    texts = [as_line(text) for text in values.tolist()]
    lengths = np.array(list(map(len, texts)), int)
    width = lengths.max(initial=1)
    if width * len(texts) <= _MAX_PADDED_BYTES:
        return f"{width}A", np.array(texts, f"S{width}")
    places = np.column_stack([lengths, len(heap) + np.cumsum(lengths) - lengths])
    heap += "".join(texts).encode()
    return f"PA({width})", places.astype(">i4").view("V8")[:, 0]


@lru_cache(maxsize=8192, typed=True)  # astropy is slower to format cards than rows are to write
def _card(key: str, value: Any) -> str:
    """Return the text of one card. ``value`` may be a pair with its comment."""
    if isinstance(value, str) and _PLAIN_TEXT.fullmatch(value):
        return f"{key:<8}= '{value:<8}'".ljust(80)
    return fits.Card(key, *value).image if isinstance(value, tuple) else fits.Card(key, value).image


def card_text(cards: Mapping[str, Any]) -> str:
    """Return the text of some cards. The value of COMMENT is a list of lines."""
    texts = [_card(key, value) for key, value in cards.items() if key != "COMMENT"]
    for line in map(as_line, cards.get("COMMENT", ())):
        starts = range(0, len(line), _COMMENT_WIDTH)
        texts += [f"COMMENT {line[at : at + _COMMENT_WIDTH]:<{_COMMENT_WIDTH}}" for at in starts]
    return "".join(texts)


@lru_cache(maxsize=4096)
def _column_cards(number: int, name: str, form: str, unit: str) -> str:
    """Return the header's text for one column."""
    values = {"TTYPE": name, "TFORM": form, "TUNIT": unit}
    description = description_of(name)
    if description:
        values |= {"TUCD": description.ucd, "TCOMM": description.text}
    return card_text({f"{key}{number}": text for key, text in values.items() if text})


def write_fits_table(path: Path, table: Columns, cards: dict[str, Any]) -> None:
    """A value in ``cards`` may be a pair with its comment, and that of COMMENT is a list."""
    if len(table.columns) > _MAX_COLUMNS:
        raise InputError(
            f"A FITS table holds {_MAX_COLUMNS} columns. Use format='csv', or incl_chan=False."
        )
    heap = bytearray()
    forms, cells = zip(*(_stored(values, heap) for values in table.columns.values()), strict=True)
    rows = np.rec.fromarrays(cells)
    layout = {"XTENSION": "BINTABLE", "BITPIX": 8, "NAXIS": 2, "NAXIS1": rows.itemsize}
    layout |= {"NAXIS2": len(rows), "PCOUNT": len(heap), "GCOUNT": 1, "TFIELDS": len(forms)}
    text = card_text(layout)
    for number, (name, form) in enumerate(zip(table.columns, forms, strict=True), start=1):
        text += _column_cards(number, name, form, table.units[name])
    text += card_text(cards | CREATOR)
    with path.open("wb") as file:
        write_hdu(file, card_text(primary_layout(()) | {"EXTEND": True}), [])
        write_hdu(file, text, [rows.tobytes(), heap])


def primary_layout(shape: tuple[int, ...]) -> dict[str, Any]:
    """Return the cards that open a file whose first array is float32 and has this shape."""
    lengths = {f"NAXIS{n}": length for n, length in enumerate(shape[::-1], start=1)}
    return {"SIMPLE": True, "BITPIX": -32 if shape else 8, "NAXIS": len(shape), **lengths}


def write_hdu(file: BinaryIO, cards: str, data: Iterable[Any]) -> None:
    """Write the text of some cards, and blocks of bytes. Unlike astropy, this names a full disk."""
    header = (cards + "END").encode("ascii")
    file.write(header + b" " * (-len(header) % _FITS_BLOCK))
    size = sum(map(file.write, data))
    file.write(bytes(-size % _FITS_BLOCK))


def write_fits(path: Path, catalogue: Catalogue) -> None:
    write_fits_table(path, catalogue.table, table_cards(catalogue.findings.image))


def table_cards(image: RadioImage) -> dict[str, Any]:
    header, geometry = image.origin.header, image.geometry
    cards: dict[str, Any] = {"INIMAGE": as_line(image.name)}
    if image.frequency_hz:
        cards["FREQ0"] = (float(image.frequency_hz), "[Hz] reference frequency")
    copied = [
        f"{key} = {value!r}"
        for key, value in header.items()
        if key not in ("HISTORY", "COMMENT", "")
    ]
    return cards | {
        "EQUINOX": geometry.equinox,
        "RADESYS": geometry.frame.name.upper(),
        "COMMENT": copied,
    }
