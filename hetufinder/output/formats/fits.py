"""FITS binary tables. astropy's table class would take half of a batch of cutouts' time."""

from __future__ import annotations

from collections.abc import Iterable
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

_FITS_BLOCK = 2880
_EMPTY_PRIMARY = fits.PrimaryHDU().header.tostring().encode("ascii")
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


@lru_cache(maxsize=4096)  # astropy takes longer to format the cards than the rows take to write
def _column_cards(number: int, name: str, form: str, unit: str) -> str:
    """Return the header's text for one column."""
    values = {"TTYPE": name, "TFORM": form, "TUNIT": unit}
    description = description_of(name)
    if description:
        values |= {"TUCD": description.ucd, "TCOMM": description.text}
    return "".join(fits.Card(f"{key}{number}", text).image for key, text in values.items() if text)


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
    text = fits.Header(layout).tostring(endcard=False, padding=False)
    for number, (name, form) in enumerate(zip(table.columns, forms, strict=True), start=1):
        text += _column_cards(number, name, form, table.units[name])
    header = fits.Header()
    header.update({key: value for key, value in cards.items() if key != "COMMENT"})
    header["CREATOR"] = f"hetufinder {__version__}"
    for comment in cards.get("COMMENT", ()):
        header.append(("COMMENT", comment), end=True)
    with path.open("wb") as file:
        file.write(_EMPTY_PRIMARY)
        write_hdu(file, text + header.tostring(padding=False), [rows.tobytes(), heap])


def write_hdu(file: BinaryIO, header: str, data: Iterable[Any]) -> None:
    """Write a header's text and blocks of bytes. Unlike astropy, this names a full disk."""
    file.write(header.encode("ascii") + b" " * (-len(header) % _FITS_BLOCK))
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
