"""Parts: the pixels of one source of the source list, or of an island without a fit.

They are what changes hands, so no flux is cut by a mask's edge, and none is lost where none falls.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.jit import kernel, subkernel
from hetufinder.measure.components import Components
from hetufinder.measure.sources import Sources
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.gaussians import PEAK, XX, YY, X, Y, distance2
from hetufinder.sky.pixel_sets import PixelSets

_NEAR_SIGMA = 5.0


@dataclass(frozen=True)
class Footprints:
    segments: PixelSets
    source: Ints  # of each part in the source list; -1 for an island without a fit
    island: Ints
    brightness: Floats  # the sum of its pixels, in sigma
    height: Floats  # of its brightest pixel, in sigma
    place: Array  # of its peak in the view, as a complex number

    def __len__(self) -> int:
        return len(self.source)


def split_islands_by_source(
    islands: PixelSets, gaussians: Components, sources: Sources, network_input: NetworkInput
) -> Footprints:
    """Each pixel goes to the source of the Gaussian that is brightest there."""
    starts = np.searchsorted(gaussians.island, np.arange(len(islands) + 1))
    best = _brightest(islands.index, islands.starts, islands.size[1], gaussians.gaussians, starts)
    key = np.where(best < 0, len(sources) + islands.ids, np.append(sources.of_gaussian, 0)[best])
    used, first, ids = np.unique(key, return_index=True, return_inverse=True)
    source = np.where(used < len(sources), used, -1)
    segments = PixelSets.from_labels(islands.size, islands.index, ids)
    snr = np.fmax(segments.values(network_input.snr), 1e-3)
    top = segments.peaks(snr)
    peaks = np.column_stack([segments.x[top], segments.y[top]]).astype(float)
    peaks[source >= 0] = sources.peak_xy[source[source >= 0]]
    return Footprints(
        segments,
        source,
        islands.ids[first],
        segments.sums(snr),
        snr[top],
        network_input.places(*peaks.T),
    )


@kernel
def _brightest(
    index: Ints, pixel_starts: Ints, columns: int, gaussians: Floats, starts: Ints
) -> Ints:
    """Return the Gaussian of its own island that is brightest at each pixel, or -1.

    Each Gaussian visits only the pixels near it. The few that none is near are then tried on all.
    """
    best = np.empty(len(index), np.int64)
    best.fill(-1)
    top = np.empty(len(index))
    top.fill(-np.inf)
    for island in range(len(starts) - 1):
        stop = pixel_starts[island + 1]
        for k in range(starts[island], starts[island + 1]):
            one = gaussians[k]
            log_peak = math.log(abs(one[PEAK]))
            half_width = _NEAR_SIGMA * math.sqrt(one[XX])
            half_height = _NEAR_SIGMA * math.sqrt(one[YY])
            left = int(max(one[X] - half_width, 0))
            right = int(min(one[X] + half_width + 1, columns))
            n = pixel_starts[island]
            for y in range(int(max(one[Y] - half_height, 0)), int(one[Y] + half_height + 1)):
                n = _first_from(index, n, stop, y * columns + left)
                while n < stop and index[n] < y * columns + right:
                    level = log_peak - 0.5 * distance2(one, float(index[n] - y * columns), float(y))
                    if level > top[n]:
                        best[n] = k
                        top[n] = level
                    n += 1
        for n in range(pixel_starts[island], stop):
            y, x = divmod(index[n], columns)
            for k in range(starts[island], starts[island + 1] if best[n] < 0 else 0):
                one = gaussians[k]
                level = math.log(abs(one[PEAK])) - 0.5 * distance2(one, float(x), float(y))
                if level > top[n]:
                    best[n] = k
                    top[n] = level
    return best


@subkernel
def _first_from(index: Ints, low: int, high: int, wanted: int) -> int:
    """Return the first place in the sorted ``index[low:high]`` that is not below ``wanted``."""
    while low < high:
        middle = (low + high) // 2
        if index[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low
