"""Where a plane's mean and rms maps come from: the user's files, or measurement."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from hetufinder.detect.background import Background, estimate_background
from hetufinder.detect.cells import CellMask
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.errors import AllBlank, InputError
from hetufinder.image.blanks import blank_unmeasured, measured_window
from hetufinder.image.companion import read_companion
from hetufinder.image.picture import is_clipped
from hetufinder.image.radio_image import RadioImage, input_path
from hetufinder.options import Options


def background_for(
    gauge: NoiseGauge,
    options: Options,
    files_option: str | None = None,
    emission: CellMask | None = None,
) -> Background:
    """From the files that the option ``files_option`` names, if it names any."""
    image = gauge.image
    if files_option and (names := getattr(options, files_option)):
        folder = input_path(options).parent
        mean, rms = (
            read_companion(folder / name, image.cube, image.geometry, files_option)
            for name in names
        )
        usable = (rms > 0) & np.isfinite(rms) & np.isfinite(mean)
        if not usable.any() or (rms < 0).any():
            raise InputError(
                f"{names[1]} is not a positive rms map. {files_option} is [mean, rms]."
            )
        # Where the maps say nothing, nothing can be significant.
        mean[~usable], rms[~usable] = 0, np.nan
        side = max(gauge.side_px // 10, 2)
        return Background(mean, rms, options.rms_box or (side, max(side // 3, 1)))
    if image.is_picture and not options.rms_value and is_clipped(image.pixels):
        options = replace(options, rms_value=1.0, rms_map=False, mean_map="zero")
    return estimate_background(gauge, options, emission=emission)


def detection_image(image: RadioImage, options: Options) -> RadioImage:
    """Blank wherever either image is. Its name is tried as given, then beside the input."""
    path = Path(options.detection_image).expanduser()
    if not path.exists() and (beside := input_path(options).parent / path).exists():
        path = beside
    plane = read_companion(path, image.cube, image.geometry, "detection_image")
    blank_unmeasured(plane, options.blank_limit)
    plane[np.isnan(image.pixels)] = np.nan
    if (measured := measured_window(plane)) is None:
        raise AllBlank
    return replace(image, pixels=plane, measured=measured)
