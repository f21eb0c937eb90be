"""The errors of sources that are made of several Gaussians.

Overlapping Gaussians trade flux freely, so their own errors say little about their sum. The errors
here are those of the sum: its flux, its centroid and second moments, and the height and place of
its maximum.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import inlined, kernel, subkernel
from hetufinder.core.threads import in_slices
from hetufinder.measure.components import Components
from hetufinder.measure.covariance import fit_influence, noise_covariance
from hetufinder.measure.least_squares import (
    FREE,
    HELD,
    Patch,
    area,
    beam_area,
    copy_into,
    fill_derivatives,
    fill_profiles,
    most_overlapping,
    set_to_beam,
)
from hetufinder.measure.patches import BIN_SIDE, BIN_X, BIN_Y, as_patch, bins_under
from hetufinder.sky.gaussians import PEAK, XX, XY, YY, X, Y, area_of, value_at

_MOST_GAUSSIANS = 8  # a source of more is so flexible that it acts as a plain sum of its pixels
_EDGE_SIGMA = 0.4  # a fit sees the pixels out to about where its model falls to this
_UNBOUNDED_PX = 2**30  # the half-width of a box that limits nothing


@dataclass(frozen=True, slots=True)
class SourceErrors:
    """The errors of each source. Peaks are in Jy/beam, fluxes in Jy, and lengths in pixels."""

    covariance: Floats  # (n, 6, 6) of the peak, centroid and second moments
    flux_error: Floats
    peak_xy_covariance: Floats  # (n, 2, 2)


def source_errors(
    parts: Components, source: Ints, wholes: Floats, summits: Floats, rms: Floats, cores: int
) -> SourceErrors:
    """Return the errors of each source of several Gaussians, and zeros for the others.

    ``source`` is the source of each Gaussian in ``parts``. For each source, ``wholes`` holds the
    peak, centroid and second moments, and ``summits`` the (x, y) of the model's maximum.
    """
    order = np.argsort(source, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(source, minlength=len(wholes)))])
    island = parts.island[order[starts[:-1]]]
    in_island = np.searchsorted(parts.island, np.column_stack([island, island + 1]))
    beams = parts.beam[order[starts[:-1]]]
    moment_covariance = np.zeros((len(wholes), 6, 6))
    maximum_covariance = np.zeros((len(wholes), 3, 3))
    several = np.flatnonzero(np.diff(starts) > 1)

    def fill_sources(first: int, last: int) -> None:
        for n in several[first:last]:
            own = order[starts[n] : starts[n + 1]] - in_island[n, 0]
            gaussians = parts.gaussians[slice(*in_island[n])] / [rms[n], 1, 1, 1, 1, 1]
            moment_covariance[n], maximum_covariance[n] = _covariances(
                gaussians, own, wholes[n], summits[n], beams[n]
            )

    in_slices(fill_sources, len(several), cores, step=16)
    flux_error = np.sqrt(np.abs(moment_covariance[:, 0, 0])) * rms / area_of(beams)
    moment_covariance[:, PEAK] = moment_covariance[:, :, PEAK] = 0
    moment_covariance[:, PEAK, PEAK] = maximum_covariance[:, 0, 0] * rms**2
    return SourceErrors(moment_covariance, flux_error, maximum_covariance[:, 1:, 1:])


@kernel
def _covariances(
    island: Floats, own: Ints, whole: Floats, summit: Floats, beam: Floats
) -> tuple[Floats, Floats]:
    """Return the covariances of the sum and five moments, and of the maximum's height, x and y.

    ``island`` holds the Gaussians of the source's island in units of the rms, and ``own`` are the
    rows of the source itself.
    """
    is_own = np.zeros(len(island), np.bool_)
    total = 0.0
    for k in own:
        is_own[k] = True
        total += island[k, PEAK] * area(island[k])
    probe = whole.copy()
    fitted_count = len(own)
    if len(own) > _MOST_GAUSSIANS:  # only the Gaussians around the maximum are treated as a fit
        set_to_beam(probe, 1.0, summit[0], summit[1], beam)
        fitted_count = 0
    members = _with_neighbours(island, own[:fitted_count], probe)
    group = np.empty((len(members), 6))
    modes = np.empty(len(members), np.int64)
    gradients = np.zeros((9, 6 * len(members)))
    for n in range(len(members)):
        copy_into(island[members[n]], group[n])
        modes[n] = HELD if abs(area(group[n]) / beam_area(beam) - 1) < 1e-9 else FREE
        if is_own[members[n]]:
            _moment_gradients(group[n], modes[n], whole, total, gradients[:6, 6 * n : 6 * n + 6])
    _maximum_gradients(island, own, group, modes, is_own, members, summit, gradients[6:])
    patch = _patch_of(group, island)
    covariance = noise_covariance(fit_influence(group, modes, patch, gradients), patch, beam)
    if len(own) <= _MOST_GAUSSIANS:
        return covariance[:6, :6].copy(), covariance[6:, 6:].copy()

    # The sum and moments of so many Gaussians are as uncertain as those of the pixels.
    model = np.empty((len(own), 6))
    for n in range(len(own)):
        copy_into(island[own[n]], model[n])
    patch = _patch_of(whole.reshape(1, 6), model)
    influence = np.empty((6, len(patch.x)))
    for i in range(len(patch.x)):
        _moment_weights(patch.x[i], patch.y[i], whole, total, influence[:, i])
        for row in range(6):
            influence[row, i] *= patch.scale[i]
    return noise_covariance(influence, patch, beam), covariance[6:, 6:].copy()


@subkernel
def _with_neighbours(island: Floats, own: Ints, probe: Floats) -> Ints:
    """Return ``own``, followed by the other Gaussians that overlap ``probe`` most."""
    members = np.empty(_MOST_GAUSSIANS + 2, np.int64)
    count = 0
    for candidates in (own, most_overlapping(island, probe, _MOST_GAUSSIANS)):
        for k in candidates:
            is_new = count < len(members)
            for n in range(count):
                is_new = is_new and members[n] != k
            if is_new:
                members[count] = k
                count += 1
    return members[:count]


@subkernel
def _patch_of(group: Floats, model: Floats) -> Patch:
    """Return empty samples under ``group``, where ``model`` is bright enough to be fitted."""
    bins = bins_under(group, -_UNBOUNDED_PX, -_UNBOUNDED_PX, _UNBOUNDED_PX, _UNBOUNDED_PX)
    samples = np.zeros((5, len(bins)))
    x = samples[0]
    y = samples[1]
    scale = samples[3]
    pixels = samples[4]
    heights = np.empty(len(bins))
    highest = 0.0
    for n in range(len(bins)):
        x[n] = bins[n, BIN_X] + (bins[n, BIN_SIDE] - 1) / 2
        y[n] = bins[n, BIN_Y] + (bins[n, BIN_SIDE] - 1) / 2
        heights[n] = value_at(model, x[n], y[n])
        highest = max(highest, heights[n])
    count = 0
    for n in range(len(bins)):
        if heights[n] > min(_EDGE_SIGMA, 0.05 * highest):
            x[count] = x[n]
            y[count] = y[n]
            scale[count] = bins[n, BIN_SIDE]
            pixels[count] = bins[n, BIN_SIDE] ** 2
            count += 1
    return _patch_without_links(samples, count)


@inlined
def _patch_without_links(samples: Floats, count: int) -> Patch:
    return as_patch(samples, count, np.empty((0, 2), np.int64), np.empty(0))


@subkernel
def _moment_weights(x: float, y: float, whole: Floats, total: float, weights: Floats) -> None:
    """Fill in how a unit of flux at (x, y) changes the sum, centroid and second moments."""
    dx = x - whole[X]
    dy = y - whole[Y]
    weights[PEAK] = 1.0
    weights[X] = dx / total
    weights[Y] = dy / total
    weights[XX] = (dx * dx - whole[XX]) / total
    weights[XY] = (dx * dy - whole[XY]) / total
    weights[YY] = (dy * dy - whole[YY]) / total


@subkernel
def _moment_gradients(
    gaussian: Floats, mode: int, whole: Floats, total: float, gradients: Floats
) -> None:
    """Fill in the (6, 6) derivatives of the sum and moments by one Gaussian's parameters."""
    by_flux = np.empty(6)
    _moment_weights(gaussian[X], gaussian[Y], whole, total, by_flux)
    for n in range(XX, YY + 1):
        by_flux[n] += gaussian[n] / total
    slope = 0.0 if mode == HELD else 2 * math.pi**2 * gaussian[PEAK] / area(gaussian)
    for row in range(6):
        gradients[row, PEAK] = by_flux[row] * area(gaussian)
        gradients[row, XX] = by_flux[row] * slope * gaussian[YY]
        gradients[row, XY] = by_flux[row] * slope * -2 * gaussian[XY]
        gradients[row, YY] = by_flux[row] * slope * gaussian[XX]
    share = gaussian[PEAK] * area(gaussian) / total
    dx = gaussian[X] - whole[X]
    dy = gaussian[Y] - whole[Y]
    for n in range(X, (Y if mode == HELD else YY) + 1):
        gradients[n, n] += share
    gradients[XX, X] = 2 * share * dx
    gradients[XY, X] = share * dy
    gradients[XY, Y] = share * dx
    gradients[YY, Y] = 2 * share * dy


@inlined
def _maximum_gradients(
    island: Floats,
    own: Ints,
    group: Floats,
    modes: Ints,
    is_own: Flags,
    members: Ints,
    summit: Floats,
    gradients: Floats,
) -> None:
    """Fill in the derivatives of the height, x and y of the model's maximum.

    The maximum moves by the change of the slope there, over the curvature. Both come from finite
    differences on a 3x3 grid, whose points are numbered row by row with the maximum at 4.
    """
    step = 0.05
    samples = np.ones((5, 9))
    heights = np.zeros(9)
    for n in range(9):
        samples[0, n] = summit[0] + step * (n % 3 - 1)
        samples[1, n] = summit[1] + step * (n // 3 - 1)
        for k in own:
            heights[n] += value_at(island[k : k + 1], samples[0, n], samples[1, n])
    xx = (heights[3] - 2 * heights[4] + heights[5]) / step**2
    yy = (heights[1] - 2 * heights[4] + heights[7]) / step**2
    xy = (heights[0] - heights[2] - heights[6] + heights[8]) / (4 * step**2)
    patch = _patch_without_links(samples, 9)
    rows = np.empty((6 * len(group) + 1, 9))
    fill_profiles(group, patch, rows)
    fill_derivatives(group, modes, patch, rows)
    for n in range(6 * len(group)):
        if is_own[members[n // 6]]:
            slope_x = (rows[n, 5] - rows[n, 3]) / (2 * step)
            slope_y = (rows[n, 7] - rows[n, 1]) / (2 * step)
            gradients[0, n] = rows[n, 4]
            gradients[1, n] = (xy * slope_y - yy * slope_x) / (xx * yy - xy**2)
            gradients[2, n] = (xy * slope_x - xx * slope_y) / (xx * yy - xy**2)
