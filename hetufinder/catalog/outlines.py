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
    """Return closed (k, 2) rings of x, y around a mask, longest first. Holes are ignored."""
    contours: Any = contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    rings = []
    for points, ring_starts in zip(*contours.filled(0.5, 2), strict=True):
        outer_ring = points[: ring_starts[1]]
        rings.append(outer_ring - 1)  # less the padding
    return sorted(rings, key=len, reverse=True)


def outlines(segments: PixelSets) -> list[list[Floats]]:
    """Return the rings around each segment, in the image's pixel coordinates.

    For speed, segments of similar width are stacked in one tall mask, with an empty row between
    them, and traced in one call.
    """
    rings: list[list[Floats]] = [[] for _ in range(len(segments))]
    corners = segments.boxes[:, :2]
    widths, heights = (segments.boxes[:, 2:] - corners).T
    width_octaves = np.log2(widths).astype(int)
    for octave in np.unique(width_octaves):
        in_stack = width_octaves == octave
        end_rows = np.cumsum(np.where(in_stack, heights + 1, 0))
        first_rows = end_rows - heights - 1
        shifts = corners - np.column_stack([np.zeros_like(first_rows), first_rows])
        stacked_xy = np.column_stack([segments.x, segments.y]) - shifts[segments.ids]
        x, y = stacked_xy[in_stack[segments.ids]].T
        stack = np.zeros((end_rows[-1], widths[in_stack].max()), bool)
        stack[y, x] = True
        for ring in rings_around(stack):
            segment = end_rows.searchsorted(ring[0, 1] + 0.75)  # rings run along pixel edges
            rings[segment].append(ring + shifts[segment])
    return rings
