"""The options of reading an image, and the other images that go with it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError
from hetufinder.core.fields import (
    Checked,
    option,
)
from hetufinder.core.parsers import (
    POSITIVE,
    boolean,
    choice,
    fixed,
    integer,
    many,
    number,
    patterns,
    rows,
    text,
)

Ellipse = tuple[float, float, float]
_ELLIPSE = (POSITIVE, POSITIVE, number())


def _beam(value: Any) -> Ellipse:
    """Parse three numbers in degrees, or a beam of hetufinder or of radio_beam."""
    if hasattr(value, "major_deg"):
        value = value.major_deg, value.minor_deg, value.pa_deg
    return fixed(*_ELLIPSE)(value)


# Definitions that several tasks share.
INPUTS = (
    (),
    patterns,
    "The images, as names, patterns such as 'data/*.fits', or .txt files that list them.",
)
MISSING_BEAM = (
    None,
    _beam,
    "The beam (major, minor, angle) to use for FITS images whose header has none.",
    "deg",
)


@dataclass(frozen=True, repr=False)
class ReadSettings(Checked):
    """The image"""

    filename: str = option(
        "",
        text,
        "The image: a FITS or PNG file, a CASA or MIRIAD folder, or channel images such as "
        "'field-????-image.fits'.",
    )
    indir: str | None = option(None, text, "The folder that holds the image.")
    beam: Ellipse | None = option(
        None,
        _beam,
        "The restoring beam as (major FWHM, minor FWHM, position angle), in place of the "
        "header's. For a PNG, give the axes in pixels.",
        "deg",
    )
    beam_frame: str | None = option(
        None,
        choice("pixels", "sky"),
        "Whether the beam has the same shape everywhere in 'pixels' or on the 'sky'. None chooses "
        "by the projection: normally 'pixels' for SIN and NCP, and 'sky' for the others.",
    )
    bunit: str | None = option(
        None, text, "The unit of the pixels, in place of the header's BUNIT."
    )
    frequency: float | None = option(
        None, POSITIVE, "The observing frequency, in place of the header's.", "Hz"
    )
    trim_box: tuple[int, int, int, int] | None = option(
        None,
        fixed(*[integer()] * 4),
        "Use only the pixels in (xmin, xmax, ymin, ymax), with the maxima excluded. Pixel "
        "positions in the results then count from the corner of this box.",
        "px",
    )
    blank_limit: float | None = option(
        None,
        number(0),
        "Blank a pixel if at least 5 of the 3x3 pixels around it are closer to zero than this.",
        "Jy/beam",
    )
    check_outsideuniv: bool = option(
        False,
        boolean,
        "This option has no effect, because pixels that lie off the sky are always blanked.",
    )
    collapse_mode: str = option(
        "average",
        choice("average", "single", "file"),
        "How a cube is reduced to the one plane that is searched: 'average' its channels, take a "
        "'single' channel, or read the plane from a 'file'.",
    )
    collapse_av: tuple[int, ...] = option(
        (), many(integer(0)), "The channels to average, counted from 0. An empty list means all."
    )
    collapse_wt: str = option(
        "unity",
        choice("unity", "rms"),
        "The weights of the channels in the average: 'unity' for equal weights, or 'rms' for "
        "1/rms^2.",
    )
    collapse_ch0: int = option(
        0, integer(0), "The channel that collapse_mode='single' takes, counted from 0."
    )
    collapse_file: str | None = option(
        None, text, "The image that collapse_mode='file' reads.", input_file="here"
    )
    frequency_sp: tuple[float, ...] | None = option(
        None, many(POSITIVE), "The frequency of each channel, in place of the header's.", "Hz"
    )
    beam_spectrum: tuple[Ellipse, ...] | None = option(
        None, rows(*_ELLIPSE), "The beam of each channel, in place of the header's.", "deg"
    )

    def check(self) -> None:
        if self.collapse_mode == "file" and not self.collapse_file:
            raise InputError("collapse_mode='file' needs the name of an image in collapse_file.")

    @property
    def path(self) -> Path:
        if not self.filename:
            raise InputError("No image is named. Give filename=.")
        return Path(self.indir or "", self.filename).expanduser()


@dataclass(frozen=True, repr=False)
class CompanionSettings(Checked):
    """Supplied maps and the detection image"""

    rmsmean_map_filename: tuple[str, ...] = option(
        (),
        many(text),
        "Two images, [mean, rms], to use in place of the measured maps. Their paths are relative "
        "to the folder of the input image.",
        input_file="beside",
    )
    detection_image: str = option(
        "",
        text,
        "Find the islands in this image, and measure the sources in the main image. The two must "
        "have the same shape.",
        input_file="either",
    )
    rmsmean_map_filename_det: tuple[str, ...] = option(
        (),
        many(text),
        "Two images, [mean, rms], to use as the maps of detection_image.",
        input_file="beside",
    )

    def check(self) -> None:
        for name in ("rmsmean_map_filename", "rmsmean_map_filename_det"):
            if len(getattr(self, name)) not in (0, 2):
                raise InputError(f"{name} must name two images: [mean, rms].")
