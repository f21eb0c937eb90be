"""Oddity's third stage: testing the boxes that just fail again, with a smooth profile.

Real halos fade outwards. A box catches only 0.89 of such a source's significance, and its sharp
edges also fit noise more freely than a Gaussian taper does.
"""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.diffuse.score import log_prior

# The log of how many ways a taper can fit noise in one place. tests/benchmarks/oddity.py fits it.
SMOOTH_EDGES = 2.4
_SIGMAS_PER_SIDE = 0.36 * np.array([0.7, 1.0, 1.4, 2.0])  # the best box is 2.8 sigma wide
_SHIFTS = np.linspace(-0.75, 0.75, 7)  # of the taper's centre, in its sigma
_REACH_SIGMA = 4.0


def tapered_log_odds(excess: Floats, box: Ints, weight: float, penalty: float) -> float:
    """Return the log odds of the best Gaussian source at about ``box``.

    ``excess`` is the normal score of each cell above that of the box's parent, and NaN for cells
    that do not count. A cell holds ``weight`` independent samples.
    """
    sides = box[2:] - box[:2]
    centre = (box[:2] + box[2:] - 1) / 2
    reach = _REACH_SIGMA * _SIGMAS_PER_SIDE[-1] * sides.max()
    x0, y0 = np.maximum(centre - reach, 0).astype(int)
    x1, y1 = (centre + reach + 1).astype(int)
    window = excess[y0:y1, x0:x1]
    values = np.nan_to_num(window)
    counts = np.isfinite(window).astype(np.float32)
    # A box's shape is mostly noise when its source is faint, so the taper is kept rounder.
    shape = np.sqrt(sides * np.sqrt(sides.prod()))
    best = -np.inf
    for sigma_x, sigma_y in np.outer(_SIGMAS_PER_SIDE, shape):
        across = _profiles(window.shape[1], centre[0] - x0, sigma_x)
        down = _profiles(window.shape[0], centre[1] - y0, sigma_y)
        signal = np.einsum("vx,ux->vu", np.einsum("vy,yx->vx", down, values), across)
        norm = np.einsum("vx,ux->vu", np.einsum("vy,yx->vx", down**2, counts), across**2)
        evidence = weight * np.max(np.maximum(signal, 0) ** 2 / (norm + 1e-9)) / 2
        samples = weight * 2.8**2 * sigma_x * sigma_y
        best = max(best, evidence - SMOOTH_EDGES + log_prior(samples, penalty))
    return float(best)


def _profiles(length: int, centre: float, sigma: float) -> Floats:
    """Return one Gaussian of unit peak for each shift of the centre, as rows."""
    distance = (np.arange(length) - centre) / sigma - _SHIFTS[:, None]
    return np.exp(-(distance**2) / 2, dtype=np.float32)
