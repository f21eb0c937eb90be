"""The a trous search: wide, faint emission in the residual, on doubling scales."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.fields import or_default
from hetufinder.core.planes import map_planes
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background, measure_background
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.detect.islands import threshold_islands
from hetufinder.detect.settings import BackgroundSettings, Box
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.island_fits import fit_islands
from hetufinder.measure.settings import WaveletSettings
from hetufinder.measure.shortfall import shortfall_warnings
from hetufinder.sky.flood import merged
from hetufinder.sky.gaussians import SHAPE, area_of, deconvolved, subtract
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets
from hetufinder.sky.smoothing import FILTERS, smoothed

_MAX_AREA_BEAMS = 50.0  # of a Gaussian, in the smoothed beam of its scale
_MIN_BOX_FILTERS = 5  # the least noise box, in widths of the filter
_AUTOMATIC_FWHM = 16  # automatic scales end at this many beams


def _scale_noise(
    smoothed_image: RadioImage, spacing: int, background: Background, cores: int
) -> Background:
    """Return the noise of one scale, with the boxes of ``background`` widened to suit the filter.

    A background that was measured without boxes has finer detail than any box, so its rms map is
    scaled instead.
    """

    def widened(box: Box) -> Box:
        size = max(box[0], _MIN_BOX_FILTERS * (4 * spacing + 1))
        return size, max(size // 3, 1)

    rms_map = False if background.settings.wants_constant_rms else background.settings.rms_map
    settings = BackgroundSettings(rms_box=widened(background.box), rms_map=rms_map, mean_map="zero")
    kappa = background.settings.kappa_clip
    if background.emission is not None:
        relative = smoothed_image.changed(
            pixels=map_planes(np.divide, smoothed_image.pixels, background.rms)
        )
        noise = measure_background(NoiseEstimator(relative, kappa, cores), settings)
        rms = map_planes(np.multiply, noise.rms, background.rms, out=relative.pixels)
        return replace(noise, rms=rms)
    bright = background.bright and replace(background.bright, box=widened(background.bright.box))
    noise = measure_background(NoiseEstimator(smoothed_image, kappa, cores), settings, bright)
    if not background.is_supplied:
        return noise
    # Nothing may be found where the user's map is blank.
    rms = map_planes(lambda supplied, own: own + 0 * supplied, background.rms, noise.rms)
    return replace(noise, rms=rms)


def _remove_smoothing(found: Components, image: RadioImage, scale: int) -> Components:
    """Return the Gaussians of a scale as they are in the image: narrower, with the same sum."""
    beam = image.geometry.beam_at(found.x, found.y)
    shape = beam + deconvolved(found.shape, found.beam)
    rows = found.rescaled(
        area_of(found.shape) / area_of(shape), area_of(found.beam) / area_of(beam)
    )
    rows.gaussians[:, SHAPE] = shape
    return replace(rows, beam=beam, wave=np.full(len(rows), scale))


@checks_arguments
def search_wavelet_scales(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    settings: WaveletSettings | None = None,
    *,
    ncores: int | None = None,
) -> FitResult:
    """Search the residual of a fit for wider, fainter emission, on doubling scales.

    Each scale is searched with the islands' thresholds, against its own noise. The search runs
    whatever ``atrous_do`` is, but as in PyBDSF not on an image that has no islands.

    Parameters
    ----------
    image : RadioImage
    background : Background
    fit : FitResult
        From `fit_gaussians`.
    settings : WaveletSettings, optional
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    FitResult
        The islands and Gaussians of ``fit``, with those of every scale among them.

    Examples
    --------
    >>> hf.search_wavelet_scales(image, background, fit, hf.WaveletSettings(atrous_jmax=3))
    <FitResult: 4 Gaussians in 4 islands>
    """
    settings = or_default(settings, WaveletSettings)
    image.check_grid(fit.islands.pixels.size, "Gaussians")
    if not settings.atrous_bdsm_do or not len(fit.islands):
        return fit
    is_confined = settings.atrous_orig_isl or fit.islands.are_forced
    found = [(fit.islands.pixels, fit.components)]
    found += _search_scales(image, background, fit, settings, is_confined, cores_for(ncores))
    if is_confined:
        return replace(fit, components=_stack_by_island([rows for _, rows in found]))
    pixels, components = _merge_scales(found, image.pixels)
    warnings = shortfall_warnings(image, background, pixels, components) if fit.warnings else ()
    islands = replace(fit.islands, pixels=pixels)
    return replace(fit, islands=islands, components=components, warnings=warnings)


def _scale_geometries(image: RadioImage, settings: WaveletSettings) -> Iterator[Geometry]:
    """Yield the geometry of each scale from the first, with the beam as it has been smoothed."""
    taps = FILTERS[settings.atrous_lpf]
    geometry = image.geometry
    side_px = min(span.stop - span.start for span in image.valid_box)
    scales = max(settings.atrous_jmax, 0)
    widest_px = np.inf if scales else _AUTOMATIC_FWHM * geometry.beam_major_px
    for scale in range(scales or side_px):
        blur = geometry.blur_px2 + float(taps @ np.arange(-2, 3) ** 2) * 4**scale
        geometry = replace(geometry, blur_px2=blur)
        if geometry.beam_major_px > min(side_px / 6, widest_px):
            return
        yield geometry


def _search_scales(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    settings: WaveletSettings,
    is_confined: bool,
    cores: int,
) -> Iterator[tuple[PixelSets, Components]]:
    """Yield the islands and Gaussians of each scale.

    With ``is_confined``, only Gaussians whose centres lie in the islands of ``fit`` are kept.
    """
    original = fit.islands
    limits = fit.limits._replace(max_beams=_MAX_AREA_BEAMS)
    plane = map_planes(np.subtract, image.pixels, background.mean, cores=cores)
    subtract(fit.components.gaussians, plane, cores=cores)
    for scale, geometry in enumerate(_scale_geometries(image, settings), start=1):
        spacing = 2 ** (scale - 1)
        finer = plane
        plane = smoothed(finer, FILTERS[settings.atrous_lpf], spacing, cores)
        smoothed_image = image.changed(pixels=plane, geometry=geometry)
        noise = _scale_noise(smoothed_image, spacing, background, cores)
        if settings.atrous_sum:
            snr = map_planes(np.divide, plane, noise.rms, out=finer, cores=cores)
        else:
            detail = smoothed_image.changed(pixels=map_planes(np.subtract, finer, plane, out=finer))
            snr = _scale_noise(detail, spacing, background, cores).snr(detail.pixels, cores)
        islands = threshold_islands(
            snr, geometry.beam_area_px, original.thresh_pix, original.settings
        )
        gaussians = fit_islands(smoothed_image, noise, islands, limits, cores).components
        if is_confined:
            gaussians = replace(
                gaussians,
                island=original.pixels.id_at(*np.rint([gaussians.x, gaussians.y]).astype(int)),
            )
            gaussians = gaussians[gaussians.island >= 0]
        subtract(gaussians.gaussians, plane, cores=cores)
        yield islands, _remove_smoothing(gaussians, image, scale)


def _stack_by_island(tables: list[Components]) -> Components:
    """Return the rows of all tables in one, sorted by island."""
    rows = Components.stacked(tables)
    return rows[np.argsort(rows.island, kind="stable")]


def _merge_scales(
    found: list[tuple[PixelSets, Components]], like: Floats
) -> tuple[PixelSets, Components]:
    """Return the union of the original islands and those of each scale, and all their Gaussians.

    ``found`` starts with the original fit. An island of a scale counts only if it gave a Gaussian.
    """
    fitted = [
        own_islands.select(np.isin(np.arange(len(own_islands)), rows.island))
        for own_islands, rows in found[1:]
    ]
    original_islands, _ = found[0]
    islands = merged([original_islands, *fitted], like)
    tables = []
    for own_islands, rows in found:
        first_pixel = own_islands.starts[rows.island]
        tables.append(
            replace(
                rows, island=islands.id_at(own_islands.x[first_pixel], own_islands.y[first_pixel])
            )
        )
    return islands, _stack_by_island(tables)
