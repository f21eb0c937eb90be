"""Choosing the boxes of a training sky that the box head is trained on.

Most proposals are of compact sources, which the head learns in minutes. Telling a faint double from
two unrelated sources, and one class of galaxy from another, takes far more examples.
"""

from __future__ import annotations

import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor

from hetufinder.network.interface import SMALL_PX
from hetufinder.sky.classes import COMPACT

_PAIR_PX = 80  # how far apart two sources can be and still pass for one
_JITTER = 0.09  # of a box's side


def _random_subset(boxes: Tensor, count: int) -> Tensor:
    return boxes[torch.randperm(len(boxes), device=boxes.device)[:count]]


def longer_side(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).amax(dim=1)


def _jittered(boxes: Tensor) -> Tensor:
    sides = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return boxes + _JITTER * sides * torch.randn_like(boxes).clamp(-2.5, 2.5)


def _boxes_around_pairs(boxes: Tensor) -> Tensor:
    """Return a box around every two boxes that are close enough to pass for one source."""
    first, second = boxes[torch.triu_indices(len(boxes), len(boxes), 1, device=boxes.device)]
    both = torch.cat([first[:, :2].minimum(second[:, :2]), first[:, 2:].maximum(second[:, 2:])], 1)
    return both[longer_side(both) < _PAIR_PX]


def lessons(proposed: Instances, truth: Instances) -> Instances:
    """Return the likeliest large proposals, a few small ones, the galaxies, and chance pairs."""
    boxes = proposed.proposal_boxes.tensor
    true_boxes = truth.gt_boxes.tensor
    is_small = longer_side(boxes) < SMALL_PX
    is_compact = truth.gt_classes == COMPACT
    large_proposals = boxes[~is_small][:28]
    small_proposals = _random_subset(boxes[is_small][: 2 * len(true_boxes) + 6], 12)
    galaxies = true_boxes[~is_compact]
    compact_sources = true_boxes[is_compact]
    near_truth = _jittered(torch.cat([galaxies, galaxies, _random_subset(compact_sources, 3)]))
    chance_pairs = _random_subset(_boxes_around_pairs(compact_sources), 8)
    chosen = torch.cat([large_proposals, small_proposals, near_truth, chance_pairs])
    return Instances(
        proposed.image_size,
        proposal_boxes=Boxes(chosen),
        objectness_logits=chosen.new_zeros(len(chosen)),
    )
