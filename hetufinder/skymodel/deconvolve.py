"""Non-negative deconvolution of one patch of extended emission."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.sky.gaussians import unit_kernel
from hetufinder.skymodel.blurring import blurring

_STEPS = (29, 300)
_STEPS_PER_ROOT_SNR = 6.0
_FULL_PACE_SNR, _LEAST_PACE = 20.0, 0.15
_MAX_PIXEL_STEPS = 1e8


def deconvolve(values: Floats, mask: Flags, beam: Floats, rms: float) -> Floats:
    """Jy/pixel within ``mask`` that the beam turns into ``values`` (Jy/beam) there.

    Accelerated projected gradient descent. Late steps recover fine detail and with it the noise,
    so their number grows with the peak brightness, and faint parts take shorter ones.
    """
    blur, inside = blurring(mask.shape, beam), mask.astype(np.float32)

    def blurred(plane: Floats) -> Floats:
        return blur(plane) * inside

    data = (np.where(mask, values, 0) / rms).astype(np.float32)
    steps = np.clip(_STEPS_PER_ROOT_SNR * math.sqrt(max(data.max(), 0)), *_STEPS)
    smooth = blurred(data)
    pace = np.clip(smooth / np.clip(smooth.max(), 1e-3, _FULL_PACE_SNR), _LEAST_PACE, 1)
    model = ahead = np.zeros_like(data)
    for step in range(int(min(steps, max(_MAX_PIXEL_STEPS / data.size, _STEPS[0])))):
        previous, model = model, np.maximum(ahead + pace * blurred(data - blurred(ahead)), 0)
        ahead = model + np.float32(step / (step + 3)) * (model - previous)
    return model * np.float32(rms / unit_kernel(beam).sum())
