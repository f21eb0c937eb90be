"""detectron2's region proposal network, with anchors matched to the truth more cheaply."""

from __future__ import annotations

import torch
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, Instances
from torch import Tensor


def overlaps(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Return the (n, m) intersection over union of boxes (n, 4) and transposed anchors (4, m).

    On a CPU, detectron2's ``pairwise_iou`` takes a quarter of a training step of the small config.
    """
    x0, y0, x1, y1 = boxes.T[..., None]
    width = torch.minimum(x1, anchors[2]).sub_(torch.maximum(x0, anchors[0])).clamp_(min=0)
    height = torch.minimum(y1, anchors[3]).sub_(torch.maximum(y0, anchors[1])).clamp_(min=0)
    intersection = width.mul_(height)
    areas = (x1 - x0) * (y1 - y0) + (anchors[2] - anchors[0]) * (anchors[3] - anchors[1])
    return intersection.div_(areas.sub_(intersection))


class Proposals(RPN):
    @torch.no_grad()
    def label_and_sample_anchors(
        self, anchors: list[Boxes], gt_instances: list[Instances]
    ) -> tuple[list[Tensor], list[Tensor]]:
        all_anchors = Boxes.cat(anchors).tensor
        transposed = all_anchors.T.contiguous()
        labels = []
        targets = []
        for truth in gt_instances:
            boxes = truth.gt_boxes.tensor
            best, label = self.anchor_matcher(overlaps(boxes, transposed))
            labels.append(self._subsample_labels(label))
            targets.append(boxes[best] if len(boxes) else torch.zeros_like(all_anchors))
        return labels, targets
