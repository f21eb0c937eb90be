"""Inputs, jobs and clocks."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

SHARED = Path(__file__).resolve().parents[4] / "shared"
FIELDS, CUTOUTS = SHARED / "data/fields", SHARED / "data/first/cutouts"
HETUFINDER = (sys.executable, "-m", "hetufinder")
NEEDS_DATA = f"This part needs the public images in {SHARED / 'data'}, and is left out."

_BOXES = {"rms_map": True, "mean_map": "zero", "thresh_pix": 5.0}
JOBS = {
    "default": {},
    "plain": _BOXES | {"thresh": "hard", "thresh_isl": 3.0, "rms_box": (150, 50)},
    # The settings of the LOFAR surveys.
    "survey": _BOXES
    | {"thresh_isl": 4.0, "rms_box": (150, 15), "group_tol": 10.0, "flag_maxsize_fwhm": 0.5}
    | {"adaptive_rms_box": True, "adaptive_thresh": 150, "rms_box_bright": (60, 15)}
    | {"atrous_do": True, "atrous_jmax": 4, "ini_method": "intensity"},
}


def process(*words, limit=0, **environment):
    """Seconds, and peak MB of the largest process; None for both if it takes over `limit`."""
    words = ["timeout", limit, *words] if limit else words
    began = time.perf_counter()
    child = subprocess.Popen(list(map(str, words)), stdout=sys.stderr, env=os.environ | environment)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    if limit and seconds >= limit:
        return None, None
    if status:
        raise SystemExit(f"{words} failed")
    return seconds, usage.ru_maxrss // 1024


def median_seconds(work, runs):
    """After one run that is not counted, which compiles and imports."""
    marks = []
    for _ in range(runs + 1):
        work()
        marks.append(time.perf_counter())
    return statistics.median(b - a for a, b in pairwise(marks))


def field(arguments, size, beams_per_source=400):
    """A simulated image. It is made in a process of its own, which takes its memory with it."""
    path = Path(f"field-{arguments.seed}-{size}-{beams_per_source}.fits").absolute()
    if not path.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_write_field, path, arguments.seed, size, beams_per_source).result()
    return path


def _write_field(*details):
    from timings.fields import write_field

    write_field(*details)


def inputs(arguments):
    simulated = {
        "1024 px": field(arguments, 1024),
        "4096 px": field(arguments, 4096),
        "2048 px, sparse": field(arguments, 2048, 4000),
        "2048 px, crowded": field(arguments, 2048, 30),
    }
    real = {
        "NVSS, 300 px": FIELDS / "nvss_j0013.fits.gz",
        "SCORPIO, 1000 px": FIELDS / "scorpio_s17.fits.gz",
    }
    return simulated | {name: path for name, path in real.items() if path.exists()}


def shown(number):
    return f"{number:.2g}" if number < 0.1 else f"{number:.2f}" if number < 10 else f"{number:.0f}"
