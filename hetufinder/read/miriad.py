"""MIRIAD image folders.

``header`` is a run of items, each a 16-byte entry (name, then length in the last byte) and a typed
value padded to 16 bytes. ``image`` holds big-endian floats and ``mask`` 31 flags to an integer,
both after four bytes that give their type.
"""

from __future__ import annotations

import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from hetufinder.core.errors import MAX_PARSET_BYTES, InputError, check_size
from hetufinder.read.raw import RawImage

_TEXT = 1
_FORMATS = {2: ">4xi", 3: ">4xh", 4: ">4xf", 5: ">8xd", 8: ">8xq"}
_MAX_AXES = 7
_COPIED = {"bunit": "BUNIT", "object": "OBJECT", "telescop": "TELESCOP", "epoch": "EQUINOX"}
_SCALED = {
    "bmaj": ("BMAJ", math.degrees(1)),
    "bmin": ("BMIN", math.degrees(1)),
    "bpa": ("BPA", 1),
    "restfreq": ("RESTFRQ", 1e9),
    "lonpole": ("LONPOLE", 1),
    "latpole": ("LATPOLE", 1),
    "pv1": ("PV2_1", 1),
    "pv2": ("PV2_2", 1),
    "llrot": ("CROTA2", math.degrees(1)),
}


def _items(raw: bytes) -> dict[str, Any]:
    """Return the values in a ``header`` file, by name."""
    items: dict[str, Any] = {}
    at = 0
    while at + 16 <= len(raw):
        name = raw[at : at + 15].partition(b"\0")[0].decode("latin-1")
        size = raw[at + 15]
        value = raw[at + 16 : at + 16 + size]
        if len(value) < size:
            raise ValueError("its header is truncated")
        kind = int.from_bytes(value[:4])
        if name == "mask":  # a small mask is an item; a large one has its own file
            items[name] = value
        elif kind == _TEXT:
            items[name] = re.sub(r"[^ -~]", " ", value[4:].decode("latin-1")).strip()
        elif kind in _FORMATS and size == struct.calcsize(_FORMATS[kind]):
            items[name] = struct.unpack(_FORMATS[kind], value)[0]
        at += 16 + math.ceil(size / 16) * 16
    return items


def _axis_scale(kind: str) -> float:
    """Return the factor from MIRIAD's radians, GHz or km/s to the unit of a FITS axis."""
    if kind.startswith(("RA", "DEC", "GLON", "GLAT", "ELON", "ELAT")):
        return math.degrees(1)
    return {"FREQ": 1e9, "VELO": 1e3, "FELO": 1e3, "VRAD": 1e3, "VOPT": 1e3}.get(kind[:4], 1.0)


def _header(items: dict[str, Any], dimensions: int) -> fits.Header:
    header = fits.Header({key: items[name] for name, key in _COPIED.items() if name in items})
    header.update(
        {key: float(items[n]) * scale for n, (key, scale) in _SCALED.items() if n in items}
    )
    for axis in range(1, dimensions + 1):
        kind = str(items.get(f"ctype{axis}", "")).upper()
        header[f"CTYPE{axis}"] = kind
        for name, scale in (
            ("crpix", 1),
            ("crval", _axis_scale(kind)),
            ("cdelt", _axis_scale(kind)),
        ):
            if f"{name}{axis}" in items:
                header[f"{name}{axis}"] = float(items[f"{name}{axis}"]) * scale
    return header


def read_miriad(path: Path) -> RawImage:
    try:
        with (path / "header").open("rb") as file:
            items = _items(file.read(MAX_PARSET_BYTES))
        dimensions = min(int(items["naxis"]), _MAX_AXES)
        lengths = [int(items[f"naxis{axis + 1}"]) for axis in range(dimensions)]
        check_size(lengths, str(path))
        if (path / "image").stat().st_size < 4 + 4 * math.prod(lengths):
            raise ValueError("its pixels are truncated")
        data: np.ndarray = np.memmap(path / "image", ">f4", "r", 4, tuple(lengths[::-1]))
        mask = (path / "mask").read_bytes() if (path / "mask").exists() else items.get("mask")
        if mask:
            words = np.frombuffer(mask, ">u4", offset=4).astype("<u4")
            bits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(-1, 32)[:, :31]
            data = np.where(bits.ravel()[: data.size].reshape(data.shape), data, np.nan)
        return RawImage(data, _header(items, dimensions))
    except (KeyError, ValueError, OverflowError, FileNotFoundError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a readable MIRIAD image: {cause}. Copy it again."
        ) from None
