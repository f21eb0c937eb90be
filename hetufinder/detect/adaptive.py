"""PyBDSF's adaptive box: a smaller box for the rms near bright, compact sources."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.detect.mesh import Mesh
from hetufinder.detect.settings import BackgroundSettings, Box

_LEAST_BOX_BEAMS = 3.8
_BRIGHT_LEVELS = (500.0, 400.0, 320.0, 250.0, 200.0, 160.0, 125.0, 100.0, 80.0, 63.0, 50.0)
_COMPACT_BEAMS = 25  # the largest area of a source that is given the small box
_FADE_STEPS = 9  # of the small box, over which it gives way to the large one


@dataclass(frozen=True, slots=True)
class Bright:
    """Compact sources that may be ringed by artefacts, and the small box to use near them."""

    xy: Floats
    box: Box


def box_of(size: float, estimator: NoiseEstimator) -> Box:
    """Return the (size, step) of a box of ``size`` pixels, enlarged if it spans too few beams."""
    size = int(max(size, _LEAST_BOX_BEAMS * estimator.image.geometry.beam_major_px) + 1e-6)
    return size, max(1, size // 3)


def find_bright_sources(estimator: NoiseEstimator, settings: BackgroundSettings) -> Bright | None:
    """Return the bright, compact sources and the small box for them, or None if there are none.

    Without ``adaptive_thresh``, the threshold falls from 500 to 50 sigma until five sources pass.
    """
    levels = [max(settings.adaptive_thresh, 10)] if settings.adaptive_thresh else _BRIGHT_LEVELS
    for level in levels:
        x, y, widths, areas = estimator.peaks(level, 0.8 * level)
        compact = areas < _COMPACT_BEAMS * estimator.image.geometry.beam_area_px
        if compact.sum() >= 5:
            break
    box = settings.rms_box_bright or box_of(2 * widths[compact].max(initial=0), estimator)
    return Bright(np.column_stack([x, y])[compact].astype(float), box) if compact.any() else None


def _nearness(x: Floats, y: Floats, sources: Floats, reach: float) -> Floats:
    """Return weights on the grid ``y`` by ``x``: 1 at a source, and 0 beyond ``reach`` of all."""
    remoteness = np.ones((len(y), len(x)))
    for source_x, source_y in sources:
        rows = slice(*np.searchsorted(y, [source_y - reach, source_y + reach]))
        columns = slice(*np.searchsorted(x, [source_x - reach, source_x + reach]))
        distance = np.hypot(x[columns] - source_x, y[rows, None] - source_y)
        remoteness[rows, columns] *= np.minimum(distance / reach, 1)
    return 1 - remoteness


def adapt_mesh(estimator: NoiseEstimator, wide: Mesh, bright: Bright) -> Mesh:
    """Return an rms mesh that fades from the ``wide`` box to the small one near bright sources.

    The mean never uses the small box, which would take part of the source for background.
    """
    size, step = bright.box
    reach = max(_FADE_STEPS * step, size)
    nearness = partial(_nearness, sources=bright.xy, reach=reach)
    narrow = estimator.mesh(bright.box, with_mean=False, wanted=lambda u, v: nearness(u, v) > 0)
    rms = wide.sampled(wide.rms, narrow.x, narrow.y)
    return replace(narrow, rms=rms + nearness(narrow.x, narrow.y) * np.nan_to_num(narrow.rms - rms))
