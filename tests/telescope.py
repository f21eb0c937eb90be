"""A small interferometer, and the real programs that image and calibrate its data."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

DP3 = shutil.which("DP3.py", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
needs_tools = pytest.mark.skipif(
    not (shutil.which("wsclean") and DP3 and find_spec("casacore")),
    reason="needs WSClean, DP3 and python-casacore",
)

HZ, RA_DEG, DEC_DEG = 1.5e8, 150.0, 75.0
SIZE, PIXEL_ARCSEC = 768, 15.0


def call(*words):
    done = subprocess.run(
        list(map(str, words)),
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-1500:]


def dp3(*steps, ms="obs.ms"):
    call(DP3, f"msin={ms}", "msout=.", "numthreads=2", *steps)


def column(name, ms="obs.ms", put=None):
    from casacore.tables import table

    with table(ms, readonly=put is None, ack=False) as rows:
        return rows.getcol(name) if put is None else rows.putcol(name, put)


def make_ms(seed, ms="obs.ms", antennas=26, times=60, hertz=(HZ,)):
    """Eight hours on some channels, with baselines up to 6 km."""
    from casacore import tables

    rng, direction = np.random.default_rng(seed), np.radians([[RA_DEG, DEC_DEG]])
    latitude = np.radians(53)
    up, north = (
        np.array([np.cos(latitude), 0, np.sin(latitude)]),
        np.array([-np.sin(latitude), 0, np.cos(latitude)]),
    )
    ground = 3000 * rng.random(antennas) ** 1.3 * np.exp(2j * np.pi * rng.random(antennas))
    xyz = 6.365e6 * up + np.outer(ground.real, [0, 1, 0]) + np.outer(ground.imag, north)
    first, second = np.triu_indices(antennas, 1)
    hour, (sin, cos) = (
        np.radians(np.linspace(-60, 60, times)),
        (np.sin(direction[0, 1]), np.cos(direction[0, 1])),
    )
    u = np.column_stack([np.sin(hour), np.cos(hour), 0 * hour])
    out = np.column_stack([np.cos(hour), -np.sin(hour), 0 * hour])
    axes = np.stack([u, -sin * out + [0, 0, cos], cos * out + [0, 0, sin]], axis=1)
    uvw = np.einsum("tij,bj->tbi", axes, xyz[second] - xyz[first]).reshape(-1, 3)

    channels = len(hertz)
    width_hz = hertz[1] - hertz[0] if channels > 1 else 1e5
    shape = {"ndim": 2, "shape": [channels, 4]}
    extra = [
        tables.makearrcoldesc("DATA", 0j, valuetype="complex", **shape),
        tables.makearrcoldesc("WEIGHT_SPECTRUM", 0.0, valuetype="float", **shape),
    ]
    count, seconds = len(uvw), np.repeat(5.0e9 + 480.0 * np.arange(times), len(first))
    contents = {
        "": {
            "UVW": uvw,
            "ANTENNA1": np.tile(first, times),
            "ANTENNA2": np.tile(second, times),
            "TIME": seconds,
            "TIME_CENTROID": seconds,
        }
        | {name: np.full(count, 480.0) for name in ("INTERVAL", "EXPOSURE")}
        | {name: np.ones((count, 4), "f4") for name in ("WEIGHT", "SIGMA")}
        | {
            "DATA": np.zeros((count, channels, 4), "c8"),
            "FLAG": np.zeros((count, channels, 4), bool),
            "WEIGHT_SPECTRUM": np.ones((count, channels, 4), "f4"),
        },
        "ANTENNA": {
            "NAME": [f"A{n}" for n in range(antennas)],
            "POSITION": xyz,
            "DISH_DIAMETER": np.full(antennas, 30.0),
        },
        "FIELD": {f"{name}_DIR": direction[None] for name in ("PHASE", "DELAY", "REFERENCE")}
        | {"NAME": ["field"]},
        "SPECTRAL_WINDOW": {
            name: np.full((1, channels), width_hz)
            for name in ("CHAN_WIDTH", "EFFECTIVE_BW", "RESOLUTION")
        }
        | {
            "CHAN_FREQ": np.array([hertz]),
            "REF_FREQUENCY": [HZ],
            "NUM_CHAN": [channels],
            "TOTAL_BANDWIDTH": [channels * width_hz],
            "MEAS_FREQ_REF": [5],
        },
        "POLARIZATION": {
            "NUM_CORR": [4],
            "CORR_TYPE": np.int32([[9, 10, 11, 12]]),
            "CORR_PRODUCT": np.int32([[[0, 0], [0, 1], [1, 0], [1, 1]]]),
        },
        "DATA_DESCRIPTION": {"POLARIZATION_ID": [0]},
        "OBSERVATION": {"TELESCOPE_NAME": ["WSRT"], "TIME_RANGE": seconds[None, [0, -1]]},
    }
    tables.default_ms(ms, tables.maketabdesc(extra)).close()
    for name, columns in contents.items():
        with tables.table(f"{ms}/{name}".rstrip("/"), readonly=False, ack=False) as rows:
            rows.addrows(len(next(iter(columns.values()))))
            for key, values in columns.items():
                rows.putcol(key, values)


def visibilities(parts, ms="obs.ms", hertz=HZ):
    """Of Gaussians (x, y, Jy, (major, minor, angle)) on the pixel grid, from the formula."""
    from skies import covariance

    u, v, w = column("UVW", ms).T * hertz / 299792458
    pixel, total = np.radians(PIXEL_ARCSEC / 3600), np.zeros(len(u), complex)
    for x, y, flux, *shape in parts:
        east, north = -(x - SIZE // 2) * pixel, (y - SIZE // 2) * pixel
        (xx, xy), (_, yy) = covariance(*(shape[0] if shape else (0, 0, 0))) * pixel**2
        taper = np.exp(-2 * np.pi**2 * (xx * u**2 - 2 * xy * u * v + yy * v**2))
        total += (
            flux
            * taper
            * np.exp(
                2j * np.pi * (u * east + v * north + w * (np.sqrt(1 - east**2 - north**2) - 1))
            )
        )
    return total


def baseline_gains(gains):
    return gains[column("ANTENNA1")] * gains[column("ANTENNA2")].conj()


def observe(truth, noise_jy, seed, gains=None):
    """`truth` has a value for each row, or for each row and channel."""
    rng = np.random.default_rng(seed)
    truth = truth.reshape(len(truth), -1, 1)
    if gains is not None:
        truth = truth * baseline_gains(gains)[:, None, None]
    size = (*truth.shape[:2], 4)
    noise = noise_jy * (rng.normal(size=size) + 1j * rng.normal(size=size))
    column("DATA", put=(truth * [1, 0, 0, 1] + noise).astype("c8"))


def grid():
    return "-size", SIZE, SIZE, "-scale", f"{PIXEL_ARCSEC}asec", "-use-wgridder", "-j", 2, "-quiet"


def image(name="obs", *more):
    cleaning = (
        "-niter",
        100000,
        "-mgain",
        0.8,
        "-multiscale",
        "-auto-mask",
        4,
        "-auto-threshold",
        0.3,
    )
    call("wsclean", *grid(), "-name", name, "-weight", "briggs", 0, *cleaning, *more, "obs.ms")
    return f"{name}-image.fits"


def by_wsclean(prefix, *more):
    call("wsclean", "-predict", *grid(), "-name", prefix, *more, "obs.ms")
    return column("MODEL_DATA")[..., 0].squeeze()


def by_dp3(model):
    dp3("steps=[predict]", f"predict.sourcedb={model}", "msout.datacolumn=PREDICTED")
    return column("PREDICTED")[..., 0].squeeze()


def calibrated(model):
    """The data after DP3 has solved and applied one gain for each antenna and channel."""
    solve = ("mode=scalar", "solint=0", "nchan=1", "directions=[[*]]", "h5parm=g.h5")
    solve += ("maxiter=300", "tolerance=1e-6", f"sourcedb={model}")
    dp3("steps=[ddecal]", *(f"ddecal.{word}" for word in solve))
    apply = ("parmdb=g.h5", "steps=[a,p]", "a.correction=amplitude000", "p.correction=phase000")
    dp3("steps=[applycal]", "msout.datacolumn=SOLVED", *(f"applycal.{word}" for word in apply))
    return column("SOLVED")[..., 0].squeeze()


def galaxy_field(seed):
    """Points, and galaxies of many knots that no few Gaussians describe."""
    from hetufinder.training.morphology import EXTENDED

    rng, parts = np.random.default_rng(seed), []
    places = [(x, y) for x in (130, 300, 470, 640) for y in (130, 300, 470, 640)]
    for n, (x, y) in enumerate(rng.permutation(places) + rng.uniform(-20, 20, (16, 2))):
        if n >= 6:
            parts.append((x, y, float(rng.lognormal(-1.5, 1))))
            continue
        source = EXTENDED[("fr1", "fr2", "ht")[n % 3]](rng)
        scale = 45 / np.abs(source.position).max()
        at, flux = (
            source.position * scale * np.exp(2j * np.pi * rng.random()),
            rng.uniform(2, 6) * source.flux / source.flux.sum(),
        )
        parts += [
            (x + p.real, y + p.imag, f, (w * scale, w * scale, 0))
            for p, f, w in zip(at, flux, source.width, strict=True)
        ]
    return parts


def relative_error(found, truth):
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))
