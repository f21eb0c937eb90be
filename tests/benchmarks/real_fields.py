"""hetufinder beside PyBDSF on the real fields, by the compare task. Prints Markdown.

Both get the same options. PyBDSF is told the beam and frequency where it cannot read them.
"""

import argparse
import gzip
import tempfile
from pathlib import Path

import numpy as np

import hetufinder
from hetufinder.compat.comparison import compare_finders, signal_to_noise

FIELDS = Path(__file__).resolve().parents[3] / "shared/data/fields"
COLUMNS = (
    "bright_single_sources",
    "bright_single_matched",
    "bright_single_flux_ratio",
    "island_overlap",
    "hetufinder_seconds",
    "pybdsf_seconds",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wavelets", action="store_true")
    parser.add_argument("--only", default="*", help="a pattern of names")
    arguments = parser.parse_args()
    print("| Field | " + " | ".join(COLUMNS) + " |\n|---" + "|---" * len(COLUMNS) + "|")
    matched, ratios = [], []
    for source in sorted(FIELDS.rglob(f"{arguments.only}.fits.gz")):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, source.stem)).write_bytes(gzip.decompress(source.read_bytes()))
            warm = hetufinder.process_image(path, quiet=True, atrous_do=arguments.wavelets)
            options = {"beam": warm.beam, "frequency": warm.frequency or 1.4e9, "thresh": "hard"}
            try:
                result = compare_finders(
                    options | {"filename": str(path), "atrous_do": arguments.wavelets}
                )
            except RuntimeError as error:
                print(f"| {path.stem} | {error} |", flush=True)
                continue
        print(
            f"| {path.stem} | "
            + " | ".join(str(result.figures()[name]) for name in COLUMNS)
            + " |",
            flush=True,
        )
        bright = np.asarray(
            (result.theirs["S_Code"] != "M") & (signal_to_noise(result.theirs) > 10)
        )
        matched += list(result.match[bright] >= 0)
        ratios += list(result.flux_ratios[bright[result.match >= 0]])
    print(f"| all | {len(matched)} | {np.mean(matched):.4f} | {np.median(ratios):.4f} |")
