"""Running the detector on small windows of sky, which are packed side by side into sheets.

Most of an image is empty sky and lone points, where the detector has nothing to decide.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.threads import in_threads
from hetufinder.network.interface import STRIDE
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import NetworkInput
from hetufinder.segment.tiling import Instance, cells_near, instances_in, occupied_cells
from hetufinder.sky.neighbours import connected_groups, neighbours

_CELL_PX = 8  # emission is gathered into cells of this side before it is grouped
_GROUPING_PX = 44  # emission that is nearer than this shares a window
_MARGIN_PX = 20  # the least sky around a window's emission
_SHEET_COLUMNS = 1024
_SHEET_ROWS = 192  # unless one window is taller


class Windows(NamedTuple):
    """Boxes of the network's pixels, whose sides are multiples of its stride."""

    corner: Ints  # (n, 2) x and y
    sides: Ints  # (n, 2)
    of_pixel: Ints  # the window of each pixel of emission


def windows_around(x: Array, y: Array) -> Windows:
    """Return a window for each group of the emission at the network's pixels ``(x, y)``."""
    corners, cell_of_pixel = occupied_cells(x, y, _CELL_PX)
    cells = corners[0] + 1j * corners[1]
    near = neighbours(cells, _GROUPING_PX, most=8)
    _, of_cell = np.unique(connected_groups(len(cells), near), return_inverse=True)
    of_pixel = of_cell[cell_of_pixel]
    low = np.full((of_cell.max(initial=-1) + 1, 2), np.inf)
    high = -low
    for axis, values in enumerate((x, y)):
        np.minimum.at(low[:, axis], of_pixel, values)
        np.maximum.at(high[:, axis], of_pixel, values)
    sides = STRIDE * np.ceil((high - low + 2 * _MARGIN_PX) / STRIDE).astype(int)
    return Windows(np.rint((low + high - sides) / 2).astype(int), sides, of_pixel)


def _pack(sides: Ints, wanted: Ints) -> Iterator[dict[int, tuple[int, int]]]:
    """Yield, for each sheet, the x and y on it of each of its windows. The tallest come first."""
    sheet: dict[int, tuple[int, int]] = {}
    x = y = shelf_height = 0
    for window in wanted[np.argsort(-sides[wanted, 1], kind="stable")].tolist():
        width, height = sides[window].tolist()
        if x + width > _SHEET_COLUMNS:
            x = 0
            y += shelf_height
            shelf_height = 0
        if y + height > _SHEET_ROWS and y > 0:
            yield sheet
            sheet = {}
            y = 0
        sheet[window] = x, y
        x += width
        shelf_height = max(shelf_height, height)
    if sheet:
        yield sheet


def detect_in_windows(
    network_input: NetworkInput,
    emission: Floats,
    windows: Windows,
    is_wanted: Flags,
    backend: Backend,
    cores: int,
) -> list[Instance]:
    """Return the instances in the wanted windows. ``emission`` is their pixels' (n, 2) x and y."""

    by_window = np.argsort(windows.of_pixel, kind="stable")
    in_window = np.split(emission[by_window], np.cumsum(np.bincount(windows.of_pixel))[:-1])

    def run_sheet(places: dict[int, tuple[int, int]]) -> list[Instance]:
        members = np.array(list(places))
        low = np.array(list(places.values()))
        high = low + windows.sides[members]
        extent = high.max(axis=0)
        sheet = np.zeros(extent[::-1], np.float32)
        for window, (x0, y0), (x1, y1) in zip(members, low, high, strict=True):
            left, bottom = windows.corner[window]
            sheet[y0:y1, x0:x1] = network_input.tile(left, bottom, x1 - x0, y1 - y0)
        to_sky = windows.corner[members] - low
        points = np.concatenate(
            [in_window[window] - shift for window, shift in zip(members, to_sky, strict=True)]
        )

        found = []
        for one in instances_in(sheet, cells_near(points.T, extent), backend):
            holds_it = np.all((low - 1 <= one.box[:2]) & (one.box[2:] <= high), axis=1)
            if holds_it.any():  # a box across two windows is of no source
                found.append(replace(one, box=one.box + np.tile(to_sky[holds_it][0], 2)))
        return found

    sheets = _pack(windows.sides, np.flatnonzero(is_wanted))
    return [one for found in in_threads(run_sheet, sheets, cores) for one in found]
