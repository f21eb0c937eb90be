"""Which of the Gaussians of a blind search are the sources at the user's positions."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.measure.components import Components
from hetufinder.measure.moments import moments
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, X, Y, area_of, ellipse_of
from hetufinder.sky.neighbours import connected_groups, neighbours

_COMPACT_BEAMS = 2.0  # the greatest area of a Gaussian that may be a point source
_FREE_FIT_SIGMA = 7.0  # flux over its error, below which noise raises a free fit by several percent
_OFFSET_CHI2 = 11.8  # 3 sigma, for two coordinates
_HALF_POWER_SIGMA2 = 2 * math.log(2)
_NARROW = 1.15  # a blend of two points is at most this much wider than one, across its length


@dataclass(frozen=True)
class Matches:
    """What becomes of each Gaussian of the blind search."""

    position: Ints  # the position whose row it belongs to, or -1
    is_dropped: Flags  # points at the positions take its place


def match_positions(
    found: Components, source: Ints, xy: Floats, radius_px: float, *, is_searched: bool
) -> Matches:
    """Return the Gaussians of each position. ``source`` is each Gaussian's source.

    A position takes the source whose centre or brightest Gaussian it lies on, or else the one
    Gaussian that it lies on. It lies on what is within ``radius_px`` and, unless the whole circle
    ``is_searched``, also above half power at the position.
    """
    position = np.full(len(found), -1)
    if not len(found) or not len(xy):
        return Matches(position, position >= 0)
    whole = _without_separate_points(found, source)
    brightest = np.zeros(whole.max() + 1, int)
    by_peak = np.argsort(found.peak, kind="stable")
    brightest[whole[by_peak]] = by_peak
    wholes = moments(found.x, found.y, found.shape, found.flux, whole)

    gaussian, gaussian_px = _nearest(found.gaussians[:, X:], found.beam, xy, radius_px, is_searched)
    centred, centre_px = _nearest(wholes, found.beam[brightest], xy, radius_px, is_searched)
    is_on_gaussian = gaussian_px < centre_px
    wanted_whole = np.where(is_on_gaussian, whole[gaussian], centred)
    wants_part = is_on_gaussian & (gaussian != brightest[wanted_whole])
    gap_px = np.minimum(gaussian_px, centre_px)

    # Of the positions that want the same thing, the nearest comes last and so keeps it.
    order = np.argsort(-gap_px, kind="stable")
    order = order[np.isfinite(gap_px[order])]
    for_whole = order[~wants_part[order]]
    for_part = order[wants_part[order]]
    position_of_whole = np.full(len(wholes), -1)
    position_of_whole[wanted_whole[for_whole]] = for_whole
    position = position_of_whole[whole]
    position[gaussian[for_part]] = for_part

    counts = np.bincount(position + 1, minlength=len(xy) + 1)[1:]
    is_only = (position >= 0) & (counts[position] == 1)
    # A point in the flank of a brighter source is measured far better with its centre held.
    is_in_flank = (np.arange(len(found)) != brightest[whole]) & ~found.resolved
    is_better_held = is_in_flank | _is_faint_point(found, xy[position])
    is_dropped = is_only & (is_better_held | _is_blend(found, xy[counts == 0]))
    return Matches(np.where(is_dropped, -1, position), is_dropped)


def _without_separate_points(found: Components, source: Ints) -> Ints:
    """Return each Gaussian's source, after sources of points over a beam apart are divided."""
    is_wide = area_of(found.shape) > _COMPACT_BEAMS * area_of(found.beam)
    is_only_points = np.bincount(source, is_wide)[source] == 0
    beam_px = float(np.median(ellipse_of(found.beam)[0]))
    pairs = neighbours(found.x + 1j * found.y, beam_px, 8)
    pairs = pairs[source[pairs[:, 0]] == source[pairs[:, 1]]]
    group = np.where(is_only_points, connected_groups(len(found), pairs), len(found) + source)
    return np.unique(group, return_inverse=True)[1]


def _distance2(offsets: Floats, shapes: Floats) -> Floats:
    """Return the squares of (n, 2) offsets, in the sigma of (n, 3) covariances."""
    dx, dy = offsets.T
    xx, xy, yy = shapes.T
    return (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / np.maximum(xx * yy - xy**2, 1e-300)


def _nearest(
    ellipses: Floats, beams: Floats, xy: Floats, radius_px: float, is_searched: bool
) -> tuple[Ints, Floats]:
    """Return the nearest of some (x, y, xx, xy, yy), and its distance; infinite if too far."""
    from scipy.spatial import KDTree

    gap_px, row = KDTree(ellipses[:, :2]).query(xy)
    # A compact Gaussian may be a blend that is drawn out towards the position.
    is_compact = area_of(ellipses[:, 2:]) < _COMPACT_BEAMS * area_of(beams)
    shapes = np.where(is_compact[:, None], beams, ellipses[:, 2:])
    is_above_half = _distance2(xy - ellipses[row, :2], shapes[row]) < _HALF_POWER_SIGMA2
    is_near = (gap_px <= radius_px) & (is_above_half | is_searched)
    return row, np.where(is_near, gap_px, np.inf)


def _is_faint_point(found: Components, xy: Floats) -> Flags:
    """Return which Gaussians are faint, and within their errors a point at their own ``xy``."""
    offsets = found.gaussians[:, [X, Y]] - xy
    covariance = found.covariance[:, [X, X, Y], [X, Y, Y]]
    is_in_place = _distance2(offsets, covariance) < _OFFSET_CHI2
    # A held shape makes the error small, so the peak is judged too. A point has 1.5 rms of error.
    is_faint = found.flux < _FREE_FIT_SIGMA * np.maximum(found.flux_error, 1.5 * found.noise.rms)
    return is_faint & ~found.resolved & is_in_place


def _is_blend(found: Components, unmatched_xy: Floats) -> Flags:
    """Return which Gaussians are a point drawn out by a second one, at an unmatched position."""
    if not len(unmatched_xy):
        return np.zeros(len(found), bool)
    from scipy.spatial import KDTree

    centres = found.gaussians[:, [X, Y]]
    _, nearest = KDTree(unmatched_xy).query(centres)
    gap2 = _distance2(unmatched_xy[nearest] - centres, found.shape)
    is_close = gap2 < np.where(found.resolved, FWHM_PER_SIGMA**2, _HALF_POWER_SIGMA2)
    _, excess_across, _ = ellipse_of(found.shape - _NARROW**2 * found.beam)
    return is_close & (excess_across == 0)
