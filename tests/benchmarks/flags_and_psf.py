"""The sidelobe flag, and the PSF at a smeared rim, on the skies of the yardstick's deep_field.py.

python tests/benchmarks/flags_and_psf.py [FIRST_SEED [FIELDS]]
"""

import sys
from pathlib import Path

import numpy as np

import hetufinder as hf
from hetufinder.catalog.flags import CUT, NEAR_BRIGHT, POOR_FIT, SIDELOBE

SHARED = Path(__file__).resolve().parents[3] / "shared"
sys.path.insert(0, str(SHARED / "yardstick"))
import deep_field  # noqa: E402

FIXED_BOXES = {"rms_map": True, "mean_map": "zero", "rms_box": (150, 15)}
BITS = {"sidelobe": SIDELOBE, "near bright": NEAR_BRIGHT, "cut": CUT, "poor fit": POOR_FIT}
RIM = 0.8  # of the field's radius
BRIGHT_SIGMA = 30


def find(field, **options):
    return hf.find_sources(deep_field.as_hdu(field.image), ncores=1, hetu_do=False, **options)


def report_flags(fields, name, options):
    flags = []
    is_false = []
    for field in fields:
        findings = find(field, **options)
        gaul = {name: np.array(column) for name, column in findings.gaussians.items()}
        owner = deep_field.owners(field, gaul)
        ids = findings.sources["Source_id"]
        is_false.extend(
            deep_field.principals(owner, gaul["Total_flux"], gaul["Source_id"], ids) < 0
        )
        flags.extend(findings.sources["Flags"])
    flags = np.array(flags)
    is_false = np.array(is_false)
    print(f"{name}: {is_false.sum()} false rows of {len(flags)}")
    for meaning, bit in BITS.items():
        is_set = (flags & bit) > 0
        print(
            f"  {meaning}: {is_set[is_false].mean():.1%} false, {is_set[~is_false].mean():.1%} real"
        )


def bright_rows_at_rim(field, findings):
    """Return the kind, Resolved, and Point_flux over the truth of each such source."""
    truth = field.truth
    gaul = findings.gaussians
    x = np.array(truth["x"])
    y = np.array(truth["y"])
    radius = np.abs(2 * (x + 1j * y) / len(field.image) - (1 + 1j))
    is_bright = truth["peak"] > BRIGHT_SIGMA * deep_field.at(field.noise, x, y)
    for source in truth[is_bright & (radius > RIM)]:
        gaps = np.hypot(gaul["Xposn"].value - source["x"], gaul["Yposn"].value - source["y"])
        row = findings.sources[gaul["Source_id"][gaps.argmin()]]
        flux_ratio = row["Point_flux"].value / deep_field.RMS_JY / source["flux"]
        yield source["kind"], row["Resolved"], flux_ratio


def report_rim(fields, name, options):
    rows = [row for field in fields for row in bright_rows_at_rim(field, find(field, **options))]
    kind, is_resolved, flux_ratio = np.array(rows).T
    is_point = kind == deep_field.POINT
    print(
        f"{name}: {is_resolved[is_point].mean():.1%} of {is_point.sum()} points are Resolved, and "
        f"{is_resolved[kind == deep_field.DISC].mean():.0%} of discs; "
        f"Point_flux is {np.median(flux_ratio[is_point]):.3f} of the truth"
    )


def main(first_seed=1, count=6):
    galaxies = deep_field.real_galaxies(SHARED / "data", ["valid"])
    medium, wide = (
        [
            deep_field.make_field(first_seed + n, *deep_field.SCENES[scene], galaxies)
            for n in range(count)
        ]
        for scene in ("medium", "wide")
    )
    report_flags(medium, "medium, fixed boxes", FIXED_BOXES)
    report_flags(medium, "medium, default maps", {})
    report_rim(wide, "wide", {})
    report_rim(wide, "wide, psf_vary_do", {"psf_vary_do": True})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
