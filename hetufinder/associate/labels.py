"""Class probabilities from close-ups, and how they are averaged with the detector's."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.threads import in_slices
from hetufinder.segment.backends import Backend
from hetufinder.segment.closeups import source_closeup
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES
from hetufinder.sky.pixel_sets import PixelSets

_BATCH_SIZE = 32


def classify_closeups(
    network_input: NetworkInput, backend: Backend, cores: int, masks: PixelSets, wanted: Ints
) -> Floats:
    """Return (n, classes) probabilities for the ``masks`` whose indices are ``wanted``.

    What a row lacks of 1 is the probability that the source has none of the classes.
    """
    pixels = [(masks.x[span], masks.y[span]) for span in map(masks.span, wanted.tolist())]

    def classify_batch(start: int, stop: int) -> Floats:
        closeups = [source_closeup(network_input, x, y) for x, y in pixels[start:stop]]
        return backend.labels(np.stack(closeups))[:, :-1]

    batches = in_slices(classify_batch, len(pixels), cores, step=_BATCH_SIZE)
    return np.concatenate([np.empty((0, len(CLASSES))), *batches])


def normalise(weights: Floats) -> Floats:
    """Return ``weights`` scaled to sum to 1 along the last axis; zeros give equal shares."""
    return (weights + 1e-9) / np.sum(weights + 1e-9, axis=-1, keepdims=True)


def geometric_mean(detector: Floats, closeup: Floats) -> Floats:
    """Return the normalised geometric mean of two sets of probabilities.

    The detector and the close-up saw the same pixels, so their evidence is averaged, not added.
    """
    return normalise(np.sqrt(normalise(detector) * normalise(closeup)))
