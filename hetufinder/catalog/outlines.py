"""The outlines of masks, and the colour of each class."""

from __future__ import annotations

from typing import Any

import numpy as np
from contourpy import contour_generator

from hetufinder.core.arrays import Flags, Floats
from hetufinder.sky.classes import DIFFUSE, UNCLASSIFIED
from hetufinder.sky.pixel_sets import PixelSets

COLOURS = {
    "cs": "#00d0ff",
    "fr1": "#50e050",
    "fr2": "#ffb000",
    "ht": "#ff50d0",
    "cj": "#ffff60",
    DIFFUSE: "#ff5050",
    UNCLASSIFIED: "#c0c0c0",
}


def rings_around(mask: Flags) -> list[Floats]:
    """Closed (k, 2) rings of x, y around the pixels of a mask, longest first; no holes."""
    contours: Any = contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    rings = [points[: ends[1]] - 1 for points, ends in zip(*contours.filled(0.5, 2), strict=True)]
    return sorted(rings, key=len, reverse=True)


def outlines(segments: PixelSets) -> list[list[Floats]]:
    """The rings around each segment. Those of like width are traced at once, one above another."""
    corners, rings = segments.boxes[:, :2], [list[Floats]() for _ in range(len(segments))]
    widths, heights = (segments.boxes[:, 2:] - corners).T
    kinds = np.log2(widths).astype(int)
    for own in (kinds == kind for kind in np.unique(kinds)):
        floors, pixels = np.cumsum(own * (heights + 1)), own[segments.ids]
        shifts = corners - np.column_stack([0 * floors, floors - heights - 1])
        x, y = (np.column_stack([segments.x, segments.y]) - shifts[segments.ids])[pixels].T
        column = np.zeros((floors[-1], widths[own].max()), bool)
        column[y, x] = True
        for ring in rings_around(column):
            n = floors.searchsorted(ring[0, 1] + 0.75)
            rings[n].append(ring + shifts[n])
    return rings
