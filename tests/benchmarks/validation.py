"""Does validate give the truth, and how fast? Prints the tables of docs/validation.md.

counts     corrected counts against the true ones, on deep_field.py's skies and on SDC1
false      the estimated share of false rows against the true one
reference  a known offset and flux scale
speed      20,000 injections into a 4096 px field, beside one plain run
pybdsf     PyBDSF's time for one round of those injections, and from it for all of them
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import skies

sys.path.insert(0, str(skies.SHARED / "yardstick"))
import deep_field
import hetufinder as hf
from hetufinder.sky.gaussians import render
from hetufinder.validate.area import measure_area
from hetufinder.validate.injection import plan_injections
from hetufinder.validate.search import searched_images

SDC1 = skies.SHARED / "data" / "sdc1"
LEAST_IN_BIN = 10  # true sources, for a pull to be near normal


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


@cache
def galaxies():
    return deep_field.real_galaxies(skies.SHARED / "data", ["valid"])


def fields_of(scene, args):
    seeds = range(args.seed, args.seed + args.fields)
    return [deep_field.make_field(seed, *deep_field.SCENES[scene], galaxies()) for seed in seeds]


def find(field, settings, **options):
    return hf.find_sources(
        deep_field.as_hdu(field.image), **deep_field.SETTINGS[settings], **options
    )


def true_fluxes(field):
    is_on_image = np.isfinite(deep_field.at(field.noise, field.truth["x"], field.truth["y"]))
    return deep_field.RMS_JY * np.array(field.truth["flux"][is_on_image])


def trusted_bins(counts, true_jy):
    """Return the corrected and true numbers, and the pulls, where half the sources are found."""
    edges = np.append(counts["Flux_low"].value, counts["Flux_high"].value[-1])
    true = np.histogram(true_jy, edges)[0]
    number = np.array(counts["Sources"])
    used = (counts["Completeness"] >= 0.5) & (true >= LEAST_IN_BIN) & (number > 0)
    error = np.where(number < true, counts["Ehigh_Counts"].value, counts["Elow_Counts"].value)
    error = error[used] / counts["Counts"].value[used] * number[used]
    return number[used], true[used], (number - true)[used] / error


def print_counts(name, runs, args):
    """``runs`` are pairs of findings and true fluxes."""
    bins = {True: [], False: []}
    for seed, (findings, true_jy) in enumerate(runs):
        validation = hf.validate_catalogue(findings, injections=args.injections, seed=seed)
        for join in bins:
            counts = hf.count_sources(
                findings,
                validation.completeness,
                validation.reliability,
                hf.CountSettings(join_galaxies=join),
            )
            bins[join].append(trusted_bins(counts, true_jy))
    for join, parts in bins.items():
        number, true, pulls = np.concatenate(parts, axis=1)
        spread = np.sqrt(np.mean(pulls**2))
        worst = pulls[np.abs(pulls).argmax()]
        ratio = number.sum() / true.sum()
        print_row(name, join, len(pulls), f"{ratio:.2f}", f"{spread:.2f}", f"{worst:+.1f}")


def counts(args):
    print_heading("Sky", "`join_galaxies`", "Bins", "Corrected / true", "Rms pull", "Worst pull")
    for scene in args.scenes:
        fields = fields_of(scene, args)
        for settings in args.settings:
            runs = ((find(one, settings, ncores=args.ncores), true_fluxes(one)) for one in fields)
            print_counts(f"{scene}, {settings}", runs, args)
    truth = Table.read(SDC1 / "sources.csv")
    for settings in args.settings:
        options = deep_field.SETTINGS[settings] | {"ncores": args.ncores}
        findings = hf.find_sources(SDC1 / "560mhz_east.fits.gz", **options)
        print_counts(f"SDC1, {settings}", [(findings, np.array(truth["total_flux"]))], args)


def false_rows(field, findings):
    gaul = Table({name: np.array(values) for name, values in findings.gaussians.items()})
    owners = deep_field.owners(field, gaul)
    ids = np.arange(len(findings.sources))
    return np.sum(deep_field.principals(owners, gaul["Total_flux"], gaul["Source_id"], ids) == -1)


def false(args):
    print_heading("Sky", "Options", "Rows", "False", "Estimated", "Ratio")
    cases = {name: (name, {}) for name in deep_field.SETTINGS} | {
        "`thresh_pix=4`": ("defaults", {"thresh_pix": 4}),
        "`rms_box=(150, 50)`": ("defaults", {"rms_box": (150, 50)}),
    }
    for scene in args.scenes:
        fields = fields_of(scene, args)
        for name, (settings, options) in cases.items():
            totals = np.zeros(3, int)
            for field in fields:
                findings = find(field, settings, hetu_do=False, ncores=args.ncores, **options)
                estimated = len(hf.measure_reliability(findings).inverted)
                totals += len(findings.sources), false_rows(field, findings), estimated
            print_row(scene, name, *totals, f"{totals[2] / max(totals[1], 1):.2f}")


def reference(args):
    """The reference is the truth, moved and scaled. The worst field of each scene is shown."""
    print_heading("Sky", "Matches", "Error in RA, arcsec", "In Dec", "In the flux scale")
    east, north, scale = 0.8, -0.5, 1.15
    for scene in args.scenes:
        errors = []
        for field in fields_of(scene, args):
            findings = find(field, "defaults", hetu_do=False, ncores=args.ncores)
            wcs = WCS(deep_field.as_hdu(field.image).header)
            places = wcs.pixel_to_world(field.truth["x"], field.truth["y"])
            places = places.spherical_offsets_by(-east * u.arcsec, -north * u.arcsec)
            flux = deep_field.RMS_JY * field.truth["flux"] / scale
            table = Table({"RA": places.ra.deg, "DEC": places.dec.deg, "Total_flux": flux})
            check = hf.compare_with_reference(findings, table)
            offsets = check.ra_offset_arcsec.value - east, check.dec_offset_arcsec.value - north
            errors.append([len(check.table), *offsets, check.flux_scale.value / scale - 1])
        matches = int(np.median(errors, axis=0)[0])
        _, in_ra, in_dec, in_scale = np.abs(errors).max(axis=0)
        print_row(scene, matches, f"{in_ra:.3f}", f"{in_dec:.3f}", f"{in_scale:.1%}")


def timed(*words):
    """Return the wall and CPU seconds of a Python process and its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    began = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
    wall = time.perf_counter() - began
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime])


def large_field(args):
    if not Path("large.fits").exists():
        command = skies.yardstick("make_field.py", "large.fits", "--size", args.size)
        subprocess.run(command, check=True)
    return "large.fits"


def speed(args):
    print_heading(f"{args.size} px", "Seconds", "CPU seconds")
    common = large_field(args), "outdir=out", f"ncores={args.ncores}"
    plain = "-m", "hetufinder", "process_image", *common, "images=[]", "formats=[fits]"
    timed(*plain)  # so that the kernels are compiled, and the file is in memory
    plain_seconds = timed(*plain)
    seconds = timed("-m", "hetufinder", "validate", *common, "injections=20000")
    print_row("`process_image`, FITS catalogues only", *plain_seconds.round(1))
    print_row("`validate`, 20,000 injections", *seconds.round(1))
    print_row("Ratio", *(seconds / plain_seconds).round(1))


def pybdsf(args):
    print_heading(f"{args.size} px", "Seconds", "CPU seconds")
    findings = hf.find_sources(large_field(args), hetu_do=False)
    images = searched_images(findings)
    settings = hf.InjectionSettings(injections=20_000)
    injections = plan_injections(images, measure_area(images), findings.thresh_pix, settings)
    first = injections[injections.round == 0]
    with fits.open(large_field(args)) as hdus:
        hdus[0].data += render(first.parts().reshape(-1, 6), findings.image.pixels.shape)
        hdus.writeto("round.fits")
    cores = args.ncores or os.cpu_count()
    seconds = timed("-c", f"import bdsf; bdsf.process_image('round.fits', ncores={cores})")
    print_row(f"PyBDSF, one round of {len(first):,}", *seconds.round())
    print_row("The same for 20,000, estimated", *(seconds * len(injections) / len(first)).round())


PARTS = {part.__name__: part for part in (counts, false, reference, speed, pybdsf)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="the default is all")
    parser.add_argument("--seed", type=int, default=41)
    parser.add_argument("--fields", type=int, default=3, help="of each scene")
    parser.add_argument("--scenes", nargs="*", default=list(deep_field.SCENES))
    parser.add_argument("--settings", nargs="+", default=["defaults", "survey"], help="for counts")
    parser.add_argument("--injections", type=int, default=20_000, help="for counts")
    parser.add_argument("--size", type=int, default=4096, help="pixels, for speed and pybdsf")
    parser.add_argument("--ncores", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in args.parts:
            PARTS[name](args)
