"""Whether faint emission joins the two ends of an instance.

A bridge of 1 or 2 sigma a beam is what tells a faint double from two strangers. The network sees
it only in part, and a sum along the line measures it well.
"""

from __future__ import annotations

import math

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.segment.classes import BEAM_PX, CLASSES, IN_MASK
from hetufinder.segment.tiling import Instance
from hetufinder.segment.view import View

_END_PX = 4  # of the mask's length, whose centroid is an end
_CAP_SIGMA = 3.0  # so that a bright stranger on the line is no bridge
_ACROSS_PX, _WEIGHTS = np.array([-1.5, 0, 1.5]), np.array([0.5, 1, 0.5]) / 1.65  # of unit noise
# The log odds that a link adds: so many for each sigma above the usual, within bounds.
_PER_SIGMA, _USUAL_LINK, _LEAST_GAIN, _MOST_GAIN = 1.5, 3.0, -2.0, 3.0
_TOO_CLOSE = -2.0


def _significance(instance: Instance, view: View) -> float:
    """In sigma; NaN if the ends are under three beams apart, so that nothing lies between them."""
    (x0, y0, x1, y1), cells = instance.box, instance.mask[1::2, 1::2]
    rows, columns = (np.array(np.nonzero(cells > IN_MASK)) + 0.75) / len(cells)
    points = x0 + columns * (x1 - x0) + 1j * (y0 + rows * (y1 - y0))
    if not len(points):
        return np.nan
    along = (points * np.exp(-0.5j * np.angle(np.sum((points - points.mean()) ** 2)))).real
    first = points[along < along.min() + _END_PX].mean()
    span = points[along > along.max() - _END_PX].mean() - first
    if (length := abs(span)) < 3 * BEAM_PX:
        return np.nan
    steps = np.linspace(BEAM_PX, length - BEAM_PX, int(length)) + 1j * _ACROSS_PX[:, None]
    places = first + steps * span / length
    pixels = np.stack([places.real, places.imag, np.ones(places.shape)], axis=-1) @ view.inverse.T
    nearest = np.rint(pixels).astype(int).clip(0, np.subtract(view.snr.shape[::-1], 1))
    snr = view.snr[nearest[..., 1], nearest[..., 0]]
    height = _WEIGHTS @ np.nan_to_num(snr).clip(-_CAP_SIGMA, _CAP_SIGMA).mean(axis=1)
    return float(height) * math.sqrt(length / BEAM_PX - 2)


def with_link(instance: Instance, view: View) -> Floats:
    """Its probabilities, given its link. Only a double's must be straight, or count against it."""
    least = _LEAST_GAIN if CLASSES[instance.classes.argmax()] == "fr2" else 0
    gain = np.clip(_PER_SIGMA * (_significance(instance, view) - _USUAL_LINK), least, _MOST_GAIN)
    odds, likelihood = np.exp(np.nan_to_num(gain, nan=_TOO_CLOSE)), instance.classes.sum()
    return instance.classes * odds / (1 - likelihood + likelihood * odds)
