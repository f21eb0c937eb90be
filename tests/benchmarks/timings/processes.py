"""Whole processes, with their imports and their writing."""

import statistics
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from timings.tools import HETUFINDER, JOBS, field, median_seconds, process, shown

REDUCTION = """
import {finder}
found = {finder}.process_image({name!r}, quiet=True, **{options!r})
found.write_catalog(outfile="sources.fits", catalog_type="srl", format="fits")
found.write_catalog(outfile="gaussians.fits", catalog_type="gaul", format="fits")
found.export_image(outfile="rms.fits", img_type="rms")
found.export_image(outfile="residual.fits", img_type="gaus_resid")
open("count.txt", "w").write(str(found.nsrc))
"""
CROWDED = """
import resource, sys, time, hetufinder
hetufinder.find_sources(sys.argv[1])
began = time.process_time()
count = len(hetufinder.find_sources(sys.argv[2], hetu_do=sys.argv[3] == "on").sources)
open("crowded.txt", "w").write(f"{time.process_time() - began} {count}")
"""


class Run(NamedTuple):
    seconds: float
    mb: int
    sources: int


def reduce_image(finder, path, options):
    """Run a reduction script in an empty folder, with 'bdsf' or 'hetufinder' as its one import."""
    with tempfile.TemporaryDirectory(dir=".") as folder, chdir(folder):
        Path(path.name).symlink_to(path)
        script = REDUCTION.format(finder=finder, name=path.name, options=options)
        return Run(*process(sys.executable, "-c", script), int(Path("count.txt").read_text()))


def _typical(runs):
    seconds, mb, sources = zip(*runs, strict=True)
    return Run(statistics.median(seconds), max(mb), sources[0])


def race(arguments):
    """The two finders take turns. PyBDSF's survey job is run only once."""
    each = "MB", "Sources"
    yield "Job", "Pixels", "hetufinder, s", *each, "PyBDSF, s", *each, "Speed", "Memory"
    for job, size in (("plain", 4096), ("default", 4096), ("survey", 4096), ("plain", 1024)):
        path = field(arguments, size)
        reduce_image("hetufinder", path, JOBS[job])  # which compiles
        runs = {"hetufinder": [], "bdsf": []}
        for turn in range(arguments.runs):
            for finder in ["hetufinder"] if turn and job == "survey" else runs:
                runs[finder].append(reduce_image(finder, path, JOBS[job]))
        ours, theirs = map(_typical, runs.values())
        cells = [cell for run in (ours, theirs) for cell in (shown(run.seconds), *run[1:])]
        yield (
            job,
            size,
            *cells,
            f"{theirs.seconds / ours.seconds:.1f}",
            f"{ours.mb / theirs.mb:.2f}",
        )


def crowding(arguments):
    """A second call in a process, on 2048 pixels. The nearly empty sky gives the base of memory."""
    yield "Beams a source", "Network", "Sources", "CPU seconds", "MB"
    for beams, network in ((20000, "on"), (110, "on"), (11, "on"), (11, "off")):
        words = field(arguments, 256), field(arguments, 2048, beams), network
        _, mb = process(sys.executable, "-c", CROWDED, *words)
        seconds, count = Path("crowded.txt").read_text().split()
        yield beams, network, count, shown(float(seconds)), mb


def startup(arguments):
    yield "Command", "Seconds"
    yield "`hetufinder --help`", shown(median_seconds(lambda: process(*HETUFINDER, "--help"), 5))
    for words in (("process_image", field(arguments, 1024)), ("demo",)):
        with tempfile.TemporaryDirectory() as cache:

            def run(words=words, cache=cache):
                seconds, _ = process(*HETUFINDER, *words, NUMBA_CACHE_DIR=cache)
                return seconds, {
                    path: path.stat().st_mtime_ns for path in Path(cache).rglob("*.nb?")
                }

            (first, compiled), (second, later) = run(), run()
        yield f"`{words[0]}`: compiling in the first run", shown(first - second)
        yield f"`{words[0]}`: kernels compiled in the second", len(later.items() - compiled.items())


def mosaic(arguments):
    yield "Pixels", "Seconds", "MB"
    for size in (256, 4096, 16384):  # the first compiles
        words = ("rms_box=[150,50]", "rms_map=True", "mean_map=zero", "formats=fits")
        with tempfile.TemporaryDirectory(dir=".") as folder:
            words += ("images=[rms,gaus_resid]", f"outdir={folder}")
            seconds, mb = process(*HETUFINDER, "process_image", field(arguments, size), *words)
        if size > 256:
            yield size, shown(seconds), mb
