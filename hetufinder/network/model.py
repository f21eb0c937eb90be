"""HeTu-v2, assembled from detectron2's Mask R-CNN parts."""

from __future__ import annotations

from typing import Any

from detectron2.layers import ShapeSpec
from detectron2.modeling import GeneralizedRCNN
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.proposal_generator import StandardRPNHead
from detectron2.modeling.roi_heads import (
    FastRCNNConvFCHead,
    FastRCNNOutputLayers,
    MaskRCNNConvUpsampleHead,
)
from detectron2.structures import BitMasks, Boxes, Instances
from torch import Tensor
from torch.nn import functional

from hetufinder.network.backbone import NoiseUnitBackbone, StretchedResNet
from hetufinder.network.closeups import CloseupHeads
from hetufinder.network.config import NetworkConfig
from hetufinder.network.heads import HetuROIHeads
from hetufinder.network.proposals import Proposals
from hetufinder.network.transfiner import Transfiner
from hetufinder.sky.classes import CLASSES

_LEVELS = ("p2", "p3", "p4", "p5", "p6")


def _build_proposal_network(config: NetworkConfig, shapes: dict[str, ShapeSpec]) -> Proposals:
    levels = list(_LEVELS[: len(config.anchor_sizes)])
    anchors = DefaultAnchorGenerator(
        sizes=config.anchor_sizes,
        aspect_ratios=[(0.5, 1.0, 2.0)],
        strides=[shapes[name].stride for name in levels],
        offset=0.5,
    )
    return Proposals(
        in_features=levels,
        head=StandardRPNHead(in_channels=config.pyramid_width, num_anchors=anchors.num_anchors[0]),
        anchor_generator=anchors,
        anchor_matcher=Matcher([0.3, config.anchor_overlap], [0, -1, 1], True),
        box2box_transform=Box2BoxTransform((1.0, 1.0, 1.0, 1.0)),
        batch_size_per_image=256,
        positive_fraction=config.anchor_positives,
        pre_nms_topk=(config.proposals[0], 1000),
        post_nms_topk=(config.proposals[1], 1000),
        nms_thresh=0.7,
    )


def _build_roi_heads(config: NetworkConfig, shapes: dict[str, ShapeSpec]) -> HetuROIHeads:
    levels = list(_LEVELS[: config.pooled_levels])

    def pooler(side: int, samples: int) -> ROIPooler:
        scales = [1 / shapes[name].stride for name in levels]
        usual_box = 128 if config.zoom == 1 else 224
        return ROIPooler(side, scales, samples, "ROIAlignV2", canonical_box_size=usual_box)

    box_head = FastRCNNConvFCHead(
        ShapeSpec(config.pyramid_width, 7, 7),
        conv_dims=list(config.box_conv_widths),
        fc_dims=list(config.box_fc_widths),
        conv_norm=config.head_norm,
    )
    return HetuROIHeads(
        num_classes=len(CLASSES),
        batch_size_per_image=config.boxes_per_image,
        positive_fraction=config.box_positives,
        proposal_matcher=Matcher([config.box_overlap], [0, 1], False),
        proposal_append_gt=config.backbone != "small",  # `lessons` adds its true boxes
        box_in_features=levels,
        box_pooler=pooler(7, 0),
        box_head=box_head,
        box_predictor=FastRCNNOutputLayers(
            box_head.output_shape,
            box2box_transform=Box2BoxTransform((10.0, 10.0, 5.0, 5.0)),
            num_classes=len(CLASSES),
            cls_agnostic_bbox_reg=True,
        ),
        mask_in_features=levels,
        mask_pooler=pooler(14, 1),
        mask_head=MaskRCNNConvUpsampleHead(
            ShapeSpec(config.pyramid_width, 14, 14),
            num_classes=1,
            conv_dims=[config.mask_width] * 5,
            conv_norm=config.head_norm,
        ),
        transfiner=Transfiner([shapes[name].channels for name in config.refined_from], config),
        config=config,
    )


class HetuV2(GeneralizedRCNN):
    """Calling it gives the weighted training losses; ``network.inference`` predicts."""

    def __init__(self, config: NetworkConfig) -> None:
        if config.backbone == "resnet101":
            backbone = StretchedResNet(config.pyramid_width, pretrained=config.pretrained)
        else:
            backbone = NoiseUnitBackbone(
                config.stage_widths, config.stage_blocks, config.pyramid_width
            )
        shapes = backbone.output_shape()
        super().__init__(
            backbone=backbone,
            proposal_generator=_build_proposal_network(config, shapes),
            roi_heads=_build_roi_heads(config, shapes),
            pixel_mean=[0.0],
            pixel_std=[1.0],
        )
        self.config = config
        self.closeups = CloseupHeads()

    def zoomed(self, planes: Tensor) -> Tensor:
        """Return ``planes`` (N, C, H, W) enlarged to the size that the backbone takes."""
        if self.config.zoom == 1:
            return planes
        return functional.interpolate(planes, scale_factor=float(self.config.zoom), mode="bilinear")

    def _zoomed_example(self, example: dict[str, Any]) -> dict[str, Any]:
        image = self.zoomed(example["image"][None])[0]
        truth = example["instances"]
        masks = truth.gt_masks.tensor
        if len(masks):
            masks = self.zoomed(masks[:, None].float())[:, 0] > 0.5
        else:
            masks = masks.new_zeros(0, *image.shape[1:])
        boxes = Boxes(truth.gt_boxes.tensor * self.config.zoom)
        zoomed = Instances(
            image.shape[1:], gt_classes=truth.gt_classes, gt_boxes=boxes, gt_masks=BitMasks(masks)
        )
        return {"image": image, "instances": zoomed}

    def forward(self, batch: list[dict[str, Any]] | dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the training losses for a list of skies, or for a dict of close-ups."""
        if isinstance(batch, dict):
            return self.closeups.losses({name: one.to(self.device) for name, one in batch.items()})
        if self.config.zoom > 1:
            batch = [self._zoomed_example(example) for example in batch]
        weights = dict(self.config.loss_weights)
        return {
            name: weights.get(name, 1.0) * loss for name, loss in super().forward(batch).items()
        }
