"""Smoothing a plane with five taps, which may be spaced apart."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.core.planes import zeros_like
from hetufinder.core.threads import in_slices

FILTERS = {"b3": np.array([1, 4, 6, 4, 1], "f4") / 16, "tr": np.array([0, 1, 2, 1, 0], "f4") / 4}


def smoothed(plane: Floats, taps: Floats, spacing: int, cores: int = 1) -> Floats:
    """Return ``plane`` convolved along both axes with five taps that are ``spacing`` apart.

    Blank pixels count as zero, and stay blank.
    """
    result = zeros_like(plane)
    in_slices(lambda a, b: _smooth(plane, taps, spacing, a, b, result), len(plane), cores, step=256)
    return result


@subkernel
def _add_scaled(target: Floats, source: Floats, weight: float) -> None:
    """Add ``weight * source`` to ``target``, skipping NaN, which is unequal to itself."""
    for x in range(len(target)):
        target[x] += weight * source[x] if source[x] == source[x] else np.float32(0)


@kernel
def _smooth(
    plane: Floats, taps: Floats, spacing: int, first: int, last: int, result: Floats
) -> None:
    """Write the rows from ``first`` up to ``last`` of the smoothed plane into ``result``."""
    rows, columns = plane.shape
    line = np.zeros(columns + 4 * spacing, np.float32)
    middle = line[2 * spacing : 2 * spacing + columns]
    for y in range(first, last):
        middle.fill(0)
        target = result[y]
        own = plane[y]
        for x in range(columns):
            target[x] = 0 if own[x] == own[x] else np.nan
        for n in range(5):
            if 0 <= y + (n - 2) * spacing < rows:
                _add_scaled(middle, plane[y + (n - 2) * spacing], taps[n])
        for n in range(5):
            _add_scaled(target, line[n * spacing :], taps[n])
