"""FITS files: plain, gzipped or tile-compressed, with the image in any HDU."""

from __future__ import annotations

import zlib
from dataclasses import replace
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.io import fits

from hetufinder.core.arrays import Array
from hetufinder.core.errors import InputError, check_size
from hetufinder.read.beams import beam_or_none
from hetufinder.read.gzipped import is_gzipped, unpack_fits
from hetufinder.read.header import tidied
from hetufinder.read.quiet import caught_warnings
from hetufinder.read.raw import RawImage
from hetufinder.sky.beam import Beam

_SCALING = ("BSCALE", "BZERO", "BLANK")
_SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    KeyError,
    zlib.error,
    fits.VerifyError,
)


def _table_beams(hdus: fits.HDUList) -> tuple[Beam | None, ...]:
    """Return each channel's beam from CASA's table, for the first polarisation."""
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


def drop_applied_scaling(data: Array, header: fits.Header) -> None:
    """Remove the scaling cards that astropy leaves in ``header`` after it has applied them.

    Unsigned integers, and other types that FITS cannot store, have been scaled already.
    """
    is_stored_type = data.dtype.kind == "i" if data.itemsize > 1 else data.dtype.kind == "u"
    if not is_stored_type:
        if "BLANK" in header and data.dtype.kind != "f":
            header["BLANK"] = header["BLANK"] + header.get("BZERO", 0)
        for key in ("BSCALE", "BZERO"):
            header.remove(key, ignore_missing=True)


def from_hdus(hdus: fits.HDUList, name: str) -> RawImage:
    """Return the first image. An extension inherits the cards that only the primary header has."""
    hdu = next((hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2), None)
    if hdu is None:
        raise InputError(f"{name} is a FITS file that holds no image. Give an image, not a table.")
    check_size(hdu.shape[::-1], name)
    data = hdu.data  # before the header, since reading the data may drop its scaling cards
    header = tidied(hdu.header)
    if data.dtype.kind != "f":
        drop_applied_scaling(data, header)
    if hdu is not hdus[0]:
        inherited = [card for card in tidied(hdus[0].header).cards if card.keyword not in _SCALING]
        header.extend(inherited, unique=True)
    has_beam_table = header.get("CASAMBM", "BMAJ" not in header)
    return RawImage(data, header, _table_beams(hdus) if has_beam_table else ())


def _open_and_read(path: Path) -> RawImage:
    source = unpack_fits(path) if is_gzipped(path) else path
    with caught_warnings() as complaints:
        try:
            with fits.open(source, do_not_scale_image_data=True, uint=False) as hdus:
                return replace(from_hdus(hdus, str(path)), is_unchanged=True)
        except InputError as error:
            if any("truncated" in str(warning.message) for warning in complaints):
                raise EOFError(error) from None
            raise


def read_fits(path: Path) -> RawImage:
    try:
        return _open_and_read(path)
    except InputError:
        raise
    except PermissionError:
        raise InputError(
            f"No permission to read {path}. Change its permissions, or copy it."
        ) from None
    except _SIGNS_OF_DAMAGE as error:
        cause = str(error).split(". ")[0]
        raise InputError(
            f"{path} is not a readable FITS file: it is truncated, damaged or of another kind "
            f"({cause}). Copy or download it again."
        ) from None
