"""Fitting Gaussians to many regions of an image at once, on threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.threads import in_threads
from hetufinder.detect.background import Noise
from hetufinder.measure.components import Components, log_area_gradient, propagate_error
from hetufinder.measure.covariance import POINT_PEAK
from hetufinder.measure.deblend import COUNT, IS_DONE, Decomposition, advance
from hetufinder.measure.flags import FitLimits
from hetufinder.measure.patches import Region
from hetufinder.measure.polish import polish
from hetufinder.measure.seeds import MAX_LEVELS
from hetufinder.sky.gaussians import PEAK, SHAPE, X, Y, area_of
from hetufinder.sky.pixel_sets import PixelSets

_BATCH_PIXELS = 8000
_POLISHED_PER_CALL = 40


@dataclass(frozen=True)
class RegionPixels:
    """Sets of pixels to be fitted. The arrays run over ``segments.index``."""

    segments: PixelSets
    values: Floats  # above the mean, in Jy/beam
    rms: Floats
    inner: Flags  # in an island
    boxes: Ints  # (n, 4) within which centres must lie
    widest_px: Floats  # (n, 2) the greatest FWHM of a Gaussian along x and y
    beams: Floats  # (n, 3)
    # Only wide regions have it: each level's noise, over that which the beam implies.
    noise_excess: Floats | None = None


@dataclass(frozen=True, slots=True)
class RegionFits:
    components: Components  # by region, which ``island`` holds, and then brightest first
    rejected: Floats  # (n, 7) flagged Gaussians, at most one a region, each followed by its flag


class _Work(NamedTuple):
    """The fields of every ``Region`` and ``Decomposition``, laid end to end."""

    values: Floats
    residual: Floats
    weights: Floats
    inner: Flags
    tried: Array
    starts: Ints  # of each region's box in those five
    widths: Ints
    boxes: Ints
    widest_px: Floats
    beams: Floats
    areas: Floats  # in beams
    is_wide: bool
    noise_excess: Floats
    gaussians: Floats
    modes: Ints
    slots: Ints  # each region's first row in those two
    progress: Ints
    rejected: Floats


def fit_regions(
    regions: PixelSets,
    pixels_of: Callable[[slice, PixelSets], RegionPixels],
    limits: FitLimits,
    cores: int = 1,
) -> RegionFits:
    """Return the Gaussians of each region. ``pixels_of`` is called for each of their `batches`.

    Errors are for noise whose autocorrelation is the beam; they leave out calibration.
    """
    components = []
    rejected = []
    for numbers, batch in regions.batches():
        fits = _fit_at_once(pixels_of(numbers, batch), limits, cores)
        components.append(replace(fits.components, island=fits.components.island + numbers.start))
        rejected.append(fits.rejected)
    return RegionFits(Components.stacked(components), np.concatenate(rejected))


def _fit_at_once(pixels: RegionPixels, limits: FitLimits, cores: int) -> RegionFits:
    segments = pixels.segments
    rms = segments.means(pixels.rms)
    work = _lay_out(pixels, rms)
    progress = work.progress
    no_errors = np.zeros(len(segments) + 1, np.int64), np.zeros(0), np.zeros((0, 7, 7))
    # No call takes long, so Ctrl-C is answered between them.
    while not progress[:, IS_DONE].all():
        unfinished = np.flatnonzero(progress[:, IS_DONE] == 0)
        _run_batches(unfinished, work, limits, -1, no_errors, cores)

    counts = progress[:, COUNT]
    firsts = np.concatenate([[0], np.cumsum(counts)])
    point_peaks = np.zeros(firsts[-1])
    covariances = np.zeros((firsts[-1], 7, 7))
    for first in range(0, counts.max(initial=0), _POLISHED_PER_CALL):
        errors = firsts, point_peaks, covariances
        _run_batches(np.flatnonzero(counts > first), work, limits, first, errors, cores)

    region = np.repeat(np.arange(len(segments)), counts)
    gaussians = work.gaussians[work.slots[region] + np.arange(len(region)) - firsts[region]]
    rejected = work.rejected
    for rows, owner in ((gaussians, region), (rejected, np.arange(len(segments)))):
        rows[:, PEAK] *= rms[owner]
        rows[:, [X, Y]] += segments.boxes[owner, :2]
    components = _components(
        gaussians, point_peaks, covariances, pixels.beams[region], region, rms[region]
    )
    order = np.lexsort([-components.peak, region])
    return RegionFits(components[order], rejected[rejected[:, 6] > 0])


def _lay_out(pixels: RegionPixels, rms: Floats) -> _Work:
    """Return the kernels' arrays for all regions, with pixel values in units of each one's rms."""
    segments = pixels.segments
    x0, y0, x1, y1 = segments.boxes.T
    widths = x1 - x0
    starts = np.concatenate([[0], np.cumsum(widths * (y1 - y0))])
    ids = segments.ids
    flat_index = (starts[:-1] - y0 * widths - x0)[ids] + segments.y * widths[ids] + segments.x
    usable = np.isfinite(pixels.values) & (pixels.rms > 0)
    values = np.zeros(starts[-1])
    values[flat_index] = np.where(usable, pixels.values / rms[ids], 0)
    weights = np.zeros(starts[-1])
    weights[flat_index] = np.where(usable, (rms[ids] / pixels.rms) ** 2, 0)
    inner = np.zeros(starts[-1], bool)
    inner[flat_index] = pixels.inner
    beam_areas = area_of(pixels.beams)
    max_gaussians = 2 + 2 * segments.sums(pixels.inner.astype(float)) / beam_areas
    is_wide = pixels.noise_excess is not None
    slots = np.concatenate([[0], np.cumsum(max_gaussians.astype(int) + (8 if is_wide else 0))])
    return _Work(
        values=values,
        residual=values.copy(),
        weights=weights,
        inner=inner,
        tried=np.zeros(starts[-1], np.uint16),
        starts=starts,
        widths=widths,
        boxes=np.ascontiguousarray(pixels.boxes - np.tile(segments.boxes[:, :2], 2)),
        widest_px=np.ascontiguousarray(pixels.widest_px, float),
        beams=np.ascontiguousarray(pixels.beams),
        areas=segments.areas / beam_areas,
        is_wide=is_wide,
        noise_excess=np.ones(MAX_LEVELS) if pixels.noise_excess is None else pixels.noise_excess,
        gaussians=np.zeros((slots[-1], 6)),
        modes=np.zeros(slots[-1], np.int64),
        slots=slots,
        progress=np.zeros((len(segments), IS_DONE + 1), np.int64),
        rejected=np.zeros((len(segments), 7)),
    )


def _run_batches(
    regions: Ints,
    work: _Work,
    limits: FitLimits,
    first: int,
    errors: tuple[Ints, Floats, Floats],
    cores: int,
) -> None:
    """Call `_run_batch` on threads, with the regions in batches of similar cost, largest first."""
    sizes = np.diff(work.starts)[regions]
    largest_first = np.argsort(-sizes, kind="stable")
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes[largest_first]) // _BATCH_PIXELS)) + 1
    batches = np.split(regions[largest_first], cuts)
    in_threads(lambda batch: _run_batch(batch, work, limits, first, errors), batches, cores)


@kernel
def _run_batch(
    batch: Ints, work: _Work, limits: FitLimits, first: int, errors: tuple[Ints, Floats, Floats]
) -> None:
    """Do one bounded step of work on each region of ``batch``.

    If ``first`` is negative, the step advances the decomposition. Otherwise it polishes the
    Gaussians from number ``first`` on, and fills in ``errors``. One kernel does both, since each
    kernel compiles its own copy of the fit.
    """
    firsts, point_peaks, covariances = errors
    for n in batch:
        start = work.starts[n]
        stop = work.starts[n + 1]
        shape = (stop - start) // work.widths[n], work.widths[n]
        region = Region(
            work.values[start:stop].reshape(shape),
            work.residual[start:stop].reshape(shape),
            work.weights[start:stop].reshape(shape),
            work.inner[start:stop].reshape(shape),
            work.tried[start:stop].reshape(shape),
            work.boxes[n],
            work.widest_px[n],
            work.beams[n],
            work.areas[n],
            work.is_wide,
        )
        found = Decomposition(
            work.gaussians[work.slots[n] : work.slots[n + 1]],
            work.modes[work.slots[n] : work.slots[n + 1]],
            work.progress[n],
            work.rejected[n],
            work.noise_excess,
        )
        if first < 0:
            advance(region, found, limits)
            continue
        for k in range(first, min(first + _POLISHED_PER_CALL, found.progress[COUNT])):
            row = firsts[n] + k
            point_peaks[row] = polish(region, found, k, limits, covariances[row])


def _components(
    gaussians: Floats,
    point_peaks: Floats,
    covariances: Floats,
    beams: Floats,
    region: Ints,
    rms: Floats,
) -> Components:
    """Return the rows in Jy. ``point_peaks`` and ``covariances`` are in units of ``rms``."""
    scale = np.ones((len(rms), 7))
    scale[:, PEAK] = scale[:, POINT_PEAK] = rms
    covariances = covariances * scale[:, None] * scale[..., None]
    beams_covered = area_of(gaussians[:, SHAPE]) / area_of(beams)
    flux = gaussians[:, PEAK] * beams_covered
    gradient = np.zeros((len(rms), 6))
    gradient[:, PEAK] = beams_covered
    gradient[:, SHAPE] = flux[:, None] * log_area_gradient(gaussians[:, SHAPE])
    return Components(
        gaussians=gaussians,
        covariance=covariances[:, :6, :6],
        beam=beams,
        flux=flux,
        flux_error=propagate_error(gradient, covariances[:, :6, :6]),
        point_flux=point_peaks * rms,
        point_flux_error=np.sqrt(covariances[:, POINT_PEAK, POINT_PEAK]),
        island=region,
        wave=np.zeros_like(region),
        noise=Noise(np.zeros_like(rms), rms),
    )
