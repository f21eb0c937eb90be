"""PNG pictures. They have no coordinates and no flux scale, and y is the row in the file."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from astropy.io import fits

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.read.raw import RawImage
from hetufinder.sky.blanks import is_clipped
from hetufinder.sky.colours import LOG_EXPONENT, cool_colours

_CLIP_SIGMA = 3.0
_RIM_SIGMA = 1.3  # median over 250 FIRST train sources that are published as FITS and as PNG


def _from_colours(rgb: Floats, path: Path) -> Floats:
    """Undo the paper's colour map and its log stretch."""
    levels = np.linspace(0, 1, 1024)
    colours = cool_colours(1024)
    level = np.interp(rgb.sum(axis=-1), colours.sum(axis=-1), levels)
    if np.abs(colours[np.rint(level * 1023).astype(int)] - rgb).mean() > 0.02:
        raise InputError(
            f"The colours of {path} are not DS9's 'cool' map, so its brightness cannot be "
            "recovered. Save it in grey, on a linear scale."
        )
    return (LOG_EXPONENT**level - 1) / LOG_EXPONENT


def _in_noise_units(levels: Floats) -> Floats:
    """Return a clipped picture in units of the noise that it had, to within a factor of about two.

    Level 0 is the clipping level, and the rim of the emission lies a known height above it.
    """
    from scipy import ndimage

    shown = levels > 0
    rim = shown & ~ndimage.binary_erosion(shown)
    return shown * (_CLIP_SIGMA + levels * _RIM_SIGMA / levels[rim].mean()) if rim.any() else levels


def read_picture(path: Path) -> RawImage:
    """Return a picture's brightness, in units of its noise if that was clipped. Grey is linear."""
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as picture:
            deep = picture.mode.startswith("I")
            values = np.asarray(picture if deep else picture.convert("RGB"), np.float32)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable PNG picture ({error}).") from None
    if not deep:
        grey = np.ptp(values, axis=-1).max() == 0
        values = values[..., 0] if grey else _from_colours(values / 255, path)
    levels = _in_noise_units(values) if is_clipped(values) else values
    return RawImage(levels.astype(np.float32), fits.Header(), is_picture=True)
