"""The closed loop, for hetufinder's model and PyBDSF's: predicted visibilities and solved gains.

The sky is observed without gains, imaged with WSClean and modelled. Each model is then predicted
with DP3, and used by DP3 to solve a second observation that has gains. Prints JSON lines.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

import bdsf
import numpy as np

import hetutasks

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import telescope

NOISE_JY = 0.1


def models(image):
    hetutasks.make_skymodel(image, outdir="m", quiet=True)
    yield "hetufinder", "m/obs-image.skymodel"
    for name, options in {
        "PyBDSF": {},
        "PyBDSF, wavelets": {"atrous_do": True},
        "PyBDSF, large Gaussians": {"flag_maxsize_bm": 500},
    }.items():
        found = bdsf.process_image(image, quiet=True, thresh="hard", mean_map="zero", **options)
        # Its angles on the pixel grid are the ones that DP3 reads rightly.
        found.write_catalog(outfile=f"{name}.txt", bbs_patches="source", correct_proj=False)
        yield name, Path(f"{name}.txt").rename(f"peer{len(options) + len(name)}.skymodel")


def gain_error(model, gains):
    """Of the products of solved gains on each baseline, which have no free phase."""
    solved = telescope.column("DATA")[:, 0, 0] / telescope.calibrated(model)
    return telescope.relative_error(solved, telescope.baseline_gains(gains))


def measure(seed):
    telescope.make_ms(seed)
    rng, truth = np.random.default_rng(seed), telescope.visibilities(telescope.galaxy_field(seed))
    gains = rng.normal(1, 0.1, 26) * np.exp(1j * rng.normal(0, 0.5, 26))
    telescope.observe(truth, NOISE_JY, seed)
    made = list(models(telescope.image()))
    telescope.observe(truth, NOISE_JY, seed + 1, gains)
    for name, model in made:
        began = time.perf_counter()
        predicted = telescope.by_dp3(model)
        seconds, lines = time.perf_counter() - began, Path(model).read_text().splitlines()
        yield {
            "seed": seed,
            "model": name,
            "components": sum("POINT" in line or "GAUSSIAN" in line for line in lines),
            "predict_seconds": round(seconds, 2),
            "visibility_error": round(telescope.relative_error(predicted, truth), 5),
            "gain_error": round(gain_error(model, gains), 5),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(sys.stderr):
            rows = list(measure(seed))
        print("\n".join(map(json.dumps, rows)), flush=True)
