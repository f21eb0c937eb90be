"""From the findings to a deconvolved sky model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.planes import map_planes
from hetufinder.core.threads import cores_for, in_threads
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.sources import Sources
from hetufinder.sky.classes import DIFFUSE
from hetufinder.sky.flood import connected, merged
from hetufinder.sky.gaussians import area_of, deconvolved, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets
from hetufinder.sky.smoothing import FILTERS, smoothed
from hetufinder.skymodel.deconvolve import deconvolve
from hetufinder.skymodel.model import SkyComponents, SkyModel

_FAINT_PEAK_SIGMAS = (3.2, 3.0)  # in the image smoothed once, and smoothed twice
_FAINT_EDGE_SIGMA = 2.0
_EXTRA_SIGMA_BY_A_POINT = 1.0  # unresolved sources are many, and few of them have lobes
_MAX_GAP_BEAMS = 25  # between a faint patch and its source
_POINT_BEAMS = 1.5  # noise seldom makes a faint point look larger


def _compact_components(
    gaussians: Components, sources: Sources, physical: PhysicalSources
) -> SkyComponents:
    """Return the fitted Gaussians without the beam.

    An unresolved source becomes a point of its ``Point_flux``, which has less noise than the fit.
    """
    is_point = ~gaussians.resolved & (sources.code[sources.of_gaussian] != "M")
    shape = np.where(is_point[:, None], 0.0, deconvolved(gaussians.shape, gaussians.beam))
    flux = np.where(is_point, gaussians.point_flux, gaussians.flux)
    owner = physical.of_source[sources.of_gaussian]
    return SkyComponents(flux, gaussians.x, gaussians.y, shape, owner)


def _smoothed_noise(image: RadioImage, smoothed_snr: Floats, variance_px2: float) -> float:
    """Return the rms of a signal-to-noise map that was smoothed by a kernel of this variance."""
    geometry = image.geometry
    widened_beam = geometry.beam_px + 2 * variance_px2 * np.array([1, 0, 1])
    expected = math.sqrt(geometry.beam_area_px / area_of(widened_beam))
    # Sidelobes and confusion average down more slowly than noise of the beam's scale. The
    # negative pixels show them, and hold no emission.
    sample = smoothed_snr.ravel()[:: max(smoothed_snr.size // 10**6, 1)]
    negative = sample[sample < 0]
    measured = math.sqrt(np.sum(negative**2) / max(len(negative), 1))
    return max(expected, measured)


def _faint_patches(
    image: RadioImage, snr: Floats, physical: PhysicalSources, resolved: Flags, cores: int
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the flat indices of faint emission near sources, and the source nearest to each.

    Jets, and lobes that made no island, show once the image is smoothed. The level that a patch
    must reach rises with its distance from a source, as the area of sky searched does.
    """
    geometry = image.geometry
    spacing = max(round(0.5 * math.sqrt(geometry.beam_area_px)), 1)
    variance_px2 = 0.0
    for peak_sigma in _FAINT_PEAK_SIGMAS:
        snr = smoothed(snr, FILTERS["b3"], spacing, cores)
        variance_px2 += spacing**2
        spacing *= 2
        noise = _smoothed_noise(image, snr, variance_px2)

        patches = connected(snr, edge=_FAINT_EDGE_SIGMA * noise, peak=peak_sigma * noise)
        significance = patches.values(snr) / noise
        peaks = patches.peaks(significance)
        owner, gap_px = physical.masks.nearest(patches.x[peaks], patches.y[peaks])
        gap_beams = gap_px / geometry.beam_major_px
        needed_sigma = peak_sigma + 0.8 * np.log10(1 + (gap_beams / 3) ** 2)
        needed_sigma = needed_sigma + np.where(resolved[owner], 0.0, _EXTRA_SIGMA_BY_A_POINT)
        is_real = (significance[peaks] > needed_sigma) & (gap_beams < _MAX_GAP_BEAMS)
        dilated, _ = patches.select(is_real).dilate(image.pixels, geometry.beam_px, 0.6)
        yield dilated.index, owner[is_real][dilated.ids]


def _support(
    image: RadioImage, snr: Floats, physical: PhysicalSources, resolved: Flags, cores: int
) -> PixelSets:
    """Return the pixels that may hold each source's flux. ``snr`` is overwritten.

    They are the source's aperture, if it has no Gaussian fit, and the faint patches near it.
    """
    apertures = physical.apertures
    masks = physical.masks
    is_deconvolved = ~physical.has_gaussian_fit & (physical.label != DIFFUSE)
    in_support = is_deconvolved[apertures.ids]
    indices = [apertures.index[in_support]]
    owners = [apertures.ids[in_support]]
    if len(physical):
        snr.ravel()[masks.index[is_deconvolved[masks.ids]]] = 0
        snr.clip(-5, 5, out=snr)
        for index, owner in _faint_patches(image, snr, physical, resolved, cores):
            indices.append(index)
            owners.append(owner)
    index, first = np.unique(np.concatenate(indices), return_index=True)
    return PixelSets.from_labels(image.pixels.shape, index, np.concatenate(owners)[first])


def _pixel_components(pixels: PixelSets, flux: Floats, owner: Ints) -> SkyComponents:
    """Return a point at the centre of each pixel."""
    no_width = np.zeros((len(flux), 3))
    return SkyComponents(flux, pixels.x.astype(float), pixels.y.astype(float), no_width, owner)


def _diffuse_pixels(image: RadioImage, physical: PhysicalSources) -> SkyComponents:
    """Return the diffuse sources in Jy/pixel. They are too smooth to need deconvolving."""
    masks = physical.masks.select(physical.label == DIFFUSE)
    owner = len(physical) - len(masks) + masks.ids  # diffuse sources come last
    return _pixel_components(masks, physical.surface / image.geometry.beam_area_px, owner)


def _are_only_points(sources: Sources, physical: PhysicalSources) -> Flags:
    """Return which physical sources are made of separate points, which need no pixels."""
    rows = sources.components
    is_point = (sources.code == "S") & (rows.flux < _POINT_BEAMS * rows.peak)
    points = np.bincount(physical.of_source, is_point, len(physical))
    counts = np.bincount(physical.of_source, minlength=len(physical))
    return (counts > 1) & (points == counts) & (physical.label != DIFFUSE)


@checks_arguments
def build_sky_model(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    sources: Sources,
    physical: PhysicalSources,
    *,
    ncores: int | None = None,
) -> SkyModel:
    """Make a model of the sky without the beam, for calibration.

    Compact sources become points or deconvolved Gaussians, and the rest deconvolved pixels. The
    image must be cleaned deeply: emission at the dirty beam's scale has the wrong flux.

    Parameters
    ----------
    image : RadioImage
    background : Background
    fit : FitResult
    sources : Sources
    physical : PhysicalSources
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    SkyModel
        ``plane()`` draws it in Jy/pixel.

    Examples
    --------
    >>> model = hf.build_sky_model(image, background, fit, sources, physical)
    >>> round(float(model.plane().sum()), 2)
    0.12
    """
    image.check_grid(physical.masks.size, "sources")
    cores = cores_for(ncores)
    gaussians = fit.components
    only_points = _are_only_points(sources, physical)
    resolved = (physical.components.resolved | ~physical.has_gaussian_fit) & ~only_points
    physical = replace(physical, has_gaussian_fit=physical.has_gaussian_fit | only_points)
    compact = _compact_components(gaussians, sources, physical)
    has_gaussian_fit = physical.has_gaussian_fit[compact.owner]
    residual = subtract(
        gaussians.gaussians[has_gaussian_fit],
        map_planes(np.subtract, image.pixels, background.mean),
        cores=cores,
    )
    diffuse = _diffuse_pixels(image, physical)
    residual[diffuse.y.astype(int), diffuse.x.astype(int)] -= physical.surface
    support = _support(
        image, map_planes(np.divide, residual, background.rms), physical, resolved, cores
    )
    patches = merged([support], residual)  # neighbours are solved together
    beams = image.geometry.beam_at(*patches.centres)
    rms = background.average_over(patches).rms

    def solve(n: int) -> Floats:
        x0, y0, x1, y1 = patches.boxes[n]
        mask = patches.mask(n)
        return deconvolve(np.nan_to_num(residual[y0:y1, x0:x1]), mask, beams[n], rms[n])[mask]

    flux = np.concatenate([np.empty(0), *in_threads(solve, range(len(patches)), cores)])
    pixels = _pixel_components(patches, flux, support.id_at(patches.x, patches.y))
    pixels = pixels.select(flux > 0).plus(diffuse)
    # A diffuse source's bright parts are among both the deconvolved and the diffuse pixels, so
    # the two are scaled together to the flux that was measured.
    model_flux = np.bincount(pixels.owner, pixels.flux, len(physical))[pixels.owner]
    scale = np.where(
        physical.label[pixels.owner] == DIFFUSE,
        physical.components.flux[pixels.owner] / model_flux,
        1,
    )
    return SkyModel(
        image.pixels.shape,
        compact.select(has_gaussian_fit),
        replace(pixels, flux=pixels.flux * scale).select(scale > 0),
    )
