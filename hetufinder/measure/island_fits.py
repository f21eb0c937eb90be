"""The Gaussians of an image: first those of its clouds, then those of the small islands."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.detect.background import Background
from hetufinder.detect.clouds import PLATEAU_SIGMA, Clouds, find_clouds
from hetufinder.detect.cut_edges import fill_cut_pixels
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.measure.components import Components
from hetufinder.measure.flags import BROAD_BEAMS, FitLimits
from hetufinder.measure.regions import RegionFits, RegionPixels, fit_regions
from hetufinder.measure.seeds import MAX_LEVELS
from hetufinder.measure.shortfall import SHORT_SHARE, modelled_share
from hetufinder.sky.gaussians import area_of, heights_at, sampled
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

# An island's edge pixels were picked for being high and those just outside for being low. With this
# margin the two balance; a wider one adds noise and neighbours.
_MARGIN_FWHM = 0.3
_UNSEEN_FWHM = 0.5  # how far beyond the measured pixels a centre may lie in a second fit
_BACKDROP_ISLANDS = 5.0  # in area; the wings of an exponential disc are up to 4 times its island
_LEAST_OVERLAP = 0.2  # of a Gaussian's peak, at some pixel of an island
_LEAST_PEDESTAL_SIGMA = 0.2  # less than this lifts no island


@dataclass(frozen=True, slots=True)
class IslandFits:
    """Gaussians by island, brightest first."""

    islands: PixelSets  # with the fragments of wide emission joined to their source's island
    components: Components
    rejected: Floats  # (n, 7) flagged Gaussians, each followed by its flag


def fit_islands(
    image: RadioImage,
    background: Background,
    islands: PixelSets,
    limits: FitLimits,
    cores: int = 1,
    *,
    wanted: Flags | None = None,
    beneath: Components | None = None,
) -> IslandFits:
    """Fit each island on its own, with the unclipped pixels of a narrow margin.

    Only the ``wanted`` islands are fitted, if that is given. The Gaussians ``beneath`` are
    subtracted first.
    """
    numbers = np.arange(len(islands)) if wanted is None else np.flatnonzero(wanted)
    chosen = islands if wanted is None else islands.select(wanted)
    patches, inner = chosen.dilate(image.pixels, image.geometry.beam_px, _MARGIN_FWHM)
    noise = background.average_over(chosen)
    beams = image.geometry.beam_at(*chosen.centres)
    widest_px = limits.max_over_island * chosen.sides

    def pixels_of(rows: slice, batch: PixelSets) -> RegionPixels:
        values = batch.values(image.pixels) - batch.values(background.mean)
        if beneath is not None and len(beneath):
            values -= sampled(beneath.gaussians, batch.x, batch.y)
        rms = noise.rms[rows][batch.ids]
        is_inner = inner[patches.starts[rows.start] : patches.starts[rows.stop]]
        boxes = chosen.boxes[rows]
        return RegionPixels(batch, values, rms, is_inner, boxes, widest_px[rows], beams[rows])

    fits = fit_regions(patches, pixels_of, limits, cores)
    own = fits.components.island
    components = replace(fits.components, island=numbers[own], noise=noise[own])
    return IslandFits(islands, components, fits.rejected)


def fit_image(
    estimator: NoiseEstimator,
    background: Background,
    islands: PixelSets,
    peak_sigma: Floats,
    thresh_pix: float,
    limits: FitLimits,
) -> IslandFits:
    """Fit wide emission with its wings, and then the small islands that stand on it or alone.

    ``peak_sigma`` is the height of each island's peak in the image where it was found. An island
    that passes ``thresh_pix`` only because wide emission lifts it joins that emission's island.
    """
    image = estimator.image
    if limits.hold_shapes or not len(islands):
        return fit_islands(image, background, islands, limits, estimator.cores)
    whole = estimator
    if image.cut_level is not None:
        filled = fill_cut_pixels(image.pixels, image.cut_level, background.rms)
        whole = replace(estimator, image=image.changed(pixels=filled))
    clouds = find_clouds(whole, background, islands)
    cloud_fits = _fit_clouds(whole, background, islands, clouds, limits)
    wide = _assign_to_islands(cloud_fits.components, islands, clouds)
    wide = replace(wide, noise=background.average_over(islands)[wide.island])
    wide = wide[~_is_backdrop(wide, islands)]

    top = islands.peaks(islands.values(image.pixels))
    peak_x = islands.x[top]
    peak_y = islands.y[top]
    peak_rms = background.rms[peak_y, peak_x]
    pedestal_sigma = sampled(wide.gaussians, peak_x, peak_y) / peak_rms
    is_lifted = (pedestal_sigma > _LEAST_PEDESTAL_SIGMA) & (
        peak_sigma - pedestal_sigma < thresh_pix
    )
    has_wide_fit = clouds.is_wide & np.isin(np.arange(len(islands)), wide.island)
    small = _fit_small_islands(
        estimator, background, islands, ~is_lifted & ~has_wide_fit, wide, limits
    )

    # Each lifted island, smallest first, joins the island whose Gaussians lift it most.
    host = np.arange(len(islands))
    for n in np.flatnonzero(is_lifted)[np.argsort(islands.areas[is_lifted], kind="stable")]:
        heights = heights_at(wide.gaussians, peak_x[n], peak_y[n]) / peak_rms[n]
        by_island = np.bincount(host[wide.island], heights, len(islands))
        own_sigma = by_island[host[n]]
        by_island[host[n]] = 0
        # It is a source of its own if its peak and its own Gaussians both pass without the rest.
        stands_alone = min(own_sigma, peak_sigma[n] - by_island.sum()) >= thresh_pix
        if not stands_alone and by_island.max() > _LEAST_PEDESTAL_SIGMA / 4:
            host[host == host[n]] = by_island.argmax()
    host = np.unique(host, return_inverse=True)[1]
    components = Components.stacked([wide, small.components])
    components = replace(components, island=host[components.island])
    return IslandFits(
        PixelSets.from_labels(islands.size, islands.index, host[islands.ids]),
        components[np.lexsort([-components.peak, components.island])],
        np.concatenate([cloud_fits.rejected, small.rejected]),
    )


def _fit_clouds(
    estimator: NoiseEstimator,
    background: Background,
    islands: PixelSets,
    clouds: Clouds,
    limits: FitLimits,
) -> RegionFits:
    """Return the Gaussians of each cloud, fitted over its islands, wings and margin together."""
    image = estimator.image
    # A level of seeds smooths about as much as a filter whose FWHM is twice its bins.
    level_px = 2.0 * 2 ** np.arange(MAX_LEVELS)
    noise_excess = np.interp(
        np.log(level_px),
        np.log([image.geometry.beam_major_px, *clouds.scales_px]),
        [1.0, *clouds.noise_excess],
    )
    noise_excess[0] = 1.0

    def pixels_of(_rows: slice, segments: PixelSets) -> RegionPixels:
        inner = islands.id_at(segments.x, segments.y) >= 0
        in_islands = PixelSets.from_labels(
            segments.size, segments.index[inner], segments.ids[inner]
        )
        # On a faint plateau the islands are specks, and half of the cloud stands for their size.
        island_sides = np.maximum(in_islands.sides, segments.sides / 2)
        return RegionPixels(
            segments,
            segments.values(image.pixels) - segments.values(background.mean),
            segments.values(background.rms),
            inner,
            segments.boxes,
            np.minimum(limits.max_over_island * island_sides, segments.sides),
            image.geometry.beam_at(*segments.centres),
            noise_excess,
        )

    return fit_regions(clouds.segments, pixels_of, limits, estimator.cores)


def _assign_to_islands(rows: Components, islands: PixelSets, clouds: Clouds) -> Components:
    """Return the clouds' Gaussians with their islands, less those of small islands alone.

    A Gaussian that its island is too small for, or whose centre is in none, goes to the island of
    its cloud that holds most of it. One that no island lies on is a ripple, and is dropped.
    """
    island = islands.id_at(np.rint(rows.x).astype(int), np.rint(rows.y).astype(int))
    areas = area_of(rows.shape)
    is_broad = areas > BROAD_BEAMS * area_of(rows.beam)
    needs_island = (island < 0) | (is_broad & (areas > 2 * islands.areas[island]))
    is_ripple = np.zeros(len(rows), bool)
    first = islands.starts[:-1]
    cloud_of = np.full(len(islands), -1)
    for numbers, batch in clouds.segments.batches():
        in_batch = batch.id_at(islands.x[first], islands.y[first])
        cloud_of[in_batch >= 0] = numbers.start + in_batch[in_batch >= 0]
    for cloud in np.unique(rows.island[needs_island]):
        members = np.flatnonzero(cloud_of == cloud)
        pixels = np.concatenate([np.arange(*islands.starts[n : n + 2]) for n in members])
        pixels = pixels[:: len(pixels) // 20_000 + 1]
        for k in np.flatnonzero(needs_island & (rows.island == cloud)):
            heights = heights_at(rows.gaussians[k], islands.x[pixels], islands.y[pixels])
            island[k] = np.bincount(islands.ids[pixels], heights + 1e-300).argmax()
            is_ripple[k] = heights.max() < _LEAST_OVERLAP * rows.peak[k]
    is_kept = clouds.is_wide[island] | (needs_island & is_broad)
    return replace(rows, island=island)[is_kept & ~is_ripple]


def _is_backdrop(rows: Components, islands: PixelSets) -> Flags:
    """Return which Gaussians are faint emission behind their island, and not its own wings.

    Fitting them keeps their flux out of the island's source. They are left for the wavelet scales
    or Oddity to find, as they would be without the island.
    """
    is_faint = rows.peak < PLATEAU_SIGMA * rows.noise.rms
    return is_faint & (area_of(rows.shape) > _BACKDROP_ISLANDS * islands.areas[rows.island])


def _fit_small_islands(
    estimator: NoiseEstimator,
    background: Background,
    islands: PixelSets,
    wanted: Flags,
    wide: Components,
    limits: FitLimits,
) -> IslandFits:
    """Fit the ``wanted`` islands. Those whose Gaussians lack much flux get a second, freer fit.

    Mostly those are sources whose centre is blanked, or just off the image.
    """
    image = estimator.image
    first = fit_islands(
        image, background, islands, limits, estimator.cores, wanted=wanted, beneath=wide
    )
    share = modelled_share(image, background, islands, Components.stacked([wide, first.components]))
    is_short = share < SHORT_SHARE
    if not is_short.any():
        return first
    lenient = limits._replace(unseen_px=_UNSEEN_FWHM * image.geometry.beam_major_px)
    again = fit_islands(
        image, background, islands, lenient, estimator.cores, wanted=is_short, beneath=wide
    ).components
    on_sky = np.isfinite(image.geometry.jacobian(again.x, again.y)).all(axis=(1, 2))
    again = again[on_sky | image.is_picture]
    new_share = modelled_share(image, background, islands, Components.stacked([wide, again]))
    is_better = is_short & (new_share > share)
    kept = first.components[~is_better[first.components.island]]
    return replace(first, components=Components.stacked([kept, again[is_better[again.island]]]))
