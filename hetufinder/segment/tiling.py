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

from hetufinder.arrays import Floats
from hetufinder.parallel import in_threads
from hetufinder.segment.backends import Backend
from hetufinder.segment.classes import COMPACT
from hetufinder.segment.view import View

STRIDE = 32
HALO_PX = 96  # half the largest source that the network is trained on
CORE_PX = 1152


@dataclass(frozen=True, slots=True)
class Instance:
    box: Floats  # x0, y0, x1, y1 in the view, whose pixel centres are whole numbers
    classes: Floats  # probabilities; their sum is that of being a source at all
    mask: Floats  # probabilities over the box


def _cuts(length: int, core_px: int) -> list[tuple[int, int]]:
    cells = math.ceil(length / STRIDE)
    count = math.ceil(cells * STRIDE / core_px)
    return list(pairwise(STRIDE * (cells * n // count) for n in range(count + 1)))


def find_instances(
    view: View, x: Floats, y: Floats, backend: Backend, *, cores: int = 1, core_px: int = CORE_PX
) -> list[Instance]:
    """Instances near the emission at the view's pixels ``(x, y)``; other sky is skipped."""
    down, across = (_cuts(length, core_px) for length in view.size)
    limits = np.array([across[-1][1], down[-1][1]])

    def run_tile(core: tuple[tuple[int, int], tuple[int, int]]) -> list[Instance]:
        low, high = np.array(core[::-1]).T
        near = (x >= low[0] - HALO_PX) & (x < high[0] + HALO_PX)
        near &= (y >= low[1] - HALO_PX) & (y < high[1] + HALO_PX)
        if not near.any():
            return []
        emission = np.array([x[near], y[near]])
        first = np.maximum(low, emission.min(axis=1) // STRIDE * STRIDE)
        last = np.minimum(high, (emission.max(axis=1) // STRIDE + 1) * STRIDE)
        origin = np.maximum(first - HALO_PX, 0).astype(int)
        extent = np.minimum(last + HALO_PX, limits).astype(int) - origin
        boxes, classes, coarse, refined = backend(view.tile(*origin, *extent))
        boxes = boxes + np.tile(origin, 2) - 0.5
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, limits - 1)
        masks = list(coarse)
        for n, mask in zip(np.flatnonzero(classes.argmax(axis=1) != COMPACT), refined, strict=True):
            masks[n] = mask
        own = np.flatnonzero(np.all((centres >= low) & (centres < high), axis=1))
        return [Instance(boxes[n], classes[n], masks[n]) for n in own]

    return [one for tile in in_threads(run_tile, product(down, across), cores) for one in tile]
