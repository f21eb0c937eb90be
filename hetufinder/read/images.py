"""From a file, or an image in memory, to the one plane that sources are found in."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import AllBlank, InputError
from hetufinder.core.fields import options_of, or_default, parse_all
from hetufinder.core.planes import Scratch
from hetufinder.read.companion import read_companion
from hetufinder.read.planes import PlaneReader
from hetufinder.read.raw import RawImage
from hetufinder.read.readers import from_memory, read_raw
from hetufinder.read.settings import ReadSettings
from hetufinder.sky.beam import mean_beam
from hetufinder.sky.blanks import blank_unmeasured
from hetufinder.sky.cube import Cube, WeightedMean, quick_rms
from hetufinder.sky.image import Origin, RadioImage


def read_image(
    source: Any = None, settings: ReadSettings | None = None, **options: Any
) -> RadioImage:
    """Read an image, and average a cube's channels into one plane.

    Parameters
    ----------
    source : path, HDU, HDUList, (array, header) or NDData
        A FITS or PNG file, a CASA or MIRIAD folder, or an image in memory with 2 to 4 axes. The
        unit, mask and WCS of an ``NDData`` count, and its ``meta`` is the header.
    settings : ReadSettings, optional
    **options
        Fields of `ReadSettings`, such as ``beam`` in degrees or ``trim_box`` in pixels. They
        override ``settings``.

    Returns
    -------
    RadioImage
        In Jy/beam. A plane may have up to 2**31 - 1 pixels.

    Examples
    --------
    >>> hf.read_image("field.fits", trim_box=(0, 100, 0, 120))
    <RadioImage field.fits: 100 x 120 pixels, beam 8.4 x 6.8 arcsec, 1400 MHz>
    """
    given = parse_all(options, options_of(ReadSettings))
    settings = replace(or_default(settings, ReadSettings), **given)
    if isinstance(source, str | os.PathLike):
        settings = replace(settings, filename=os.fspath(source))
    elif source is not None:
        return image_from_raw(from_memory(source), replace(settings, filename=""))
    return image_from_raw(read_raw(settings.path), settings)


def image_from_raw(
    raw: RawImage, settings: ReadSettings, scratch: Scratch | None = None
) -> RadioImage:
    """Return the plane that ``settings`` ask for. With ``scratch`` its pixels are kept there."""
    reader = PlaneReader(raw, settings, scratch)
    plane, weights = _collapse(reader)
    listed = {channel: reader.beam_of(channel) for channel in weights}
    beams = {channel: beam for channel, beam in listed.items() if beam}
    if not beams:
        raise AllBlank
    shares = np.array([weights[n] for n in beams])
    geometry = reader.geometry(mean_beam(list(beams.values()), shares))
    frequency_hz = settings.frequency
    if frequency_hz is None and reader.frequencies_hz is not None:
        frequency_hz = float(np.average(reader.frequencies_hz[list(beams)], weights=shares))
    cube = Cube(
        read_plane=reader.read_plane,
        beams=tuple(map(reader.beam_of, range(reader.channels))),
        weights=weights,
        stokes=reader.stokes,
        frequencies_hz=reader.frequencies_hz,
        channel_width_hz=reader.channel_width_hz,
        channel_widths_hz=tuple(file.width_hz for file in raw.channel_files),
        lists_beams=bool(reader.listed_beams),
    )
    path = settings.path if settings.filename else None
    collapse_file = Path(settings.collapse_file).expanduser() if settings.collapse_file else None
    header = raw.header.copy() if settings.bunit else raw.header
    if settings.bunit:
        header["BUNIT"] = settings.bunit
    origin = Origin(
        name=path.name if path else "image",
        full_size=reader.full_size,
        window=reader.window,
        full_wcs=reader.axes.wcs,
        header=header,
        path=path,
        notes=reader.unit_notes(*next(iter(beams.items()))),
        files=tuple(filter(None, [path, collapse_file, *(one.path for one in raw.channel_files)])),
    )
    about = geometry, frequency_hz, cube, origin
    image = RadioImage.from_plane(plane, *about, is_picture=raw.is_picture)
    if collapse_file is None or settings.collapse_mode != "file":
        return image
    plane = read_companion(collapse_file, image, "collapse_file")
    blank_unmeasured(plane, settings.blank_limit)
    return RadioImage.from_plane(plane, *about, is_picture=raw.is_picture)


def _chosen_channels(reader: PlaneReader) -> list[int]:
    settings = reader.settings
    if settings.collapse_mode == "single":
        name = "collapse_ch0"
        chosen = [settings.collapse_ch0]
    else:
        name = "collapse_av"
        chosen = list(settings.collapse_av or range(reader.channels))
    if max(chosen) >= reader.channels:
        raise InputError(
            f"{name} names channel {max(chosen)}, but the image has {reader.channels}, "
            "counted from 0."
        )
    return chosen


def _collapse(reader: PlaneReader) -> tuple[Floats, dict[int, float]]:
    """Return the mean of Stokes I over the chosen channels, and the weight of each."""
    chosen = _chosen_channels(reader)
    if len(chosen) == 1:
        return reader.read_plane(chosen[0]), {chosen[0]: 1.0}
    weights = {}
    mean = WeightedMean()
    for channel in chosen:
        plane = reader.read_plane(channel)
        if reader.settings.collapse_wt == "rms":
            rms = quick_rms(plane)
            weight = rms**-2 if rms > 0 else 0.0
        else:
            weight = 0.0 if np.isnan(np.fmax.reduce(plane, axis=None)) else 1.0
        if weight:
            weights[channel] = weight
            mean.add(plane, weight)
    if not weights:
        raise AllBlank
    return mean.result(), weights
