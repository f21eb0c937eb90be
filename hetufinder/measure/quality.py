"""Reasons to doubt a row of a catalogue: an edge, a bright neighbour, a sidelobe or a poor fit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.planes import values_at
from hetufinder.detect.background import Background, Noise
from hetufinder.measure.components import Components
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, PEAK, X, Y, area_of, distance2, heights_at
from hetufinder.sky.image import RadioImage
from hetufinder.sky.neighbours import bisect_left
from hetufinder.sky.pixel_sets import PixelSets

_CUT_SHARE = 0.05  # of its peak: a Gaussian that is this high on an unmeasured pixel is cut
_MOST_PROBES = 2000  # unmeasured pixels that are tried for one island

# Sidelobes fall about as the square of the distance. A neighbour's *strength* is its peak over that
# of the row, divided by the square of their distance in beams.
_LEAST_RATIO = 10.0  # of the peaks; no fainter neighbour counts as bright
_FARTHEST_BEAMS = 50.0
_NEAR_STRENGTH = 3.0
_NEAR_BEAMS = 10.0
_SUSPECT_STRENGTH = 1.0  # above it, the image around the neighbour is searched for artefacts
_NEAR_SIGMA = 6.0  # a row near the neighbour must stand this far above those artefacts
_FAR_SIGMA = 4.0  # and one farther out, where sidelobes are rarer, this far
_LEAST_SIGMA = 3.0  # a fainter row is no detection, and so no sidelobe
_WIDE_BEAMS = 4.0  # sidelobes average down under a row of a larger area
_RING_BEAMS = np.linspace(-1, 1, 5)  # the circles of a ring, about the row's own distance
_RING_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)

_POOR_SIGMA = 2.0  # a poor fit's residual is above this,
_POOR_SHARE = 0.1  # and above this share of the island's brightness


def unmeasured_beside(image: RadioImage, sets: PixelSets, reach_px: int) -> tuple[Ints, Ints, Ints]:
    """Return the set, x and y of each blank or off-image place ``reach_px`` from a set."""
    rows, columns = image.pixels.shape
    found = []
    for dx, dy in ((reach_px, 0), (-reach_px, 0), (0, reach_px), (0, -reach_px)):
        x = sets.x + dx
        y = sets.y + dy
        is_unmeasured = (x < 0) | (x >= columns) | (y < 0) | (y >= rows)
        if image.measured_pixels < image.pixels.size:
            index = y.clip(0, rows - 1) * columns + x.clip(0, columns - 1)
            is_unmeasured |= np.isnan(values_at(image.pixels, index))
        found.append([values[is_unmeasured] for values in (sets.ids, x, y)])
    ids, x, y = np.concatenate(found, axis=1)
    return ids, x, y


def cut_sets(image: RadioImage, sets: PixelSets, reach_px: int = 1) -> Flags:
    """Return which sets of pixels have the image's edge or a blank ``reach_px`` away."""
    ids, _, _ = unmeasured_beside(image, sets, reach_px)
    return np.bincount(ids, minlength=len(sets)) > 0


def cut_gaussians(image: RadioImage, islands: PixelSets, rows: Components) -> Flags:
    """Return which Gaussians reach beyond the image or into a blank. They must be by island."""
    reaches = {1, math.ceil(image.geometry.beam_major_px / 2)}
    probes = [unmeasured_beside(image, islands, reach) for reach in reaches]
    island, x, y = np.concatenate(probes, axis=1)
    order = np.argsort(island, kind="stable")
    starts = np.searchsorted(island[order], np.arange(len(islands) + 1))
    is_cut = np.zeros(len(rows), bool)
    for row in np.flatnonzero(np.diff(starts)[rows.island]):
        own = order[starts[rows.island[row]] : starts[rows.island[row] + 1]]
        own = own[:: len(own) // _MOST_PROBES + 1]
        profile = np.append(1.0, rows.gaussians[row, X:])
        is_cut[row] = heights_at(profile, x[own], y[own]).max() > _CUT_SHARE
    return is_cut


def poorly_fitted(image: RadioImage, islands: PixelSets, noise: Noise, residuals: Noise) -> Flags:
    """Return which islands have a residual well above both the noise and a small flaw."""
    brightness = np.nan_to_num(islands.values(image.pixels) - noise.mean[islands.ids])
    residual_power = (residuals.mean - noise.mean) ** 2 + residuals.rms**2
    allowed = (_POOR_SIGMA * noise.rms) ** 2 + _POOR_SHARE**2 * islands.means(brightness**2)
    return residual_power > allowed


@dataclass(frozen=True, slots=True)
class BrightNeighbours:
    """What far brighter sources may have done to each row."""

    is_near: Flags
    is_sidelobe: Flags


def bright_neighbours(
    image: RadioImage, background: Background, rows: Components, model: Components
) -> BrightNeighbours:
    """Return which rows lie near a far brighter Gaussian of ``model``, and which are its sidelobes.

    Artefacts have both signs, and sources only one. So the negative pixels in a ring about the
    bright source, through the row, show how strong the artefacts are there.
    """
    widening = np.sqrt(np.maximum(area_of(rows.shape) / area_of(rows.beam) / _WIDE_BEAMS, 1))
    height = rows.peak * widening
    least_height = _LEAST_SIGMA * rows.noise.rms
    as_points = np.column_stack([np.maximum(height, least_height), rows.x, rows.y, rows.beam])
    by_y = np.argsort(rows.y, kind="stable")
    reach_px = FWHM_PER_SIGMA * math.sqrt(rows.beam[:, 2].max(initial=0))
    strength = np.empty(len(rows))
    neighbour = np.empty(len(rows), int)
    strength[by_y], neighbour[by_y] = _strongest_neighbours(
        as_points[by_y], np.ascontiguousarray(model.gaussians), reach_px
    )
    ratio = model.peak[neighbour] / as_points[:, PEAK] if len(model) else strength
    is_near = (strength > _NEAR_STRENGTH) & (ratio < strength * _NEAR_BEAMS**2)

    suspects = np.flatnonzero((strength > _SUSPECT_STRENGTH) & (height > least_height))
    centres = model.gaussians[neighbour[suspects], X : Y + 1]
    artefact_rms = _negative_rms_in_rings(image, background, centres, rows[suspects])
    needed_sigma = np.where(is_near[suspects], _NEAR_SIGMA, _FAR_SIGMA)
    is_sidelobe = np.zeros(len(rows), bool)
    is_sidelobe[suspects] = height[suspects] < needed_sigma * artefact_rms
    return BrightNeighbours(is_near | is_sidelobe, is_sidelobe)


@kernel
def _strongest_neighbours(points: Floats, model: Floats, beam_px: float) -> tuple[Floats, Ints]:
    """Return the strength of each point's strongest neighbour, and that neighbour's row.

    ``points`` are Gaussians of the beam's shape, sorted by y. ``beam_px`` is its FWHM along y.
    """
    strength = np.zeros(len(points))
    neighbour = np.zeros(len(points), np.int64)
    faintest = np.inf
    for n in range(len(points)):
        faintest = min(faintest, points[n, PEAK])
    for k in range(len(model)):
        if not model[k, PEAK] > _LEAST_RATIO * faintest:
            continue
        reach_beams = math.sqrt(model[k, PEAK] / faintest / _SUSPECT_STRENGTH)
        reach_px = beam_px * min(reach_beams, _FARTHEST_BEAMS)
        first = bisect_left(points[:, Y], 0, len(points), model[k, Y] - reach_px)
        for n in range(first, len(points)):
            if points[n, Y] > model[k, Y] + reach_px:
                break
            ratio = model[k, PEAK] / points[n, PEAK]
            beams2 = max(distance2(points[n], model[k, X], model[k, Y]) / FWHM_PER_SIGMA**2, 1.0)
            is_bright = ratio > _LEAST_RATIO and beams2 < _FARTHEST_BEAMS**2
            if is_bright and ratio / beams2 > strength[n]:
                strength[n] = ratio / beams2
                neighbour[n] = k
    return strength, neighbour


def _negative_rms_in_rings(
    image: RadioImage, background: Background, centres: Floats, rows: Components
) -> Floats:
    """Return the rms of the pixels below the mean, in a ring about each centre through its row.

    The rings have the shape of the beam, and are two beams wide.
    """
    to_pixels = FWHM_PER_SIGMA * np.linalg.cholesky(rows.beam[:, [[0, 1], [1, 2]]])
    offsets = np.linalg.solve(to_pixels, (rows.gaussians[:, X : Y + 1] - centres)[..., None])
    radii = np.linalg.norm(offsets, axis=1) + _RING_BEAMS
    circles = to_pixels @ np.array([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])
    ring = centres[:, :, None, None] + radii[:, None, :, None] * circles[:, :, None, :]
    x, y = np.rint(ring).astype(int).swapaxes(0, 1)
    height, width = image.pixels.shape
    at = y.clip(0, height - 1), x.clip(0, width - 1)
    values = image.pixels[at].astype(float) - background.mean[at]
    is_negative = (values < 0) & (at[0] == y) & (at[1] == x)
    power = np.sum(np.where(is_negative, values, 0) ** 2, axis=(1, 2))
    return np.sqrt(power / np.maximum(is_negative.sum(axis=(1, 2)), 1))
