"""A median in which some values count for more than others."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats


def weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
