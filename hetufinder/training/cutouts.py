"""Real galaxies, lifted out of labelled cutouts so that they can be set into simulated skies.

Their masks are derived from a threshold. Their unlabelled
neighbours are left behind, so the network never learns them as background.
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
from hetufinder.sky.blanks import is_clipped
from hetufinder.training.datasets import Annotation, read_dataset

_BALANCE = 0.7  # 1 would make the classes even
_DIMMEST_SIGMA = 7.0  # to which the brighter parts of a galaxy may be dimmed
_DIMMEST_IN_PIECES = 14.0  # fainter, its pieces would look like strangers


@dataclass(frozen=True, slots=True)
class Cutout:
    """A galaxy in units of its noise, at ``BEAM_PX`` pixels a beam, about the array's centre."""

    label: str
    snr: Floats
    window: Floats  # 1 on the galaxy, falling to 0 away from it and on its neighbours
    mask: Flags
    has_noise: bool
    least_gain: float  # it can be dimmed this far and still show its parts
    weight: float  # how often to draw it

    def turned(self, rng: Generator, scale: float) -> tuple[Floats, Floats, Flags]:
        """Pixels, window and mask at a random angle and parity, enlarged ``scale`` times."""
        angle, parity = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
        sin, cos = np.sin(angle), np.cos(angle)
        forward = scale * np.array([[cos, -sin * parity], [sin, cos * parity]])
        reached = np.argwhere(self.window > 0.02) @ forward.T
        low, high = reached.min(axis=0) - rng.random(2), reached.max(axis=0)
        back, size = np.linalg.inv(forward), tuple(np.ceil(high - low + 1).astype(int))
        snr, window, mask = (
            ndimage.affine_transform(plane, back, back @ low, size, order=order)
            for plane, order in ((self.snr, 3), (self.window, 1), (self.mask.astype("f4"), 1))
        )
        return snr, window, mask > 0.4


def _lifted(snr: Floats, source: Annotation, others: Flags) -> Cutout:
    mask = source.mask
    window = np.clip((8 - ndimage.distance_transform_edt(~mask)) / 4, 0, 1)
    if others.any():
        window *= np.maximum(mask, np.clip((ndimage.distance_transform_edt(~others) - 2) / 3, 0, 1))
    box = ndimage.find_objects((window > 0).astype(int))[0]
    dimmest = _DIMMEST_SIGMA if ndimage.label(mask)[1] == 1 else _DIMMEST_IN_PIECES
    least_gain = dimmest / max(float(np.percentile(snr[mask], 70)), dimmest)
    pixels, taper = snr[box].astype(np.float32), window[box].astype(np.float32)
    return Cutout(
        source.label, pixels, taper, mask[box], not is_clipped(snr), least_gain, source.weight
    )


def load_cutouts(datasets: Sequence[Path]) -> list[Cutout]:
    """The labelled sources of COCO files, less those that an image's edge cuts.

    Rare classes are drawn more often, so that the classes are nearly even.
    """
    cutouts = []
    for path in datasets:
        for example in read_dataset(path):
            emission = np.any([one.mask for one in example.annotations], axis=0)
            for one in example.annotations:
                if one.label and one.mask.any() and one.mask[1:-1, 1:-1].sum() == one.mask.sum():
                    cutouts.append(_lifted(example.snr, one, emission & ~one.mask))
    counts = Counter(cutout.label for cutout in cutouts)
    return [replace(one, weight=one.weight / counts[one.label] ** _BALANCE) for one in cutouts]
