"""Other images that go with the input: supplied maps, a detection image, a mask."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.core.planes import scratch_of
from hetufinder.read.header import header_unit
from hetufinder.read.planes import PlaneReader
from hetufinder.read.readers import read_raw
from hetufinder.read.settings import ReadSettings
from hetufinder.sky.cube import WeightedMean
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage
from hetufinder.sky.units import jy_per_beam

_MISREGISTERED_PX = 0.5


def _shows_other_sky(geometry: Geometry, other: Geometry) -> bool:
    if geometry.wcs is None or other.wcs is None:
        return False
    y, x = np.outer(geometry.size, [0.5, 0.3, 0.7])
    there = geometry.wcs.world_to_pixel(other.wcs.pixel_to_world(x, y))
    return bool(np.any(np.hypot(there[0] - x, there[1] - y) > _MISREGISTERED_PX))


def read_companion(path: Path, image: RadioImage, role: str, *, convert: bool = True) -> Floats:
    """Return a plane on the grid of ``image``, in Jy/beam. A cube's channels are averaged.

    The file may be as large as the input or as the trimmed image. It takes the unit and the
    coordinates of the input unless it has its own. ``role`` names it in messages.
    Without ``convert`` the values stay as they are stored.
    """
    raw = read_raw(path.expanduser())
    if "CTYPE1" not in raw.header and not raw.is_picture:
        raw = replace(raw, data=raw.data.squeeze(), is_picture=raw.data.squeeze().ndim == 2)
    geometry = image.geometry
    settings = ReadSettings(beam=geometry.beam)  # type: ignore[arg-type]
    reader = PlaneReader(raw, settings, scratch_of(image.pixels))
    if reader.full_size == image.origin.full_size:
        rows, columns = image.origin.window
        trim_box = columns.start, columns.stop, rows.start, rows.stop
        reader = replace(reader, settings=replace(settings, trim_box=trim_box))
    elif reader.full_size != geometry.size:
        raise InputError(
            f"{role} {path} is {reader.full_size[1]} x {reader.full_size[0]} pixels, but the image "
            f"is {image.origin.full_size[1]} x {image.origin.full_size[0]}. Put both on one grid."
        )
    if not raw.is_picture and _shows_other_sky(geometry, reader.geometry(geometry.beam)):
        raise InputError(f"{role} {path} shows other sky than the image. Put both on one grid.")
    plane = reader.raw_plane(0)
    if reader.channels > 1:
        mean = WeightedMean()
        for channel in range(reader.channels):
            mean.add(reader.raw_plane(channel), 1.0)
        plane = mean.result()
    if convert and not image.is_picture:
        bunit = header_unit(raw.header) or header_unit(image.origin.header)
        plane *= jy_per_beam(bunit, geometry.beam, geometry.beam_area_px, image.frequency_hz)
    return plane
