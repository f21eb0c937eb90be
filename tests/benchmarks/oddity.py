"""Oddity on the yardstick's diffuse fields, on noise, beside SExtractor, and against the clock.

SExtractor gets the best of several Gaussian filters for each experiment, one background for the
image, and the lowest threshold at which it finds no more in noise than Oddity does. Prints JSON.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from bisect import bisect_left
from contextlib import chdir
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

import hetutasks
from hetufinder.diffuse.oddity import cell_means, find_boxes, samples_per_cell, search_cells
from hetufinder.diffuse.refining import Tree
from hetufinder.diffuse.score import SHARP_EDGES, normal_scores, summed_field
from hetufinder.diffuse.settings import DIFFUSE_PENALTY
from hetufinder.diffuse.tapers import SMOOTH_EDGES, tapered_log_odds
from hetufinder.sky.gaussians import shape_of
from hetufinder.training.artefacts import correlated_noise

FALSE_RATE = 1 / 3e7  # false sources a beam: one in about twenty 4096 px fields

HERE = Path(__file__).resolve()
sys.path[:0] = [str(HERE.parents[1]), str(HERE.parents[3] / "shared/yardstick")]
from make_field import make_field  # noqa: E402
from score_field import score_diffuse  # noqa: E402

import experiments  # noqa: E402


def search(pixels, beam_px):
    return search_cells(cell_means(pixels, round(1.3 * beam_px), 2), cores=2).boxes


def calibration():
    """Fit the two constants that make false sources rare, on 30 million beams of noise.

    Each search runs with its constant lowered, so that noise passes often. The count above a
    threshold falls exponentially, and is followed to where the default penalty gives FALSE_RATE.
    """
    lowered = 8.0
    beams = 0
    odds = {"SHARP_EDGES": [], "SMOOTH_EDGES": []}
    for n in range(80):
        pixels = correlated_noise(np.random.default_rng([70, n]), 2048, shape_of(3, 3, 0))
        cells = cell_means(pixels.astype("f4"), 4)
        beams += pixels.size / (np.pi / np.log(16) * 9)
        found = find_boxes(cells, samples_per_cell(cells), penalty=DIFFUSE_PENALTY - lowered)
        scores = normal_scores(cells)
        tree = Tree.of_root(summed_field(scores, found.weight, DIFFUSE_PENALTY), 4)
        for box in found.boxes:
            odds["SHARP_EDGES"].append(tree.gain(box))
            odds["SMOOTH_EDGES"].append(
                tapered_log_odds(scores, box, found.weight, DIFFUSE_PENALTY)
            )
    for name, now in (("SHARP_EDGES", SHARP_EDGES), ("SMOOTH_EDGES", SMOOTH_EDGES)):
        above = np.array([one + lowered for one in odds[name] if one > -lowered])
        rise = above.mean() * np.log(len(above) / beams / (FALSE_RATE / 2)) - lowered
        yield {"constant": name, "now": now, "fitted": round(now + rise, 1), "from": len(above)}


def fields():
    for seed in (51, 52, 53):
        hdu, truth = make_field(4096, seed, (4.0, 3.4, 30.0), 200, 49)
        hdu.writeto("field.fits", overwrite=True)
        yield score_diffuse(truth, Table.read(hetutasks.find_diffuse("field.fits", quiet=True)))


def noise():
    for beam in (3, 5, 8):
        skies = (
            correlated_noise(np.random.default_rng([60, beam, n]), 4096, shape_of(beam, beam, 0))
            for n in range(3)
        )
        yield {
            "beam_px": beam,
            "false_in_16_million_px": [len(search(sky.astype("f4"), beam)) for sky in skies],
        }


def clock():
    for size in (256, 1024, 2048, 4096, 8192):
        pixels = make_field(size, 1, (4.0, 3.4, 30.0), 0, 3 * size**2 // 2**20)[0].data[
            0, 0
        ] / np.float32(1e-4)
        began = time.perf_counter()
        search(pixels, 3.7)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        search(pixels, 3.7)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if size > 256:  # the first loads the kernels
            yield {
                "px": size,
                "seconds_a_million_px": round(seconds / size**2 * 1e6, 4),
                "bytes_a_px": round(peak / size**2, 2),
            }


def sextractor(pixels, fwhm, threshold):
    """On pixels binned by four, since its filters are at most 31 wide. Returns boxes."""
    fits.writeto("x.fits", cell_means(pixels.astype("f4"), 4), overwrite=True)
    y, x = np.ogrid[-15:16, -15:16]
    np.savetxt(
        "x.conv", 0.5 ** (4 * (x**2 + y**2) / fwhm**2), header="CONV NORM", comments="", fmt="%.6f"
    )
    Path("x.param").write_text("XMIN_IMAGE\nYMIN_IMAGE\nXMAX_IMAGE\nYMAX_IMAGE\n")
    settings = {
        "PARAMETERS_NAME": "x.param",
        "FILTER_NAME": "x.conv",
        "CATALOG_TYPE": "ASCII",
        "CATALOG_NAME": "STDOUT",
    }
    settings |= {
        "BACK_SIZE": 128,
        "DETECT_MINAREA": int(fwhm**2),
        "DETECT_THRESH": threshold / (1.505 * fwhm),
        "DEBLEND_MINCONT": 0.01,
        "CLEAN": "N",
    }
    words = [str(word) for key, value in settings.items() for word in (f"-{key}", value)]
    done = subprocess.run(
        ["source-extractor", "x.fits", *words], capture_output=True, text=True, check=True
    )
    return 4 * (np.array(done.stdout.split(), int).reshape(-1, 4) - [1, 1, 0, 0])


def lowest_threshold(empty, fwhm, allowed):
    """The range is wide because skewed noise biases SExtractor's background."""

    def is_quiet(threshold):
        return sum(len(sextractor(pixels, fwhm, threshold)) for pixels in empty) <= allowed

    thresholds = np.arange(1.5, 65, 0.25).tolist()
    return thresholds[bisect_left(thresholds, True, key=is_quiet)]


def beside_sextractor():
    def oddity(pixels):
        return 2 * search(pixels.astype("f4"), 1.5)

    def recall(finder, skies):
        return np.mean(
            [
                experiments.overlaps(finder(pixels), truth).max(axis=0, initial=0) > 0.4
                for pixels, truth in skies
            ]
        )

    for experiment in (experiments.gaussian, experiments.exponential, experiments.nested):
        empty = [experiment(200 + n, 0)[0] for n in range(20)]
        allowed, tuned = sum(len(oddity(pixels)) for pixels in empty), []
        for fwhm in (4, 7, 10, 14):
            tuned.append((fwhm, lowest_threshold(empty, fwhm, allowed)))
        for significance in (7, 10, 15):
            skies = [experiment(100 + n, significance) for n in range(12)]
            best = max(
                (recall(lambda p, s=setting: sextractor(p, *s), skies), setting)
                for setting in tuned
            )
            yield {
                "experiment": experiment.__name__,
                "significance": significance,
                "false_in_20": allowed,
                "oddity": round(recall(oddity, skies), 3),
                "sextractor": round(best[0], 3),
                "its_fwhm_and_sigma": best[1],
            }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calibration, fields, noise, beside_sextractor, clock)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in parser.parse_args().parts:
            for row in parts[name]():
                print(json.dumps(row), flush=True)
