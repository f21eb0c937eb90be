"""The outlines of masks, and the colour of each class."""

from __future__ import annotations

from typing import Any

import numpy as np
from contourpy import contour_generator

from hetufinder.arrays import Flags, Floats
from hetufinder.detect.segments import Segments
from hetufinder.segment.classes import DIFFUSE, UNCLASSIFIED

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


def outlines(segments: Segments, n: int) -> list[Floats]:
    return [ring + segments.boxes[n, :2] for ring in rings_around(segments.mask(n))]
