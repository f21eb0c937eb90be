"""Real galaxies, lifted out of labelled cutouts so that they can be set into simulated skies.

Their masks are derived from a threshold. Their unlabelled neighbours are left behind, so the
network never learns them as background.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hetufinder.core.arrays import Flags, Floats
from hetufinder.network.interface import BEAM_PX
from hetufinder.sky.blanks import is_clipped
from hetufinder.training.datasets import Annotation, read_dataset

_BALANCE = 0.7  # 1 would make the classes even


@dataclass(frozen=True, slots=True)
class Cutout:
    """A galaxy in units of its noise, at ``BEAM_PX`` pixels a beam, about the array's centre."""

    label: str
    snr: Floats
    window: Floats  # 1 on the galaxy, falling to 0 away from it and on its neighbours
    mask: Flags
    has_noise: bool
    length_px: float
    weight: float  # how often to draw it

    def turned(self, rng: Generator, scale: float) -> tuple[Floats, Floats, Flags]:
        """Return the pixels, window and mask, rotated, perhaps mirrored, and scaled."""
        angle = rng.uniform(0, 2 * np.pi)
        parity = rng.choice([-1, 1])
        sin = np.sin(angle)
        cos = np.cos(angle)
        forward = scale * np.array([[cos, -sin * parity], [sin, cos * parity]])
        inverse = np.linalg.inv(forward)
        covered = np.argwhere(self.window > 0.02) @ forward.T
        low = covered.min(axis=0) - rng.random(2)
        size = tuple(np.ceil(covered.max(axis=0) - low + 1).astype(int))

        def resample(plane: Floats, order: int) -> Floats:
            return ndimage.affine_transform(plane, inverse, inverse @ low, size, order=order)

        mask = resample(self.mask.astype("f4"), order=1) > 0.4
        return resample(self.snr, order=3), resample(self.window, order=1), mask


def _cut_out(snr: Floats, source: Annotation, others: Flags) -> Cutout:
    """Return one source, with a window that fades out around it and on the ``others``."""
    mask = source.mask
    window = np.clip((8 - ndimage.distance_transform_edt(~mask)) / 4, 0, 1)
    if others.any():
        clear_of_others = np.clip((ndimage.distance_transform_edt(~others) - 2) / 3, 0, 1)
        window *= np.maximum(mask, clear_of_others)
    box = ndimage.find_objects((window > 0).astype(int))[0]
    extent_px = np.ptp(np.argwhere(mask), axis=0)
    return Cutout(
        label=source.label,
        snr=snr[box].astype(np.float32),
        window=window[box].astype(np.float32),
        mask=mask[box],
        has_noise=not is_clipped(snr),
        length_px=max(float(np.hypot(*extent_px)) - 2 * BEAM_PX, BEAM_PX),
        weight=source.weight,
    )


def shares_of(cutouts: Sequence[Cutout]) -> Floats:
    """Return the probability with which each cutout is drawn."""
    weights = np.array([cutout.weight for cutout in cutouts])
    return weights / weights.sum()


def load_cutouts(datasets: Sequence[Path]) -> list[Cutout]:
    """Return the labelled sources of COCO files, except those that an image's edge cuts.

    Rare classes are drawn more often, so that the classes are nearly even.
    """
    cutouts = []
    for path in datasets:
        for example in read_dataset(path):
            emission = np.any([one.mask for one in example.annotations], axis=0)
            for source in example.annotations:
                touches_edge = source.mask[1:-1, 1:-1].sum() < source.mask.sum()
                if source.label and source.mask.any() and not touches_edge:
                    cutouts.append(_cut_out(example.snr, source, emission & ~source.mask))
    counts = Counter(cutout.label for cutout in cutouts)
    return [replace(one, weight=one.weight / counts[one.label] ** _BALANCE) for one in cutouts]
