"""Fluxes as sums of pixels: of islands and of circular apertures."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.detect.background import Noise
from hetufinder.sky.gaussians import area_of
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

BOX_MARGIN_PX = 1  # about an island, as in PyBDSF


@dataclass(frozen=True, slots=True)
class Fluxes:
    """Measured values with their 1-sigma errors."""

    value: Floats
    error: Floats


def _flux_from_sum(total: Floats, count: Array, noise: Noise, beam: Floats) -> Fluxes:
    """Return the flux in Jy, above the background, of ``count`` pixels that sum to ``total``."""
    beams = count / area_of(beam)
    flux = total / area_of(beam) - noise.mean * beams
    return Fluxes(flux, noise.rms * np.sqrt(noise_beams(beams)))


def noise_beams(beams: Floats) -> Floats:
    """Return the variance of a sum of noise over ``beams``, in (rms times one beam) squared.

    It is less than the area, since noise at the rim is partly correlated with pixels outside. This
    is that loss for a square, to within 3% for a beam or more.
    """
    side_sigmas = np.sqrt(2 * np.pi * np.maximum(beams, 1e-9))
    return beams / (1 + 1.6 / side_sigmas + 3.2 / side_sigmas**2)


def island_fluxes(image: RadioImage, islands: PixelSets, noise: Noise) -> Fluxes:
    """Return the flux in Jy within each island's box and its margin, leaving out other islands."""
    boxes = islands.boxes + BOX_MARGIN_PX * np.array([-1, -1, 1, 1])
    total, count = _box_sums(image.pixels, islands.covered(image.pixels), boxes)
    own = islands.values(image.pixels)
    total = total + islands.sums(np.nan_to_num(own))
    count = count + islands.sums(1 - np.isnan(own))
    return _flux_from_sum(total, count, noise, image.geometry.beam_at(*islands.centres))


def aperture_fluxes(image: RadioImage, xy: Floats, radius_px: float, noise: Noise) -> Fluxes:
    """Return the flux in Jy within a circle about each (x, y). Blank pixels are left out."""
    total, count = _disc_sums(image.pixels, np.ascontiguousarray(xy), float(radius_px))
    return _flux_from_sum(total, count, noise, image.geometry.beam_at(*xy.T))


@kernel
def _box_sums(plane: Floats, in_island: Flags, boxes: Ints) -> tuple[Floats, Floats]:
    """Return the sum and number of the pixels in each box that are not blank and in no island."""
    total = np.zeros(len(boxes))
    count = np.zeros(len(boxes))
    for n in range(len(boxes)):
        for y in range(max(boxes[n, 1], 0), min(boxes[n, 3], plane.shape[0])):
            for x in range(max(boxes[n, 0], 0), min(boxes[n, 2], plane.shape[1])):
                if not in_island[y, x] and not math.isnan(plane[y, x]):
                    total[n] += plane[y, x]
                    count[n] += 1
    return total, count


@kernel
def _disc_sums(plane: Floats, xy: Floats, radius: float) -> tuple[Floats, Floats]:
    """Return the sum and number of the pixels in each circle that are not blank."""
    total = np.zeros(len(xy))
    count = np.zeros(len(xy))
    for n in range(len(xy)):
        centre_x = xy[n, 0]
        centre_y = xy[n, 1]
        left = int(max(centre_x - radius, 0))
        right = int(min(centre_x + radius + 1, plane.shape[1]))
        bottom = int(max(centre_y - radius, 0))
        top = int(min(centre_y + radius + 1, plane.shape[0]))
        for y in range(bottom, top):
            for x in range(left, right):
                is_inside = (x - centre_x) ** 2 + (y - centre_y) ** 2 <= radius**2
                if is_inside and not math.isnan(plane[y, x]):
                    total[n] += plane[y, x]
                    count[n] += 1
    return total, count
