"""Inputs and clocks."""

import os
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

SHARED = Path(__file__).resolve().parents[4] / "shared"
FIELDS, CUTOUTS = SHARED / "data/fields", SHARED / "data/first/cutouts"
HETUFINDER = (sys.executable, "-m", "hetufinder")

sys.path.insert(0, str(SHARED / "yardstick"))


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


def field(arguments, size, density=200):
    """A simulated field; the density is in sources a million pixels."""
    path = Path(f"field-{arguments.seed}-{size}-{density}.fits").absolute()
    if not path.exists():
        options = ("--size", size, "--density", density, "--seed", arguments.seed)
        process(sys.executable, SHARED / "yardstick/make_field.py", path, *options)
    return path


def inputs(arguments):
    return {
        "1024 px": field(arguments, 1024),
        "4096 px": field(arguments, 4096),
        "2048 px, sparse": field(arguments, 2048, 20),
        "2048 px, crowded": field(arguments, 2048, 2000),
        "NVSS, 300 px": FIELDS / "nvss_j0013.fits.gz",
        "SCORPIO, 1000 px": FIELDS / "scorpio_s17.fits.gz",
    }


def shown(number):
    return f"{number:.2g}" if number < 0.1 else f"{number:.2f}" if number < 10 else f"{number:.0f}"
