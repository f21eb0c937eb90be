"""Connected regions of a plane, by flood fill."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import shared_kernel
from hetufinder.core.planes import count_pixels, zeros_like
from hetufinder.sky.pixel_sets import PixelSets


def connected(plane: Floats, *, edge: float, peak: float) -> PixelSets:
    """Return the 8-connected regions at or above ``edge`` that hold a pixel above ``peak``."""
    most = count_pixels(lambda band: band >= np.float32(edge), plane)
    seen = zeros_like(plane, bool).ravel()
    index, ids = flood(plane.ravel(), plane.shape[1], float(edge), float(peak), most, seen)
    return PixelSets.from_labels(plane.shape, index, ids)


def merged(parts: Sequence[PixelSets], like: Floats | None = None) -> PixelSets:
    """Return the sets with those that overlap or touch made one. ``like`` is the image's plane."""
    covered = zeros_like(like, shape=parts[0].size)
    for part in parts:
        covered.ravel()[part.index] = 1
    return connected(covered, edge=0.5, peak=0.5)


@shared_kernel
def flood(
    snr: Floats, columns: int, edge: float, peak: float, bound: int, seen: Flags
) -> tuple[Ints, Ints]:
    """Return the flat index and region of each pixel that `connected` finds in a flat plane.

    ``bound`` is an upper limit on the number of pixels. ``seen`` starts all False and is
    overwritten.
    """
    rows = len(snr) // columns
    index = np.empty(bound, np.int64)
    ids = np.empty(bound, np.int64)
    count = 0  # the pixels found so far
    done = 0  # those of them whose neighbours have been visited
    island = 0
    low = np.float32(edge)
    for seed in range(len(snr)):
        if not (snr[seed] > peak and snr[seed] >= low) or seen[seed]:
            continue
        index[count] = seed
        seen[seed] = True
        count += 1
        while done < count:
            y, x = divmod(index[done], columns)
            ids[done] = island
            done += 1
            for v in range(max(y - 1, 0), min(y + 2, rows)):
                for at in range(v * columns + max(x - 1, 0), v * columns + min(x + 2, columns)):
                    if snr[at] >= low and not seen[at]:
                        index[count] = at
                        seen[at] = True
                        count += 1
        island += 1
    return index[:count], ids[:count]
