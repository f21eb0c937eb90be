"""From the findings to a deconvolved sky model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hetufinder.associate.physical import PhysicalSources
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

_FAINT_PEAKS, _FAINT_EDGE = (3.2, 3.0), 2.0  # sigma of the image smoothed once, and twice
_FOR_A_POINT = 1.0  # more is asked beside an unresolved source: there are many, and few have lobes
_REACH_FWHM = 25
_POINT_BEAMS = 1.5  # noise seldom makes a faint point look larger


def _compact_blobs(
    gaussians: Components, sources: Sources, physical: PhysicalSources
) -> SkyComponents:
    """An unresolved source is a point of its ``Point_flux``, which has less noise than the fit."""
    point = ~gaussians.resolved & (sources.code[sources.of_gaussian] != "M")
    shape = deconvolved(gaussians.shape, gaussians.beam) * ~point[:, None]
    flux = np.where(point, gaussians.point_flux, gaussians.flux)
    return SkyComponents(
        flux, gaussians.x, gaussians.y, shape, physical.of_source[sources.of_gaussian]
    )


def _faint_patches(
    image: RadioImage, snr: Floats, physical: PhysicalSources, resolved: Flags, cores: int
) -> Iterator[tuple[Ints, Ints]]:
    """Pixels of faint emission near sources, and the source that each is nearest to.

    Jets, and lobes that made no island, show once the image is smoothed. The level that a patch
    must reach rises with its distance from a source, as the sky searched does.
    """
    masks, geometry = physical.masks, image.geometry
    spacing, blur = max(round(0.5 * math.sqrt(geometry.beam_area_px)), 1), 0.0
    for level in _FAINT_PEAKS:
        snr, blur, spacing = (
            smoothed(snr, FILTERS["b3"], spacing, cores),
            blur + spacing**2,
            2 * spacing,
        )
        noise = math.sqrt(
            geometry.beam_area_px / area_of(geometry.beam_px + 2 * blur * np.array([1, 0, 1]))
        )
        # Sidelobes and confusion average down more slowly than noise of the beam's scale. The
        # negative side shows them, and holds no emission.
        sample = snr.ravel()[:: max(snr.size // 10**6, 1)]
        below = sample[sample < 0]
        noise = max(noise, math.sqrt(np.sum(below**2) / max(len(below), 1)))
        patches = connected(snr, edge=_FAINT_EDGE * noise, peak=level * noise)
        top = patches.peaks(values := patches.values(snr) / noise)
        owner, gap_px = masks.nearest(patches.x[top], patches.y[top])
        beams = gap_px / geometry.beam_major_px
        needed = level + 0.8 * np.log10(1 + (beams / 3) ** 2) + _FOR_A_POINT * ~resolved[owner]
        real = (values[top] > needed) & (beams < _REACH_FWHM)
        grown, _ = patches.select(real).dilate(image.pixels, geometry.beam_px, 0.6)
        yield grown.index, owner[real][grown.ids]


def _support(
    image: RadioImage, snr: Floats, physical: PhysicalSources, resolved: Flags, cores: int
) -> PixelSets:
    """Where pixels may hold flux, by source: its aperture if it is extended, and faint patches."""
    apertures, masks = physical.apertures, physical.masks
    solved = ~physical.has_gaussian_fit & (physical.label != DIFFUSE)
    extended = solved[apertures.ids]
    snr.ravel()[masks.index[solved[masks.ids]]] = 0
    faint = (
        _faint_patches(image, snr.clip(-5, 5, out=snr), physical, resolved, cores)
        if len(physical)
        else ()
    )
    index, owner = map(
        np.concatenate,
        zip((apertures.index[extended], apertures.ids[extended]), *faint, strict=True),
    )
    index, first = np.unique(index, return_index=True)
    return PixelSets.from_labels(image.pixels.shape, index, owner[first])


def _pixel_blobs(pixels: PixelSets, flux: Floats, owner: Ints) -> SkyComponents:
    x, y = pixels.x.astype(float), pixels.y.astype(float)
    return SkyComponents(flux, x, y, np.zeros((len(flux), 3)), owner)


def _diffuse_pixels(image: RadioImage, physical: PhysicalSources) -> SkyComponents:
    """Smooth on the scale of the beam, so there is nothing to deconvolve."""
    masks = physical.masks.select(physical.label == DIFFUSE)
    owner = len(physical) - len(masks) + masks.ids
    return _pixel_blobs(masks, physical.surface / image.geometry.beam_area_px, owner)


def _are_only_points(sources: Sources, physical: PhysicalSources) -> Flags:
    """Return which physical sources are made of separate points, which need no pixels."""
    rows = sources.components
    is_point = (sources.code == "S") & (rows.flux < _POINT_BEAMS * rows.peak)
    points = np.bincount(physical.of_source, is_point, len(physical))
    counts = np.bincount(physical.of_source, minlength=len(physical))
    return (counts > 1) & (points == counts) & (physical.label != DIFFUSE)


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
    blobs = _compact_blobs(gaussians, sources, physical)
    has_gaussian_fit = physical.has_gaussian_fit[blobs.owner]
    rest = subtract(
        gaussians.gaussians[has_gaussian_fit],
        map_planes(np.subtract, image.pixels, background.mean),
        cores=cores,
    )
    smooth = _diffuse_pixels(image, physical)
    rest[smooth.y.astype(int), smooth.x.astype(int)] -= physical.surface
    support = _support(
        image, map_planes(np.divide, rest, background.rms), physical, resolved, cores
    )
    patches = merged([support], rest)  # neighbours are solved together
    beams, rms = image.geometry.beam_at(*patches.centres), background.average_over(patches).rms

    def solve(n: int) -> Floats:
        x0, y0, x1, y1 = patches.boxes[n]
        mask = patches.mask(n)
        return deconvolve(np.nan_to_num(rest[y0:y1, x0:x1]), mask, beams[n], rms[n])[mask]

    flux = np.concatenate([np.empty(0), *in_threads(solve, range(len(patches)), cores)])
    pixels = _pixel_blobs(patches, flux, support.id_at(patches.x, patches.y))
    pixels = pixels.select(flux > 0).plus(smooth)
    # A diffuse source's bright parts are in both; together they get the flux that was measured.
    held = np.bincount(pixels.owner, pixels.flux, len(physical))[pixels.owner]
    scale = np.where(
        physical.label[pixels.owner] == DIFFUSE, physical.components.flux[pixels.owner] / held, 1
    )
    return SkyModel(
        image.pixels.shape,
        blobs.select(has_gaussian_fit),
        replace(pixels, flux=pixels.flux * scale).select(scale > 0),
    )
