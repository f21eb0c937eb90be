"""Convolving one patch with the beam, many times over: directly or by FFT, whichever is quicker."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.gaussians import unit_kernel

_LEAST_TERM = 1e-4  # of the first, in the beam's expansion
_FFT_TAPS, _FFT_OVERHEAD_PX = 170, 4000  # what a pair of FFTs costs, a pixel and a call
_STRETCH = 4096  # pixels, which stay in the processor's cache


@lru_cache(maxsize=8)
def _separated(*beam: float) -> tuple[Floats, Floats]:
    """The beam with a sum of one, and that as a sum of products: (n, 2, k) taps down and across."""
    square = unit_kernel(np.array(beam))
    down, weights, across = np.linalg.svd(square.astype(float))
    terms = np.stack([(down * weights).T, across], axis=1)[weights > _LEAST_TERM * weights[0]]
    terms[:, 0] /= terms.sum(axis=2).prod(axis=1).sum()
    in_fours = np.pad(terms, [(0, 0), (0, 0), (0, -len(square) % 4)])
    return square / square.sum(), np.ascontiguousarray(in_fours, np.float32)


def blurring(size: tuple[int, ...], beam: Floats) -> Callable[[Floats], Floats]:
    """For float32 planes of this size, beyond which the sky is empty. It keeps their sum."""
    (square, terms), (rows, columns) = _separated(*beam), size
    reach = len(square) // 2
    if terms.size * rows < _FFT_TAPS * (rows + reach + _FFT_OVERHEAD_PX / (columns + reach)):
        padded = np.zeros((rows + 2 * reach + 6, columns + reach), np.float32)

        def directly(plane: Floats) -> Floats:
            padded[reach + 1 : reach + 1 + rows, :columns] = plane
            result = np.zeros((rows, columns + reach), np.float32)
            _convolve(padded.ravel(), columns + reach, reach, terms, result.ravel())
            return result[:, :columns]

        return directly

    from scipy import fft

    wide = [fft.next_fast_len(max(length, len(square)) + reach, real=True) for length in size]
    centred = np.zeros(wide, np.float32)
    centred[: len(square), : len(square)] = square
    spectrum = fft.rfft2(np.roll(centred, (-reach, -reach), (0, 1))).real
    return lambda plane: fft.irfft2(fft.rfft2(plane, wide) * spectrum, wide)[:rows, :columns]


@subkernel
def _add_filtered(target: Floats, source: Floats, taps: Floats, stride: int) -> None:
    for k in range(0, len(taps), 4):
        a, b, c, d = taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
        first, second = source[k * stride :], source[(k + 1) * stride :]
        third, fourth = source[(k + 2) * stride :], source[(k + 3) * stride :]
        for n in range(len(target)):
            target[n] += a * first[n] + b * second[n] + c * third[n] + d * fourth[n]


@kernel
def _convolve(padded: Floats, width: int, reach: int, terms: Floats, result: Floats) -> None:
    """Planes are flat. Empty columns part their rows, and ``padded`` has empty rows around it."""
    line = np.empty(_STRETCH + 2 * reach + 3, np.float32)
    for start in range(0, len(result), _STRETCH):
        target = result[start : start + _STRETCH]
        half = line[: len(target) + 2 * reach + 3]
        for term in terms:
            half.fill(0.0)
            _add_filtered(half, padded[start + width - reach :], term[0], width)
            _add_filtered(target, half, term[1], 1)
