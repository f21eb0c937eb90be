"""Convolving one patch with the beam, many times over: directly or by FFT, whichever is quicker."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.sky.gaussians import unit_kernel

_MIN_TERM_FRACTION = 1e-4  # terms of the beam's SVD below this share of the first are dropped
_FFT_TAPS = 170  # a pair of FFTs costs as much per pixel as this many filter taps
_FFT_OVERHEAD_PX = 4000  # and each call costs as much as this many more pixels
_CHUNK_PX = 4096  # this many pixels stay in the processor's cache


@lru_cache(maxsize=8)
def _separable_beam(*beam: float) -> tuple[Floats, Floats]:
    """Return the beam as an image that sums to one, and as a sum of separable filters.

    The filters are (terms, 2, taps): for each term the taps down a column, then along a row.
    """
    beam_image = unit_kernel(np.array(beam))
    down, weights, across = np.linalg.svd(beam_image.astype(float))
    significant = weights > _MIN_TERM_FRACTION * weights[0]
    terms = np.stack([(down * weights).T, across], axis=1)[significant]
    terms[:, 0] /= terms.sum(axis=2).prod(axis=1).sum()
    padded_terms = np.pad(terms, [(0, 0), (0, 0), (0, -len(beam_image) % 4)])  # used four at a time
    return beam_image / beam_image.sum(), np.ascontiguousarray(padded_terms, np.float32)


def blurring(size: tuple[int, ...], beam: Floats) -> Callable[[Floats], Floats]:
    """Return a function that convolves a float32 plane of this size with the beam.

    The beam is normalised to a sum of one, and the sky beyond the plane is taken to be empty.
    """
    beam_image, terms = _separable_beam(*beam)
    rows, columns = size
    reach = len(beam_image) // 2
    direct_cost = terms.size * rows
    fft_cost = _FFT_TAPS * (rows + reach + _FFT_OVERHEAD_PX / (columns + reach))
    if direct_cost < fft_cost:
        padded = np.zeros((rows + 2 * reach + 6, columns + reach), np.float32)

        def directly(plane: Floats) -> Floats:
            padded[reach + 1 : reach + 1 + rows, :columns] = plane
            result = np.zeros((rows, columns + reach), np.float32)
            _convolve(padded.ravel(), columns + reach, reach, terms, result.ravel())
            return result[:, :columns]

        return directly

    from scipy import fft

    fft_size = [
        fft.next_fast_len(max(length, len(beam_image)) + reach, real=True) for length in size
    ]
    centred = np.zeros(fft_size, np.float32)
    centred[: len(beam_image), : len(beam_image)] = beam_image
    spectrum = fft.rfft2(np.roll(centred, (-reach, -reach), (0, 1))).real
    return lambda plane: fft.irfft2(fft.rfft2(plane, fft_size) * spectrum, fft_size)[
        :rows, :columns
    ]


@subkernel
def _add_filtered(target: Floats, source: Floats, taps: Floats, stride: int) -> None:
    """Add ``source``, filtered by taps ``stride`` apart, to ``target``; four taps a pass."""
    for k in range(0, len(taps), 4):
        a = taps[k]
        b = taps[k + 1]
        c = taps[k + 2]
        d = taps[k + 3]
        first = source[k * stride :]
        second = source[(k + 1) * stride :]
        third = source[(k + 2) * stride :]
        fourth = source[(k + 3) * stride :]
        for n in range(len(target)):
            target[n] += a * first[n] + b * second[n] + c * third[n] + d * fourth[n]


@kernel
def _convolve(padded: Floats, width: int, reach: int, terms: Floats, result: Floats) -> None:
    """Add the convolution of ``padded`` with the separable ``terms`` to ``result``.

    Both planes are flattened. Empty columns keep one row from spilling into the next, and
    ``padded`` also has empty rows above and below.
    """
    line = np.empty(_CHUNK_PX + 2 * reach + 3, np.float32)
    for start in range(0, len(result), _CHUNK_PX):
        target = result[start : start + _CHUNK_PX]
        filtered_down = line[: len(target) + 2 * reach + 3]
        for term in terms:
            filtered_down.fill(0.0)
            _add_filtered(filtered_down, padded[start + width - reach :], term[0], width)
            _add_filtered(target, filtered_down, term[1], 1)
