"""Choosing the reader for a path, or for an image that is already in memory."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.units import Quantity

from hetufinder.errors import InputError
from hetufinder.image.casa import read_casa
from hetufinder.image.fits_file import from_hdus, read_fits
from hetufinder.image.header import tidied
from hetufinder.image.miriad import read_miriad
from hetufinder.image.picture import read_picture
from hetufinder.image.stored import Stored, check_size


def read_stored(path: Path) -> Stored:
    try:
        if (path / "table.dat").exists():
            return read_casa(path)
        if (path / "header").exists():
            return read_miriad(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder, but not a CASA or MIRIAD image. Name an image.")
        if not path.is_file():
            raise InputError(f"The file {path} does not exist. Check the name and the folder.")
        return read_picture(path) if path.suffix.lower() == ".png" else read_fits(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def from_memory(image: Any) -> Stored:
    """From an astropy HDU or HDUList, or from the pair ``(array, header)``."""
    if isinstance(image, fits.HDUList):
        return from_hdus(image, "The HDUList")
    data, header = (
        image
        if isinstance(image, tuple) and len(image) == 2
        else (getattr(image, "data", None), getattr(image, "header", None))
    )
    if (
        not isinstance(data, np.ndarray)
        or data.dtype.kind not in "fiu"
        or not isinstance(header, fits.Header)
    ):
        raise InputError(
            "The input must be a file name, a dict of options, an astropy image HDU, "
            f"or (array, astropy header), not {type(image).__name__}."
        )
    check_size(data.shape[::-1], "The array")
    header = tidied(header)
    if isinstance(data, Quantity):
        data, header["BUNIT"] = data.value, str(data.unit)
    if data.dtype.kind in "fu":  # astropy has scaled these, but may have left the cards
        for key in ("BSCALE", "BZERO", "BLANK"):
            header.remove(key, ignore_missing=True)
    return Stored(
        np.ma.filled(data.astype(np.float32), np.nan) if np.ma.isMaskedArray(data) else data, header
    )
