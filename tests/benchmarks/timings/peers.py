"""Aegean, PySE and hebog, at the thresholds and, where they take one, the box of the plain job."""

import os
import tempfile
from pathlib import Path

from timings.processes import reduce_image
from timings.tools import JOBS, field, median_seconds, process, shown

HEBOG = """
import os, pathlib, sys, hebog, hebog.executors
request = hebog.SourceFinderRequest(
    image_path=pathlib.Path(sys.argv[1]), output_directory=pathlib.Path(sys.argv[2]), run_id="a")
config = hebog.SourceFinderConfig(
    detection_threshold_sigma=5.0, island_threshold_sigma=3.0, minimum_island_pixels=6)
hebog.find_sources(request, config, hebog.executors.ThreadExecutor(os.cpu_count()))
"""
PYSE = """
import pathlib, statistics, sys, time
from sourcefinder.accessors import open, sourcefinder_image_from_accessor
from sourcefinder.config import Conf, ExportSettings, ImgConf
conf = Conf(image=ImgConf(detection_thr=5.0, analysis_thr=3.0, grid=128, vectorized=True),
            export=ExportSettings())
seconds = []
for _ in range(int(sys.argv[2]) + 1):
    began = time.perf_counter()
    count = len(sourcefinder_image_from_accessor(open(sys.argv[1]), conf=conf).extract())
    seconds.append(time.perf_counter() - began)
pathlib.Path("pyse.txt").write_text(f"{statistics.median(seconds[1:] or seconds)} {count}")
"""


def _python(arguments):
    if not arguments.peers:
        raise SystemExit("Give --peers: a Python with AegeanTools, radio-pyse and hebog.")
    return Path(arguments.peers)


def _aegean(python, path, folder):
    (link := Path(folder, "field.fits")).symlink_to(path)
    cores = ("--cores", os.cpu_count())
    maps = process(python.with_name("BANE"), link, "--grid", 50, 50, "--box", 150, 150, *cores)
    clips = ("--seedclip", 5, "--floodclip", 3, "--out", os.devnull)
    table = ("--table", f"{folder}/found.fits")
    found = process(python.with_name("aegean"), link, "--autoload", *clips, *table, *cores)
    return maps[0] + found[0], max(maps[1], found[1])


def peers(arguments):
    """Whole processes, once each."""
    python, sizes = _python(arguments), (1024, 4096)
    finders = {
        "hetufinder": lambda path, _: reduce_image("hetufinder", path, JOBS["plain"])[:2],
        "Aegean with BANE": lambda path, folder: _aegean(python, path, folder),
        "PySE, moments only": lambda path, _: process(python, "-c", PYSE, path, 0),
        "hebog": lambda path, folder: process(python, "-c", HEBOG, path, f"{folder}/out", limit=90),
    }
    yield "Finder", *(cell for size in sizes for cell in (f"{size} px, s", "MB"))
    for name, run in finders.items():
        cells = []
        for size in (256, *sizes):  # the first fills any cache of compiled code
            with tempfile.TemporaryDirectory() as folder:
                seconds, mb = run(field(arguments, size), folder)
            cells += (shown(seconds), round(mb)) if seconds else ("over 90", "")
        yield name, *cells[2:]


def repeated(arguments):
    """Later calls in one process, from the file's name to the sources in memory."""
    import hetufinder

    yield "Pixels", "hetufinder, `hetu_do=False`", "Sources", "PySE, moments", "Sources", "Speed"
    for size in (1024, 4096):
        process(_python(arguments), "-c", PYSE, path := field(arguments, size), arguments.runs)
        theirs, count = Path("pyse.txt").read_text().split()

        def run(path=path):
            return hetufinder.process_image(path, quiet=True, hetu_do=False, **JOBS["plain"]).nsrc

        ours = median_seconds(run, arguments.runs)
        yield size, shown(ours), run(), shown(float(theirs)), count, f"{float(theirs) / ours:.1f}"
