"""The mean and rms maps when no ``rms_box`` is given: measured on the cells free of emission.

Each map starts flat. It is then corrected on ever finer scales, but only where the cells differ
from it by more than sampling explains. So even noise gets constants, a primary beam gets a smooth
map, and a bowl or a mosaic's seam gets fine detail where it lies. The mask of emission and the two
maps depend on each other, so all three are worked out in turn, a few times over.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.detect.cells import Cells
from hetufinder.detect.emission import find_faint_emission, with_margin
from hetufinder.detect.scales import (
    LocalAverage,
    depth_inside,
    doubling_scales,
    fade_around,
    sample_of,
    within_reach,
)

LEAST_CELLS = 24  # that are needed to measure a background
LITTLE_EMPTY_SKY = 0.15  # of the image
_ROUNDS = 4
_SETTLED = 0.01  # if a smaller share of the cells changes sides, the maps would hardly change
_FINEST_SCALE = 4  # 8 beams: an rms from fewer pixels would be over 5% uncertain
_CELL_PEAK_SIGMA = 0.7  # added to the clipping level, since it judges a cell's highest pixel
_ROUGH = 2.0  # a cell that scatters by more than this many rms holds a source or an artefact
_SCATTER_PER_RMS = 0.83  # within a cell, for noise that is correlated over the beam
_WING_REACH = 3.5  # how far a bright source's wings may go, in its own radius
_WIDE_DEPTH = 2.5  # in cells: a bright region with a smaller radius has no wide wings
_HIGHEST_WING = 0.1  # of a source's peak
_MAD_PER_SIGMA = 0.6745


@dataclass(frozen=True)
class _CorrectionRule:
    """What it takes for a correction to enter a map."""

    # A scale counts everywhere if its corrections vary this many times more than by sampling.
    least_excess: float
    finest_scale: int  # that can count everywhere
    # Otherwise a correction counts only where it is significant, and is outside this range.
    lowest_ignored: float
    highest_ignored: float
    is_forced: bool = False  # the user wants a map, even of even noise


# A wrong mean changes fluxes, so the mean map needs more evidence than the rms map. It follows a
# lone bowl, but a hill only as part of ripples that fill the image: a lone hill is emission.
_MEAN_RULE = _CorrectionRule(
    least_excess=6.0, finest_scale=2 * _FINEST_SCALE, lowest_ignored=-0.3, highest_ignored=np.inf
)
_RMS_RULE = _CorrectionRule(
    least_excess=3.0, finest_scale=_FINEST_SCALE, lowest_ignored=0.0, highest_ignored=0.0
)


@dataclass(frozen=True)
class CellMaps:
    """The mean and rms of each cell in Jy/beam, and the same as single values for the image."""

    mean: Floats
    rms: Floats
    level: Floats  # what the noise scatters about: the mean, plus the wings of wide sources
    constant_mean: float
    constant_rms: float
    empty: Flags  # the cells that they were measured on
    empty_share: float  # of the cells that are not blank
    finest_scale: int | None  # in cells, on which the whole rms map varies; None if on none


def estimate_cell_maps(
    cells: Cells,
    *,
    kappa: float | None = None,
    emission: Flags | None = None,
    forced_maps: tuple[str, ...] = (),
) -> CellMaps | None:
    """Return the maps, or None if too few cells hold noise alone.

    ``kappa`` is the clipping level in sigma. ``emission`` marks cells that are known from another
    plane to hold some. A map that ``forced_maps`` names, "mean" or "rms", is never a constant.
    """
    has_noise = (cells.scatter > 0) & (cells.coverage > 0.25)
    if emission is not None:
        has_noise &= ~emission
    if has_noise.sum() < LEAST_CELLS:
        return None
    coverage = np.where(has_noise, cells.coverage, np.float32(0))
    clip_sigma = (kappa or 3.0) + _CELL_PEAK_SIGMA
    mean = baseline = _first_mean(cells, has_noise)
    rms = _first_rms(cells, coverage)
    maps = None
    for _ in range(_ROUNDS):
        bright = cells.highest > mean + clip_sigma * rms
        rough = cells.scatter > _ROUGH * rms
        weights = np.where(bright | rough, np.float32(0), coverage)
        # Faint emission is judged against a plane. The mean map could rise to meet it.
        faint = find_faint_emission((cells.mean - baseline) / rms, weights, cells.grid).cells
        weights[with_margin(bright | faint)] = 0
        if np.count_nonzero(weights) < LEAST_CELLS:
            break
        if maps and np.mean(maps.empty != (weights > 0)) < _SETTLED:
            break
        baseline = _fit_plane(cells, weights / rms**2)
        maps = _fit_maps(cells, weights, baseline, rms, forced_maps)
        mean = maps.mean
        rms = maps.rms
    if maps is None:
        return None
    return _without_wings(cells, maps, baseline)


def _without_wings(cells: Cells, maps: CellMaps, baseline: Floats) -> CellMaps:
    """Return the maps with the mean kept from rising towards wide, bright sources.

    No mask holds all of such a source's wings. Around it the mean may sink into a bowl, but it may
    not rise above the level of the sky further out.
    """
    bright = cells.mean > baseline + 3 * maps.rms
    depth = depth_inside(bright)
    if depth.max() < _WIDE_DEPTH:
        return maps
    near = within_reach(np.where(depth >= _WIDE_DEPTH, (1 + _WING_REACH) * depth, 0))
    far = maps.empty & ~near
    if far.sum() > 0.1 * maps.empty.sum():
        ceiling = _fit_plane(cells, far / maps.rms**2)
    else:
        # The wings may fill the image, and an interferometer's empty sky has no offset. So an
        # offset is believed only if it is flat over a fair area, or is too high for a wing.
        tilt = baseline - baseline.mean()
        lowest, highest = np.quantile(sample_of(maps.mean - tilt, maps.empty), [0.05, 0.95])
        is_flat = highest - lowest < lowest / 2 and maps.empty_share > LITTLE_EMPTY_SKY
        is_high = lowest > _HIGHEST_WING * cells.mean[depth >= _WIDE_DEPTH].max()
        if is_flat:
            offset = highest
        elif is_high:
            offset = lowest
        else:
            offset = 0.0
        ceiling = tilt + np.float32(offset)
    constant = min(maps.constant_mean, float(ceiling.mean()))
    # Where there are hollows, short spacings are missing, and hills as high are ripples.
    ceiling += max(-float(np.quantile(sample_of(maps.mean - ceiling, maps.empty), 0.1)), 0.0)
    excess = np.maximum(maps.mean - ceiling, 0) * fade_around(near, 4 * _FINEST_SCALE)
    return replace(maps, mean=maps.mean - excess, constant_mean=constant)


def _first_mean(cells: Cells, has_noise: Flags) -> Floats:
    """Return zero if a fair part of the image is noise about zero, or else its low ground."""
    about_zero = (cells.lowest < 0) & (cells.highest > 0)
    is_zero = about_zero[has_noise].mean() > 0.1
    level = 0.0 if is_zero else np.quantile(sample_of(cells.mean, has_noise), 0.25)
    return np.full(has_noise.shape, level, np.float32)


def _first_rms(cells: Cells, coverage: Floats) -> Floats:
    """Return a rough rms from the scatter within cells, which smooth emission hardly raises."""
    log_scatter = np.log(np.where(coverage > 0, cells.scatter, np.float32(1)))
    typical = np.float32(np.median(sample_of(log_scatter, coverage > 0)))
    local = LocalAverage(coverage, 2 * _FINEST_SCALE).of(log_scatter - typical)
    return np.exp(typical + local) / np.float32(_SCATTER_PER_RMS)


def _fit_plane(cells: Cells, inverse_variance: Floats) -> Floats:
    """Return the plane through the cells' means. It is level unless its tilt is significant."""
    weights = inverse_variance.astype(float)
    total = weights.sum()
    level = np.sum(weights * cells.mean) / total
    by_column = weights.sum(axis=0)
    by_row = weights.sum(axis=1)
    dx = cells.grid.x - np.sum(by_column * cells.grid.x) / total
    dy = cells.grid.y - np.sum(by_row * cells.grid.y) / total
    cross = np.einsum("ji,j,i", weights, dy, dx)
    normal = np.array([[np.sum(by_column * dx**2), cross], [cross, np.sum(by_row * dy**2)]])
    excess = weights * (cells.mean - level)
    right_hand_side = np.array([np.sum(excess.sum(axis=0) * dx), np.sum(excess.sum(axis=1) * dy)])
    slope = np.linalg.lstsq(normal, right_hand_side, rcond=None)[0]
    # Ripples tilt a plane too, so the tilt is compared with the scatter that it leaves.
    explained = slope @ right_hand_side
    unexplained = np.sum(excess * (cells.mean - level)) - explained
    if explained < 0.1 * unexplained or explained < 25 * cells.grid.sampling_error**2:
        slope = np.zeros(2)
    return (level + slope[0] * dx + slope[1] * dy[:, None]).astype(np.float32)


def _fit_maps(
    cells: Cells, weights: Floats, baseline: Floats, rms: Floats, forced_maps: tuple[str, ...]
) -> CellMaps:
    """Return new maps from the cells that have weight. ``rms`` is the estimate so far."""
    empty = weights > 0
    scales = doubling_scales(weights.shape, _FINEST_SCALE)
    averages = [LocalAverage(weights, scale) for scale in reversed(scales)]
    error = cells.grid.sampling_error

    offset = np.where(empty, (cells.mean - baseline) / rms, np.float32(0))
    rule = replace(_MEAN_RULE, is_forced="mean" in forced_maps)
    correction, _ = _significant_structure(offset, averages, error, rule)
    mean = baseline + correction * rms

    variance = np.where(empty, cells.scatter**2 + (cells.mean - mean) ** 2, rms**2)
    log_variance = np.log(variance)
    typical = np.float32(np.average(log_variance, weights=weights))
    rule = replace(_RMS_RULE, is_forced="rms" in forced_maps)
    correction, finest_scale = _significant_structure(log_variance - typical, averages, error, rule)
    # The mean of a logarithm is low, so the level comes from the variances themselves.
    shape = np.exp(correction)
    rms = np.sqrt(shape * np.float32(np.average(variance / shape, weights=weights)))
    return CellMaps(
        mean=mean,
        rms=rms,
        level=mean,
        constant_mean=float(np.average(cells.mean, weights=weights / rms**2)),
        constant_rms=float(np.median(sample_of(rms, cells.coverage > 0))),
        empty=empty,
        empty_share=float(empty.sum() / np.count_nonzero(cells.coverage)),
        finest_scale=finest_scale,
    )


def _significant_structure(
    values: Floats, averages: list[LocalAverage], least_error: float, rule: _CorrectionRule
) -> tuple[Floats, int | None]:
    """Return the significant part of ``values``, and the finest scale that counted everywhere."""
    counted = averages[0].weights > 0
    cell_error = max(_neighbour_scatter(values, counted), least_error)
    result = np.zeros(values.shape, np.float32)
    finest_scale = None
    for average in averages:
        correction = average.of(values - result)
        significance = np.abs(correction) * average.precision / np.float32(cell_error)
        # The median ignores a bowl or a seam, which must not make the rest of the map noisy.
        excess = (float(np.median(sample_of(significance, counted))) / _MAD_PER_SIGMA) ** 2
        by_chance = 1 + 8 / math.sqrt(average.independent_places)
        gain: Floats | float = 0.0
        limit = average.chance_limit * math.sqrt(max(excess, 1.0))
        if excess > max(rule.least_excess, by_chance) and average.scale >= rule.finest_scale:
            gain = 1 - 1 / excess
            limit = average.chance_limit
            finest_scale = average.scale
        if rule.is_forced and (average is averages[0] or 8 * average.scale > len(values)):
            gain = 1.0
        matters = (correction < rule.lowest_ignored) | (correction > rule.highest_ignored)
        outstanding = matters & (significance > limit)
        if outstanding.any():
            gain = np.maximum(gain, fade_around(outstanding, average.scale))
        result += gain * correction
    return result, finest_scale


def _neighbour_scatter(values: Floats, counted: Flags) -> float:
    """Return the error of one cell's value, from the differences between cells two apart."""
    differences = [
        sample_of(own[2:] - own[:-2], known[2:] & known[:-2])
        for own, known in ((values, counted), (values.T, counted.T))
    ]
    sample = np.abs(np.concatenate(differences))
    return float(np.median(sample)) / _MAD_PER_SIGMA / math.sqrt(2) if len(sample) else 0.0
