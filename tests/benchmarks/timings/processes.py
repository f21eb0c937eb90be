"""Whole processes, with their imports and their writing."""

import statistics
import tempfile
from pathlib import Path

from timings.tools import HETUFINDER, field, median_seconds, process, shown


def race(arguments):
    """The yardstick's runs, in turn. PyBDSF's survey job is run once."""
    from race import JOBS, run_once

    JOBS["off"] = JOBS["plain"] | {"hetu_do": False}
    yield "Job", "Pixels", "hetufinder, s", "MB", "PyBDSF, s", "MB", "Speed", "Memory"
    for job, size in (("plain", 4096), ("default", 4096), ("survey", 4096), ("plain", 1024)):
        ours = [("hetufinder", name) for name in (job, *["off"] * (job == "plain"))]
        runs = {who: [] for who in (("bdsf", job), *ours)}
        run_once("hetufinder", path := field(arguments, size), job)
        for turn in range(arguments.runs):
            for module, name in ours if turn and job == "survey" else runs:
                runs[module, name].append(run_once(module, path, name)[:2])
        theirs, *others = (
            (statistics.median(s for s, _ in rows), round(max(mb for _, mb in rows)))
            for rows in runs.values()
        )
        for name, (seconds, mb) in zip((job, "plain, `hetu_do=False`"), others, strict=False):
            ratios = f"{theirs[0] / seconds:.1f}", f"{mb / theirs[1]:.2f}"
            yield name, size, shown(seconds), mb, shown(theirs[0]), theirs[1], *ratios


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
    for size in (4096, 16384):
        words = ("rms_box=[150,50]", "rms_map=True", "mean_map=zero", "formats=fits")
        with tempfile.TemporaryDirectory(dir=".") as folder:
            words += ("images=[rms,gaus_resid]", f"outdir={folder}")
            seconds, mb = process(*HETUFINDER, "process_image", field(arguments, size), *words)
        yield size, shown(seconds), mb
