"""The training loop, in one process or several, with checkpoints that it resumes from."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from detectron2.engine import launch
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from hetufinder.core.errors import InputError
from hetufinder.core.threads import cores_for
from hetufinder.network.calibration import Weights
from hetufinder.network.checkpoint import save_checkpoint
from hetufinder.network.export import export_onnx
from hetufinder.network.model import HetuV2
from hetufinder.segment.backends import stored_calibration, torch_backend
from hetufinder.training.batches import Batches
from hetufinder.training.calibration import fit_calibration
from hetufinder.training.curves import plot_losses
from hetufinder.training.cutouts import Cutout, load_cutouts
from hetufinder.training.options import CLOSEUPS, Schedule, TrainOptions, schedule_of
from hetufinder.training.real_pairs import read_real_pairs
from hetufinder.training.replay import Replay
from hetufinder.training.start import starting_point

_REPORT_STEPS = 20
_CHECKPOINT_SECONDS = 120
_STEPS_PER_SKY = 3  # at 8, the link head learns each sky by heart and does worse on new ones
_FIRST_SKIES = 200  # which come one a step, to fill the store of close-ups


def _optimizer(model: HetuV2, schedule: Schedule) -> Optimizer:
    """Return the paper's SGD or else AdamW, with weight decay on the weights only."""
    weights = [p for p in model.parameters() if p.ndim > 1]
    biases = [p for p in model.parameters() if p.ndim <= 1]
    decay = 1e-4 if schedule.is_papers else 0.03
    groups = [{"params": weights, "weight_decay": decay}, {"params": biases, "weight_decay": 0.0}]
    if schedule.is_papers:
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def _log_metrics(path: Path, events: EventStorage, **when: Any) -> None:
    """Append the recent mean losses and accuracies to ``path``, as one line of JSON."""
    names = [
        name
        for name in events.histories()
        if name.startswith("loss") or name.endswith("/cls_accuracy")
    ]
    means = {
        name.rpartition("/")[2]: round(events.history(name).avg(_REPORT_STEPS), 4) for name in names
    }
    with path.open("a") as log:
        print(json.dumps(when | means), file=log)
    events.histories().clear()


def _train_step(
    network: nn.Module, optimizer: Optimizer, batch: Any, rate: float
) -> dict[str, float]:
    """Take one optimiser step on ``batch``, and return its losses."""
    for group in optimizer.param_groups:
        group["lr"] = rate
    losses = network(batch)
    optimizer.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, error_if_nonfinite=True)
    optimizer.step()
    return {name: loss.item() for name, loss in losses.items()}


def _steps_with_new_skies(steps: Sequence[tuple[str, int]]) -> dict[tuple[str, int], None]:
    """Return, as an ordered set, the steps for which skies are simulated.

    Measuring a sky takes much longer than a step of the close-up heads, so those share their skies.
    """
    closeup_steps = [step for stage, step in steps if stage == CLOSEUPS]
    filling_steps = set(closeup_steps[: max(min(_FIRST_SKIES, len(closeup_steps) // 20), 1)])
    return dict.fromkeys(
        (stage, step)
        for stage, step in steps
        if stage != CLOSEUPS or step in filling_steps or step % _STEPS_PER_SKY == 0
    )


def _train_in_this_process(options: TrainOptions, cutouts: Sequence[Cutout]) -> None:
    """Take the remaining steps. Only the first process writes metrics and checkpoints."""
    schedule = schedule_of(options)
    folder = Path(options.outdir).expanduser()
    rank = comm.get_rank()
    ranks = comm.get_world_size()
    cores = max(cores_for(options.ncores) // ranks, 1)
    workers = (cores + 2) // 4  # simulating a batch takes less time than learning from it
    torch.set_num_threads(cores - workers)
    model, state = starting_point(options)
    optimizer = _optimizer(model.to(options.hetu_device).train(), schedule)
    if "optimizer" in state:
        optimizer.load_state_dict(state["optimizer"])
    network = DistributedDataParallel(model, find_unused_parameters=True) if ranks > 1 else model

    batches = Batches(
        cutouts,
        seed=options.seed + 10**6 * rank,
        images=len(range(rank, schedule.batch, ranks)),
        size=schedule.size,
        distinct=options.distinct_batches,
    )
    done = state.get("done", dict.fromkeys(schedule.steps, 0))
    replay = Replay(batches.seed, cutouts)
    steps = [(stage, n) for stage, last in schedule.steps.items() for n in range(done[stage], last)]
    with_new_skies = _steps_with_new_skies(steps)
    loader = DataLoader(
        batches, batch_size=None, sampler=list(with_new_skies), collate_fn=copy, num_workers=workers
    )
    new_skies = iter(loader)
    saved_at = time.monotonic()
    began_at = saved_at - state.get("seconds", 0.0)
    with EventStorage() as events, warnings.catch_warnings(action="ignore", category=UserWarning):
        for stage, step in steps:
            if stage == CLOSEUPS and (stage, step) in with_new_skies:
                replay.store(next(new_skies))
            batch = replay.batch() if stage == CLOSEUPS else next(new_skies)
            events.put_scalars(
                **_train_step(network, optimizer, batch, schedule.rate_at(step, stage))
            )
            done[stage] = step + 1
            now = time.monotonic()
            last = done[stage] == schedule.steps[stage]
            if rank == 0 and (last or done[stage] % _REPORT_STEPS == 0):
                when = {"stage": stage, "step": done[stage], "seconds": round(now - began_at)}
                _log_metrics(folder / "metrics.jsonl", events, **when)
            if rank == 0 and (last or now - saved_at > _CHECKPOINT_SECONDS):
                state |= {
                    "done": done,
                    "seconds": now - began_at,
                    "optimizer": optimizer.state_dict(),
                }
                save_checkpoint(folder / "checkpoint.pt", model, **state)
                saved_at = now


def _run_on_cpu(rank: int, meeting: str, options: TrainOptions, cutouts: Sequence[Cutout]) -> None:
    """Train as one of several CPU processes, which find each other at the URL ``meeting``."""
    torch.distributed.init_process_group("gloo", meeting, world_size=options.processes, rank=rank)
    try:
        _train_in_this_process(options, cutouts)
    finally:
        torch.distributed.destroy_process_group()


def _calibrate_and_export(
    options: TrainOptions, cutouts: Sequence[Cutout], real_pairs: Weights | None
) -> Path:
    """Fit the calibration, store it in the checkpoint and in model.onnx, and return that path."""
    folder = Path(options.outdir).expanduser()
    model, state = starting_point(options)
    calibration = stored_calibration(state)
    if real_pairs:
        calibration = replace(calibration, real_pairs=real_pairs)
    if options.calibration_skies:
        backend = torch_backend(model, calibration, options.hetu_device)
        calibration = fit_calibration(
            backend, cutouts, skies=options.calibration_skies, seed=options.seed, cores=1
        )
    state["calibration"] = calibration.to_json()
    save_checkpoint(folder / "checkpoint.pt", model.cpu(), **state)
    export_onnx(model, calibration, folder / "model.onnx")
    return folder / "model.onnx"


def train(options: TrainOptions) -> Path:
    """Write checkpoint.pt, metrics.jsonl, losses.png and model.onnx; return the last's path."""
    schedule = schedule_of(options)
    folder = Path(options.outdir).expanduser()
    if schedule.size % 32 or schedule.batch < options.processes:
        raise InputError(
            "size must be a multiple of 32, and batch at least the number of processes."
        )
    if not any(schedule.steps.values()) and not options.start_from:
        raise InputError("There is nothing to train. Give iterations or closeup_iterations.")
    if options.hetu_device == "cuda" and torch.cuda.device_count() < options.processes:
        raise InputError(
            f"torch finds {torch.cuda.device_count()} GPUs, and each process needs one."
        )
    starting_point(options)  # fail here, not in every process
    real_pairs = read_real_pairs(Path(options.pairs).expanduser()) if options.pairs else None
    cutouts = load_cutouts([Path(name).expanduser() for name in options.annotations])
    folder.mkdir(parents=True, exist_ok=True)
    if options.hetu_device == "cuda" or options.processes == 1:
        launch(_train_in_this_process, options.processes, dist_url="auto", args=(options, cutouts))
    else:  # detectron2's launcher insists on GPUs
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        with tempfile.TemporaryDirectory() as scratch:
            arguments = (Path(scratch, "meeting").as_uri(), options, cutouts)
            torch.multiprocessing.spawn(_run_on_cpu, arguments, options.processes)
    if any(schedule.steps.values()):
        plot_losses(folder / "losses.png", folder / "metrics.jsonl")
    return _calibrate_and_export(options, cutouts, real_pairs)
