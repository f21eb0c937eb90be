"""Fluxes as sums of pixels: of islands and of circular apertures."""

from __future__ import annotations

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
    value: Floats
    error: Floats


def _summed(total: Floats, count: Array, noise: Noise, beam: Floats) -> Fluxes:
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
    """Over each island's box and a small margin, without the pixels of other islands."""
    boxes = islands.boxes + BOX_MARGIN_PX * np.array([-1, -1, 1, 1])
    total, count = _box_sums(image.pixels, islands.covered(image.pixels), boxes)
    own = islands.values(image.pixels)
    total, count = total + islands.sums(np.nan_to_num(own)), count + islands.sums(1 - np.isnan(own))
    return _summed(total, count, noise, image.geometry.beam_at(*islands.centres))


def aperture_fluxes(image: RadioImage, xy: Floats, radius_px: float, noise: Noise) -> Fluxes:
    total, count = _disc_sums(image.pixels, np.ascontiguousarray(xy), float(radius_px))
    return _summed(total, count, noise, image.geometry.beam_at(*xy.T))


@kernel
def _box_sums(plane: Floats, taken: Flags, boxes: Ints) -> tuple[Floats, Floats]:
    total, count = np.zeros(len(boxes)), np.zeros(len(boxes))
    for n in range(len(boxes)):
        for y in range(max(boxes[n, 1], 0), min(boxes[n, 3], plane.shape[0])):
            for x in range(max(boxes[n, 0], 0), min(boxes[n, 2], plane.shape[1])):
                if not taken[y, x] and plane[y, x] == plane[y, x]:
                    total[n] += plane[y, x]
                    count[n] += 1
    return total, count


@kernel
def _disc_sums(plane: Floats, xy: Floats, radius: float) -> tuple[Floats, Floats]:
    total, count = np.zeros(len(xy)), np.zeros(len(xy))
    for n in range(len(xy)):
        u, v = xy[n, 0], xy[n, 1]
        for y in range(int(max(v - radius, 0)), int(min(v + radius + 1, plane.shape[0]))):
            for x in range(int(max(u - radius, 0)), int(min(u + radius + 1, plane.shape[1]))):
                if (x - u) ** 2 + (y - v) ** 2 <= radius**2 and plane[y, x] == plane[y, x]:
                    total[n] += plane[y, x]
                    count[n] += 1
    return total, count
