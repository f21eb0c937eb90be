"""HeTu-v2, assembled from detectron2's Mask R-CNN parts."""

from __future__ import annotations

from dataclasses import dataclass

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

from hetufinder.network.backbone import NoiseUnitBackbone
from hetufinder.network.heads import HetuROIHeads
from hetufinder.network.proposals import Proposals
from hetufinder.network.transfiner import Transfiner
from hetufinder.segment.classes import CLASSES

_PYRAMID = ("p2", "p3", "p4", "p5")


@dataclass(frozen=True, slots=True)
class NetworkConfig:
    """The sizes of the network. The defaults are the small config, which ships trained."""

    stage_widths: tuple[int, ...] = (16, 32, 48, 64, 80)
    stage_blocks: tuple[int, ...] = (1, 2, 2, 1)
    pyramid_width: int = 32
    anchor_sizes: tuple[tuple[int, ...], ...] = ((9, 14), (22, 32), (48, 70), (100, 150))
    box_conv_widths: tuple[int, ...] = (48,)
    box_fc_widths: tuple[int, ...] = (192, 192)
    mask_width: int = 16
    refine_width: int = 32
    refine_heads: int = 2
    refine_layers: int = 2
    refine_nodes: int = 64


def _proposals(config: NetworkConfig, shapes: dict[str, ShapeSpec]) -> Proposals:
    ratios = (0.5, 1.0, 2.0)
    anchors = DefaultAnchorGenerator(
        sizes=config.anchor_sizes,
        aspect_ratios=[ratios],
        strides=[shapes[name].stride for name in _PYRAMID],
        offset=0.5,
    )
    return Proposals(
        in_features=list(_PYRAMID),
        head=StandardRPNHead(in_channels=config.pyramid_width, num_anchors=anchors.num_anchors[0]),
        anchor_generator=anchors,
        anchor_matcher=Matcher([0.3, 0.55], [0, -1, 1], allow_low_quality_matches=True),
        box2box_transform=Box2BoxTransform((1.0, 1.0, 1.0, 1.0)),
        batch_size_per_image=256,
        positive_fraction=0.4,
        pre_nms_topk=(150, 1000),
        post_nms_topk=(100, 1000),
        nms_thresh=0.7,
        loss_weight={"loss_rpn_cls": 2.0, "loss_rpn_loc": 2.0},
    )


def _heads(config: NetworkConfig, shapes: dict[str, ShapeSpec]) -> HetuROIHeads:
    pooled_from, refined_from = ["p2", "p3"], ("p2", "stem", "image")

    def pooler(side: int, samples: int) -> ROIPooler:
        scales = [1 / shapes[name].stride for name in pooled_from]
        return ROIPooler(side, scales, samples, "ROIAlignV2", canonical_box_size=128)

    box_head = FastRCNNConvFCHead(
        ShapeSpec(config.pyramid_width, 7, 7),
        conv_dims=list(config.box_conv_widths),
        fc_dims=list(config.box_fc_widths),
        conv_norm="BN",
    )
    return HetuROIHeads(
        num_classes=len(CLASSES),
        batch_size_per_image=48,
        positive_fraction=0.5,
        proposal_matcher=Matcher([0.55], [0, 1], allow_low_quality_matches=False),
        box_in_features=pooled_from,
        box_pooler=pooler(7, 2),
        box_head=box_head,
        box_predictor=FastRCNNOutputLayers(
            box_head.output_shape,
            box2box_transform=Box2BoxTransform((10.0, 10.0, 5.0, 5.0)),
            num_classes=len(CLASSES),
            cls_agnostic_bbox_reg=True,
            loss_weight={"loss_cls": 2.0, "loss_box_reg": 0.7},
        ),
        mask_in_features=pooled_from,
        mask_pooler=pooler(14, 1),
        mask_head=MaskRCNNConvUpsampleHead(
            ShapeSpec(config.pyramid_width, 14, 14),
            num_classes=1,
            conv_dims=[config.mask_width] * 5,
            conv_norm="BN",
        ),
        transfiner=Transfiner(
            [shapes[name].channels for name in refined_from],
            width=config.refine_width,
            heads=config.refine_heads,
            layers=config.refine_layers,
            nodes=config.refine_nodes,
        ),
        refine_in_features=refined_from,
        masks_per_image=8,
        refined_per_image=1,
    )


def build_model(config: NetworkConfig) -> GeneralizedRCNN:
    """An untrained network for images in units of their noise."""
    backbone = NoiseUnitBackbone(config.stage_widths, config.stage_blocks, config.pyramid_width)
    shapes = backbone.output_shape()
    return GeneralizedRCNN(
        backbone=backbone,
        proposal_generator=_proposals(config, shapes),
        roi_heads=_heads(config, shapes),
        pixel_mean=[0.0],
        pixel_std=[1.0],
    )
