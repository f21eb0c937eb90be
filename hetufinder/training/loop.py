"""The training loop: AdamW on a cosine schedule, with checkpoints that it resumes from."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.utils.events import EventStorage
from torch.utils.data import DataLoader

from hetufinder.network.checkpoint import load_checkpoint, save_checkpoint
from hetufinder.network.model import NetworkConfig, build_model
from hetufinder.training.batches import Batches
from hetufinder.training.cutouts import Cutout

_WARM_UP_STEPS = 300
_REPORT_STEPS = 100
_CHECKPOINT_STEPS = 500


@dataclass(frozen=True, slots=True)
class Schedule:
    steps: int
    images: int = 4  # in a batch
    size_px: int = 192
    rate: float = 2e-3
    seed: int = 1

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / min(_WARM_UP_STEPS, self.steps / 10))
        return self.rate * warm_up * (0.505 + 0.495 * math.cos(math.pi * step / self.steps))


def _optimizer(model: GeneralizedRCNN) -> torch.optim.Optimizer:
    weights = [p for p in model.parameters() if p.ndim > 1]
    biases = [p for p in model.parameters() if p.ndim <= 1]
    groups = [{"params": weights, "weight_decay": 0.03}, {"params": biases, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def train(
    outdir: Path, schedule: Schedule, cutouts: Sequence[Cutout], *, start_from: Path | None = None
) -> tuple[NetworkConfig, GeneralizedRCNN]:
    """Train into ``outdir``, going on from its ``checkpoint.pt`` if it has one.

    ``start_from`` gives the first weights of a new run. Losses are appended to ``metrics.jsonl``.
    """
    torch.manual_seed(schedule.seed)
    checkpoint = outdir / "checkpoint.pt"
    if checkpoint.exists():
        config, model, state = load_checkpoint(checkpoint)
    elif start_from:
        config, model, state = *load_checkpoint(start_from)[:2], {}
    else:
        config, model, state = NetworkConfig(), build_model(NetworkConfig()), {}
    optimizer, first = _optimizer(model.train()), state.get("step", 0)
    if state:
        optimizer.load_state_dict(state["optimizer"])

    batches = Batches(cutouts, seed=schedule.seed, images=schedule.images, size=schedule.size_px)
    steps = range(first, schedule.steps)
    loader = DataLoader(batches, batch_size=None, sampler=steps, collate_fn=list, num_workers=1)
    outdir.mkdir(parents=True, exist_ok=True)
    began = time.monotonic() - state.get("seconds", 0.0)
    with EventStorage(first) as events, (outdir / "metrics.jsonl").open("a", buffering=1) as log:
        for done, batch in enumerate(loader, start=first + 1):
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate_at(done - 1)
            losses = model(batch)
            optimizer.zero_grad()
            sum(losses.values()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
            optimizer.step()
            events.put_scalars(**{name: loss.item() for name, loss in losses.items()})
            seconds = time.monotonic() - began
            if done % _REPORT_STEPS == 0 or done == schedule.steps:
                means = {name: round(events.history(name).avg(_REPORT_STEPS), 4) for name in losses}
                print(json.dumps({"step": done, "seconds": round(seconds)} | means), file=log)
            if done % _CHECKPOINT_STEPS == 0 or done == schedule.steps:
                state = {"step": done, "seconds": seconds, "optimizer": optimizer.state_dict()}
                save_checkpoint(checkpoint, config, model, **state)
    return config, model.eval()
