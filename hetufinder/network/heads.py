"""The per-box heads: detectron2's box and coarse mask heads, with the refinement after them."""

from __future__ import annotations

from typing import Any

import torch
from detectron2.modeling import StandardROIHeads
from detectron2.modeling.roi_heads import select_foreground_proposals
from detectron2.structures import Boxes, Instances
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

from hetufinder.network.config import NetworkConfig
from hetufinder.network.lessons import lessons
from hetufinder.network.transfiner import SIDES, BoxFeatures, Transfiner
from hetufinder.sky.classes import COMPACT

Features = dict[str, Tensor]


def _true_masks(proposals: list[Instances], side: int) -> Tensor:
    """Return the true masks (R, 1, side, side), interpolated within the R proposed boxes."""
    crops = []
    for image in proposals:
        boxes = image.proposal_boxes.tensor
        rois = torch.cat([torch.arange(len(boxes), device=boxes.device)[:, None], boxes], dim=1)
        masks = image.gt_masks.tensor[:, None].float()
        crops.append(roi_align(masks, rois, side, sampling_ratio=1, aligned=True))
    return torch.cat(crops)


class HetuROIHeads(StandardROIHeads):
    """detectron2's box and mask heads, followed by the Mask Transfiner."""

    def __init__(self, *, transfiner: Transfiner, config: NetworkConfig, **standard: Any) -> None:
        super().__init__(**standard)
        self.transfiner = transfiner
        self.config = config

    def coarse_masks(self, features: Features, boxes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return pooled features (R, C, 14, 14) and mask logits (R, 1, 28, 28) for R boxes."""
        planes = [features[name] for name in self.mask_in_features]
        pooled = self.mask_pooler(planes, [Boxes(image) for image in boxes])
        return pooled, self.mask_head.layers(pooled)

    def box_features(self, features: Features, boxes: list[Tensor]) -> BoxFeatures:
        """Return the feature planes that the Transfiner samples within ``boxes``."""
        size = 4 * torch._shape_as_tensor(features["p2"])[2:].flip(0).to(features["p2"])
        return BoxFeatures([features[name] for name in self.config.refined_from], boxes, size)

    def label_and_sample_proposals(
        self, proposals: list[Instances], targets: list[Instances]
    ) -> list[Instances]:
        if self.config.backbone == "small":
            proposals = [lessons(*image) for image in zip(proposals, targets, strict=True)]
        return super().label_and_sample_proposals(proposals, targets)

    def _sample_for_masks(self, image: Instances) -> Instances:
        """Return a few random proposals, favouring extended sources, whose masks are harder."""
        head_start = torch.where(image.gt_classes == COMPACT, 0.0, 0.8)
        rank = torch.rand_like(image.objectness_logits) + head_start
        return image[rank.argsort(descending=True)[: self.config.masks_per_image]]

    def _forward_mask(self, features: Features, instances: list[Instances]) -> dict[str, Tensor]:
        """Return the training losses. ``network.inference`` runs the same layers to predict."""
        foreground, _ = select_foreground_proposals(instances, self.num_classes)
        kept = [n for n, image in enumerate(foreground) if len(image)]
        if not kept:
            return {}
        if len(kept) < len(foreground):
            features = {name: planes[kept] for name, planes in features.items()}
        chosen = [self._sample_for_masks(foreground[n]) for n in kept]
        boxes = [image.proposal_boxes.tensor for image in chosen]
        pooled, logits = self.coarse_masks(features, boxes)
        loss = functional.binary_cross_entropy_with_logits(logits, _true_masks(chosen, SIDES[0]))

        refined_count = self.config.refined_per_image
        is_refined = torch.cat(
            [torch.arange(len(image), device=logits.device) < refined_count for image in chosen]
        )
        return {"loss_mask": loss} | self.transfiner.losses(
            self.box_features(features, [image[:refined_count] for image in boxes]),
            pooled[is_refined],
            logits[is_refined].detach().sigmoid(),
            _true_masks([image[:refined_count] for image in chosen], SIDES[-1]),
        )
