"""Fluxes of known Gaussians in another plane: positions and shapes held, amplitudes refitted."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import Fluxes
from hetufinder.sky.gaussians import PEAK, SHAPE, area_of, bell, deconvolved, distance2
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_MIN_VARIANCE_BEAMS = 0.2  # of a template, in units of the beam's variance
_REACH_SIGMA = 5.0  # beyond it a Gaussian counts as zero
PATCH_FWHM = 1.0  # grow islands by this much to make the patches


def _templates(parts: Components, unit: Ints, beam: Floats) -> Floats:
    """Return the Gaussians as ``beam`` would show them, scaled to a total of 1 Jy in each unit."""
    gaussians = parts.gaussians.copy()
    floor = _MIN_VARIANCE_BEAMS * beam
    gaussians[:, SHAPE] = floor + deconvolved(parts.shape + beam - parts.beam, floor)
    share = parts.flux / np.bincount(unit, parts.flux)[unit]
    gaussians[:, PEAK] = share * area_of(beam) / area_of(gaussians[:, SHAPE])
    return gaussians


def forced_fluxes(
    image: RadioImage, background: Background, patches: PixelSets, parts: Components, unit: Ints
) -> Fluxes:
    """Return the flux in ``image`` of each unit: a set of Gaussians that keep their flux ratios.

    ``unit`` is the unit of each Gaussian in ``parts``, and both must be in order of island. The
    units of one island are fitted jointly, on that island's pixels in ``patches``. Fluxes are in
    Jy, and NaN for a unit whose pixels are blank.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    if not len(parts):
        return Fluxes(np.empty(0), np.empty(0))
    values = patches.values(image.pixels) - patches.values(background.mean)
    is_measured = ~np.isnan(values)
    unit_count = unit.max() + 1
    values[~is_measured] = 0

    def design_matrix(gaussians: Floats) -> sparse.csc_array:
        pixel, part, height = _sample_gaussians(
            gaussians, parts.island, patches.starts, patches.x, patches.y
        )
        return sparse.csc_array(
            (height * is_measured[pixel], (pixel, unit[part])), (len(values), unit_count)
        )

    beam = image.geometry.beam_at(parts.x, parts.y)
    templates = _templates(parts, unit, beam)
    blurred = templates.copy()  # convolved with the noise's autocorrelation, which is the beam
    blurred[:, SHAPE] += beam
    blurred[:, PEAK] *= area_of(templates[:, SHAPE]) * area_of(beam) / area_of(blurred[:, SHAPE])
    design = design_matrix(templates)
    normal = design.T @ design
    has_pixels = normal.diagonal() > 0
    solver = splu((normal + sparse.diags_array(1e-9 * normal.diagonal() + ~has_pixels)).tocsc())
    flux = solver.solve(design.T @ values)

    # The normal matrix has a block for each island, so one solve inverts a column of every block.
    island = np.zeros(unit_count, int)
    island[unit] = parts.island
    _, first, block = np.unique(island, return_index=True, return_inverse=True)
    rank = np.arange(unit_count) - first[block]
    inverse = solver.solve(np.eye(rank.max() + 1)[rank])
    variance = np.add.reduceat(inverse * (design.T @ design_matrix(blurred) @ inverse), first)[
        block, rank
    ]
    error = background.average_over(patches).rms[island] * np.sqrt(np.abs(variance))
    return Fluxes(np.where(has_pixels, flux, np.nan), np.where(has_pixels, error, np.nan))


@kernel
def _sample_gaussians(
    gaussians: Floats, island: Ints, starts: Ints, x: Ints, y: Ints
) -> tuple[Ints, Ints, Floats]:
    """Return pixel index, Gaussian index and height, wherever a Gaussian reaches in its patch."""
    pixels = np.empty(0, np.int64)
    owners = np.empty(0, np.int64)
    heights = np.empty(0)
    count = 0
    for is_filling in (False, True):  # the first pass only counts
        pixels = np.empty(count, np.int64)
        owners = np.empty(count, np.int64)
        heights = np.empty(count)
        count = 0
        for k in range(len(gaussians)):
            for n in range(starts[island[k]], starts[island[k] + 1]):
                sigmas2 = distance2(gaussians[k], float(x[n]), float(y[n]))
                if sigmas2 < _REACH_SIGMA**2:
                    if is_filling:
                        pixels[count] = n
                        owners[count] = k
                        heights[count] = gaussians[k, PEAK] * bell(sigmas2)
                    count += 1
    return pixels, owners, heights
