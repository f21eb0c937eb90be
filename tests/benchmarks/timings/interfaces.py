"""Each task and each format, from Python, from the command line and in a batch."""

import shutil
import statistics
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from astropy.io import fits

import hetufinder
import hetutasks
from hetufinder.output.settings import FORMATS, IMAGE_TYPES
from timings.tools import (
    CUTOUTS,
    HETUFINDER,
    NEEDS_DATA,
    SHARED,
    field,
    inputs,
    median_seconds,
    process,
    shown,
)

FIRST_BEAM = [0.0015, 0.0015, 0]
LOOP = """
import sys, bdsf
from astropy.io import fits
for name in sys.argv[1:]:
    fits.writeto("one.fits", *fits.getdata(name, header=True), "silentfix", overwrite=True)
    image = bdsf.process_image("one.fits", beam=(0.0015, 0.0015, 0), frequency=1.4e9,
                               mean_map="zero", rms_map=False, quiet=True)
    image.write_catalog(format="fits", catalog_type="srl", clobber=True)
"""


def _command(task, **options):
    return process(*HETUFINDER, task, *(f"{name}={value}" for name, value in options.items()))[0]


def _both(task, **options):
    """Seconds of a later call in Python, and of the command."""
    call = median_seconds(partial(getattr(hetutasks, task), **options), 1)
    return f"{shown(call)} / {shown(_command(task, **options))}"


def _batch_of(path, count, **options):
    """Seconds for each of some copies of an image."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for n in range(count):
            shutil.copyfile(path, f"{folder}/{n}-{path.name}")
        return (
            _command("batch", inputs=f"{folder}/*.fits*", outdir=f"{folder}/out", **options) / count
        )


def tasks(arguments):
    images = inputs(arguments)
    yield "Python / command line, s", *images
    for task, options in {
        "process_image": {"outdir": "products"},
        "make_skymodel": {"outdir": "model"},
        "find_diffuse": {"outfile": "diffuse.fits"},
    }.items():
        yield f"`{task}`", *(_both(task, filename=path, **options) for path in images.values())
    cells = []
    for path in images.values():
        image = hetufinder.process_image(path, outdir=".", quiet=True)
        image.write_catalog("gaul.fits", format="fits", clobber=True)
        cells.append(_both("associate", filename=path, catalog="gaul.fits"))
    yield "`associate`", *cells
    yield "`batch` of 4, each", *(shown(_batch_of(path, 4)) for path in images.values())
    yield "`compare`", _both("compare", filename=images["1024 px"], outdir="compared")
    labels = SHARED / "data/galaxies/labels.csv"
    others = {
        "demo": ("448 px", {}),
        "simulate": ("100 skies", {}),
        "evaluate": ("those skies", {}),
    }
    if labels.exists():
        others["classify"] = "200 cutouts", {"inputs": _cutouts(200), "beam": FIRST_BEAM}
        others["annotate"] = "199 cutouts", {"labels": labels, "split": "valid", "clobber": True}
    for task, (what, options) in others.items():
        yield f"`{task}`, {what}", _both(task, **options)
    if find_spec("detectron2"):
        shutil.rmtree("hetu_training", ignore_errors=True)
        yield "`train`, 100 steps", shown(_command("train", iterations=100))


def formats(arguments):
    """What each adds to a run: as one call in Python, and all together in the other two."""
    paths = field(arguments, 1024), field(arguments, 4096), field(arguments, 2048, 30)
    images = [hetufinder.process_image(path, quiet=True) for path in paths]
    kinds = [kind for kind in IMAGE_TYPES if kind != "pi"]
    writers = {name: ("write_catalog", {"format": name}) for name in FORMATS}
    for name in ("fits", "csv", "ds9"):
        writers[f"hetu as {name}"] = ("write_catalog", {"format": name, "catalog_type": "hetu"})
    writers |= {kind: ("export_image", {"img_type": kind}) for kind in kinds}
    writers["rms as CASA"] = ("export_image", {"img_type": "rms", "img_format": "casa"})
    yield "Seconds", "1024 px", "4096 px", "2048 px, crowded"
    for name, (method, options) in writers.items():
        cells = []
        for image in images:
            write = partial(getattr(image, method), f"written.{name}", clobber=True, **options)
            cells.append(shown(median_seconds(write, 1)))
        yield name, *cells
    for name, options in {
        "nothing": {"catalogs": [], "formats": [], "images": []},
        "all of these": {"formats": list(FORMATS), "images": kinds},
        "the report": {"catalogs": [], "formats": [], "images": [], "report": True},
    }.items():
        single = (_command("process_image", filename=p, outdir="all", **options) for p in paths)
        yield f"Command line, writing {name}", *map(shown, single)
        yield "The same in a batch of 4, each", *(shown(_batch_of(p, 4, **options)) for p in paths)


def _cutouts(count):
    """A list of FIRST cutouts, without the one that is blank."""
    names = [str(path) for path in sorted(CUTOUTS.glob("*.fits.gz"))]
    Path(listing := f"{count}.txt").write_text(
        "\n".join([name for name in names if np.nan_to_num(fits.getdata(name)).any()][:count])
    )
    return listing


def batch(arguments):
    """Whole commands, with the default products and with those of first.parset."""
    yield "FIRST cutouts", "Count", "Default products, s", "One catalogue, s"
    if not CUTOUTS.exists():
        print(NEEDS_DATA)
        return
    names = Path(_cutouts(20)).read_text().split()

    def both(task, given, runs):
        for products in ([f"beam={FIRST_BEAM}", "frequency=1.4e9"], ["first.parset"]):
            seconds = []
            for _ in range(runs):
                with tempfile.TemporaryDirectory(dir=".") as folder:
                    words = task, *products, given, f"outdir={folder}"
                    seconds.append(process(*HETUFINDER, *words)[0])
            yield f"{statistics.median(seconds):.2f}"

    yield "`process_image`", 1, *both("process_image", names[0], arguments.runs)
    for count, runs in ((2, arguments.runs), (20, 1), (500, 1)):
        yield "`batch`", count, *both("batch", f"inputs={_cutouts(count)}", runs)
    yield "PyBDSF in a loop", 20, "", shown(process(sys.executable, "-c", LOOP, *names)[0])
