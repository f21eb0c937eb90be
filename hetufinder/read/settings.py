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
INPUTS = ((), patterns, "The images: patterns such as 'data/*.fits', names, or list files (.txt).")
MISSING_BEAM = (
    None,
    _beam,
    "(major, minor, angle) for FITS images without a beam.",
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
        "Restoring beam (major FWHM, minor FWHM, angle) in place of the header's; "
        "for a PNG the axes are in pixels.",
        "deg",
    )
    beam_frame: str | None = option(
        None,
        choice("pixels", "sky"),
        "Where the beam is the same over the image: 'pixels' (default for SIN and NCP) or 'sky'.",
    )
    bunit: str | None = option(None, text, "Unit of the pixels, in place of the header's BUNIT.")
    frequency: float | None = option(None, POSITIVE, "Frequency, in place of the header's.", "Hz")
    trim_box: tuple[int, int, int, int] | None = option(
        None,
        fixed(*[integer()] * 4),
        "Use only (xmin, xmax, ymin, ymax), maxima excluded; pixel results count from its corner.",
        "px",
    )
    blank_limit: float | None = option(
        None, number(0), "Blank a pixel if 5 of its 3x3 are nearer zero than this.", "Jy/beam"
    )
    check_outsideuniv: bool = option(
        False, boolean, "Pixels that lie off the sky are blanked, whatever this is."
    )
    collapse_mode: str = option(
        "average",
        choice("average", "single", "file"),
        "How a cube becomes one plane: 'average', 'single' or 'file'.",
    )
    collapse_av: tuple[int, ...] = option(
        (), many(integer(0)), "Channels to average, from 0; all if empty."
    )
    collapse_wt: str = option(
        "unity", choice("unity", "rms"), "Weights of the average: 'unity', or 'rms' for 1/rms^2."
    )
    collapse_ch0: int = option(0, integer(0), "The channel for collapse_mode='single', from 0.")
    collapse_file: str | None = option(
        None, text, "The image for collapse_mode='file'.", input_file="here"
    )
    frequency_sp: tuple[float, ...] | None = option(
        None, many(POSITIVE), "Frequency of each channel, in place of the header's.", "Hz"
    )
    beam_spectrum: tuple[Ellipse, ...] | None = option(
        None, rows(*_ELLIPSE), "Beam of each channel, in place of the header's.", "deg"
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
    """Other images that go with it"""

    rmsmean_map_filename: tuple[str, ...] = option(
        (),
        many(text),
        "[mean, rms] images to use, relative to the input's folder.",
        input_file="beside",
    )
    detection_image: str = option(
        "",
        text,
        "Find islands in this image of the same shape; measure in the main one.",
        input_file="either",
    )
    rmsmean_map_filename_det: tuple[str, ...] = option(
        (), many(text), "[mean, rms] images for the detection image.", input_file="beside"
    )

    def check(self) -> None:
        for name in ("rmsmean_map_filename", "rmsmean_map_filename_det"):
            if len(getattr(self, name)) not in (0, 2):
                raise InputError(f"{name} must name two images: [mean, rms].")
