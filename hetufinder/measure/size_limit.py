"""Meeting ``flag_maxsize_bm`` without losing flux.

A wide Gaussian is a narrow one convolved with another. Sampling that other on a grid gives a set of
narrow Gaussians whose sum is the wide one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.measure.components import Components
from hetufinder.sky.gaussians import SHAPE, X, Y, area_of

_SPACING_SIGMA = 1.6  # of the pieces; their sum then ripples by 0.1%
_REACH_SIGMA = 3.4  # the grid holds 99.7% of the flux, and is scaled to hold all


@dataclass(frozen=True, slots=True)
class Pieces:
    """The Gaussians after those over the size limit have been replaced by smaller pieces."""

    components: Components
    parent: Ints  # for each piece, the fitted Gaussian that it came from
    share: Floats  # of that Gaussian's flux


def split_large_gaussians(rows: Components, max_beams: float) -> Pieces:
    """Return the Gaussians, with each one over ``max_beams`` in area replaced by its pieces."""
    beams = area_of(rows.shape) / area_of(rows.beam)
    if not np.any(beams > max_beams):
        return Pieces(rows, np.arange(len(rows)), np.ones(len(rows)))
    offsets: list[Floats] = [np.zeros((1, 2))] * len(rows)
    shares: list[Floats] = [np.ones(1)] * len(rows)
    shapes = rows.shape.copy()
    # Wavelet scales have a limit of their own.
    for n in np.flatnonzero((beams > max_beams) & (rows.wave == 0)):
        shapes[n], offsets[n], shares[n] = _split(rows.shape[n], rows.beam[n], max_beams)
    parent = np.repeat(np.arange(len(rows)), [len(share) for share in shares])
    share = np.concatenate([np.zeros(0), *shares])
    narrowing = (area_of(rows.shape) / area_of(shapes))[parent]
    pieces = rows[parent].rescaled(share * narrowing, share)
    gaussians = pieces.gaussians
    gaussians[:, [X, Y]] += np.concatenate([np.zeros((0, 2)), *offsets])
    gaussians[:, SHAPE] = shapes[parent]
    # A piece's width is as uncertain, in proportion, as that of the whole.
    scale = np.ones((len(parent), 6))
    scale[:, SHAPE] = 1 / narrowing[:, None]
    covariance = pieces.covariance * scale[:, None] * scale[..., None]
    return Pieces(replace(pieces, gaussians=gaussians, covariance=covariance), parent, share)


def _split(shape: Floats, beam: Floats, max_beams: float) -> tuple[Floats, Floats, Floats]:
    """Return the shape of one Gaussian's pieces, their (n, 2) offsets, and their shares of flux."""
    # In a frame where the beam is a unit circle, an area in beams is the product of the sigmas.
    to_pixels = np.linalg.cholesky(beam[[[0, 1], [1, 2]]])
    from_pixels = np.linalg.inv(to_pixels)
    variances, axes = np.linalg.eigh(from_pixels @ shape[[[0, 1], [1, 2]]] @ from_pixels.T)
    axes = to_pixels @ axes
    minor = min(variances[0], max_beams)
    piece_variances = np.array([minor, min(max_beams**2 / minor, variances[1])])
    steps = []  # for each axis: the offsets of the grid, and their squares in sigma
    grid_variances = variances - piece_variances
    for piece_variance, grid_variance in zip(piece_variances, grid_variances, strict=True):
        if grid_variance < 1e-9:
            steps.append(np.zeros((2, 1)))
            continue
        spacing = min(_SPACING_SIGMA * math.sqrt(piece_variance), math.sqrt(3 * grid_variance))
        count = int(_REACH_SIGMA * math.sqrt(grid_variance) / spacing)
        along = spacing * np.arange(-count, count + 1)
        steps.append(np.stack([along, along**2 / grid_variance]))
    minor_offsets, minor_distance2 = steps[0]
    major_offsets, major_distance2 = steps[1]
    distance2 = minor_distance2[:, None] + major_distance2
    i, j = np.nonzero(distance2 < _REACH_SIGMA**2)
    shares = np.exp(-distance2[i, j] / 2)
    offsets = np.column_stack([minor_offsets[i], major_offsets[j]]) @ axes.T
    return ((axes * piece_variances) @ axes.T)[[0, 0, 1], [0, 1, 1]], offsets, shares / shares.sum()
