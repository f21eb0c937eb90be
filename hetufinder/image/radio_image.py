"""The one plane that sources are found in, made from a cube as the options ask."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.errors import AllBlank, InputError
from hetufinder.files import base_name
from hetufinder.image.beam import mean_beam
from hetufinder.image.blanks import (
    blank_flat_border,
    blank_off_sky,
    blank_unmeasured,
    cut_level,
    measured_window,
)
from hetufinder.image.companion import read_companion
from hetufinder.image.cube import Cube
from hetufinder.image.geometry import Geometry
from hetufinder.image.readers import read_stored
from hetufinder.image.stored import Stored
from hetufinder.options import InputOptions, Options

_QUARTILES_PER_SIGMA = 1.349


@dataclass(frozen=True)
class RadioImage:
    pixels: Floats  # float32 Jy/beam, NaN where blank; a picture's are in arbitrary units
    geometry: Geometry
    frequency_hz: float | None
    cube: Cube
    weights: dict[int, float]  # the channels that were averaged
    measured: tuple[slice, slice]  # the box outside which all is blank
    mosaic: tuple[slice, slice] | None = None  # for a tile, the whole image in its own pixels
    warnings: tuple[str, ...] = ()  # defects that reading found

    @cached_property
    def cut_level(self) -> float | None:
        """The level in Jy/beam below which the image was blanked, if it was."""
        return None if self.is_picture else cut_level(self.pixels)

    @cached_property
    def measured_pixels(self) -> int:
        return self.pixels.size - int(np.count_nonzero(np.isnan(self.pixels)))

    @property
    def frame(self) -> tuple[slice, slice]:
        """The box that grids of noise boxes and of network cells are laid over."""
        return self.mosaic or self.measured

    @property
    def is_picture(self) -> bool:
        return self.cube.stored.is_picture

    @property
    def name(self) -> str:
        return Path(self.cube.options.filename).name or "image"

    @property
    def base(self) -> str:
        return base_name(self.name)


def quick_rms(plane: Floats) -> float:
    """A robust noise level for a whole plane; NaN if it is blank."""
    values = plane[np.isfinite(plane)]
    if not len(values):
        return np.nan
    return float(np.ptp(np.percentile(values, [25, 75]))) / _QUARTILES_PER_SIGMA


def read_plane(cube: Cube, channel: int, stokes: str = "I") -> Floats:
    """One plane in Jy/beam, blanked."""
    plane, beam = cube.raw_plane(channel, stokes), cube.beam_of(channel)
    if beam is None:
        return plane * np.nan
    frequency = None if cube.frequencies_hz is None else cube.frequencies_hz[channel]
    cube.to_jy_per_beam(plane, beam, frequency or cube.options.frequency)
    if not cube.stored.is_picture:
        blank_unmeasured(plane, cube.options.blank_limit)
    return plane


def _chosen_channels(cube: Cube) -> list[int]:
    options = cube.options
    single = options.collapse_mode == "single"
    chosen = [options.collapse_ch0] if single else list(options.collapse_av or range(cube.channels))
    if max(chosen) >= cube.channels:
        raise InputError(
            f"{'collapse_ch0' if single else 'collapse_av'} names channel {max(chosen)}, but the "
            f"image has {cube.channels}, counted from 0."
        )
    return chosen


def collapse(
    cube: Cube, stokes: str = "I", like: dict[int, float] | None = None
) -> tuple[Floats, dict[int, float]]:
    """The mean over channels, skipping blanks, and the weights used: those of ``like`` if given."""
    chosen = list(like or _chosen_channels(cube))
    if len(chosen) == 1:
        return read_plane(cube, chosen[0], stokes), {chosen[0]: 1.0}
    weights: dict[int, float] = {}
    total, covered = np.zeros((2, 1, 1))
    for channel in chosen:
        plane = read_plane(cube, channel, stokes)
        valid = ~np.isnan(plane)
        weight = like[channel] if like else float(valid.any())
        if not like and cube.options.collapse_wt == "rms":
            weight = rms**-2 if (rms := quick_rms(plane)) > 0 else 0.0
        if weight:
            weights[channel] = weight
            total, covered = total + weight * np.where(valid, plane, 0), covered + weight * valid
    with np.errstate(invalid="ignore"):
        return (total / covered).astype(np.float32), weights


def _blank_defects(pixels: Floats, geometry: Geometry) -> tuple[str, ...]:
    """Blank pixels that hold values but no measurement, and return a warning for each kind."""
    warnings = []
    if count := blank_off_sky(pixels, geometry):
        warnings.append(f"{count:,} pixels lie off the sky or on its horizon, and were blanked.")
    if count := blank_flat_border(pixels):
        warnings.append(f"A flat border of {count:,} pixels holds no noise, and was blanked.")
    return tuple(warnings)


def _as_image(cube: Cube, pixels: Floats, weights: dict[int, float]) -> RadioImage:
    beams = {n: beam for n in weights if (beam := cube.beam_of(n))}
    measured = None
    warnings: tuple[str, ...] = ()
    if beams:
        shares = np.array([weights[n] for n in beams])
        geometry = cube.geometry(mean_beam(list(beams.values()), shares))
        if not cube.stored.is_picture:
            warnings = _blank_defects(pixels, geometry)
        measured = measured_window(pixels)
    if measured is None:
        raise AllBlank
    frequency = cube.options.frequency
    if frequency is None and cube.frequencies_hz is not None:
        frequency = float(np.average(cube.frequencies_hz[list(beams)], weights=shares))
    return RadioImage(pixels, geometry, frequency, cube, weights, measured, warnings=warnings)


def input_path(options: InputOptions) -> Path:
    return Path(options.indir or "", options.filename).expanduser()


def input_files(options: Options) -> list[Path]:
    """Every path from which a run with these options may read."""
    image = input_path(options)
    given = [options.collapse_file, options.detection_image, options.hetu_model]
    beside = [
        options.detection_image,
        *options.rmsmean_map_filename,
        *options.rmsmean_map_filename_det,
    ]
    paths = [Path(name).expanduser() for name in given if name]
    return (
        [image] * bool(options.filename) + paths + [image.parent / name for name in beside if name]
    )


def read_image(options: InputOptions, stored: Stored | None = None) -> RadioImage:
    """The image that ``options`` name, or the one in memory that ``stored`` holds."""
    if stored is None and not options.filename:
        raise InputError("No image is named. Give filename=.")
    cube = Cube(stored or read_stored(input_path(options)), options)
    image = _as_image(cube, *collapse(cube))
    if options.collapse_mode != "file":
        return image
    plane = read_companion(Path(options.collapse_file or ""), cube, image.geometry, "collapse_file")
    blank_unmeasured(plane, options.blank_limit)
    return _as_image(cube, plane, image.weights)
