"""Simulated skies in the forms that the detector and the close-up heads train on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances
from torch.utils.data import Dataset

from hetufinder.sky.classes import CLASSES
from hetufinder.training.closeups import Closeups, training_closeups
from hetufinder.training.cutouts import Cutout
from hetufinder.training.options import CLOSEUPS
from hetufinder.training.sky import Sky, training_sky

BOX_MARGIN_PX = 2  # without it the box of a faint point is smaller than a cell of the pyramid


def as_example(sky: Sky) -> dict[str, Any]:
    """Return a sky and its true instances in the form that detectron2 trains on."""
    sources = sky.instances()
    masks = np.array([source.mask for source in sources], bool).reshape(-1, *sky.snr.shape)
    truth = Instances(sky.snr.shape, gt_masks=BitMasks(torch.from_numpy(masks)))
    margin = BOX_MARGIN_PX * torch.tensor([-1, -1, 1, 1])
    truth.gt_boxes = Boxes(truth.gt_masks.get_bounding_boxes().tensor + margin)
    truth.gt_boxes.clip(sky.snr.shape)
    labels = [CLASSES.index(source.label) for source in sources]
    truth.gt_classes = torch.tensor(labels, dtype=torch.int64)
    return {"image": torch.from_numpy(sky.snr)[None], "instances": truth}


class Batches(Dataset):
    """Batches by stage and step. Each depends on its seed and step alone, so runs can resume."""

    def __init__(
        self, cutouts: Sequence[Cutout], *, seed: int, images: int, size: int, distinct: int = 0
    ) -> None:
        """With ``distinct``, only that many batches are made, and they repeat."""
        self.cutouts = cutouts
        self.seed = seed
        self.images = images
        self.size = size
        self.distinct = distinct

    def __getitem__(self, which: tuple[str, int]) -> list[dict[str, Any]] | Closeups:
        stage, step = which
        if self.distinct:
            step %= self.distinct
        rng = np.random.default_rng([self.seed, step])
        if stage == CLOSEUPS:
            return training_closeups(rng, self.cutouts)
        return [as_example(training_sky(rng, self.size, self.cutouts)) for _ in range(self.images)]
