"""Scoring a model."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hetufinder.core.errors import require_extra
from hetufinder.core.fields import from_options, option, options_of
from hetufinder.core.parsers import boolean, text
from hetufinder.segment.settings import NetworkSettings
from hetufinder.shell.tasks import TaskValues, task, without


@dataclass(frozen=True)
class EvaluateOptions:
    annotations: str = option("hetu_simulated", text, "A folder written by annotate or simulate.")
    outdir: str = option(
        "hetu_evaluation", text, "The folder for evaluation.json and precision.png."
    )
    refine: bool = option(
        True,
        boolean,
        "Score the masks after the Transfiner has refined them. False scores the coarse masks.",
    )


@task(without(options_of(EvaluateOptions, NetworkSettings), "hetu_do", "hetu_links"))
def evaluate(values: TaskValues) -> dict[str, Any]:
    """Score a model's masks: COCO AP by class and size, precision, recall and calibration."""
    with require_extra("evaluate needs more packages", "train"):
        from hetufinder.training.evaluation import evaluate_masks
    from hetufinder.core.files import write_json
    from hetufinder.segment.backends import load_backend
    from hetufinder.training.curves import plot_precision
    from hetufinder.training.datasets import read_dataset
    from hetufinder.training.finders import catalogued, detected, without_refinement

    options = from_options(EvaluateOptions, values)
    network = from_options(NetworkSettings, values)
    backend = load_backend(network.hetu_model, network.hetu_device)
    read_examples = partial(read_dataset, Path(options.annotations).expanduser())
    detector = backend if options.refine else without_refinement(backend)
    result = evaluate_masks(read_examples(), partial(detected, detector))
    if options.refine:
        catalogue_figures = evaluate_masks(read_examples(), partial(catalogued, network)).figures
        result.figures["catalogue"] = {
            name: catalogue_figures[name] for name in ("overlap_0.5", "calibration")
        }
    write_json(Path(options.outdir, "evaluation.json").expanduser(), result.figures)
    plot_precision(Path(options.outdir, "precision.png").expanduser(), result.curves)
    print("\n".join(f"{name}: {json.dumps(value)}" for name, value in result.figures.items()))
    return result.figures
