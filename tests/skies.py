"""Skies with a known answer, drawn without any of the package's code."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from scipy.signal import fftconvolve

import hetufinder

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
FIELDS = SHARED / "data" / "fields"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

RMS = 1e-4
PIXEL_DEG = 2 / 3600
BEAM = (4.2, 3.4, 25.0)  # pixels, pixels, degrees from +y towards -x
HZ = 1.4e9


def covariance(major, minor, angle):
    long = np.array([-np.sin(np.radians(angle)), np.cos(np.radians(angle))])
    short = np.array([long[1], -long[0]])
    return (major**2 * np.outer(long, long) + minor**2 * np.outer(short, short)) / np.log(256)


def blob(size, x, y, flux, shape=(0, 0, 0), beam=BEAM):
    """A source of `flux` Jy and intrinsic `shape`, in Jy/beam on a (rows, columns) image."""
    total = covariance(*beam) + covariance(*shape)
    peak = flux * np.sqrt(np.linalg.det(covariance(*beam)) / np.linalg.det(total))
    (a, b), (_, c) = np.linalg.inv(total)
    dy, dx = np.ogrid[: size[0], : size[1]]
    dx, dy = dx - x, dy - y
    return peak * np.exp(-0.5 * (a * dx**2 + 2 * b * dx * dy + c * dy**2))


def noise(size, seed, beam=BEAM):
    """Its autocorrelation is the beam."""
    narrow = (beam[0] / 2**0.5, beam[1] / 2**0.5, beam[2])
    kernel = blob((31, 31), 15, 15, 1, beam=narrow)
    white = np.random.default_rng(seed).standard_normal(np.add(size, 30))
    return RMS * fftconvolve(white, kernel / np.linalg.norm(kernel), "valid")


def header(size, beam=BEAM, **cards):
    made = fits.Header({"BUNIT": "Jy/beam", "RADESYS": "FK5", "EQUINOX": 2000.0, "RESTFRQ": HZ})
    made.update(CTYPE1="RA---SIN", CRVAL1=60.0, CRPIX1=size[1] // 2 + 1.0, CDELT1=-PIXEL_DEG)
    made.update(CTYPE2="DEC--SIN", CRVAL2=-35.0, CRPIX2=size[0] // 2 + 1.0, CDELT2=PIXEL_DEG)
    made.update(BMAJ=beam[0] * PIXEL_DEG, BMIN=beam[1] * PIXEL_DEG, BPA=beam[2])
    for key, value in cards.items():
        if value is None:
            made.remove(key, ignore_missing=True)
        else:
            made[key] = value
    return made


# x, y, Jy and intrinsic shape, brightest first
USUAL = (
    (150.3, 60.6, 0.08, (9, 4, 50)),
    (50.4, 50.2, 0.03),
    (60.7, 140.1, 0.01),
    (140.2, 130.8, 0.003),
)


def sky(sources=USUAL, size=(192, 208), seed=1, beam=BEAM, **cards):
    pixels = noise(size, seed, beam) + sum(blob(size, *one, beam=beam) for one in sources)
    return fits.PrimaryHDU(pixels.astype("f4"), header(size, beam, **cards))


def grid_sky(flux, shape=(0, 0, 0), count=18, seed=1, beam=BEAM, gap=32):
    """`count` squared equal sources, and their true x and y."""
    rng, size = np.random.default_rng(seed), (count * gap,) * 2
    pixels, places = noise(size, seed, beam), []
    for j, i in np.ndindex(count, count):
        x, y = gap / 2 + rng.uniform(-1, 1, 2)
        pixels[j * gap : (j + 1) * gap, i * gap : (i + 1) * gap] += blob(
            (gap, gap), x, y, flux, shape, beam
        )
        places.append((i * gap + x, j * gap + y))
    return fits.PrimaryHDU(pixels.astype("f4"), header(size, beam)), np.array(places)


def cube(planes, first_hz=1.0e9, step_hz=1e8, beam=BEAM, **cards):
    """From (Stokes, channels, rows, columns)."""
    planes = np.asarray(planes, "f4")
    axes = {"CTYPE3": "FREQ", "CRVAL3": first_hz, "CRPIX3": 1.0, "CDELT3": step_hz}
    axes |= {"CTYPE4": "STOKES", "CRVAL4": 1.0, "CRPIX4": 1.0, "CDELT4": 1.0}
    return fits.PrimaryHDU(planes, header(planes.shape[2:], beam, **axes | cards))


def saved(hdu, name="field.fits"):
    hdu.writeto(name, overwrite=True)
    return name


def run(image, **options):
    return hetufinder.process_image(image, **{"quiet": True, "hetu_do": False} | options)


def table(image, kind="srl", **options):
    """A catalogue as a user reads it, brightest first."""
    image.write_catalog(
        "t.fits", format="fits", catalog_type=kind, clobber=True, force_output=True, **options
    )
    rows = Table.read("t.fits", mask_invalid=False, character_as_bytes=False)
    return rows[np.argsort(-rows["int_flux" if kind == "hetu" else "Total_flux"], kind="stable")]


def plane(image, kind, **options):
    assert image.export_image("p.fits", img_type=kind, clobber=True, **options)
    return fits.getdata("p.fits", memmap=False)[0, 0].astype(float)


def places(rows):
    return SkyCoord(np.asarray(rows["RA"]), np.asarray(rows["DEC"]), unit="deg")


def nearest(rows, x, y):
    """The row of a Gaussian list nearest to each position."""
    gaps = np.hypot(np.subtract.outer(x, rows["Xposn"]), np.subtract.outer(y, rows["Yposn"]))
    return rows[gaps.argmin(axis=-1)]


def yardstick(script, *arguments):
    return [sys.executable, str(SHARED / "yardstick" / script), *map(str, arguments)]


def double(x, y, scale=1.0):
    """Two hot spots with lobes behind them, and a core: 0.061 Jy."""
    parts = [(x, y, 0.001)]
    for side in (-1, 1):
        parts.append(
            (x + side * 16 * scale, y + side * 8 * scale, 0.015, (2 * scale, 2 * scale, 0))
        )
        parts.append(
            (x + side * 12 * scale, y + side * 6 * scale, 0.015, (10 * scale, 5 * scale, -63))
        )
    return parts


def released_model(name):
    """A copy of a model file of commit fe99855. Those are large, so they are kept only in git."""
    command = ["git", "-C", ROOT, "show", f"fe99855:hetufinder/segment/{name}"]
    shown = subprocess.run(command, capture_output=True)
    if shown.returncode:
        pytest.skip("this copy of the repository lacks commit fe99855")
    Path(name).write_bytes(shown.stdout)
    return name
