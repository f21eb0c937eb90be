"""Choosing the reader for a path, or for an image that is already in memory."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.units import Quantity

from hetufinder.core.arrays import Array
from hetufinder.core.errors import InputError, check_size
from hetufinder.read.casa import read_casa
from hetufinder.read.fits_file import drop_applied_scaling, from_hdus, read_fits
from hetufinder.read.header import tidied
from hetufinder.read.miriad import read_miriad
from hetufinder.read.picture import read_picture
from hetufinder.read.raw import RawImage
from hetufinder.read.series import read_series, series_files
from hetufinder.sky.image import as_float32


def read_raw(path: Path) -> RawImage:
    try:
        if (path / "table.dat").exists():
            return read_casa(path)
        if (path / "header").exists():
            return read_miriad(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder, but not a CASA or MIRIAD image. Name an image.")
        if not path.is_file():
            series = series_files(path)
            if series:
                return read_series(series, read_raw)
            raise InputError(f"The file {path} does not exist. Check the name and the folder.")
        return read_picture(path) if path.suffix.lower() == ".png" else read_fits(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _unpack_nddata(image: Any) -> tuple[Array, fits.Header]:
    """Return the pixels of an ``NDData``, blank where masked, and a header of its unit and WCS."""
    header = image.meta
    if not isinstance(header, fits.Header):
        plain = (str, int, float, np.number)
        cards = [(key.upper(), value) for key, value in header.items() if isinstance(value, plain)]
        header = fits.Header([card for card in cards if len(card[0]) <= 8])
    header = tidied(header)
    if image.wcs is not None:
        if not hasattr(image.wcs, "to_header"):
            raise InputError("The WCS of an NDData must be a FITS WCS, an astropy.wcs.WCS.")
        for key in [key for key in header if re.fullmatch(r"(CD|PC|PV)\d_\d+|CROTA\d", key)]:
            header.remove(key)
        header.update(image.wcs.to_header(relax=image.wcs.has_distortion))
    if image.unit is not None:
        header["BUNIT"] = str(image.unit)
    return as_float32(np.ma.array(image.data, mask=image.mask)), header


def from_memory(image: Any) -> RawImage:
    """Return the image in an HDU, an HDUList, an ``NDData`` or a pair ``(array, header)``."""
    if hasattr(image, "meta") and hasattr(image, "uncertainty"):
        image = _unpack_nddata(image)
    if isinstance(image, fits.HDUList):
        return from_hdus(image, "The HDUList")
    if isinstance(image, tuple) and len(image) == 2:
        data, header = image
    else:
        data = getattr(image, "data", None)
        header = getattr(image, "header", None)
    if (
        not isinstance(data, np.ndarray)
        or data.dtype.kind not in "fiu"
        or not isinstance(header, fits.Header)
    ):
        raise InputError(
            "The input must be a file name, a dict of options, an astropy image HDU or NDData, "
            f"or (array, astropy header), not {type(image).__name__}. "
            "For an array without a header, give find_sources a RadioImage."
        )
    check_size(data.shape[::-1], "The array")
    header = tidied(header)
    if isinstance(data, Quantity):
        header["BUNIT"] = str(data.unit)
    drop_applied_scaling(data, header)
    return RawImage(as_float32(data) if hasattr(data, "mask") else np.asarray(data), header)
