"""FITS binary tables. astropy's table class would take half of a batch of cutouts' time."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from hetufinder import __version__
from hetufinder.arrays import Array
from hetufinder.errors import InputError
from hetufinder.output.table import Table, as_line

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


def _column_cards(table: Table, forms: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for n, (name, form) in enumerate(zip(table.columns, forms, strict=True), start=1):
        yield from ((f"TTYPE{n}", name), (f"TFORM{n}", form))
        if table.units[name]:
            yield f"TUNIT{n}", table.units[name]


def write_fits_table(path: Path, table: Table, cards: dict[str, Any]) -> None:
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
    header = fits.Header([*layout.items(), *_column_cards(table, forms)])
    header.update({key: value for key, value in cards.items() if key != "COMMENT"})
    header["CREATOR"] = f"hetufinder {__version__}"
    for comment in cards.get("COMMENT", ()):
        header.append(("COMMENT", comment), end=True)
    with fits.StreamingHDU(str(path), header) as stream:
        if len(rows):
            stream.write(np.frombuffer(rows.tobytes() + heap, np.uint8))
