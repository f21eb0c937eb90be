"""A simulated survey image with every class of source in it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from astropy.io import fits

from hetufinder.read.fits_file import read_fits
from hetufinder.sky.gaussians import shape_of
from hetufinder.training.artefacts import correlated_noise
from hetufinder.training.showcase import populate
from hetufinder.training.stamps import observe

_PIXEL_DEG = 1.8 / 3600
_BEAM_MAJOR_PX = 3.4
_BEAM_MINOR_PX = 3.0
_BEAM_PA_DEG = 20.0
_RMS_JY = 1.5e-4
_OBJECT = "simulated by hetufinder demo"


def is_demo_field(path: Path) -> bool:
    """Return whether the demo wrote this FITS file, and so may replace it."""
    return read_fits(path).header.get("OBJECT") == _OBJECT


def demo_field(size: int, seed: int) -> fits.PrimaryHDU:
    """Return a simulated 1.4 GHz image in Jy/beam, ``size`` pixels on a side."""
    rng = np.random.default_rng(seed)
    beam = shape_of(_BEAM_MAJOR_PX, _BEAM_MINOR_PX, _BEAM_PA_DEG)
    sources = populate(rng, size, beam, compact=size**2 // 4000, extended=size**2 // 14000)
    pixels = _RMS_JY * observe(sources, correlated_noise(rng, size, beam))
    header = fits.Header(
        {"BUNIT": "Jy/beam", "RADESYS": "FK5", "EQUINOX": 2000.0, "RESTFRQ": 1.4e9}
    )
    header.update(
        BMAJ=_BEAM_MAJOR_PX * _PIXEL_DEG, BMIN=_BEAM_MINOR_PX * _PIXEL_DEG, BPA=_BEAM_PA_DEG
    )
    header.update(CTYPE1="RA---SIN", CRVAL1=150.0, CRPIX1=size // 2 + 1.0, CDELT1=-_PIXEL_DEG)
    header.update(CTYPE2="DEC--SIN", CRVAL2=30.0, CRPIX2=size // 2 + 1.0, CDELT2=_PIXEL_DEG)
    header["OBJECT"] = _OBJECT
    return fits.PrimaryHDU(pixels.astype(np.float32), header)
