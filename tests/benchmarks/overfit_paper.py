"""Show that the paper's config learns: overfit it to two small skies and score it on them.

It needs the detectron2 environment. The skies are 64 px and a step has fewer boxes than the
paper's, so that a CPU can do it in minutes. Prints JSON.
"""

import argparse
import json
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import hetutasks
from hetufinder.network.config import CONFIGS, PAPER
from hetufinder.segment.backends import load_backend
from hetufinder.training.datasets import Example
from hetufinder.training.evaluation import evaluate_masks
from hetufinder.training.finders import detected
from hetufinder.training.sky import training_sky

SIZE = 64


def skies_of(seed):
    """The batch that train repeats."""
    rng = np.random.default_rng([seed, 0])
    return [training_sky(rng, SIZE) for _ in range(2)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=200)
    parser.add_argument("--ncores", type=int)
    arguments = parser.parse_args()
    CONFIGS["paper"] = replace(
        PAPER, boxes_per_image=64, masks_per_image=4, refined_per_image=1, proposals=(300, 200)
    )
    seed = next(
        n
        for n in range(999)
        if all(len({one.label for one in sky.instances()}) > 1 for sky in skies_of(n))
    )
    examples = [Example("", sky.snr, tuple(sky.instances())) for sky in skies_of(seed)]
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        model = hetutasks.train(
            folder,
            config="paper",
            size=SIZE,
            batch=2,
            closeup_iterations=0,
            calibration_skies=0,
            distinct_batches=1,
            seed=seed,
            **vars(arguments),
        )
        rows = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
        figures = evaluate_masks(examples, partial(detected, load_backend(str(model)))).figures
    losses = [round(sum(v for k, v in row.items() if k.startswith("loss")), 3) for row in rows]
    sources = [one.label for example in examples for one in example.annotations]
    print(
        json.dumps({"sources": sources, "seconds": rows[-1]["seconds"], "losses": losses} | figures)
    )
