"""A table of links that a user has reviewed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column

from hetufinder.associate.review import LinkDecisions
from hetufinder.core.errors import InputError
from hetufinder.core.parsers import Parser, boolean, number
from hetufinder.read.tables import read_table
from hetufinder.sky.geometry import Geometry

_COLUMNS = ("RA_1", "DEC_1", "RA_2", "DEC_2", "Joined")


def _parsed(path: Path, name: str, column: Column, parse: Parser) -> list[Any]:
    values = []
    for row, cell in enumerate(column.tolist(), start=1):
        try:
            values.append(parse("" if cell is None else cell))
        except (ValueError, TypeError):
            wanted = "True or False" if parse is boolean else "a number of degrees, such as 150.1"
            found = "empty" if cell is None else repr(cell)
            raise InputError(
                f"{path}, row {row}: {name} is {found}, but must be {wanted}."
            ) from None
    return values


def read_link_decisions(path: Path, geometry: Geometry) -> LinkDecisions:
    """Return the rows of a table of links whose parts both lie on the image."""
    if geometry.wcs is None:
        raise InputError("hetu_links needs sky coordinates, which this image lacks.")
    table = read_table(path)
    by_name = {name.lower(): table[name] for name in table.colnames}
    missing = [name for name in _COLUMNS if name.lower() not in by_name]
    if missing:
        raise InputError(f"{path} lacks {', '.join(missing)}. Start from the catalogue 'links'.")
    columns = {name: by_name[name.lower()] for name in _COLUMNS}
    degrees = np.array([_parsed(path, name, columns[name], number()) for name in _COLUMNS[:4]])
    is_joined = np.array(_parsed(path, "Joined", columns["Joined"], boolean), bool)
    xy = np.stack(geometry.to_pixels(degrees[0::2].T, degrees[1::2].T), axis=-1).reshape(-1, 2, 2)
    is_on_image = ((xy > -0.5) & (xy < np.array(geometry.size[::-1]) - 0.5)).all(axis=(1, 2))
    return LinkDecisions(xy[is_on_image], is_joined[is_on_image])
