"""The outlines of masks, and the colour of each class."""

from __future__ import annotations

from typing import Any

import numpy as np
from contourpy import contour_generator

from hetufinder.arrays import Floats
from hetufinder.detect.segments import Segments
from hetufinder.segment.classes import UNCLASSIFIED

COLOURS = {
    "cs": "#00d0ff",
    "fr1": "#50e050",
    "fr2": "#ffb000",
    "ht": "#ff50d0",
    "cj": "#ffff60",
    UNCLASSIFIED: "#c0c0c0",
}


def outlines(segments: Segments, n: int) -> list[Floats]:
    """Closed (k, 2) rings of x, y around the pixels of segment ``n``, longest first; no holes."""
    contours: Any = contour_generator(z=np.pad(segments.mask(n), 1), fill_type="OuterOffset")
    filled, starts = contours.filled(0.5, 2)
    rings = [
        points[: offsets[1]] + segments.boxes[n, :2] - 1
        for points, offsets in zip(filled, starts, strict=True)
    ]
    return sorted(rings, key=len, reverse=True)
