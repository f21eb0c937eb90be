"""The class of a source, from its close-up and from what the detector made of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.parallel import in_slices
from hetufinder.segment.backends import Backend
from hetufinder.segment.classes import CLASSES
from hetufinder.segment.closeups import source_closeup
from hetufinder.segment.view import View

_AT_ONCE = 32


def closer_look(view: View, masks: Sequence[Ints], backend: Backend, cores: int = 1) -> Floats:
    """(n, classes) probabilities for masks of flat pixel indices. The rest is that of no class."""

    def look(start: int, stop: int) -> Floats:
        pixels = (np.divmod(mask, view.snr.shape[1]) for mask in masks[start:stop])
        return backend.labels(np.stack([source_closeup(view, x, y) for y, x in pixels]))[:, :-1]

    found = in_slices(look, len(masks), cores, step=_AT_ONCE)
    return np.concatenate([np.empty((0, len(CLASSES))), *found])


def shares(weights: Floats) -> Floats:
    return (weights + 1e-9) / np.sum(weights + 1e-9, axis=-1, keepdims=True)


def pooled(detector: Floats, closeup: Floats) -> Floats:
    """Shares of the answers. Both saw the same pixels, so their evidence is averaged, not added."""
    return shares(np.sqrt(shares(detector) * shares(closeup)))
