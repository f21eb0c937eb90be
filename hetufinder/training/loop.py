"""The training loop, in one process or several, with checkpoints that it resumes from."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.engine import launch
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from hetufinder.errors import InputError
from hetufinder.network.checkpoint import load_checkpoint, save_checkpoint
from hetufinder.network.config import CONFIGS
from hetufinder.network.inference import export_onnx
from hetufinder.network.model import HetuV2
from hetufinder.parallel import cores_for
from hetufinder.segment.backends import SHIPPED_CHECKPOINT
from hetufinder.training.batches import Batches
from hetufinder.training.curves import plot_losses
from hetufinder.training.cutouts import Cutout, load_cutouts
from hetufinder.training.options import Schedule, TrainOptions, schedule_of

_REPORT_STEPS = 20
_CHECKPOINT_SECONDS = 120


def _optimizer(model: HetuV2, schedule: Schedule) -> torch.optim.Optimizer:
    weights = [p for p in model.parameters() if p.ndim > 1]
    biases = [p for p in model.parameters() if p.ndim <= 1]
    decay = 1e-4 if schedule.is_papers else 0.03
    groups = [{"params": weights, "weight_decay": decay}, {"params": biases, "weight_decay": 0.0}]
    if schedule.is_papers:
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def _starting_point(options: TrainOptions) -> tuple[HetuV2, dict[str, Any]]:
    torch.manual_seed(options.seed)
    own = Path(options.outdir, "checkpoint.pt").expanduser()
    if not own.exists() and not options.start_from:
        return HetuV2(CONFIGS[options.config]), {}
    other = (
        SHIPPED_CHECKPOINT
        if options.start_from == "shipped"
        else Path(options.start_from or "").expanduser()
    )
    path = own if own.exists() else other
    try:
        model, state = load_checkpoint(path)
    except Exception as error:  # noqa: BLE001 - torch and pickle have many, unrelated, error types
        raise InputError(f"Cannot load the checkpoint {path} ({str(error)[:80]!r}).") from None
    if model.config.backbone != CONFIGS[options.config].backbone:
        raise InputError(f"{path} is not of the config {options.config!r}. Give the other config.")
    return model, state if path == own else {}


def _report(path: Path, events: EventStorage, step: int, seconds: float) -> None:
    names = [
        name
        for name in events.histories()
        if name.startswith("loss") or name.endswith("/cls_accuracy")
    ]
    means = {
        name.rpartition("/")[2]: round(events.history(name).avg(_REPORT_STEPS), 4) for name in names
    }
    with path.open("a") as log:
        print(json.dumps({"step": step, "seconds": round(seconds)} | means), file=log)


def _run(options: TrainOptions, cutouts: Sequence[Cutout]) -> None:
    schedule, folder = schedule_of(options), Path(options.outdir).expanduser()
    rank, ranks = comm.get_rank(), comm.get_world_size()
    cores = max(cores_for(options.ncores) // ranks, 1)
    workers = (cores + 2) // 4  # simulating a batch takes about a quarter of a step
    torch.set_num_threads(cores - workers)
    model, state = _starting_point(options)
    optimizer, first = (
        _optimizer(model.to(options.hetu_device).train(), schedule),
        state.get("step", 0),
    )
    if state:
        optimizer.load_state_dict(state["optimizer"])
    network = DistributedDataParallel(model, find_unused_parameters=True) if ranks > 1 else model

    share = len(range(rank, schedule.batch, ranks))
    batches = Batches(
        cutouts,
        seed=options.seed + 10**6 * rank,
        images=share,
        size=schedule.size,
        distinct=options.distinct_batches,
    )
    steps = range(first, schedule.iterations)
    loader = DataLoader(
        batches, batch_size=None, sampler=steps, collate_fn=list, num_workers=workers
    )
    saved = time.monotonic()
    began = saved - state.get("seconds", 0.0)
    with (
        EventStorage(first) as events,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        for done, batch in enumerate(loader, start=first + 1):
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate_at(done - 1)
            losses = network(batch)
            optimizer.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, error_if_nonfinite=True)
            optimizer.step()
            events.put_scalars(**{name: loss.item() for name, loss in losses.items()})
            last, now = done == schedule.iterations, time.monotonic()
            if rank == 0 and (last or done % _REPORT_STEPS == 0):
                _report(folder / "metrics.jsonl", events, done, now - began)
            if rank == 0 and (last or now - saved > _CHECKPOINT_SECONDS):
                state, saved = (
                    {"step": done, "seconds": now - began, "optimizer": optimizer.state_dict()},
                    now,
                )
                save_checkpoint(folder / "checkpoint.pt", model, **state)


def _run_on_cpu(rank: int, meeting: str, options: TrainOptions, cutouts: Sequence[Cutout]) -> None:
    torch.distributed.init_process_group("gloo", meeting, world_size=options.processes, rank=rank)
    try:
        _run(options, cutouts)
    finally:
        torch.distributed.destroy_process_group()


def train(options: TrainOptions) -> Path:
    """Writes checkpoint.pt, metrics.jsonl, losses.png and model.onnx, whose path it returns."""
    schedule, folder = schedule_of(options), Path(options.outdir).expanduser()
    if schedule.size % 32 or schedule.batch < options.processes:
        raise InputError(
            "size must be a multiple of 32, and batch at least the number of processes."
        )
    if options.hetu_device == "cuda" and torch.cuda.device_count() < options.processes:
        raise InputError(
            f"torch finds {torch.cuda.device_count()} GPUs, and each process needs one."
        )
    _starting_point(options)  # fail here, not in every process
    cutouts = load_cutouts([Path(name).expanduser() for name in options.annotations])
    folder.mkdir(parents=True, exist_ok=True)
    if options.hetu_device == "cuda" or options.processes == 1:
        launch(_run, options.processes, dist_url="auto", args=(options, cutouts))
    else:  # detectron2's launcher insists on GPUs
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        with tempfile.TemporaryDirectory() as scratch:
            arguments = (Path(scratch, "meeting").as_uri(), options, cutouts)
            torch.multiprocessing.spawn(_run_on_cpu, arguments, options.processes)
    plot_losses(folder / "losses.png", folder / "metrics.jsonl")
    export_onnx(load_checkpoint(folder / "checkpoint.pt")[0], folder / "model.onnx")
    return folder / "model.onnx"
