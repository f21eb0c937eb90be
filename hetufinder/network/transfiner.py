"""Mask Transfiner: find where a coarse mask is ambiguous, and let a transformer decide there.

The quadtree has three levels of 28, 56 and 112 cells a side. A node is a flat index into its
level. Each level keeps its ``nodes`` most ambiguous cells, so all shapes are fixed, and the finer
features are sampled only at those nodes instead of being pooled over the whole box.

Shapes: R boxes, K nodes a level, C channels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hetufinder.network.config import NetworkConfig

SIDES = (28, 56, 112)
AMBIGUOUS = 0.2  # at a node less ambiguous than this, the coarser answer stands
_CONTEXT_SIDE = 7
_FREQUENCIES = 4


class Level(NamedTuple):
    """The candidate cells at one level of the quadtree, and those chosen as its nodes."""

    candidates: Tensor  # (R, n) cells that the detector judged
    logits: Tensor  # (R, n) their ambiguity
    chosen: Tensor  # (R, K) indices into the candidates

    @property
    def nodes(self) -> Tensor:
        return self.candidates.gather(1, self.chosen)


def cell_centres(nodes: Tensor, side: int) -> Tensor:
    """Return the (R, K, 2) x and y of nodes within their box, from 0 to 1."""
    return (torch.stack([nodes % side, nodes // side], dim=-1) + 0.5) / side


def children(nodes: Tensor, side: int) -> Tensor:
    """Return the (R, 4K) cells of the next level that lie in ``nodes``."""
    first = nodes // side * (4 * side) + nodes % side * 2
    return torch.cat([first, first + 1, first + 2 * side, first + 2 * side + 1], dim=1)


def sample(planes: Tensor, points: Tensor) -> Tensor:
    """Return (N, K, C) values of planes (N, C, H, W) at points (N, K, 2) that run from 0 to 1."""
    grid = 2 * points[:, :, None] - 1
    return functional.grid_sample(planes, grid, align_corners=False)[..., 0].transpose(1, 2)


def enlarged(masks: Tensor) -> Tensor:
    return functional.interpolate(masks, scale_factor=2.0, mode="bilinear", align_corners=False)


def ambiguity_of(masks: Tensor) -> Tensor:
    """Return 1 where halving a mask (R, 1, S, S) and restoring it loses information, else 0."""
    return ((masks - enlarged(functional.avg_pool2d(masks, 2))).abs() >= 0.1).float()


class BoxFeatures:
    """The feature pyramid within some boxes, sampled only at the points that are asked for."""

    def __init__(self, planes: Sequence[Tensor], boxes: Sequence[Tensor], size: Tensor) -> None:
        """``boxes`` holds one (R, 4) tensor an image; ``size`` is the input's width and height."""
        self.planes = planes
        self.boxes = boxes
        self.size = size

    def at(self, level: int, points: Tensor) -> Tensor:
        """Return the (R, K, C) features at points (R, K, 2) within each box."""
        counts = [boxes.shape[0] for boxes in self.boxes]
        if len(counts) == 1:  # tracing would fix the number of boxes in a split
            split = [points]
            planes = [self.planes[level]]
        else:
            split = points.split(counts)
            planes = self.planes[level].split(1)
        values = []
        for plane, boxes, inside in zip(planes, self.boxes, split, strict=True):
            low, high = boxes[:, None, :2], boxes[:, None, 2:]
            flat = ((low + inside * (high - low)) / self.size).reshape(1, -1, 2)
            values.append(sample(plane, flat).reshape(-1, points.shape[1], plane.shape[1]))
        return torch.cat(values)


class AmbiguityDetector(nn.Module):
    """Four 3x3 convolutions find the roots; a 1x1 convolution picks among each node's children."""

    def __init__(self, channels: Sequence[int], width: int, nodes: int) -> None:
        super().__init__()
        hidden = []
        for in_width in (channels[0] + 1, width, width):
            hidden += [nn.Conv2d(in_width, width, 3, padding=1), nn.ReLU()]
        self.roots = nn.Sequential(*hidden, nn.Conv2d(width, 1, 3, padding=1))
        self.finer = nn.ModuleList(nn.Linear(count + 3, 1) for count in channels[1:])
        self.nodes = nodes

    def forward(self, features: BoxFeatures, pooled: Tensor, coarse: Tensor) -> list[Level]:
        logits = self.roots(torch.cat([enlarged(pooled), coarse], dim=1)).flatten(1)
        cells = torch.arange(SIDES[0] ** 2, device=coarse.device).expand_as(logits)
        tree = [Level(cells, logits, logits.topk(self.nodes).indices)]
        for depth, judge in enumerate(self.finer, start=1):
            parent = tree[-1]
            cells = children(parent.nodes, SIDES[depth - 1])
            points = cell_centres(cells, SIDES[depth])
            inherited = parent.logits.gather(1, parent.chosen).repeat(1, 4)[..., None].detach()
            mask = sample(coarse, points)
            evidence = [features.at(depth, points), mask, 4 * mask * (1 - mask), inherited]
            logits = judge(torch.cat(evidence, dim=-1))[..., 0]
            tree.append(Level(cells, logits, logits.topk(self.nodes).indices))
        return tree


class NodeEncoder(nn.Module):
    """One token from a node's fine features, coarse mask, position and 3x3 surroundings."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        inputs = sum(channels) + 9 * (channels[-1] + 1) + 4 * _FREQUENCIES
        self.mix = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        self.level = nn.Parameter(0.02 * torch.randn(len(SIDES), width))
        steps = torch.tensor([-1.0, 0.0, 1.0])
        self.register_buffer("around", torch.cartesian_prod(steps, steps), persistent=False)
        self.register_buffer("waves", math.pi * 2.0 ** torch.arange(_FREQUENCIES), persistent=False)

    def forward(self, features: BoxFeatures, coarse: Tensor, tree: list[Level]) -> Tensor:
        count = tree[0].chosen.shape[1]
        centres = [cell_centres(level.nodes, side) for level, side in zip(tree, SIDES, strict=True)]
        points = torch.cat(centres, dim=1)
        near = (points[:, :, None] + self.around / SIDES[0]).flatten(1, 2)
        context = torch.cat([features.at(-1, near), sample(coarse, near)], dim=-1)
        phase = (points[..., None] * self.waves).flatten(2)
        parts = [features.at(depth, points) for depth in range(len(SIDES))]
        parts += [
            context.reshape(-1, points.shape[1], 9 * context.shape[2]),
            phase.sin(),
            phase.cos(),
        ]
        return self.mix(torch.cat(parts, dim=-1)) + self.level.repeat_interleave(count, dim=0)


class EncoderLayer(nn.Module):
    """Self-attention and feed-forward. torch's own layer does not trace for a varying batch."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.refine_width
        feed_width = config.refine_feed_width
        self.heads = config.refine_heads
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.Linear(width, feed_width), nn.ReLU(), nn.Linear(feed_width, width)
        )
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def forward(self, tokens: Tensor) -> Tensor:
        _, count, width = tokens.shape
        split = self.project(tokens).reshape(-1, count, 3, self.heads, width // self.heads)
        attended = functional.scaled_dot_product_attention(*split.permute(2, 0, 3, 1, 4))
        tokens = self.norms[0](tokens + self.merge(attended.transpose(1, 2).flatten(2)))
        return self.norms[1](tokens + self.feed(tokens))


class Transfiner(nn.Module):
    """Refines coarse masks. ``channels`` are those of the three feature levels, coarse to fine."""

    def __init__(self, channels: Sequence[int], config: NetworkConfig) -> None:
        super().__init__()
        width = config.refine_width
        self.detector = AmbiguityDetector(channels, width // 4, config.refine_nodes)
        self.node_encoder = NodeEncoder(channels, width)
        self.context = nn.Conv2d(channels[0], width, 2, stride=2)
        self.context_position = nn.Parameter(0.02 * torch.randn(_CONTEXT_SIDE**2, width))
        self.sequence_encoder = nn.Sequential(
            *(EncoderLayer(config) for _ in range(config.refine_layers))
        )
        self.pixel_decoder = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def _decide(
        self, features: BoxFeatures, pooled: Tensor, coarse: Tensor
    ) -> list[tuple[Level, Tensor]]:
        """Return each level of the quadtree, with the logit (R, K) of the mask at its nodes."""
        tree = self.detector(features, pooled, coarse)
        context = self.context(pooled).flatten(2).transpose(1, 2) + self.context_position
        tokens = torch.cat([context, self.node_encoder(features, coarse, tree)], dim=1)
        logits = self.pixel_decoder(self.sequence_encoder(tokens)[:, _CONTEXT_SIDE**2 :])[..., 0]
        return list(zip(tree, logits.split(self.detector.nodes, dim=1), strict=True))

    def forward(self, features: BoxFeatures, pooled: Tensor, coarse: Tensor) -> Tensor:
        """Return masks (R, 112, 112) from features (R, C, 14, 14) and masks (R, 1, 28, 28)."""
        masks = coarse
        for side, (level, logits) in zip(
            SIDES, self._decide(features, pooled, coarse), strict=True
        ):
            flat = (masks if side == SIDES[0] else enlarged(masks)).flatten(1)
            ambiguous = level.logits.gather(1, level.chosen).sigmoid() > AMBIGUOUS
            values = torch.where(ambiguous, logits.sigmoid(), flat.gather(1, level.nodes))
            masks = flat.scatter(1, level.nodes, values).reshape(-1, 1, side, side)
        return masks[:, 0]

    def losses(
        self, features: BoxFeatures, pooled: Tensor, coarse: Tensor, truth: Tensor
    ) -> dict[str, Tensor]:
        """Return the training losses, averaged over the levels. ``truth`` is (R, 1, 112, 112)."""
        entropy = functional.binary_cross_entropy_with_logits
        levels = []
        for side, (level, logits) in zip(
            SIDES, self._decide(features, pooled, coarse), strict=True
        ):
            masks = (functional.avg_pool2d(truth, SIDES[-1] // side) >= 0.5).float()
            target = masks.flatten(1).gather(1, level.nodes)
            is_ambiguous = ambiguity_of(masks).flatten(1).gather(1, level.candidates)
            mask_l1 = functional.l1_loss(logits.sigmoid(), target)
            mask_entropy = entropy(logits, target)
            ambiguity_entropy = entropy(level.logits, is_ambiguous)
            levels.append(torch.stack([mask_l1, mask_entropy, ambiguity_entropy]))
        names = "loss_refine", "loss_refine_entropy", "loss_ambiguity"
        return dict(zip(names, torch.stack(levels).mean(dim=0), strict=True))
