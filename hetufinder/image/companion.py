"""Other images that go with the input: supplied maps, a detection image, a mask."""

from __future__ import annotations

import warnings
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.errors import InputError
from hetufinder.image.cube import Cube
from hetufinder.image.geometry import Geometry
from hetufinder.image.header import header_text
from hetufinder.image.readers import read_stored
from hetufinder.options import InputOptions

_MISREGISTERED_PX = 0.5


def _shows_other_sky(geometry: Geometry, other: Geometry) -> bool:
    if geometry.wcs is None or other.wcs is None:
        return False
    y, x = np.outer(geometry.size, [0.5, 0.3, 0.7])
    there = geometry.wcs.world_to_pixel(other.wcs.pixel_to_world(x, y))
    return bool(np.any(np.hypot(there[0] - x, there[1] - y) > _MISREGISTERED_PX))


def read_companion(
    path: Path, main: Cube, geometry: Geometry, role: str, *, convert: bool = True
) -> Floats:
    """A plane on the trimmed grid of ``main``, in Jy/beam; a cube's channels are averaged.

    The file may be as large as the input or as the trimmed image. It takes the unit and the
    coordinates of the input unless it has its own. ``role`` names it in messages.
    Without ``convert`` the values stay as they are stored.
    """
    stored = read_stored(path.expanduser())
    if "CTYPE1" not in stored.header and not stored.is_picture:
        stored = replace(
            stored, data=stored.data.squeeze(), is_picture=stored.data.squeeze().ndim == 2
        )
    bunit = header_text(stored.header, "BUNIT") or main.bunit
    options = InputOptions(beam=astuple(geometry.beam), bunit=bunit)
    cube = Cube(stored, options)
    if cube.full_size == main.full_size:
        cube = Cube(stored, replace(options, trim_box=main.options.trim_box))
    elif cube.full_size != geometry.size:
        raise InputError(
            f"{role} {path} is {cube.full_size[1]} x {cube.full_size[0]} pixels, but the image is "
            f"{main.full_size[1]} x {main.full_size[0]}. Put both on one grid."
        )
    if not stored.is_picture and _shows_other_sky(geometry, cube.geometry(geometry.beam)):
        raise InputError(f"{role} {path} shows other sky than the image. Put both on one grid.")
    planes = [cube.raw_plane(channel) for channel in range(cube.channels)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # blank in all
        plane = planes[0] if len(planes) == 1 else np.nanmean(planes, axis=0)
    if not convert:
        return plane
    frequency = None if main.frequencies_hz is None else float(main.frequencies_hz.mean())
    Cube(main.stored, replace(main.options, bunit=bunit)).to_jy_per_beam(
        plane, geometry.beam, frequency
    )
    return plane
