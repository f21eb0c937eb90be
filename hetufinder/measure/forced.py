"""Fluxes of known Gaussians in another plane: positions and shapes held, amplitudes refitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import Fluxes
from hetufinder.sky.gaussians import PEAK, SHAPE, area_of, bell, deconvolved, distance2
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_NARROWEST = 0.2  # of the beam's variance
PATCH_FWHM = 1.0  # grow islands by this much to make the patches


@dataclass(frozen=True, slots=True)
class Forced:
    fluxes: Fluxes  # NaN for a unit whose pixels are blank
    misfit: float  # summed over islands, the share of their power that the fit leaves


def _templates(parts: Components, unit: Ints, beam: Floats) -> Floats:
    """The Gaussians as ``beam`` would show them, with one Jy in each unit."""
    gaussians = parts.gaussians.copy()
    floor = _NARROWEST * beam
    gaussians[:, SHAPE] = floor + deconvolved(parts.shape + beam - parts.beam, floor)
    share = parts.flux / np.bincount(unit, parts.flux)[unit]
    gaussians[:, PEAK] = share * area_of(beam) / area_of(gaussians[:, SHAPE])
    return gaussians


def forced_fluxes(
    image: RadioImage, background: Background, patches: PixelSets, parts: Components, unit: Ints
) -> Forced:
    """One flux for each ``unit``, a set of Gaussians that keep their ratios; jointly by island.

    ``parts`` and their units must be in order of island, and ``patches`` are the grown islands.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    if not len(parts):
        return Forced(Fluxes(np.empty(0), np.empty(0)), 0.0)
    values = patches.values(image.pixels) - patches.values(background.mean)
    measured, count = ~np.isnan(values), unit.max() + 1
    values[~measured] = 0

    def design(gaussians: Floats) -> sparse.csc_array:
        pixel, part, height = _profiles(
            gaussians, parts.island, patches.starts, patches.x, patches.y
        )
        return sparse.csc_array(
            (height * measured[pixel], (pixel, unit[part])), (len(values), count)
        )

    beam = image.geometry.beam_at(parts.x, parts.y)
    templates = _templates(parts, unit, beam)
    blurred = templates.copy()  # convolved with the noise's autocorrelation, which is the beam
    blurred[:, SHAPE] += beam
    blurred[:, PEAK] *= area_of(templates[:, SHAPE]) * area_of(beam) / area_of(blurred[:, SHAPE])
    rows = design(templates)
    normal = rows.T @ rows
    seen = normal.diagonal() > 0
    solver = splu((normal + sparse.diags_array(1e-9 * normal.diagonal() + ~seen)).tocsc())
    flux = solver.solve(rows.T @ values)

    # The normal matrix has a block for each island, so one solve inverts a column of every block.
    island = np.zeros(count, int)
    island[unit] = parts.island
    _, first, block = np.unique(island, return_index=True, return_inverse=True)
    rank = np.arange(count) - first[block]
    inverse = solver.solve(np.eye(rank.max() + 1)[rank])
    spread = np.add.reduceat(inverse * (rows.T @ design(blurred) @ inverse), first)[block, rank]
    error = background.average_over(patches).rms[island] * np.sqrt(np.abs(spread))

    power = patches.sums(values**2)
    misfit = np.sum(patches.sums((values - rows @ flux) ** 2)[power > 0] / power[power > 0])
    return Forced(
        Fluxes(np.where(seen, flux, np.nan), np.where(seen, error, np.nan)), float(misfit)
    )


@kernel
def _profiles(
    gaussians: Floats, island: Ints, starts: Ints, x: Ints, y: Ints
) -> tuple[Ints, Ints, Floats]:
    """Pixel, Gaussian and value, wherever a Gaussian matters in its island's patch."""
    places, heights, count = np.empty((2, 0), np.int64), np.empty(0), 0
    for listing in (False, True):
        places, heights, count = np.empty((2, count), np.int64), np.empty(count), 0
        for k in range(len(gaussians)):
            for n in range(starts[island[k]], starts[island[k] + 1]):
                far = distance2(gaussians[k], float(x[n]), float(y[n]))
                if far < 25 and listing:
                    places[0, count], places[1, count] = n, k
                    heights[count] = gaussians[k, PEAK] * bell(far)
                count += far < 25
    return places[0], places[1], heights
