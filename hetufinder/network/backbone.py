"""Backbones with feature pyramids: a small one for large images on a CPU, and the paper's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import torch
from detectron2.layers import Conv2d, ShapeSpec
from detectron2.modeling import FPN, Backbone, ResNet
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from detectron2.modeling.backbone.resnet import BasicStem
from torch import Tensor, nn

from hetufinder.sky.colours import LOG_EXPONENT, cool_colours


def conv(inputs: int, outputs: int, *, stride: int = 1, relu: bool = True) -> nn.Module:
    """Return a 3x3 convolution with batch norm, whose fixed statistics do not depend on the
    tile.
    """
    norm = nn.BatchNorm2d(outputs)
    activation = nn.ReLU(inplace=True) if relu else None
    layer = Conv2d(inputs, outputs, 3, stride, 1, bias=False, norm=norm, activation=activation)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layer


def stretched(snr: Tensor) -> Tensor:
    """Return two channels: one linear near the thresholds, one logarithmic for bright sources."""
    return torch.cat([snr.clamp(-4, 10) / 3, torch.log(snr.clamp(min=0) / 3 + 1)], dim=1)


@contextmanager
def half_precision(module: nn.Module, planes: Tensor) -> Iterator[Tensor]:
    """Use bfloat16 while training on a CPU that has it. Yield ``planes`` in a layout to suit."""
    use_bfloat16 = module.training and planes.is_cpu and torch.cpu._is_avx512_bf16_supported()
    with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
        yield planes.contiguous(memory_format=torch.channels_last) if use_bfloat16 else planes


class Residual(nn.Module):
    """Two convolutions whose result is added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(conv(width, width), conv(width, width, relu=False))
        nn.init.constant_(self.branch[1].norm.weight, 0.2)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.branch(features))


class Stages(Backbone):
    """``res2`` to ``res5`` at strides 4 to 32, from a stem at stride 2."""

    def __init__(self, widths: tuple[int, ...], blocks: tuple[int, ...]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(conv(in_width, width, stride=2), *(Residual(width) for _ in range(count)))
            for in_width, width, count in zip(widths, widths[1:], blocks, strict=False)
        )
        self._out_features = [f"res{level + 2}" for level in range(len(blocks))]
        self._out_feature_channels = dict(zip(self._out_features, widths[1:], strict=True))
        self._out_feature_strides = {name: 4 << n for n, name in enumerate(self._out_features)}

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        outputs = {}
        for name, stage in zip(self._out_features, self.stages, strict=True):
            outputs[name] = features = stage(features)
        return outputs


class NoiseUnitBackbone(Backbone):
    """From an image in units of its noise (N, 1, H, W) to ``p2`` ... ``p5``.

    It also gives ``stem`` and ``image``, the finer levels that the refinement reads: unlike in
    the paper, the input is not enlarged, so ``p2`` is coarser than the beam.
    """

    size_divisibility = 32

    def __init__(self, widths: tuple[int, ...], blocks: tuple[int, ...], pyramid: int) -> None:
        super().__init__()
        self.stem = conv(2, widths[0], stride=2)
        stages = Stages(widths, blocks)
        self.fpn = FPN(stages, list(stages.output_shape()), pyramid)
        self.stem_width = widths[0]

    def output_shape(self) -> dict[str, ShapeSpec]:
        fine = {"stem": ShapeSpec(self.stem_width, stride=2), "image": ShapeSpec(2, stride=1)}
        return self.fpn.output_shape() | fine

    def forward(self, snr: Tensor) -> dict[str, Tensor]:
        image = stretched(snr)
        with half_precision(self, image) as planes:
            stem = self.stem(planes)
            features = self.fpn(stem) | {"stem": stem, "image": image}
        return {name: plane.float() for name, plane in features.items()}


class StretchedResNet(Backbone):
    """The paper's backbone: ResNet-101 with ``p2`` ... ``p6``, on its picture of the image.

    Each image is stretched between its own extremes and coloured. A ``pretrained`` one has its
    batch norm and its first stage frozen, as in the paper's code.
    """

    size_divisibility = 32

    def __init__(self, pyramid: int, *, pretrained: bool) -> None:
        super().__init__()
        norm = "FrozenBN" if pretrained else "BN"
        stages = ResNet.make_default_stages(101, norm=norm)
        for block in chain(*stages):
            nn.init.zeros_(block.conv3.norm.weight)  # each block starts as the identity
        names = ["res2", "res3", "res4", "res5"]
        resnet = ResNet(
            BasicStem(norm=norm), stages, out_features=names, freeze_at=2 if pretrained else 0
        )
        self.fpn = FPN(resnet, names, pyramid, top_block=LastLevelMaxPool())
        colours = torch.from_numpy(cool_colours(256)).float()
        self.mean_colour = float(colours.mean())
        self.register_buffer("colours", colours - self.mean_colour, persistent=False)

    def output_shape(self) -> dict[str, ShapeSpec]:
        return self.fpn.output_shape()

    def forward(self, snr: Tensor) -> dict[str, Tensor]:
        low = snr.amin(dim=(2, 3), keepdim=True)
        high = snr.amax(dim=(2, 3), keepdim=True)
        level = torch.log10(LOG_EXPONENT * (snr - low) / (high - low).clamp(min=1e-6) + 1) / 3
        picture = self.colours[(255 * level[:, 0]).clamp(0, 255).long()]
        return self.fpn(picture.permute(0, 3, 1, 2).contiguous())
