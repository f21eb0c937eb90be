"""Non-negative deconvolution of one patch of extended emission."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from hetufinder.arrays import Flags, Floats
from hetufinder.image.gaussians import unit_kernel
from hetufinder.kernels import kernel, subkernel

_STEPS = (29, 300)
_STEPS_PER_ROOT_SNR = 6.0
_FULL_PACE_SNR, _LEAST_PACE = 20.0, 0.15
_MAX_PIXEL_STEPS = 1e8
_LEAST_TERM = 1e-4  # of the first, in the beam's expansion
_STRETCH = 4096


@lru_cache(maxsize=8)
def _separated(*beam: float) -> tuple[Floats, int, float]:
    """The beam as a sum of a few products, (n, 2, k) taps down and across; its reach; its area.

    The taps sum to one, and zeros at their end make ``k`` a multiple of four.
    """
    square = unit_kernel(np.array(beam)).astype(float)
    down, weights, across = np.linalg.svd(square)
    terms = np.stack([(down * weights).T, across], axis=1)[weights > _LEAST_TERM * weights[0]]
    terms[:, 0] /= terms.sum(axis=2).prod(axis=1).sum()
    padded = np.pad(terms, [(0, 0), (0, 0), (0, -len(square) % 4)])
    return np.ascontiguousarray(padded, np.float32), len(square) // 2, square.sum()


def deconvolve(values: Floats, mask: Flags, beam: Floats, rms: float) -> Floats:
    """Jy/pixel within ``mask`` that the beam turns into ``values`` (Jy/beam) there.

    Accelerated projected gradient descent. Late steps recover fine detail and with it the noise,
    so their number grows with the peak brightness, and faint parts take shorter ones.
    """
    terms, reach, area = _separated(*beam)
    # Planes are flat. Blank columns part their rows, and blank rows lie beyond both ends.
    window = np.s_[reach + 1 : reach + 1 + len(mask), : mask.shape[1]]
    data, inside = np.zeros((2, len(mask) + 2 * reach + 6, mask.shape[1] + reach), np.float32)
    data[window], inside[window] = np.where(mask, values, 0) / rms, mask
    steps = np.clip(_STEPS_PER_ROOT_SNR * math.sqrt(max(data.max(), 0)), *_STEPS)
    steps = int(min(steps, max(_MAX_PIXEL_STEPS / mask.size, _STEPS[0])))
    work = np.zeros((5, data.size), np.float32)
    _descend(data.ravel(), inside.ravel(), data.shape[1], reach, terms, steps, work)
    return work[0].reshape(data.shape)[window] * np.float32(rms / area)


@subkernel
def _add_filtered(target: Floats, source: Floats, taps: Floats, stride: int) -> None:
    for k in range(0, len(taps), 4):
        a, b, c, d = taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
        first, second = source[k * stride :], source[(k + 1) * stride :]
        third, fourth = source[(k + 2) * stride :], source[(k + 3) * stride :]
        for n in range(len(target)):
            target[n] += a * first[n] + b * second[n] + c * third[n] + d * fourth[n]


@subkernel
def _blur(plane: Floats, width: int, reach: int, terms: Floats, line: Floats, out: Floats) -> None:
    """A stretch at a time, which stays in the processor's cache."""
    first, stop = (reach + 1) * width, len(plane) - (reach + 5) * width
    for start in range(first, stop, _STRETCH):
        target = out[start : min(start + _STRETCH, stop)]
        half = line[: len(target) + 2 * reach + 3]
        target.fill(0.0)
        for term in terms:
            half.fill(0.0)
            _add_filtered(half, plane[start - reach * width - reach :], term[0], width)
            _add_filtered(target, half, term[1], np.int64(1))


@kernel
def _descend(
    data: Floats, inside: Floats, width: int, reach: int, terms: Floats, steps: int, work: Floats
) -> None:
    model, ahead, pace, left, pull = work[0], work[1], work[2], work[3], work[4]
    line, top = np.empty(_STRETCH + 2 * reach + 3, np.float32), 1e-3
    _blur(data, width, reach, terms, line, pace)
    for n in range(len(data)):
        top = max(top, pace[n] * inside[n])
    for n in range(len(data)):
        pace[n] = inside[n] * min(max(pace[n] / min(top, _FULL_PACE_SNR), _LEAST_PACE), 1.0)
    for step in range(steps):
        _blur(ahead, width, reach, terms, line, left)
        for n in range(len(data)):
            left[n] = data[n] - inside[n] * left[n]
        _blur(left, width, reach, terms, line, pull)
        momentum = np.float32(step / (step + 3))
        for n in range(len(data)):
            value = max(ahead[n] + pace[n] * pull[n], np.float32(0))
            model[n], ahead[n] = value, value + momentum * (value - model[n])
