"""Wide sources at default settings: the flux that is kept, and the cost of a large island."""

import argparse
import sys
import tempfile
import time
from contextlib import chdir
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from skies import run, table
from wide_sources import PROFILES, clumpy_island, wide_source

BEAMS = (5, 10, 20, 35, 60)
PEAKS_SIGMA = (20, 100, 1000)


def sweep(seeds):
    """Print the flux of the brightest row over the truth, so a source in pieces counts as lost."""
    print("| Profile | Catalogue | Within 15% | Lowest | Median | Highest |\n" + "|---" * 6 + "|")
    for profile in PROFILES:
        ratios = {"srl": [], "hetu": []}
        for beams, peak, seed in product(BEAMS, PEAKS_SIGMA, seeds):
            hdu, flux = wide_source(profile, beams, peak, seed)
            image = run(hdu, hetu_do=True)
            ratios["srl"].append(table(image)["Total_flux"][0] / flux)
            ratios["hetu"].append(table(image, "hetu")["int_flux"][0] / flux)
        for kind, values in ratios.items():
            close = np.sum(np.abs(np.subtract(values, 1)) < 0.15)
            quantiles = " | ".join(f"{one:.2f}" for one in np.quantile(values, [0, 0.5, 1]))
            print(f"| {profile} | `{kind}` | {close} of {len(values)} | {quantiles} |", flush=True)


def cost(seeds):
    """Print the CPU time of an island, and of one with ten times its pixels."""
    run(clumpy_island(64, 0)[0], hetu_do=True)
    skies = {
        "clumpy, 160 px": lambda scale: clumpy_island(round(160 * scale), seeds[0]),
        "clumpy, 320 px": lambda scale: clumpy_island(round(320 * scale), seeds[0]),
        "Gaussian": lambda scale: wide_source("Gaussian", round(19 * scale), 200, seeds[0]),
        "flat-topped": lambda scale: wide_source("flat-topped", round(19 * scale), 200, seeds[0]),
    }
    for name, make in skies.items():
        seconds = []
        for scale in (1, 10**0.5):
            hdu, _ = make(scale)
            began = time.process_time()
            run(hdu, hetu_do=True, ncores=1)
            seconds.append(time.process_time() - began)
        print(
            f"{name}: {seconds[0]:.2f} s, {seconds[1]:.2f} s, {seconds[1] / seconds[0]:.1f} times"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweep, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[41, 42, 43, 44, 45])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in args.parts:
            parts[name](args.seeds)
