"""A table of links that a user has reviewed."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from hetufinder.associate.review import LinkDecisions
from hetufinder.core.errors import InputError
from hetufinder.core.parsers import boolean
from hetufinder.read.tables import read_table
from hetufinder.sky.geometry import Geometry

_COLUMNS = ("RA_1", "DEC_1", "RA_2", "DEC_2", "Joined")


def read_link_decisions(path: Path, geometry: Geometry) -> LinkDecisions:
    """Return the rows of a table of links whose parts both lie on the image."""
    if geometry.wcs is None:
        raise InputError("hetu_links needs sky coordinates, which this image lacks.")
    table = read_table(path)
    by_name = {name.lower(): table[name] for name in table.colnames}
    missing = [name for name in _COLUMNS if name.lower() not in by_name]
    if missing:
        raise InputError(f"{path} lacks {', '.join(missing)}. Start from the catalogue 'links'.")
    *positions, joined = (by_name[name.lower()] for name in _COLUMNS)
    try:
        if any(np.ma.is_masked(column) for column in (*positions, joined)):
            raise ValueError("a cell is empty")
        degrees = np.array(positions, float)
        is_joined = np.array([boolean(cell) for cell in joined.tolist()], bool)
    except ValueError as error:
        raise InputError(
            f"{path} needs positions in degrees, and True or False under Joined ({error})."
        ) from None
    xy = np.stack(geometry.to_pixels(degrees[0::2].T, degrees[1::2].T), axis=-1).reshape(-1, 2, 2)
    is_on_image = ((xy > -0.5) & (xy < np.array(geometry.size[::-1]) - 0.5)).all(axis=(1, 2))
    return LinkDecisions(xy[is_on_image], is_joined[is_on_image])
