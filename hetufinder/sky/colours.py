"""The colour map and stretch in which the HeTu-v2 paper saves its pictures."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats

# DS9's "cool" colour map, in which the HeTu-v2 paper saves its pictures: (level, intensity) knots.
_COOL = (
    ((0, 0.29, 0.76, 1), (0, 0, 0.1, 1)),
    ((0, 0.22, 0.96, 1), (0, 0, 1, 1)),
    ((0, 0.53, 1), (0, 1, 1)),
)
LOG_EXPONENT = 1000


def cool_colours(count: int) -> Floats:
    """Return the colour map as (count, 3) red, green and blue, from 0 to 1."""
    return np.column_stack([np.interp(np.linspace(0, 1, count), *knots) for knots in _COOL])
