"""The user's positions on the image, and a circular island about each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.pixel_sets import PixelSets

_LEAST_RADIUS_PX = 0.71  # a circle then holds the centre of a pixel, wherever it lies
_MOST_LISTED = 10  # positions in one warning


@dataclass(frozen=True)
class Positions:
    """The positions of ``src_ra_dec`` that can be measured, in the order given."""

    xy: Floats  # (n, 2)
    number: Ints  # of each in the user's list, from 0
    radius_px: float  # of the islands
    warnings: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.number)


def listed(numbers: Ints) -> str:
    """Return the first few of some places in the user's list, as text."""
    text = ", ".join(map(str, numbers[:_MOST_LISTED].tolist()))
    more = len(numbers) - _MOST_LISTED
    return f"{text} and {more} more" if more > 0 else text


def place_positions(
    plane: Floats,
    geometry: Geometry,
    ra_dec: Sequence[tuple[float, float]],
    radius_px: float | None,
) -> Positions:
    """Return the positions that lie on the image, within half a beam of a measured pixel."""
    radius = max(radius_px or geometry.beam_major_px, _LEAST_RADIUS_PX)
    if not ra_dec:
        warning = "src_ra_dec holds no position, so nothing is measured. None searches the image."
        return Positions(np.empty((0, 2)), np.empty(0, int), radius, (warning,))
    xy = np.column_stack(geometry.to_pixels(*np.transpose(ra_dec)))
    is_inside = np.all((xy > -0.5) & (xy < np.subtract(plane.shape[::-1], 0.5)), axis=1)
    inside = np.flatnonzero(is_inside)
    near_px = max(geometry.beam_major_px / 2, _LEAST_RADIUS_PX)
    _, with_pixels = _pixels_within(plane, xy[inside], near_px)
    number = inside[np.unique(with_pixels)]
    unmeasured = {
        "off the image": np.flatnonzero(~is_inside),
        "on blank pixels": np.setdiff1d(inside, number),
    }
    warnings = tuple(
        f"No row for {len(numbers)} of the {len(xy)} positions of src_ra_dec, which lie {where}: "
        f"{listed(numbers)}, counted from 0."
        for where, numbers in unmeasured.items()
        if len(numbers)
    )
    return Positions(xy[number], number, radius, warnings)


def circular_islands(plane: Floats, positions: Positions) -> PixelSets:
    """Return an island for each position, of the measured pixels within the radius.

    Where circles overlap, a pixel goes to the nearer centre. Every island has at least one pixel.
    """
    index, owner = _pixels_within(plane, positions.xy, positions.radius_px)
    nearest_claims = np.sort(np.unique(index, return_index=True)[1])
    index = index[nearest_claims]
    owner = owner[nearest_claims]
    owners, first = np.unique(owner, return_index=True)
    reserved = set(index[first].tolist())
    for lacking in np.setdiff1d(np.arange(len(positions)), owners):
        pixel = _nearest_free_pixel(plane, positions.xy[lacking], reserved)
        reserved.add(pixel)
        owner = np.append(owner[index != pixel], lacking)
        index = np.append(index[index != pixel], pixel)
    return PixelSets.from_labels(plane.shape, index, owner)


def _nearest_free_pixel(plane: Floats, xy: Floats, reserved: set[int]) -> int:
    """Return the flat index of the nearest measured pixel that is not ``reserved``."""
    radius_px = 2.0
    while radius_px < 4 * max(plane.shape):
        index, _ = _pixels_within(plane, xy[None], radius_px)
        for pixel in index.tolist():
            if pixel not in reserved:
                return pixel
        radius_px *= 2
    raise InputError("src_ra_dec has more positions than the image has pixels.")


def _pixels_within(plane: Floats, xy: Floats, radius_px: float) -> tuple[Ints, Ints]:
    """Return the flat index of each measured pixel in a circle, and the circle; nearest first."""
    rows, columns = plane.shape
    reach = min(math.ceil(radius_px) + 1, max(rows, columns))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    centre_x = xy[:, :1]
    centre_y = xy[:, 1:]
    x = np.rint(centre_x).astype(int) + dx
    y = np.rint(centre_y).astype(int) + dy
    distance = np.hypot(x - centre_x, y - centre_y)
    is_wanted = (distance <= radius_px) & (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    is_wanted[is_wanted] = ~np.isnan(plane[y[is_wanted], x[is_wanted]])
    nearest_first = np.argsort(distance[is_wanted], kind="stable")
    circle, _ = np.nonzero(is_wanted)
    return (y * columns + x)[is_wanted][nearest_first], circle[nearest_first]
