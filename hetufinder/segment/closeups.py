"""Close-ups of a pair of peaks and of one source, turned so that they lie along the rows.

The detector sees a source at any angle, through a coarse grid of boxes. A close-up has one angle
and the image's own detail, so a small head learns from it what the detector does not.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.network.interface import PAIR_SHAPE, SOURCE_SHAPE
from hetufinder.segment.resampling import NetworkInput

_PEAK_CELL = 11  # from the middle of a pair's close-up
_SOURCE_CELLS = 40  # that a source's length fills
_LONGEST_PX = 120  # training has few longer galaxies, so they pass for one of this length
_FINEST_PX = 0.55  # a cell of a small source's close-up


def _cells(count: int) -> Floats:
    return np.arange(count) - (count - 1) / 2


def _widening(cells: Floats, reach_px: Floats, power: int) -> Floats:
    """(n, cells) distances that start at most a pixel apart, and end at ``reach_px``."""
    last = np.abs(cells).max()
    step = np.minimum(reach_px / last, 1)
    return step * cells + (reach_px - step * last) * (cells / last) ** power


def _scale(length_px: Floats, like: Floats) -> Floats:
    return np.broadcast_to(np.log(length_px / 20).reshape(-1, 1, 1), like.shape)


def pair_closeups(network_input: NetworkInput, first: Array, second: Array) -> Floats:
    """(n, *PAIR_SHAPE) of peaks at these places in the view, of which the first is the brighter.

    The peaks always fall on the same two cells. Cells are finest there, and widen to reach whatever
    else either peak may belong to.
    """
    length = np.maximum(np.abs(second - first), 1)[:, None]
    cells = np.arange(PAIR_SHAPE[2] // 2) + 0.5 - _PEAK_CELL
    inner = _widening(np.append(-cells[cells < 0], _PEAK_CELL), length / 2, 2)[:, :-1]
    outer = _widening(cells[cells > 0], np.maximum(1.15 * length, 18), 2)
    half = length / 2 + np.hstack([-inner, outer])
    across = _widening(_cells(PAIR_SHAPE[1]), np.maximum(0.5 * length, 17), 3)
    heading = np.exp(1j * np.angle(second - first))
    snr = network_input.patches(
        (first + second) / 2, heading, np.hstack([-half[:, ::-1], half]), across
    )
    return np.stack([snr, _scale(length, snr)], axis=1, dtype=np.float32)


def source_closeup(network_input: NetworkInput, x: Ints, y: Ints) -> Floats:
    """``SOURCE_SHAPE`` of the source that has these pixels of the image, along its major axis."""
    places = network_input.places(x, y)
    heading = np.exp(0.5j * np.angle(np.sum((places - places.mean()) ** 2)))
    flat = places / heading
    low, high = complex(flat.real.min(), flat.imag.min()), complex(flat.real.max(), flat.imag.max())
    length = max((high - low).real, (high - low).imag) + 1
    cell = max(length / _SOURCE_CELLS, _FINEST_PX)
    steps = cell * _cells(SOURCE_SHAPE[1])[None]
    grid = np.array([heading * (low + high) / 2]), np.array([heading]), steps, steps

    corner = np.array([x.min(), y.min()]) - 3
    mask = np.zeros((y.max() - corner[1] + 4, x.max() - corner[0] + 4), np.float32)
    mask[y - corner[1], x - corner[0]] = 1
    outline = replace(
        network_input, snr=mask, offset=network_input.offset + network_input.matrix @ corner
    )
    snr = network_input.patches(*grid)
    planes = [
        snr,
        _scale(np.minimum(_SOURCE_CELLS * cell, _LONGEST_PX), snr),
        outline.patches(*grid).clip(0, 1),
    ]
    return np.concatenate(planes, dtype=np.float32)
