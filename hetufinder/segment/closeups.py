"""Close-ups of a pair of peaks and of one source, turned so that they lie along the rows.

The detector sees a source at any angle, through a coarse grid of boxes. A close-up has one angle
and the image's own detail, so a small head learns from it what the detector does not.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.network.interface import PAIR_SHAPE, SOURCE_SHAPE
from hetufinder.segment.resampling import NetworkInput, resampled

_PEAK_CELL = 11  # the cells between the middle of a pair's close-up and either peak
_SOURCE_CELLS = 40  # the cells that a source's length fills
_MAX_LENGTH_PX = 120  # training has few longer galaxies, so they are shown as having this length
_MAX_SEPARATION_PX = 180  # the same for pairs
_MIN_CELL_PX = 0.55
_MASK_MARGIN_PX = 3  # room for the cubic interpolation of a source's mask


def _centred_cells(count: int) -> Floats:
    return np.arange(count) - (count - 1) / 2


def _widening_offsets(cells: Floats, reach_px: Floats, power: int) -> Floats:
    """Return (n, cells) offsets that start at most a pixel apart and widen to ``reach_px``."""
    last = np.abs(cells).max()
    step = np.minimum(reach_px / last, 1)
    return step * cells + (reach_px - step * last) * (cells / last) ** power


def _scale_plane(length_px: Floats, like: Floats) -> Floats:
    """Return constant planes that tell the network the true length of what a close-up shows."""
    return np.broadcast_to(np.log(length_px / 20).reshape(-1, 1, 1), like.shape)


def pair_closeups(network_input: NetworkInput, first: Array, second: Array) -> Floats:
    """Return (n, *PAIR_SHAPE) close-ups of pairs of peaks, of which ``first`` is the brighter.

    Positions are x + iy in the network's pixels. The peaks always fall on the same two cells. The
    cells are finest there, and widen outwards to show whatever else either peak may belong to.
    """
    _, rows, columns = PAIR_SHAPE
    separation = np.maximum(np.abs(second - first), 1)[:, None]
    from_peak = np.arange(columns // 2) + 0.5 - _PEAK_CELL  # the cells of the right half
    inner_cells = np.append(-from_peak[from_peak < 0], _PEAK_CELL)
    inwards = _widening_offsets(inner_cells, separation / 2, 2)[:, :-1]
    outwards = _widening_offsets(from_peak[from_peak > 0], np.maximum(1.15 * separation, 18), 2)
    right_half = separation / 2 + np.hstack([-inwards, outwards])
    along = np.hstack([-right_half[:, ::-1], right_half])
    across = _widening_offsets(_centred_cells(rows), np.maximum(0.5 * separation, 17), 3)
    heading = np.exp(1j * np.angle(second - first))
    snr = network_input.patches((first + second) / 2, heading, along, across)
    return np.stack(
        [snr, _scale_plane(np.minimum(separation, _MAX_SEPARATION_PX), snr)],
        axis=1,
        dtype=np.float32,
    )


def _mask_closeup(x: Ints, y: Ints, to_image: Floats, offsets: Floats) -> Floats:
    """Return the share of each cell of a close-up that the image pixels ``(x, y)`` cover."""
    x0 = x.min() - _MASK_MARGIN_PX
    y0 = y.min() - _MASK_MARGIN_PX
    x1 = x.max() + 1 + _MASK_MARGIN_PX
    y1 = y.max() + 1 + _MASK_MARGIN_PX
    mask = np.zeros((y1 - y0, x1 - x0), np.float32)
    mask[y - y0, x - x0] = 1
    to_mask = to_image.copy()
    to_mask[:, 2] -= x0, y0
    return resampled(mask, to_mask[None], offsets[None], offsets[None])[0]


def source_closeups(network_input: NetworkInput, sources: Sequence[tuple[Ints, Ints]]) -> Floats:
    """Return (n, *SOURCE_SHAPE) close-ups of sources, given the image pixels ``(x, y)`` of each.

    The planes are the image, the scale and the source's mask. The major axis lies along the rows.
    """
    areas = np.array([len(x) for x, _ in sources])
    starts = np.cumsum(areas) - areas
    positions = network_input.positions(*np.hstack(sources))
    from_middle = positions - np.repeat(np.add.reduceat(positions, starts) / areas, areas)
    headings = np.exp(0.5j * np.angle(np.add.reduceat(from_middle**2, starts)))
    rotated = positions / np.repeat(headings, areas)
    along_and_across = np.column_stack([rotated.real, rotated.imag])
    low = np.minimum.reduceat(along_and_across, starts)
    high = np.maximum.reduceat(along_and_across, starts)
    length_px = (high - low).max(axis=1) + 1
    cell_px = np.maximum(length_px / _SOURCE_CELLS, _MIN_CELL_PX)
    offsets = np.outer(cell_px, _centred_cells(SOURCE_SHAPE[1]))
    maps = network_input.patch_maps(headings * ((low + high) / 2 @ [1, 1j]), headings)

    snr = resampled(network_input.snr, maps, offsets, offsets)
    scale = _scale_plane(np.minimum(_SOURCE_CELLS * cell_px, _MAX_LENGTH_PX), snr)
    masks = [_mask_closeup(x, y, maps[n], offsets[n]) for n, (x, y) in enumerate(sources)]
    return np.stack([snr, scale, np.clip(masks, 0, 1)], axis=1, dtype=np.float32)
