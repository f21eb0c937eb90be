"""Smooth sources that are many beams wide, with their true flux."""

import numpy as np
from astropy.io import fits
from scipy.ndimage import gaussian_filter

from skies import RMS, header, noise

BEAM = (4.0, 4.0, 0.0)
BEAM_AREA_PX = np.pi / np.log(16) * 16
# Brightness against the radius, which is 1 at half of the peak.
PROFILES = {
    "Gaussian": lambda radius: 0.5 ** (radius**2),
    "exponential": lambda radius: 0.5**radius,
    "flat-topped": lambda radius: 1.0 * (radius < 1),
}


def image_of(pixels, beam=BEAM):
    return fits.PrimaryHDU(pixels.astype("f4"), header(pixels.shape, beam))


def wide_source(profile, beams, peak_sigma, seed):
    """Return an image of one source whose mean FWHM is ``beams``, and its flux in Jy."""
    rng = np.random.default_rng([seed, beams])
    fwhm_px = beams * BEAM[0]
    side = max(256, int(fwhm_px * (8 if profile == "exponential" else 4)))
    y, x = np.indices((side, side)) - side / 2 + rng.uniform(-0.2, 0.2, (2, 1, 1)) * fwhm_px
    turned = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi))
    stretch = np.sqrt(rng.uniform(1, 1.6))
    radius = 2 * np.hypot(turned.real / stretch, turned.imag * stretch) / fwhm_px
    sky = gaussian_filter(PROFILES[profile](radius), BEAM[0] / 2.3548)
    sky *= peak_sigma * RMS / sky.max()
    return image_of(sky + noise(sky.shape, seed, BEAM)), sky.sum() / BEAM_AREA_PX


def clumpy_island(side, seed):
    """Return an image with one square island of bright clumps, and its flux in Jy."""
    clumps = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 5)
    sky = np.pad(30 * RMS * np.exp(0.5 * clumps / clumps.std()), side // 4)
    sky = gaussian_filter(sky, BEAM[0] / 2.3548)
    return image_of(sky + noise(sky.shape, seed, BEAM)), sky.sum() / BEAM_AREA_PX
