"""Running the network over an image of any size.

Tiles start on the lattice of the network's coarsest stride and overlap by a halo, so a source is
computed from the same pixels in the same phase whichever tile holds it. An instance belongs to
the one tile whose core holds its centre.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from hetufinder.arrays import Array, Floats
from hetufinder.detect.segments import Segments
from hetufinder.parallel import in_threads
from hetufinder.segment.backends import Backend
from hetufinder.segment.classes import COMPACT
from hetufinder.segment.view import CoarseView, View

STRIDE = 32
_GIANT_PX = 45  # in a coarse pass; the pass before it sees three times that
_GIANT_SCORE = 0.5
_LOBE_PX = 600  # the area, in the view, of an island that may belong to a giant


@dataclass(frozen=True, slots=True)
class Instance:
    box: Array  # x0, y0, x1, y1 in the view, whose pixel centres are whole numbers
    classes: Floats  # probabilities; their sum is that of being a source at all
    mask: Floats  # probabilities over the box
    shrink: int = 1  # how much coarser than the view the pass that found it was


def _cuts(length: int, core_px: int) -> list[tuple[int, int]]:
    cells = math.ceil(length / STRIDE)
    count = math.ceil(cells * STRIDE / core_px)
    return list(pairwise(STRIDE * (cells * n // count) for n in range(count + 1)))


def find_instances(
    view: View | CoarseView, x: Array, y: Array, backend: Backend, *, cores: int = 1
) -> list[Instance]:
    """Instances near the emission at the view's pixels ``(x, y)``; other sky is skipped."""
    down, across = (_cuts(length, backend.core_px) for length in view.size)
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
        boxes, classes, coarse, refined = backend.run(view.tile(*origin, *extent))
        boxes = boxes + np.tile(origin, 2) - 0.5
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, limits - 1)
        masks = list(coarse)
        for n, mask in zip(np.flatnonzero(classes.argmax(axis=1) != COMPACT), refined, strict=True):
            masks[n] = mask
        own = np.flatnonzero(np.all((centres >= low) & (centres < high), axis=1))
        return [Instance(boxes[n], classes[n], masks[n]) for n in own]

    return [one for tile in in_threads(run_tile, product(down, across), cores) for one in tile]


def find_giants(
    view: View, islands: Segments, backend: Backend, *, cores: int = 1
) -> list[Instance]:
    """Sources too large for the network, from passes at a third and a ninth of the resolution.

    Only the sky around very large ``islands`` is searched, and only instances that they span count:
    at such a resolution the field is crowded, and chance pairs look like doubles.
    """
    large = islands.only(islands.areas * np.linalg.det(view.matrix) > _LOBE_PX)
    x, y = view.from_image(large.x, large.y)
    giants = []
    for shrink in (3, 9):
        if not len(large) or max(view.size) < shrink * _GIANT_PX:
            break
        coarse = CoarseView(view, shrink)
        for one in find_instances(coarse, x / shrink, y / shrink, backend, cores=cores):
            x0, y0, x1, y1 = box = (one.box + 0.5) * shrink - 0.5
            held, side = (x > x0) & (x < x1) & (y > y0) & (y < y1), max(x1 - x0, y1 - y0)
            spanned = held.any() and max(np.ptp(x[held]), np.ptp(y[held])) > 0.6 * side
            sure = one.classes.argmax() != COMPACT and one.classes.max() > _GIANT_SCORE
            if spanned and sure and side > shrink * _GIANT_PX:
                giants.append(Instance(box, one.classes, one.mask, shrink))
    return giants
