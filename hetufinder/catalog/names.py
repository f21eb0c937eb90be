"""Names of sources from their J2000 positions, with as many digits as tell them apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hetufinder.catalog.columns import sexagesimal
from hetufinder.core.arrays import Array, Floats

_MOST_DECIMALS = 6  # of an arcsecond
_SECOND_DECIMALS = 8  # seconds are rounded to these before they are cut off


def _cut_seconds(seconds: float, decimals: int) -> str:
    text = f"{seconds:0{_SECOND_DECIMALS + 3}.{_SECOND_DECIMALS}f}"
    return text[: decimals + 3].rstrip(".")


def source_name(ra_deg: float, dec_deg: float, decimals: int = 0) -> str:
    """Return JHHMMSS+DDMMSS for a J2000 position, cut off and not rounded, as the IAU asks.

    With ``decimals``, the seconds of RA have that many, and the arcseconds of Dec one fewer.
    """
    if np.isnan(ra_deg):
        return "unplaced"
    rounded_to = _SECOND_DECIMALS if decimals else 6
    _, hours, minutes, seconds = sexagesimal(ra_deg / 15, rounded_to, wrap=24)
    sign, degrees, arcmin, arcsec = sexagesimal(dec_deg, rounded_to)
    ra = f"{hours:02}{minutes:02}{_cut_seconds(seconds, decimals)}"
    dec = f"{sign}{degrees:02}{arcmin:02}{_cut_seconds(arcsec, max(decimals - 1, 0))}"
    return f"J{ra}{dec}"


def source_names(ra_deg: Floats, dec_deg: Floats) -> Array:
    """Return a different name for each J2000 position."""
    names = list(map(source_name, ra_deg.tolist(), dec_deg.tolist()))
    return made_unique(names, ra_deg, dec_deg)


def made_unique(names: Sequence[str], ra_deg: Floats, dec_deg: Floats) -> Array:
    """Return the names, with longer ones for the sources that share a name.

    They get the fewest decimals that tell them all apart. If none do, they are numbered.
    """
    rows_of_name = defaultdict(list)
    for row, name in enumerate(names):
        rows_of_name[name].append(row)
    unique = list(names)
    taken = set(names)
    for name, rows in rows_of_name.items():
        if len(rows) == 1:
            continue
        for decimals in range(1, _MOST_DECIMALS + 2):
            longer = [source_name(ra_deg[row], dec_deg[row], decimals) for row in rows]
            if len(set(longer) - taken) == len(rows):
                break
        else:
            longer = [f"{name}_{row + 1}" for row in rows]
        taken.update(longer)
        for row, new_name in zip(rows, longer, strict=True):
            unique[row] = new_name
    return np.array(unique, str)
