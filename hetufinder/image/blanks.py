"""Which pixels hold no measurement. They become NaN."""

from __future__ import annotations

import numpy as np

from hetufinder.arrays import Flags, Floats
from hetufinder.image.geometry import Geometry

_FLAT_PX = 8


def _in_3x3(flags: Flags, beyond_edge: bool) -> np.ndarray:
    """How many of each pixel's 3x3 are set."""
    padded = np.pad(flags, 1, constant_values=beyond_edge).view(np.uint8)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


def _fill_values(plane: Floats) -> Floats:
    """Values that fill whole regions, as a mosaic's border does. A saturated peak is not one."""
    sample = plane[2::_FLAT_PX, 2::_FLAT_PX]
    first = sample[:-1, :-1]
    flat = (first == sample[1:, :-1]) & (first == sample[:-1, 1:]) & (first == sample[1:, 1:])
    values, counts = np.unique(first[flat], return_counts=True)
    if not len(values) or len(values) > 2 or len(np.unique(sample)) < 100:
        return values[:0]  # coarse integers are equal by chance
    return values[(counts >= 8) & (values < np.nanmax(sample))]


def blank_unmeasured(plane: Floats, limit: float | None) -> None:
    """Blank infinities, regions of zeros or of a fill value, and those nearer zero than ``limit``.

    A lone zero stays: images stored as integers have many.
    """
    np.copyto(plane, np.nan, where=np.isinf(plane))
    for value in {0.0, *_fill_values(plane)}:
        if (filled := plane == value).any():
            inside = _in_3x3(filled | np.isnan(plane), True) == 9
            plane[filled & (_in_3x3(inside, False) > 0)] = np.nan
    if limit:
        plane[_in_3x3(np.abs(plane) < limit, False) >= 5] = np.nan


def blank_off_sky(plane: Floats, geometry: Geometry) -> None:
    x = np.arange(plane.shape[1])
    for y, row in enumerate(plane):
        row[np.isnan(geometry.to_sky(x, np.full_like(x, y), native=True)[0])] = np.nan


def measured_window(plane: Floats) -> tuple[slice, slice] | None:
    """The smallest box that holds every pixel that is not blank."""
    rows, columns = (np.flatnonzero(~np.isnan(np.fmax.reduce(plane, axis))) for axis in (1, 0))
    if not len(rows):
        return None
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
