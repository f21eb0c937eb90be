"""Forced photometry: one source at each of the user's positions, whatever the image shows there.

A blind search has found the neighbours. A position that lies on one of its sources takes that
source's Gaussians. Any other is fitted as a point that is held there, with its neighbours free.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.planes import map_planes
from hetufinder.detect.background import Background, Noise
from hetufinder.detect.islands import Islands
from hetufinder.detect.positions import listed
from hetufinder.measure.components import Components
from hetufinder.measure.least_squares import FREE, FROZEN, HELD
from hetufinder.measure.point_fits import Model, Points, fit_points
from hetufinder.measure.position_matches import match_positions
from hetufinder.sky.gaussians import PEAK, area_of, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.sky.neighbours import connected_groups, neighbours
from hetufinder.sky.psf import PsfMap

_SAME_FWHM = 0.2  # closer positions cannot be told apart
_CROWDED_FWHM = 5.0  # closer points are fitted again, once their neighbours are known
_PASSES = 3
_MOST_NEIGHBOURS = 11
_FREE_BEAMS = 8.0  # a larger neighbour reaches beyond a fit's pixels, so only its peak is free


@dataclass(frozen=True)
class ForcedFit:
    """The Gaussians at the user's positions, and the model of the whole image that holds them."""

    components: Components  # by position, which ``island`` holds, and then brightest first
    number: Ints  # of each position in the user's list, from 0
    is_held: Flags  # for each position, whether it was fitted as a point that is held there
    model: Components  # each Gaussian once, at a position or not; ``island`` is the blind search's
    model_source: Ints  # a number for each of those that is the same within one source
    model_row: Ints  # of each of ``components``
    blind_row: Ints  # for each Gaussian of ``model``, its row in the blind search, or -1
    warnings: tuple[str, ...]


def fit_positions(
    image: RadioImage,
    background: Background,
    circles: Islands,
    found: Components,
    source: Ints,
    psf: PsfMap | None = None,
    cores: int = 1,
) -> ForcedFit:
    """Return the Gaussians at the positions of ``circles``, at least one for each.

    ``found`` are the Gaussians of a blind search, and ``source`` is the source of each.
    """
    positions = circles.positions
    assert positions is not None
    beam_px = image.geometry.beam_major_px
    shape_at = psf.at if psf else image.geometry.beam_at
    close = neighbours(positions.xy @ [1, 1j], _SAME_FWHM * beam_px, 8)
    first_listed = connected_groups(len(positions), close)
    distinct, place = np.unique(first_listed, return_inverse=True)
    xy = positions.xy[distinct]

    matches = match_positions(
        replace(found, beam=shape_at(found.x, found.y)),
        source,
        xy,
        positions.radius_px,
        is_searched=circles.settings.src_radius_pix is not None,
    )
    kept = np.flatnonzero(~matches.is_dropped)
    held = np.setdiff1d(np.arange(len(xy)), matches.position)
    noise = background.average_over(circles.pixels)[distinct[held]]
    shapes = shape_at(*xy[held].T)
    points = _fit_held_points(image, background, found[kept], xy[held], shapes, noise, cores)
    model = Components.stacked([found[kept], points])
    model_place = np.append(matches.position[kept], held)

    # Positions at one place each get a copy of its Gaussians.
    order = np.lexsort([-model.peak, model_place])
    starts = np.searchsorted(model_place[order], np.arange(len(xy) + 1))
    counts = np.diff(starts)[place]
    position = np.repeat(np.arange(len(positions)), counts)
    rank = np.arange(len(position)) - np.searchsorted(position, position)
    model_row = order[starts[place[position]] + rank]
    blind_source = np.append(source[kept], np.zeros(len(held), int))
    return ForcedFit(
        components=replace(model[model_row], island=position),
        number=positions.number,
        is_held=np.isin(place, held),
        model=model,
        model_source=np.where(model_place >= 0, model_place, len(xy) + blind_source),
        model_row=model_row,
        blind_row=np.append(kept, np.full(len(held), -1)),
        warnings=_repeat_warnings(np.delete(positions.number, distinct)),
    )


def _repeat_warnings(numbers: Ints) -> tuple[str, ...]:
    if not len(numbers):
        return ()
    return (
        f"These positions of src_ra_dec, counted from 0, lie within {_SAME_FWHM} beam of an "
        f"earlier one: {listed(numbers)}. Their rows repeat its flux, so sums count it again.",
    )


def _fit_held_points(
    image: RadioImage,
    background: Background,
    others: Components,
    xy: Floats,
    shapes: Floats,
    noise: Noise,
    cores: int,
) -> Components:
    """Return a point source of the given shape at each ``xy``, among the Gaussians ``others``."""
    count = len(xy)
    beams = image.geometry.beam_at(*xy.T)
    areas = area_of(others.shape) / area_of(others.beam)
    modes = np.select([np.abs(areas - 1) < 1e-9, areas < _FREE_BEAMS], [HELD, FREE], FROZEN)
    residual = map_planes(np.subtract, image.pixels, background.mean, cores=cores)
    model = Model(
        gaussians=np.vstack([np.column_stack([np.zeros(count), xy, shapes]), others.gaussians]),
        modes=np.append(np.full(count, FROZEN), modes),
        residual=subtract(others.gaussians, residual, cores=cores),
    )
    peak_error = np.zeros(count)
    crowded_px = _CROWDED_FWHM * image.geometry.beam_major_px
    crowded = np.unique(neighbours(xy @ [1, 1j], crowded_px, 1))
    for rows in [np.arange(count), *[crowded] * (_PASSES - 1)]:
        points = Points(rows, shapes[rows], beams[rows], noise.rms[rows])
        peaks = fit_points(model, points, _MOST_NEIGHBOURS, cores)
        change = model.gaussians[rows]
        change[:, PEAK] = peaks.value - change[:, PEAK]
        subtract(change, model.residual, cores=cores)
        model.gaussians[rows, PEAK] = peaks.value
        peak_error[rows] = peaks.error

    gaussians = model.gaussians[:count]
    covariance = np.zeros((count, 6, 6))
    covariance[:, PEAK, PEAK] = peak_error**2
    beams_covered = area_of(shapes) / area_of(beams)
    flux = gaussians[:, PEAK] * beams_covered
    flux_error = peak_error * beams_covered
    return Components(
        gaussians=gaussians,
        covariance=covariance,
        beam=beams,
        flux=flux,
        flux_error=flux_error,
        point_flux=flux,
        point_flux_error=flux_error,
        island=np.full(count, -1),
        wave=np.zeros(count, int),
        noise=noise,
    )
