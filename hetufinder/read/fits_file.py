"""FITS files: plain, gzipped or tile-compressed, with the image in any HDU."""

from __future__ import annotations

import warnings
import zlib
from dataclasses import replace
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.io import fits

from hetufinder.core.errors import InputError, check_size
from hetufinder.read.beams import beam_or_none
from hetufinder.read.header import tidied
from hetufinder.read.raw import RawImage
from hetufinder.sky.beam import Beam

_SCALING = ("BSCALE", "BZERO", "BLANK")


def _table_beams(hdus: fits.HDUList) -> tuple[Beam | None, ...]:
    """CASA's table of one beam a plane; those of the first polarisation, by channel."""
    if "BEAMS" not in hdus:
        return ()
    table = hdus["BEAMS"]
    rows = table.data
    if {"POL", "CHAN"} <= set(table.columns.names):
        rows = rows[rows["POL"] == rows["POL"].min()]
        rows = rows[np.argsort(rows["CHAN"])]
    columns = [
        u.Unit((table.columns[name].unit or usual).lower()).to(u.deg, rows[name].astype(float))
        for name, usual in (("BMAJ", "arcsec"), ("BMIN", "arcsec"), ("BPA", "deg"))
    ]
    return tuple(beam_or_none(*row) for row in zip(*columns, strict=True))


def from_hdus(hdus: fits.HDUList, name: str) -> RawImage:
    """The first image. An extension inherits the cards that only the primary header has."""
    hdu = next((hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2), None)
    if hdu is None:
        raise InputError(f"{name} is a FITS file that holds no image. Give an image, not a table.")
    check_size(hdu.shape[::-1], name)
    data, header = hdu.data, tidied(hdu.header)  # in this order: reading may drop scaling cards
    if hdu is not hdus[0]:
        header.extend(
            (c for c in tidied(hdus[0].header).cards if c.keyword not in _SCALING), unique=True
        )
    return RawImage(
        data, header, _table_beams(hdus) if header.get("CASAMBM", "BMAJ" not in header) else ()
    )


def read_fits(path: Path) -> RawImage:
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        try:
            with fits.open(path, do_not_scale_image_data=True, uint=False) as hdus:
                return replace(from_hdus(hdus, str(path)), is_unchanged=True)
        except InputError as error:
            if not any("truncated" in str(warning.message) for warning in complaints):
                raise
            failure: Exception = error
        except (
            OSError,
            EOFError,
            ValueError,
            TypeError,
            KeyError,
            zlib.error,
            fits.VerifyError,
        ) as error:
            failure = error
    if isinstance(failure, PermissionError):
        raise InputError(f"No permission to read {path}. Change its permissions, or copy it.")
    raise InputError(
        f"{path} is not a readable FITS file: it is truncated, damaged or of another kind "
        f"({str(failure).split('. ')[0]}). Copy or download it again."
    )
