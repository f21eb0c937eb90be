"""Calls of process_image in a process that has already made one."""

import gzip
import signal
import statistics
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from astropy.io import fits

import hetufinder
from hetufinder.pipeline.run import find_sources
from timings.tools import FIELDS, JOBS, NEEDS_DATA, field, median_seconds, process, shown

PYBDSF = """
import os, pathlib, signal, sys, time, bdsf
bdsf.process_image(sys.argv[1], quiet=True)
signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
signal.alarm({limit})
began = time.perf_counter()
bdsf.process_image(sys.argv[2], **{options!r})
pathlib.Path("seconds.txt").write_text(str(time.perf_counter() - began))
"""


def fields(arguments):
    """PyBDSF is told the beam and frequency, and stopped after 20 times hetufinder's time."""
    yield "Field, with wavelets", "hetufinder, s", "PyBDSF, s", "Speed"
    if not FIELDS.exists():
        print(NEEDS_DATA)
    for source in sorted(FIELDS.rglob("*.fits.gz")):
        (path := Path(source.stem)).write_bytes(gzip.decompress(source.read_bytes()))
        image = hetufinder.process_image(path, stop_at="read", quiet=True)
        options = {"beam": image.beam, "frequency": image.frequency or 1.4e9, "thresh": "hard"}
        options |= {"atrous_do": True, "quiet": True}
        ours = median_seconds(partial(hetufinder.process_image, path, **options), arguments.runs)
        script = PYBDSF.format(limit=(limit := max(round(20 * ours), 10)), options=options)
        words = [sys.executable, "-c", script, field(arguments, 256), path]
        status = subprocess.run(words, stdout=sys.stderr, start_new_session=True).returncode
        if status == -signal.SIGKILL:
            yield path.stem, shown(ours), f"over {limit}", f"over {limit / ours:.0f}"
        elif status:
            yield path.stem, shown(ours), "fails", ""
        else:
            theirs = float(Path("seconds.txt").read_text())
            yield path.stem, shown(ours), shown(theirs), f"{theirs / ours:.0f}"


def scaling(arguments):
    def seconds(size, **options):
        path = field(arguments, size)
        run = partial(hetufinder.process_image, path, quiet=True, **JOBS["plain"], **options)
        return median_seconds(run, arguments.runs)

    yield "Change", "From, s", "To, s", "Ratio"
    times = {
        "Ten times the pixels and sources: 1280 to 4096 px": [seconds(1280), seconds(4096)],
        "Two cores to one, 4096 px": [seconds(4096, ncores=cores) for cores in (2, 1)],
    }
    for name, (before, after) in times.items():
        yield name, shown(before), shown(after), f"{after / before:.2f}"


def _stage_seconds(path, job):
    marks = [("reading", time.perf_counter())]
    find_sources(
        path, progress=lambda stage: marks.append((stage, time.perf_counter())), **JOBS[job]
    )
    marks.append(("end", time.perf_counter()))
    return {stage: stop - start for (stage, start), (_, stop) in pairwise(marks)}


def stages(arguments):
    path, jobs = field(arguments, 4096), ("plain", "survey")
    runs = {job: [_stage_seconds(path, job) for _ in range(arguments.runs + 1)][1:] for job in jobs}
    yield "Stage, 4096 px", *jobs
    for stage in runs["survey"][0]:
        medians = (statistics.median(run.get(stage, 0) for run in runs[job]) for job in jobs)
        yield stage, *map(shown, medians)
    read = f"from astropy.io import fits; fits.getdata('{path}').astype('f4')"
    floors = {
        "Floor: the pixels, from the page cache": lambda: np.array(fits.getdata(path), "f4"),
        "Floor: a process that only does that": lambda: process(sys.executable, "-c", read),
        "A process that only imports hetufinder": lambda: process(
            sys.executable, "-c", "from hetufinder import process_image"
        ),
    }
    for name, work in floors.items():
        yield name, *[shown(median_seconds(work, arguments.runs))] * 2
