"""Whole-process times of a batch of cutouts and of a mosaic. Prints JSON lines."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"
CUTOUTS = SHARED / "data/first/cutouts"
LOOP = """
import sys, bdsf
from astropy.io import fits
for name in sys.argv[1:]:
    fits.writeto("one.fits", *fits.getdata(name, header=True), "silentfix", overwrite=True)
    try:
        image = bdsf.process_image("one.fits", beam=(0.0015, 0.0015, 0), frequency=1.4e9,
                                   mean_map="zero", rms_map=False, quiet=True)
        image.write_catalog(format="fits", catalog_type="srl", clobber=True)
    except RuntimeError as error:
        print(error)
"""


def timed(*words):
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = round(time.perf_counter() - began, 2)
    return {"seconds": seconds, "peak_mb": usage.ru_maxrss // 1024, "status": status}


def batch():
    names = sorted(CUTOUTS.glob("*.fits.gz"))
    words = ("batch", "first.parset", f"inputs={CUTOUTS}/*.fits.gz")
    yield {"finder": "hetufinder", "images": len(names)} | timed("-m", "hetufinder", *words)
    yield {"finder": "PyBDSF", "images": 100} | timed("-c", LOOP, *names[::12][:100])


def mosaic():
    for size in (4096, 16384):
        timed(SHARED / "yardstick/make_field.py", f"{size}.fits", "--size", size, "--seed", 7)
        words = ("process_image", f"{size}.fits", "rms_box=[150,50]", "rms_map=True")
        words += ("mean_map=zero", "formats=fits", "images=[rms,gaus_resid]")
        yield {"px": size} | timed("-m", "hetufinder", *words)


if __name__ == "__main__":
    parts = {"batch": batch, "mosaic": mosaic}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for row in parts[name]():
                print(json.dumps(row), flush=True)
