"""Batches for the close-up heads, drawn from many recent skies."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from hetufinder.core.arrays import Floats
from hetufinder.network.interface import EDGE_SIGMA
from hetufinder.training.closeups import Closeups

_PAIRS, _SOURCES = 256, 32  # in a batch; a sky has about 130 and 25
_KEPT_BATCHES = 100

Answered = deque[tuple[Floats, Any]]


def _distorted(rng: Generator, sources: Tensor) -> Tensor:
    """Turned, stretched, flipped and in another contrast, or real ones are learnt by heart."""
    count = len(sources)
    turn, shift = np.exp(1j * rng.normal(0, 0.24, (count, 1))), rng.normal(0, 0.05, (count, 2, 1))
    axes = turn * [1, 1j] * rng.lognormal(0, 0.13, (count, 2)) * rng.choice([-1, 1], (count, 2))
    maps = np.concatenate([np.stack([axes.real, axes.imag], axis=1), shift], axis=2)
    grid = functional.affine_grid(torch.from_numpy(maps).float(), list(sources.shape), False)
    moved = functional.grid_sample(sources, grid, padding_mode="border", align_corners=False)
    extra = torch.from_numpy(rng.lognormal(0, 0.2, (count, 1, 1))).float() - 1
    moved[:, 0] *= (moved[:, 0] / EDGE_SIGMA).clamp(min=1) ** extra
    return moved


class Replay:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.pairs: Answered = deque(maxlen=_KEPT_BATCHES * _PAIRS)
        self.sources: Answered = deque(maxlen=_KEPT_BATCHES * _SOURCES)

    def _drawn(self, kept: Answered, count: int) -> list[Tensor]:
        drawn = [kept[n] for n in self.rng.integers(len(kept), size=count)]
        return [torch.from_numpy(np.array(column)) for column in zip(*drawn, strict=True)]

    def batch_after(self, new: Closeups) -> dict[str, Tensor]:
        self.pairs.extend(zip(new.pairs, new.linked, strict=True))
        self.sources.extend(zip(new.sources, new.classes, strict=True))
        pairs, linked = self._drawn(self.pairs, _PAIRS)
        sources, classes = self._drawn(self.sources, _SOURCES)
        return {
            "pairs": pairs.flip(2) if self.rng.random() < 0.5 else pairs,
            "linked": linked.float(),
            "sources": _distorted(self.rng, sources),
            "classes": classes,
        }
