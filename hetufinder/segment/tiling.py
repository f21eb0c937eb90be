"""Running the network over an image of any size.

Tiles start on the lattice of the network's coarsest stride and overlap by a halo, so a source is
computed from the same pixels in the same phase whichever tile holds it. An instance belongs to
the one tile whose core holds its centre.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.threads import in_threads
from hetufinder.network.interface import REFINED_PX, SEARCH_CELL_PX, SMALL_PX, STRIDE
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import DownsampledInput, NetworkInput
from hetufinder.sky.classes import COMPACT
from hetufinder.sky.pixel_sets import PixelSets

_MIN_GIANT_PX = 45  # in a downsampled pass; the next finer pass sees three times this length
_GIANT_CORE_PX = 384
_MIN_GIANT_SCORE = 0.5
_MIN_SPANNED_FRACTION = 0.6  # of a giant's box, that large islands must span
_MIN_LOBE_AREA_PX = 600  # of an island that may belong to a giant, in the network's pixels
_MOST_CELLS = 1500  # of the search mask, that hold emission in one core
_LEAST_SPLIT_PX = 256  # smaller cores would be mostly halo
_PARTNER_LENGTHS = 3.0  # how far apart two such islands may be, over the sum of their lengths
_OVAL = (np.hypot(*np.mgrid[-5.5:6, -5.5:6]) < 5.5).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Instance:
    """One detection by the network."""

    box: Array  # x0, y0, x1, y1 in the network's pixels, whose centres are whole numbers
    classes: Floats  # probabilities; their sum is that of being a source at all
    mask: Floats  # probabilities over the box
    shrink: int = 1  # the downsampling of the pass that found the instance


def _core_ranges(size: tuple[int, int], core_px: int) -> list[list[tuple[int, int]]]:
    """Return the (start, stop) of the tiles' cores along y, and then along x.

    If there are several tiles their number is even, so that two threads finish together.
    """
    strides = [math.ceil(length / STRIDE) for length in size]
    counts = [math.ceil(length * STRIDE / core_px) for length in strides]
    tile_count = math.prod(counts)
    if tile_count > 1 and tile_count % 2 == 1:
        longer_axis = 1 if strides[1] > strides[0] else 0
        counts[longer_axis] += 1
    return [
        list(pairwise(STRIDE * (length * n // count) for n in range(count + 1)))
        for length, count in zip(strides, counts, strict=True)
    ]


def occupied_cells(x: Array, y: Array, side_px: int) -> tuple[Ints, Ints]:
    """Return the (2, n) corners of the square cells that hold points, and each point's cell."""
    columns, rows = (np.maximum(values, 0).astype(int) // side_px for values in (x, y))
    keys, cell_of_point = np.unique(columns << 32 | rows, return_inverse=True)
    return side_px * np.array([keys >> 32, keys % 2**32]), cell_of_point


def _uncrowded(low: Ints, high: Ints, cells: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield a core's corners, or those of its halves if it holds too many of the ``cells`` (2, n).

    The detector's memory grows with the number of sources that it sees at once.
    """
    cells = cells[:, np.all((cells >= low[:, None]) & (cells < high[:, None]), axis=0)]
    sides = high - low
    if cells.shape[1] <= _MOST_CELLS or sides.max() < _LEAST_SPLIT_PX:
        yield low, high
        return
    is_cut = np.arange(2) == sides.argmax()  # only the longer side is halved
    middle = low + sides // (2 * STRIDE) * STRIDE
    yield from _uncrowded(low, np.where(is_cut, middle, high), cells)
    yield from _uncrowded(np.where(is_cut, middle, low), high, cells)


def cells_near(points: Array, extent: Array) -> Flags:
    """Return which of a tile's cells hold one of ``points`` (2, n), or touch a cell that does."""
    columns, rows = extent // SEARCH_CELL_PX
    cells = np.zeros((rows + 2, columns + 2), bool)
    x, y = (points + 0.5).astype(int) // SEARCH_CELL_PX + 1
    cells[y.clip(0, rows + 1), x.clip(0, columns + 1)] = True
    lines = cells[:-2] | cells[1:-1] | cells[2:]
    return lines[:, :-2] | lines[:, 1:-1] | lines[:, 2:]


def instances_in(
    tile: Floats,
    search_mask: Flags,
    backend: Backend,
    origin: ArrayLike = (0, 0),
    all_masks: bool = False,
) -> list[Instance]:
    """Return the instances in one tile, with ``origin`` added to their boxes.

    The mask of a compact source is only used to match it to a fitted source, and an ellipse inside
    its box is enough for that. A small source's coarse mask is already finer than the beam, so it
    is not refined. ``all_masks`` turns both of these shortcuts off.
    """
    boxes, classes, coarse, refined = backend.run(tile, search_mask, all_masks=all_masks)
    is_extended = classes.argmax(axis=1) != COMPACT
    is_refined = is_extended.copy()
    if len(refined) < np.count_nonzero(is_extended):
        is_refined &= (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > REFINED_PX
    masks = [_OVAL] * len(boxes)
    for has_mask, made in ((is_extended | all_masks, coarse), (is_refined, refined)):
        # A copy, since the runtime's own array would keep its whole block of memory in use.
        for n, mask in zip(np.flatnonzero(has_mask), made.copy(), strict=True):
            masks[n] = mask
    return list(map(Instance, boxes + np.tile(origin, 2) - 0.5, classes.copy(), masks))


def detect_instances(
    network_input: NetworkInput | DownsampledInput,
    x: Array,
    y: Array,
    backend: Backend,
    *,
    all_masks: bool = False,
    cores: int = 1,
) -> list[Instance]:
    """Return the instances near the emission at the network's pixels ``(x, y)``.

    Sky without emission is skipped.
    """
    y_ranges, x_ranges = _core_ranges(network_input.size, backend.core_px)
    halo = backend.halo_px
    limits = np.array([x_ranges[-1][1], y_ranges[-1][1]])

    def run_tile(core: tuple[Ints, Ints]) -> list[Instance]:
        low, high = core
        near = (x >= low[0] - halo) & (x < high[0] + halo)
        near &= (y >= low[1] - halo) & (y < high[1] + halo)
        if not near.any():
            return []
        emission = np.array([x[near], y[near]])
        # The tile shrinks to the part of its core that has emission, plus the halo.
        first = np.maximum(low, emission.min(axis=1) // STRIDE * STRIDE)
        last = np.minimum(high, (emission.max(axis=1) // STRIDE + 1) * STRIDE)
        origin = np.maximum(first - halo, 0).astype(int)
        extent = np.minimum(last + halo, limits).astype(int) - origin
        near_core = (emission >= low[:, None] - SMALL_PX) & (emission < high[:, None] + SMALL_PX)
        search_mask = cells_near(emission[:, near_core.all(axis=0)] - origin[:, None], extent)
        tile = network_input.tile(*origin, *extent)
        found = instances_in(tile, search_mask, backend, origin, all_masks)
        corners = np.array([one.box for one in found]).reshape(-1, 2, 2)
        centres = corners.mean(axis=1).clip(0, limits - 1)
        return list(compress(found, np.all((centres >= low) & (centres < high), axis=1)))

    cells, _ = occupied_cells(x, y, SEARCH_CELL_PX)
    tile_cores: list[tuple[Ints, Ints]] = []
    for (y0, y1), (x0, x1) in product(y_ranges, x_ranges):
        tile_cores += _uncrowded(np.array([x0, y0]), np.array([x1, y1]), cells)
    return [one for tile in in_threads(run_tile, tile_cores, cores) for one in tile]


def _possible_spans(network_input: NetworkInput, islands: PixelSets) -> Floats:
    """Return how far each island reaches, alone or with another that could be its second lobe."""
    centres = network_input.positions(*islands.centres)
    lengths = (islands.sides @ np.abs(network_input.matrix).T).max(axis=1)
    spans = np.empty(len(islands))
    for n, (centre, length) in enumerate(zip(centres, lengths, strict=True)):
        distances = np.abs(centres - centre)
        is_partner = distances < _PARTNER_LENGTHS * (lengths + length)
        spans[n] = np.max((distances + (lengths + length) / 2)[is_partner])
    return spans


def find_large_instances(
    network_input: NetworkInput, islands: PixelSets, backend: Backend, *, cores: int = 1
) -> list[Instance]:
    """Return sources too large for the network, found at a third and a ninth of the resolution.

    Only the sky around very large ``islands`` is searched, and an instance counts only if such
    islands span it: at low resolution the field is crowded, and chance pairs look like doubles.
    """
    large = islands.select(islands.areas * np.linalg.det(network_input.matrix) > _MIN_LOBE_AREA_PX)
    spans_px = _possible_spans(network_input, large)

    # Such islands are few and far apart, so small tiles skip most of the sky between them.
    backend = replace(backend, core_px=min(backend.core_px, _GIANT_CORE_PX))

    def search(shrink: int) -> list[Instance]:
        wanted = large.select(spans_px > _MIN_SPANNED_FRACTION * shrink * _MIN_GIANT_PX)
        x, y = network_input.from_image(wanted.x, wanted.y)
        coarse = DownsampledInput(network_input, shrink)
        found = detect_instances(coarse, x / shrink, y / shrink, backend, cores=max(cores // 2, 1))
        giants = []
        for one in found:
            box = (one.box + 0.5) * shrink - 0.5
            x0, y0, x1, y1 = box
            length = max(x1 - x0, y1 - y0)
            is_galaxy = one.classes.argmax() != COMPACT and one.classes.max() > _MIN_GIANT_SCORE
            if not is_galaxy or length <= shrink * _MIN_GIANT_PX:
                continue
            in_box = (x > x0) & (x < x1) & (y > y0) & (y < y1)
            if not in_box.any():
                continue
            if max(np.ptp(x[in_box]), np.ptp(y[in_box])) > _MIN_SPANNED_FRACTION * length:
                giants.append(Instance(box, one.classes, one.mask, shrink))
        return giants

    if not len(large):
        return []
    shrinks = [shrink for shrink in (3, 9) if max(network_input.size) >= shrink * _MIN_GIANT_PX]
    return [one for giants in in_threads(search, shrinks, cores) for one in giants]
