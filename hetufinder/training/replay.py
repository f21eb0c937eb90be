"""Batches for the close-up heads, drawn from many recent skies."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from hetufinder.core.arrays import Floats
from hetufinder.network.interface import EDGE_SIGMA
from hetufinder.sky.classes import CLASSES
from hetufinder.training.closeups import REAL_SHARE, Closeups, cutout_closeup
from hetufinder.training.cutouts import Cutout, shares_of

_PAIRS_PER_BATCH = 128  # a sky has about as many
_SOURCES_PER_BATCH = 72  # a sky has about 45
_KEPT_BATCHES = 800

_Example = tuple[Any, ...]  # a close-up, followed by what its loss needs


def _distorted(rng: Generator, sources: Tensor) -> Tensor:
    """Return close-ups rotated, stretched, flipped and changed in contrast, at random.

    Without this the network learns the real galaxies by heart.
    """
    count = len(sources)
    rotation = np.exp(1j * rng.normal(0, 0.24, (count, 1)))
    shift = rng.normal(0, 0.05, (count, 2, 1))
    axes = rotation * [1, 1j] * rng.lognormal(0, 0.13, (count, 2)) * rng.choice([-1, 1], (count, 2))
    affines = np.concatenate([np.stack([axes.real, axes.imag], axis=1), shift], axis=2)
    grid = functional.affine_grid(torch.from_numpy(affines).float(), list(sources.shape), False)
    moved = functional.grid_sample(sources, grid, padding_mode="border", align_corners=False)
    extra_power = torch.from_numpy(rng.lognormal(0, 0.2, (count, 1, 1))).float() - 1
    moved[:, 0] *= (moved[:, 0] / EDGE_SIGMA).clamp(min=1) ** extra_power
    return moved


def _as_tensors(examples: Sequence[_Example]) -> list[Tensor]:
    return [torch.from_numpy(np.array(column)) for column in zip(*examples, strict=True)]


class Replay:
    """A store of recent skies' close-ups, from which batches are drawn.

    Each batch also has some real sources just as they were observed.
    """

    def __init__(self, seed: int, cutouts: Sequence[Cutout]) -> None:
        self.real = [(cutout_closeup(one), CLASSES.index(one.label)) for one in cutouts]
        self.real_shares = shares_of(cutouts)
        self.rng = np.random.default_rng(seed)
        self.pairs: deque[_Example] = deque(maxlen=_KEPT_BATCHES * _PAIRS_PER_BATCH)
        self.sources: deque[_Example] = deque(maxlen=_KEPT_BATCHES * _SOURCES_PER_BATCH)

    def _draw(
        self, kept: Sequence[_Example], count: int, shares: Floats | None = None
    ) -> list[_Example]:
        return [kept[n] for n in self.rng.choice(len(kept), count, p=shares)]

    def store(self, new: Closeups) -> None:
        self.pairs.extend(zip(new.pairs, new.linked, new.log_sparseness, strict=True))
        self.sources.extend(zip(new.sources, new.classes, strict=True))

    def batch(self) -> dict[str, Tensor]:
        """Return a random batch from the whole store."""
        pairs, linked, log_sparseness = _as_tensors(self._draw(self.pairs, _PAIRS_PER_BATCH))
        real_count = round(REAL_SHARE * _SOURCES_PER_BATCH) if self.real else 0
        drawn = self._draw(self.sources, _SOURCES_PER_BATCH - real_count)
        if self.real:
            drawn += self._draw(self.real, real_count, self.real_shares)
        sources, classes = _as_tensors(drawn)
        return {
            "pairs": pairs.flip(2) if self.rng.random() < 0.5 else pairs,
            "linked": linked.float(),
            "log_sparseness": log_sparseness.float(),
            "sources": _distorted(self.rng, sources),
            "classes": classes,
        }
