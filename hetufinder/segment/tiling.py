"""Running the network over an image of any size.

Tiles start on the lattice of the network's coarsest stride and overlap by a halo, so a source is
computed from the same pixels in the same phase whichever tile holds it. An instance belongs to
the one tile whose core holds its centre.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import compress, pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.core.threads import in_threads
from hetufinder.network.interface import SMALL_PX, SOUGHT_PX, STRIDE
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import DownsampledInput, NetworkInput
from hetufinder.sky.classes import COMPACT
from hetufinder.sky.pixel_sets import PixelSets

_GIANT_PX = 45  # in a coarse pass; the pass before it sees three times that
_GIANT_SCORE = 0.5
_LOBE_PX = 600  # the area, in the view, of an island that may belong to a giant
_OVAL = (np.hypot(*np.mgrid[-5.5:6, -5.5:6]) < 5.5).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Instance:
    box: Array  # x0, y0, x1, y1 in the view, whose pixel centres are whole numbers
    classes: Floats  # probabilities; their sum is that of being a source at all
    mask: Floats  # probabilities over the box
    shrink: int = 1  # how much coarser than the view the pass that found it was


def _cuts(size: tuple[int, int], core_px: int) -> list[list[tuple[int, int]]]:
    """Down and across. Several tiles are an even number, so that two cores end together."""
    cells = [math.ceil(length / STRIDE) for length in size]
    counts = [math.ceil(length * STRIDE / core_px) for length in cells]
    if math.prod(counts) % 2 and math.prod(counts) > 1:
        counts[int(cells[1] > cells[0])] += 1
    return [
        list(pairwise(STRIDE * (length * n // count) for n in range(count + 1)))
        for length, count in zip(cells, counts, strict=True)
    ]


def _cells_about(points: Array, extent: Array) -> Flags:
    """Those of a tile's cells that hold one of ``points`` (2, n), or touch one that does."""
    columns, rows = extent // SOUGHT_PX
    cells = np.zeros((rows + 2, columns + 2), bool)
    x, y = (points + 0.5).astype(int) // SOUGHT_PX + 1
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
    """A compact source only picks a row of the source list, for which the oval in its box will do.

    ``all_masks`` has the network outline those too, which takes a quarter longer.
    """
    boxes, classes, coarse, refined = backend.run(tile, search_mask, all_masks=all_masks)
    masks = list(coarse) if all_masks else [_OVAL] * len(boxes)
    for n, mask in zip(np.flatnonzero(classes.argmax(axis=1) != COMPACT), refined, strict=True):
        masks[n] = mask
    return list(map(Instance, boxes + np.tile(origin, 2) - 0.5, classes, masks))


def detect_instances(
    network_input: NetworkInput | DownsampledInput,
    x: Array,
    y: Array,
    backend: Backend,
    *,
    all_masks: bool = False,
    cores: int = 1,
) -> list[Instance]:
    """Instances near the emission at the view's pixels ``(x, y)``; other sky is skipped."""
    down, across = _cuts(network_input.size, backend.core_px)
    halo = backend.halo_px
    limits = np.array([across[-1][1], down[-1][1]])

    def run_tile(core: tuple[tuple[int, int], tuple[int, int]]) -> list[Instance]:
        low, high = np.array(core[::-1]).T
        near = (x >= low[0] - halo) & (x < high[0] + halo)
        near &= (y >= low[1] - halo) & (y < high[1] + halo)
        if not near.any():
            return []
        emission = np.array([x[near], y[near]])
        first = np.maximum(low, emission.min(axis=1) // STRIDE * STRIDE)
        last = np.minimum(high, (emission.max(axis=1) // STRIDE + 1) * STRIDE)
        origin = np.maximum(first - halo, 0).astype(int)
        extent = np.minimum(last + halo, limits).astype(int) - origin
        own = (emission >= low[:, None] - SMALL_PX) & (emission < high[:, None] + SMALL_PX)
        search_mask = _cells_about(emission[:, own.all(axis=0)] - origin[:, None], extent)
        found = instances_in(
            network_input.tile(*origin, *extent), search_mask, backend, origin, all_masks
        )
        corners = np.array([one.box for one in found]).reshape(-1, 2, 2)
        centres = corners.mean(axis=1).clip(0, limits - 1)
        return list(compress(found, np.all((centres >= low) & (centres < high), axis=1)))

    return [one for tile in in_threads(run_tile, product(down, across), cores) for one in tile]


def find_large_instances(
    network_input: NetworkInput, islands: PixelSets, backend: Backend, *, cores: int = 1
) -> list[Instance]:
    """Sources too large for the network, from passes at a third and a ninth of the resolution.

    Only the sky around very large ``islands`` is searched, and only instances that they span count:
    at such a resolution the field is crowded, and chance pairs look like doubles.
    """
    large = islands.select(islands.areas * np.linalg.det(network_input.matrix) > _LOBE_PX)
    x, y = network_input.from_image(large.x, large.y)

    def search(shrink: int) -> list[Instance]:
        coarse, giants = DownsampledInput(network_input, shrink), []
        for one in detect_instances(
            coarse, x / shrink, y / shrink, backend, cores=max(cores // 2, 1)
        ):
            x0, y0, x1, y1 = box = (one.box + 0.5) * shrink - 0.5
            sure = one.classes.argmax() != COMPACT and one.classes.max() > _GIANT_SCORE
            if not sure or (side := max(x1 - x0, y1 - y0)) <= shrink * _GIANT_PX:
                continue
            held = (x > x0) & (x < x1) & (y > y0) & (y < y1)
            if held.any() and max(np.ptp(x[held]), np.ptp(y[held])) > 0.6 * side:
                giants.append(Instance(box, one.classes, one.mask, shrink))
        return giants

    shrinks = [n for n in (3, 9) if len(large) and max(network_input.size) >= n * _GIANT_PX]
    return [one for found in in_threads(search, shrinks, cores) for one in found]
