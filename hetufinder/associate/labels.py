"""The class of a source, from its close-up and from what the detector made of it."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.threads import in_slices
from hetufinder.segment.backends import Backend
from hetufinder.segment.closeups import source_closeup
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES
from hetufinder.sky.pixel_sets import PixelSets

_AT_ONCE = 32


def classify_closeups(
    network_input: NetworkInput, backend: Backend, cores: int, masks: PixelSets, wanted: Ints
) -> Floats:
    """(wanted, classes) probabilities. What is left of each row is that of no class."""
    pixels = [(masks.x[span], masks.y[span]) for span in map(masks.span, wanted.tolist())]

    def look(start: int, stop: int) -> Floats:
        closeups = [source_closeup(network_input, x, y) for x, y in pixels[start:stop]]
        return backend.labels(np.stack(closeups))[:, :-1]

    found = in_slices(look, len(pixels), cores, step=_AT_ONCE)
    return np.concatenate([np.empty((0, len(CLASSES))), *found])


def normalise(weights: Floats) -> Floats:
    return (weights + 1e-9) / np.sum(weights + 1e-9, axis=-1, keepdims=True)


def geometric_mean(detector: Floats, closeup: Floats) -> Floats:
    """Shares of the answers. Both saw the same pixels, so their evidence is averaged, not added."""
    return normalise(np.sqrt(normalise(detector) * normalise(closeup)))
