"""The image that tells how the primary beam weakens the input: the beam, or a corrected twin."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from hetufinder.core.errors import InputError
from hetufinder.core.planes import scratch_of
from hetufinder.read.companion import read_companion
from hetufinder.read.header import header_unit
from hetufinder.read.planes import PlaneReader
from hetufinder.read.readers import read_raw
from hetufinder.read.settings import ReadSettings
from hetufinder.sky.cube import Cube
from hetufinder.sky.image import RadioImage

_SAME_FREQUENCY = 1e-3


def read_beam_cube(
    path: Path, image: RadioImage, settings: ReadSettings, role: str, *, is_twin: bool
) -> tuple[Cube, tuple[Path, ...]]:
    """Return the planes of a file on the grid of ``image``, and the files that hold them.

    A twin is in Jy/beam and has the image's channels. A beam has those channels, or just one.
    """
    read_companion(path, image, role, convert=False)  # refuses another grid
    raw = read_raw(path)
    if "CTYPE1" not in raw.header:
        raw = replace(raw, data=raw.data.squeeze(), is_picture=True)
    own = ReadSettings(beam=image.geometry.beam)  # type: ignore[arg-type]
    reader = PlaneReader(raw, own, scratch_of(image.pixels))
    channels = image.cube.channels
    if reader.channels != channels and (is_twin or reader.channels > 1):
        raise InputError(
            f"{role} {path} has {reader.channels} channels, but the image has {channels}. "
            "Give one for each channel."
        )
    pair = reader.frequencies_hz, image.cube.frequencies_hz
    is_comparable = reader.channels > 1 and pair[0] is not None and not settings.frequency_sp
    if is_comparable and not np.allclose(*pair, rtol=_SAME_FREQUENCY):  # type: ignore[arg-type]
        raise InputError(
            f"The channels of {role} {path} are at other frequencies than the image's."
        )
    if is_twin:
        own = replace(settings, blank_limit=None)
        if not reader.bunit:
            own = replace(own, bunit=settings.bunit or header_unit(image.origin.header))
    is_whole = reader.full_size == image.origin.full_size
    reader = replace(
        reader, settings=replace(own, trim_box=settings.trim_box if is_whole else None)
    )
    read_plane = reader.read_plane if is_twin else reader.raw_plane
    files = tuple(file.path for file in raw.channel_files) or (path,)
    return Cube(read_plane, image.cube.beams[: reader.channels], {}), files
