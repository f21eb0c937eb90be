"""Pulls of every error column, on a grid of equal sources whose true values are known."""

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from scipy.optimize import minimize

from skies import PIXEL_DEG, RMS, blob, covariance, cube, header, noise, run, table

GAP = 64
APERTURE_PX = 9
SPECTRAL_INDEX = -0.7
STOKES_SHARES = {"I": 1.0, "Q": 0.4, "U": 0.3, "V": 0.3}
# The x offset, flux and intrinsic shape of each part of a source.
CASES = {
    "Point, 12 sigma": [(0, 12 * RMS, (0, 0, 0))],
    "Point, 200 sigma": [(0, 200 * RMS, (0, 0, 0))],
    "Barely resolved": [(0, 150 * RMS, (2.6, 1.6, 70))],
    "Resolved": [(0, 80 * RMS, (8, 4, 70))],
    "Wide": [(0, 400 * RMS, (18, 11, 120))],
    "Core and lobe": [(-2, 100 * RMS, (0, 0, 0)), (2, 120 * RMS, (8, 5, 80))],
}


def ellipse(shape):
    """Return the FWHMs in degrees, and the position angle, of a covariance in pixels."""
    variances, axes = np.linalg.eigh(shape)
    minor, major = np.sqrt(variances.clip(0) * np.log(256)) * PIXEL_DEG
    return major, minor, np.degrees(np.arctan2(-axes[0, 1], axes[1, 1])) % 180


def true_values(parts, beam):
    """Return the columns that do not depend on position, and the offsets of centroid and peak."""
    flux = sum(part[1] for part in parts)
    centroid = sum(dx * own for dx, own, _ in parts) / flux
    intrinsic = sum(
        own / flux * (covariance(*shape) + np.diag([(dx - centroid) ** 2, 0]))
        for dx, own, shape in parts
    )

    def depth(xy):
        heights = (blob((1, 1), dx - xy[0], -xy[1], *rest, beam) for dx, *rest in parts)
        return -sum(heights).item() / RMS

    summit = minimize(depth, [parts[0][0], 0], method="Nelder-Mead", options={"xatol": 1e-5})
    values = {"Total_flux": flux, "Peak_flux": -summit.fun * RMS}
    for prefix, shape in (("", intrinsic + covariance(*beam)), ("DC_", intrinsic)):
        for name, value in zip(("Maj", "Min", "PA"), ellipse(shape), strict=True):
            values[prefix + name] = values[f"{prefix}{name}_img_plane"] = value
    if not intrinsic.any():  # a point has no angle, and its minor axis is nearly always given as 0
        values = {name: v for name, v in values.items() if name[:5] not in ("DC_PA", "DC_Mi")}
        values["Point_flux"] = flux
    return values, np.array([centroid, 0]), summit.x


def spread(measured, true, error, is_angle=False):
    offset = np.asarray(measured - true)
    pulls = ((offset + 90) % 180 - 90 if is_angle else offset) / np.asarray(error)
    return float(np.std(pulls[np.abs(pulls - np.median(pulls)) < 5]))


def pull_spreads(parts, seed, beam, count):
    """Return the spread of the pulls of each column of the source list and the hetu catalogue."""
    size = (count * GAP,) * 2
    sky = np.zeros(size)
    places = GAP / 2 + np.random.default_rng(seed).uniform(-1, 1, (count, count, 2))
    for j, i in np.ndindex(count, count):
        x, y = places[j, i]
        stamp = sum(blob((GAP, GAP), x + dx, y, *rest, beam) for dx, *rest in parts)
        sky[j * GAP : (j + 1) * GAP, i * GAP : (i + 1) * GAP] = stamp
        places[j, i] += i * GAP, j * GAP
    hdu = fits.PrimaryHDU((sky + noise(size, seed, beam)).astype("f4"), header(size, beam))
    image = run(hdu, aperture=APERTURE_PX)
    wcs = WCS(hdu.header)
    truth, centroid, summit = true_values(parts, beam)

    rows = table(image)
    found = np.column_stack(wcs.world_to_pixel_values(rows["RA"], rows["DEC"]))
    places = places.reshape(-1, 2)
    rows = rows[np.linalg.norm(found - places[:, None], axis=2).argmin(axis=1)]
    for suffix, offset in (("", centroid), ("_max", summit)):
        ra, dec = wcs.pixel_to_world_values(*(places + offset).T)
        truth |= {f"RA{suffix}": ra, f"DEC{suffix}": dec}
        rows[f"E_RA{suffix}"] /= np.cos(np.radians(dec))
    # A sum of pixels is true to the sky in those same pixels.
    beam_px = np.pi / np.log(16) * beam[0] * beam[1]
    boxes = image.findings.islands.pixels.boxes[rows["Isl_id"]]
    sums = [sky[y0 - 1 : y1 + 1, x0 - 1 : x1 + 1].sum() for x0, y0, x1, y1 in boxes]
    truth["Isl_Total_flux"] = np.array(sums) / beam_px
    y, x = np.indices((GAP, GAP))
    centre = places[-1] % GAP + centroid
    inside = np.hypot(x - centre[0], y - centre[1]) <= APERTURE_PX
    truth["Aperture_flux"] = stamp[inside].sum() / beam_px
    spreads = {
        f"E_{name}": spread(rows[name], value, rows[f"E_{name}"], "PA" in name)
        for name, value in truth.items()
    }

    hetu = table(image, "hetu")
    hetu = hetu[np.argsort(hetu["Hetu_id"])][rows["Hetu_id"] - 1]
    for name, value in (
        ("peak_flux", truth["Peak_flux"]),
        ("int_flux", truth["Total_flux"]),
        ("major", 3600 * truth["Maj"]),
        ("minor", 3600 * truth["Min"]),
        ("pa", truth["PA"]),
    ):
        spreads[f"err_{name}"] = spread(hetu[name], value, hetu[f"err_{name}"], name == "pa")
    return spreads


def cube_pull_spreads(parts, seed, beam, count):
    """Return the spread of the pulls of the source list's spectral and polarisation columns."""
    stamp = sum(blob((GAP, GAP), GAP / 2 + dx, GAP / 2, *rest, beam) for dx, *rest in parts)
    sky = np.tile(stamp, (count, count))
    hertz = 1.0e9 + 1e8 * np.arange(4)
    spectrum = hertz**SPECTRAL_INDEX / np.mean(hertz**SPECTRAL_INDEX)
    seeds = iter(range(100 * seed, 100 * seed + 16))
    planes = [
        [share * level * sky + noise(sky.shape, next(seeds), beam) for level in spectrum]
        for share in STOKES_SHARES.values()
    ]
    image = run(cube(planes, beam=beam), spectralindex_do=True, polarisation_do=True, pi_fit=False)
    rows = table(image, incl_chan=True)
    flux = sum(part[1] for part in parts)
    rows = rows[rows["Total_flux"] > flux / 2]
    _, q, u, v = STOKES_SHARES.values()
    truth = {f"Total_{name}": STOKES_SHARES[name] * flux for name in "QUV"}
    truth["Spec_Indx"] = SPECTRAL_INDEX
    truth["Total_flux_ch1"] = spectrum[0] * flux
    truth["Linear_Pol_Ang"] = np.degrees(np.arctan2(u, q)) / 2
    spreads = {
        f"E_{name}": spread(rows[name], value, rows[f"E_{name}"]) for name, value in truth.items()
    }
    fractions = {
        "Linear_Pol_frac": np.hypot(q, u),
        "Circ_Pol_Frac": abs(v),
        "Total_Pol_Frac": np.linalg.norm([q, u, v]),
    }
    for name, value in fractions.items():
        spreads[f"Ehigh_{name}"] = spread(rows[name], value, rows[f"Ehigh_{name}"])
    return spreads
