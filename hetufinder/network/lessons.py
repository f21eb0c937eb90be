"""The boxes of a training sky that have most to teach the box head.

Most proposals are of compact sources, which it learns in minutes. Telling a faint double from two
strangers, and one class of galaxy from another, takes far more examples.
"""

from __future__ import annotations

import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor

from hetufinder.network.interface import SMALL_PX
from hetufinder.sky.classes import COMPACT

_PAIR_PX = 80  # how far apart two sources can be and still pass for one
_JITTER = 0.09  # of a box's side


def _some(boxes: Tensor, count: int) -> Tensor:
    return boxes[torch.randperm(len(boxes), device=boxes.device)[:count]]


def longer_side(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).amax(dim=1)


def _jittered(boxes: Tensor) -> Tensor:
    sides = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return boxes + _JITTER * sides * torch.randn_like(boxes).clamp(-2.5, 2.5)


def _around_pairs(boxes: Tensor) -> Tensor:
    first, second = boxes[torch.triu_indices(len(boxes), len(boxes), 1, device=boxes.device)]
    both = torch.cat([first[:, :2].minimum(second[:, :2]), first[:, 2:].maximum(second[:, 2:])], 1)
    return both[longer_side(both) < _PAIR_PX]


def lessons(proposed: Instances, truth: Instances) -> Instances:
    """The likeliest large proposals, a few small ones, the galaxies, and pairs of strangers."""
    boxes, true = proposed.proposal_boxes.tensor, truth.gt_boxes.tensor
    small, compact = longer_side(boxes) < SMALL_PX, truth.gt_classes == COMPACT
    chosen = torch.cat(
        [
            boxes[~small][:28],
            _some(boxes[small][: 2 * len(true) + 6], 12),
            _jittered(torch.cat([true[~compact], true[~compact], _some(true[compact], 3)])),
            _some(_around_pairs(true[compact]), 8),
        ]
    )
    return Instances(
        proposed.image_size,
        proposal_boxes=Boxes(chosen),
        objectness_logits=chosen.new_zeros(len(chosen)),
    )
