"""The two configs of HeTu-v2: the small one that ships trained, and the paper's."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class NetworkConfig:
    """The defaults are the small config. Sizes in pixels are those after ``zoom``."""

    backbone: str = "small"  # or "resnet101", which takes the paper's stretched, coloured input
    pretrained: bool = False  # whether the ResNet started from ImageNet's weights
    zoom: int = 1  # how much the input is enlarged
    core_px: int = 1152  # the side of a tile's core, before the zoom
    halo_px: int = 128  # the margin around a tile's core, before the zoom
    stage_widths: tuple[int, ...] = (16, 32, 48, 64, 80)
    stage_blocks: tuple[int, ...] = (1, 2, 2, 1)
    pyramid_width: int = 32
    anchor_sizes: tuple[tuple[int, ...], ...] = ((9, 14), (22, 32), (48, 70), (100, 150))
    anchor_overlap: float = 0.55  # the IoU with a true box that makes an anchor positive
    anchor_positives: float = 0.4  # the largest fraction of sampled anchors that are positive
    proposals: tuple[int, int] = (80, 200)  # in training: from each level, and in all
    pooled_levels: int = 2  # the pyramid levels that the box and mask heads read
    box_overlap: float = 0.55  # the IoU with a true box that makes a proposal positive
    boxes_per_image: int = 64
    box_positives: float = 0.6  # the largest fraction of sampled proposals that are positive
    box_conv_widths: tuple[int, ...] = (48,)
    box_fc_widths: tuple[int, ...] = (192, 192)
    head_norm: str = "BN"
    mask_width: int = 16
    masks_per_image: int = 6
    refined_from: tuple[str, ...] = ("p2", "stem", "image")
    refined_per_image: int = 1
    refine_width: int = 32
    refine_feed_width: int = 64
    refine_heads: int = 2
    refine_layers: int = 2
    refine_nodes: int = 64  # the cells refined at each level of a mask's quadtree
    loss_weights: tuple[tuple[str, float], ...] = (
        ("loss_rpn_cls", 2.0),
        ("loss_rpn_loc", 2.0),
        ("loss_cls", 3.0),
        ("loss_box_reg", 0.7),
        ("loss_mask", 2.0),
        ("loss_refine", 0.5),
        ("loss_refine_entropy", 0.5),  # L1 has no gradient at a node that is confidently wrong
        ("loss_ambiguity", 0.5),
    )


PAPER = NetworkConfig(
    backbone="resnet101",
    zoom=6,  # the paper shows 132 pixels at 800
    core_px=96,  # its stretch is set by each tile's extremes, so tiles stay the size of its cutouts
    halo_px=32,
    pyramid_width=256,
    anchor_sizes=((32,), (64,), (128,), (256,), (512,)),
    anchor_overlap=0.7,
    anchor_positives=0.5,
    proposals=(2000, 1000),
    pooled_levels=4,
    box_overlap=0.5,
    boxes_per_image=512,
    box_positives=0.25,
    box_conv_widths=(),
    box_fc_widths=(1024, 1024),
    head_norm="",
    mask_width=256,
    masks_per_image=128,
    refined_from=("p4", "p3", "p2"),
    refined_per_image=4,
    refine_width=256,
    refine_feed_width=2048,
    refine_heads=4,
    refine_layers=3,
    refine_nodes=150,
    loss_weights=(("loss_refine_entropy", 0.0), ("loss_ambiguity", 0.5)),
)
CONFIGS = {"small": NetworkConfig(), "paper": PAPER}
