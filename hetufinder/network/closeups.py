"""The heads that judge close-ups: whether two peaks are one source, and the class of a source."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from hetufinder.network.backbone import Residual, conv, half_precision, stretched
from hetufinder.network.interface import PAIR_SHAPE, SOURCE_SHAPE
from hetufinder.sky.classes import CLASSES


class CloseupHead(nn.Module):
    """From close-ups (N, *shape) to logits (N, outputs). Each stage halves the rows and columns."""

    def __init__(
        self, shape: tuple[int, ...], widths: tuple[int, ...], blocks: tuple[int, ...], outputs: int
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_width, width, count in zip((shape[0] + 2, *widths), widths, blocks, strict=False):
            layers += [conv(in_width, width, stride=2), *(Residual(width) for _ in range(count))]
        self.stages = nn.Sequential(*layers)
        cells = math.prod(math.ceil(side / 2 ** len(widths)) for side in shape[1:])
        self.decide = nn.Sequential(
            nn.Linear(cells * widths[-1], 128), nn.ReLU(), nn.Linear(128, outputs)
        )

    def forward(self, closeups: Tensor) -> Tensor:
        snr = closeups[:, :1]
        scale_and_mask = closeups[:, 1:]
        # The image is also shown relative to its peak. A source's peak is taken within its mask.
        has_mask = scale_and_mask.shape[1] > 1
        own_snr = snr * scale_and_mask[:, 1:] if has_mask else snr
        peak = own_snr.amax(dim=(2, 3), keepdim=True).clamp(min=1)
        relative = 3 * (snr / peak).clamp(-1, 1.5)
        planes = torch.cat([stretched(snr), relative, scale_and_mask], dim=1)
        with half_precision(self, planes) as planes:
            return self.decide(self.stages(planes).flatten(1)).float()


class CloseupHeads(nn.Module):
    """The head that links a pair of peaks, and the head that labels a source."""

    def __init__(self) -> None:
        super().__init__()
        self.link = CloseupHead(PAIR_SHAPE, (16, 32, 64), (0, 1, 1), 1)
        self.label = CloseupHead(SOURCE_SHAPE, (16, 32, 64, 96), (0, 1, 1, 0), len(CLASSES) + 1)

    def forward(self, pairs: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log odds of each link, and the logits of each source's class."""
        return self.link(pairs)[:, 0], self.label(sources)

    def losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        evidence, logits = self(batch["pairs"], batch["sources"])
        log_odds = evidence + batch["log_sparseness"]
        return {
            "loss_link": functional.binary_cross_entropy_with_logits(log_odds, batch["linked"]),
            "loss_label": functional.cross_entropy(logits, batch["classes"], label_smoothing=0.03),
        }
