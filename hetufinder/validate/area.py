"""The area that was searched, and its noise."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.core.planes import for_bands
from hetufinder.sky.geometry import Geometry
from hetufinder.validate.search import MappedImage, nearest_pixels

_SAMPLE_PIXELS = 20_000


@dataclass(frozen=True)
class SurveyArea:
    """The solid angle in which sources could be found, with an even sample of its pixels."""

    pixels: int
    rows: Ints  # of the sample
    columns: Ints
    rms: Floats  # Jy/beam, at each pixel of the sample
    share_sr: Floats  # the solid angle that each pixel of the sample stands for

    @property
    def total_sr(self) -> float:
        return float(self.share_sr.sum())

    def below(self, rms: Floats) -> Floats:
        """Return the solid angle, in sr, in which the noise is at most each ``rms``."""
        order = np.argsort(self.rms)
        cumulative = np.concatenate([[0], np.cumsum(self.share_sr[order])])
        return cumulative[np.searchsorted(self.rms[order], rms, side="right")]


def measure_area(images: list[MappedImage]) -> SurveyArea:
    """Return the area in which neither an image nor its rms map is blank."""
    image, background = images[0]
    in_bands = for_bands(lambda band: np.count_nonzero(_usable(images, band)), image.pixels.shape)
    pixels = sum(in_bands)
    if not pixels:
        raise InputError(f"{image.name} has no pixel in which a source could be found.")
    step = max(math.isqrt(pixels // _SAMPLE_PIXELS), 1)
    grid = np.s_[step // 2 :: step, step // 2 :: step]
    rows, columns = (step * index + step // 2 for index in np.nonzero(_usable(images, grid)))
    share_sr = pixel_areas_sr(image.geometry, columns, rows) * pixels / len(rows)
    return SurveyArea(pixels, rows, columns, background.rms[rows, columns].astype(float), share_sr)


def is_searched(images: list[MappedImage], x: Floats, y: Floats) -> Flags:
    """Return whether each point lies on a pixel in which a source could be found."""
    shape = images[0].image.pixels.shape
    is_inside = (x >= -0.5) & (x < shape[1] - 0.5) & (y >= -0.5) & (y < shape[0] - 0.5)
    pixels = nearest_pixels(np.where(is_inside, x, 0), np.where(is_inside, y, 0), shape)
    return is_inside & _usable(images, pixels)


def pixel_areas_sr(geometry: Geometry, x: Array, y: Array) -> Floats:
    """Return the solid angle of a pixel at each point; 0 for one on the horizon."""
    jacobians = np.nan_to_num(np.deg2rad(geometry.jacobian(x, y, native=True)))
    return np.abs(np.linalg.det(jacobians))


def _usable(images: list[MappedImage], index: slice | tuple) -> Flags:
    return np.isfinite(sum(image.pixels[index] + maps.rms[index] for image, maps in images))
