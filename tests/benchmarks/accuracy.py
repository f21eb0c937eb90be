"""The yardstick's accuracy figures on 4096 px fields, for both finders. Prints Markdown."""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import numpy as np
from astropy.table import Table

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "shared/yardstick"))
from make_field import make_field
from race import JOBS
from score_field import one_to_one, score


def figures(module, path, truth):
    with redirect_stdout(sys.stderr), np.errstate():
        image = import_module(module).process_image(str(path), quiet=True, **JOBS["plain"])
        image.write_catalog(outfile=f"{path}.srl", format="fits", catalog_type="srl", clobber=True)
    rows = Table.read(f"{path}.srl", format="fits", character_as_bytes=False)
    return score(truth, rows) | (lone_points(truth, rows) if "Label" in rows.colnames else {})


def lone_points(truth, rows):
    """The share labelled cs of the points above 7 sigma with nothing within ten beams."""
    from astropy.coordinates import SkyCoord

    places, beam = SkyCoord(truth["ra"], truth["dec"], unit="deg"), truth.meta["beam_deg"]
    alone = places.match_to_catalog_sky(places, nthneighbor=2)[1].deg > 10 * beam
    points = places[alone & (truth["kind"] == "point") & (truth["snr"] > 7)]
    match = one_to_one(points, SkyCoord(rows["RA"].value, rows["DEC"].value, unit="deg"), beam)
    return {"lone_points_labelled_cs": np.mean(rows["Label"][match[match >= 0]] == "cs")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beam", type=float, nargs=3, default=(4.0, 3.4, 30.0))
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--modules", nargs="+", default=["hetufinder", "bdsf"])
    arguments = parser.parse_args()
    results = {module: [] for module in arguments.modules}
    for seed in arguments.seeds:
        hdu, truth = make_field(4096, seed, tuple(arguments.beam), 200)
        with tempfile.TemporaryDirectory() as folder:
            hdu.writeto(path := Path(folder, "field.fits"))
            for module, rows in results.items():
                rows.append(figures(module, path, truth))
    print(
        f"| Beam {arguments.beam} | "
        + " | ".join(results)
        + " |\n|---"
        + "|---" * len(results)
        + "|"
    )
    for name in results[arguments.modules[0]][0]:
        cells = (
            ", ".join(f"{row[name]:.4g}" for row in rows if name in row)
            for rows in results.values()
        )
        print(f"| {name} | " + " | ".join(cells) + " |")
