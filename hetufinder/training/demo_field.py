"""A simulated survey image with every class of source in it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from astropy.io import fits

from hetufinder.core.arrays import Floats
from hetufinder.read.fits_file import read_fits
from hetufinder.sky.gaussians import ellipse_of, shape_of
from hetufinder.training.artefacts import correlated_noise
from hetufinder.training.showcase import populate
from hetufinder.training.stamps import observe

_PIXEL_ARCSEC = 1.8
_BEAM_PX = shape_of(3.4, 3.0, 20.0)
_RMS_JY = 1.5e-4
_OBJECT = "simulated by hetufinder demo"


def is_demo_field(path: Path) -> bool:
    """Return whether the demo wrote this FITS file, and so may replace it."""
    return read_fits(path).header.get("OBJECT") == _OBJECT


def as_hdu(snr: Floats, beam_px: Floats, pixel_arcsec: float) -> fits.PrimaryHDU:
    """Return a square sky in units of its noise as a 1.4 GHz image in Jy/beam."""
    pixel_deg = pixel_arcsec / 3600
    middle = len(snr) // 2 + 1.0
    major_px, minor_px, angle_deg = map(float, np.round(ellipse_of(beam_px), 9))
    header = fits.Header(
        {"BUNIT": "Jy/beam", "RADESYS": "FK5", "EQUINOX": 2000.0, "RESTFRQ": 1.4e9}
    )
    header.update(BMAJ=major_px * pixel_deg, BMIN=minor_px * pixel_deg, BPA=angle_deg)
    header.update(CTYPE1="RA---SIN", CRVAL1=150.0, CRPIX1=middle, CDELT1=-pixel_deg)
    header.update(CTYPE2="DEC--SIN", CRVAL2=30.0, CRPIX2=middle, CDELT2=pixel_deg)
    return fits.PrimaryHDU((_RMS_JY * snr).astype(np.float32), header)


def demo_field(size: int, seed: int) -> fits.PrimaryHDU:
    """Return the demo's image, ``size`` pixels on a side."""
    rng = np.random.default_rng(seed)
    sources = populate(rng, size, _BEAM_PX, compact=size**2 // 4000, extended=size**2 // 14000)
    hdu = as_hdu(observe(sources, correlated_noise(rng, size, _BEAM_PX)), _BEAM_PX, _PIXEL_ARCSEC)
    hdu.header["OBJECT"] = _OBJECT
    return hdu
