"""Parts: the pixels of one source of the source list, or of an island without a fit.

They are what changes hands, so no flux is cut by a mask's edge, and none is lost where none falls.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Array, Floats, Ints
from hetufinder.detect.segments import Segments
from hetufinder.image.gaussians import PEAK, distance2
from hetufinder.kernels import kernel
from hetufinder.measure.components import Components
from hetufinder.measure.sources import Sources
from hetufinder.segment.view import View


@dataclass(frozen=True)
class Parts:
    segments: Segments
    source: Ints  # of each part in the source list; -1 for an island without a fit
    island: Ints
    brightness: Floats  # the sum of its pixels, in sigma
    height: Floats  # of its brightest pixel, in sigma
    place: Array  # of its peak in the view, as a complex number

    def __len__(self) -> int:
        return len(self.source)


def split_islands(islands: Segments, gaussians: Components, sources: Sources, view: View) -> Parts:
    """Each pixel goes to the source of the Gaussian that is brightest there."""
    starts = np.searchsorted(gaussians.island, np.arange(len(islands) + 1))
    best = _brightest(islands.x, islands.y, islands.ids, gaussians.gaussians, starts)
    key = np.where(best < 0, len(sources) + islands.ids, np.append(sources.of_gaussian, 0)[best])
    used, first, ids = np.unique(key, return_index=True, return_inverse=True)
    source = np.where(used < len(sources), used, -1)
    segments = Segments.of(islands.size, islands.index, ids)
    snr = np.fmax(segments.values(view.snr), 1e-3)
    top = segments.peaks(snr)
    peaks = np.column_stack([segments.x[top], segments.y[top]]).astype(float)
    peaks[source >= 0] = sources.peak_xy[source[source >= 0]]
    return Parts(
        segments, source, islands.ids[first], segments.sums(snr), snr[top], view.places(*peaks.T)
    )


@kernel
def _brightest(x: Ints, y: Ints, island: Ints, gaussians: Floats, starts: Ints) -> Ints:
    best = np.empty(len(x), np.int64)
    for n in range(len(x)):
        best[n], top = -1, -np.inf
        for k in range(starts[island[n]], starts[island[n] + 1]):
            level = math.log(abs(gaussians[k, PEAK])) - 0.5 * distance2(
                gaussians[k], float(x[n]), float(y[n])
            )
            if level > top:
                best[n], top = k, level
    return best
