"""An average of measurements that have unequal errors, an unknown scatter and some outliers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from astropy.stats import mad_std
from scipy.optimize import brentq

from hetufinder.core.arrays import Floats

LEAST_VALUES = 3
_CLIP_SIGMA = 3.5
_MAD_PER_SIGMA = 0.6745


@dataclass(frozen=True)
class Average:
    """All three are NaN if there were too few values."""

    value: float = math.nan
    error: float = math.nan  # of the value
    scatter: float = math.nan  # the robust standard deviation of single measurements


def robust_average(values: Floats, errors: Floats) -> Average:
    """Return the weighted mean without outliers.

    What the ``errors`` leave unexplained is added to each, so no bright source decides alone.
    """
    if len(values) < LEAST_VALUES:
        return Average()
    deviations = np.abs(values - np.median(values))

    def excess(extra: float) -> float:
        return float(np.median(deviations / np.hypot(errors, extra))) - _MAD_PER_SIGMA

    extra = brentq(excess, 0, 2 * deviations.max()) if excess(0) > 0 else 0.0
    total_errors = np.hypot(errors, extra)
    kept = deviations <= _CLIP_SIGMA * np.hypot(total_errors, mad_std(values) / len(values) ** 0.5)
    weights = total_errors[kept] ** -2
    mean = np.average(values[kept], weights=weights)
    return Average(float(mean), float(weights.sum() ** -0.5), float(mad_std(values)))
