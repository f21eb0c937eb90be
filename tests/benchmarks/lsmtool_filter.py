"""How often LSMTool's filter_skymodel decides the same with hetufinder as with PyBDSF.

Two sky models of one crowded field are filtered: its true sources, of which many lie at the
threshold, and its CLEAN components, as an imager would hand them over. Prints JSON.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from scipy.ndimage import maximum_filter

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "shared/yardstick"))
import make_field

BEAM = (4.0, 3.4, 30.0)
FILTER = """
from lsmtool.filter_skymodel import filter_skymodel
filter_skymodel("field.fits", "field.fits", "in.txt", None, "apparent.txt", "true.txt", None,
                vertices_file="vertices.npy", ncores=1)
"""


def clean_components(pixels):
    """Pixels at which a CLEAN with a gain of 0.1 subtracts the beam, down to four sigma."""
    residual, found = pixels.astype(float), set()
    limit = 4 * make_field.noise_level(*np.ogrid[: len(pixels), : len(pixels)], len(pixels))
    while len(peaks := np.argwhere((residual > limit) & (residual == maximum_filter(residual, 9)))):
        for y, x in peaks:
            make_field.add_gaussian(
                residual, x, y, -0.1 * residual[y, x], make_field.covariance(*BEAM)
            )
            found.add((x, y))
    return np.array(sorted(found))


def kept_names(folder, launcher):
    subprocess.run(
        [sys.executable, *launcher, "filter.py"], cwd=folder, check=True, stdout=sys.stderr
    )
    return {line.partition(",")[0] for line in (folder / "true.txt").read_text().splitlines()}


def measure(size, seed):
    hdu, truth = make_field.make_field(size, seed, BEAM, 800)
    wcs = WCS(hdu.header).celestial
    groups = {
        "sources": np.column_stack([truth["x"], truth["y"]]),
        "clean_components": clean_components(hdu.data[0, 0]),
    }
    lines = ["FORMAT = Name, Type, Ra, Dec, I, ReferenceFrequency='1.44e8'"]
    for group, xy in groups.items():
        for n, place in enumerate(
            SkyCoord(wcs.pixel_to_world(*xy.T)).to_string("hmsdms", sep=":", precision=4)
        ):
            ra, dec = place.split()
            lines.append(f"{group}{n}, POINT, {ra}, {dec.replace(':', '.')}, 1.0, 1.44e8")
    with tempfile.TemporaryDirectory() as name:
        hdu.writeto((folder := Path(name)) / "field.fits")
        (folder / "in.txt").write_text("\n".join(lines) + "\n")
        (folder / "filter.py").write_text(FILTER)
        corners = np.array(
            [[1, 1], [1, size - 2], [size - 2, size - 2], [size - 2, 1], [1, 1]], float
        )
        np.save(folder / "vertices.npy", wcs.all_pix2world(corners, 0))
        ours, theirs = kept_names(folder, ["-m", "hetufinder", "run"]), kept_names(folder, [])
    figures = {"seed": seed}
    for group, xy in groups.items():
        names = [f"{group}{n}" for n in range(len(xy))]
        figures[group] = len(names)
        figures[f"{group}_kept"] = round(np.mean([name in theirs for name in names]), 4)
        figures[f"{group}_agree"] = round(
            np.mean([(name in ours) == (name in theirs) for name in names]), 4
        )
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048)
    parser.add_argument("--seeds", type=int, nargs="+", default=[31, 32, 33])
    arguments = parser.parse_args()
    print(json.dumps([measure(arguments.size, seed) for seed in arguments.seeds], indent=1))
