"""A cube that is stored as one file for each channel, as WSClean's ``field-0000-image.fits``."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hetufinder.core.errors import InputError
from hetufinder.read.beams import beam_in_cards, beam_in_history
from hetufinder.read.planes import PlaneReader
from hetufinder.read.raw import ChannelFile, RawImage
from hetufinder.read.settings import ReadSettings

_SAME_PLACE_PX = 0.01


def series_files(pattern: Path) -> list[Path]:
    """Return the files that a name with ``?`` or ``*`` stands for, without WSClean's MFS image."""
    if not glob.has_magic(pattern.name):
        return []
    return sorted(path for path in pattern.parent.glob(pattern.name) if "-MFS-" not in path.name)


def names_image(path: Path) -> bool:
    """Return whether there is a file, a folder or a series of files by this name."""
    return os.path.exists(path) or bool(series_files(path))  # noqa: PTH110 - long names are False


def _layout(reader: PlaneReader) -> dict[str, object]:
    """Return what the files of a series must share."""
    return {"size": reader.full_size, "Stokes planes": reader.stokes, "unit": reader.bunit.lower()}


def _check_channel(path: Path, reader: PlaneReader, first: PlaneReader) -> None:
    advice = "A pattern must match the channel images of one field, and no other file."
    if reader.channels > 1 or reader.axes.wcs is None or first.axes.wcs is None:
        raise InputError(f"{path} is not the image of one channel. {advice}")
    for name, expected in _layout(first).items():
        if _layout(reader)[name] != expected:
            raise InputError(f"{path} differs from the first channel in its {name}. {advice}")
    y, x = np.outer(first.full_size, [0.5, 0.3, 0.7])
    there = first.axes.wcs.world_to_pixel(reader.axes.wcs.pixel_to_world(x, y))
    if np.any(np.hypot(there[0] - x, there[1] - y) > _SAME_PLACE_PX):
        raise InputError(f"{path} is not on the grid of the first channel. {advice}")


def read_series(paths: list[Path], read: Callable[[Path], RawImage]) -> RawImage:
    """Return the files as one cube, in order of frequency. Each is opened again for its pixels."""
    first = PlaneReader(read(paths[0]), ReadSettings())
    files = []
    for path in paths:
        reader = PlaneReader(read(path), ReadSettings())
        _check_channel(path, reader, first)
        raw = reader.raw
        beams = (*raw.channel_beams, beam_in_cards(raw.header) or beam_in_history(raw.header))
        hertz = None if reader.frequencies_hz is None else float(reader.frequencies_hz[0])
        files.append(
            ChannelFile(path, partial(read, path), beams[0], hertz, reader.channel_width_hz)
        )

    known = {file.frequency_hz: file for file in files if file.frequency_hz}
    if len(known) == len(files):
        files = [known[hertz] for hertz in sorted(known)]
    elif known:
        odd = next(file for file in files if known.get(file.frequency_hz or 0) is not file)
        raise InputError(
            f"{odd.path} has no frequency of its own. A pattern must match one image for each "
            "channel, as 'field-????-image.fits' does."
        )
    beams = tuple(file.beam for file in files)
    return RawImage(first.raw.data, first.raw.header, beams, channel_files=tuple(files))
