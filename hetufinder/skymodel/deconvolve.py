"""Non-negative deconvolution of one patch of extended emission."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.sky.gaussians import unit_kernel
from hetufinder.skymodel.blurring import blurring

_MIN_STEPS = 29
_MAX_STEPS = 300
_STEPS_PER_ROOT_SNR = 6.0
_FULL_STEP_SNR = 20.0  # emission this bright takes steps of full length
_MIN_STEP_LENGTH = 0.15
_MAX_PIXEL_STEPS = 1e8  # bounds the time spent on a very large patch


def deconvolve(values: Floats, mask: Flags, beam: Floats, rms: float) -> Floats:
    """Return the model in Jy/pixel that the beam turns into ``values`` (Jy/beam) within ``mask``.

    The method is accelerated projected gradient descent. Late steps recover fine detail but also
    the noise, so the number of steps grows with the peak brightness, and faint parts take shorter
    steps.
    """
    blur = blurring(mask.shape, beam)
    inside = mask.astype(np.float32)

    def blur_within_mask(plane: Floats) -> Floats:
        return blur(plane) * inside

    snr = (np.where(mask, values, 0) / rms).astype(np.float32)
    peak_snr = max(snr.max(), 0)
    wanted_steps = np.clip(_STEPS_PER_ROOT_SNR * math.sqrt(peak_snr), _MIN_STEPS, _MAX_STEPS)
    affordable_steps = max(_MAX_PIXEL_STEPS / snr.size, _MIN_STEPS)

    smooth_snr = blur_within_mask(snr)
    full_step_snr = np.clip(smooth_snr.max(), 1e-3, _FULL_STEP_SNR)
    step_length = np.clip(smooth_snr / full_step_snr, _MIN_STEP_LENGTH, 1)

    model = np.zeros_like(snr)
    extrapolated = model
    for step in range(int(min(wanted_steps, affordable_steps))):
        previous = model
        correction = blur_within_mask(snr - blur_within_mask(extrapolated))
        model = np.maximum(extrapolated + step_length * correction, 0)
        momentum = np.float32(step / (step + 3))
        extrapolated = model + momentum * (model - previous)
    return model * np.float32(rms / unit_kernel(beam).sum())
