"""From the findings to a deconvolved sky model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.planes import map_planes
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.moments import moments
from hetufinder.measure.sources import Sources
from hetufinder.sky.classes import DIFFUSE
from hetufinder.sky.gaussians import SHAPE, X, Y, area_of, deconvolved, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.growth import Search, grow, prune
from hetufinder.skymodel.mixture import Mixture, restored
from hetufinder.skymodel.model import SkyComponents, SkyModel
from hetufinder.skymodel.points import MAX_SMEARED_BEAMS, point_fluxes
from hetufinder.skymodel.posterior import follow_mean
from hetufinder.skymodel.refit import IS_POINT, SUM
from hetufinder.skymodel.scales import measure_scales


def _source_components(image: RadioImage, physical: PhysicalSources) -> SkyComponents:
    """Return one Gaussian for each physical source, which has flux only if the source is diffuse.

    A diffuse source has the flux and moments of its smoothed brightness.
    """
    count = len(physical)
    flux = np.zeros(count)
    places_and_shapes = np.column_stack([physical.xy, np.zeros((count, 3))])
    is_diffuse = physical.label == DIFFUSE
    if is_diffuse.any():
        masks = physical.masks.select(is_diffuse)
        surface = np.maximum(physical.surface, np.finfo(np.float32).tiny)
        flux[is_diffuse] = masks.sums(surface) / image.geometry.beam_area_px
        places_and_shapes[is_diffuse] = moments(masks.x, masks.y, 0.0, surface, masks.ids)
    x, y, *shape = places_and_shapes.T
    return SkyComponents(flux, x, y, np.transpose(shape), np.arange(count))


def _are_measured(image: RadioImage, background: Background, components: SkyComponents) -> Flags:
    """Return which components are centred on a pixel that holds a measurement."""
    at = components.nearest_pixels(image.pixels.shape)
    is_inside = (np.abs(at[0] - components.y) < 0.5) & (np.abs(at[1] - components.x) < 0.5)
    return is_inside & np.isfinite(image.pixels[at] + background.rms[at])


def _with_diffuse_fluxes(components: SkyComponents, physical: PhysicalSources) -> SkyComponents:
    """Scale each diffuse source to its catalogue flux, which counts what the mean map took."""
    owner = components.owner
    model_flux = np.bincount(owner, components.flux, len(physical))[owner]
    is_diffuse = physical.label[owner] == DIFFUSE
    scale = np.where(is_diffuse, physical.components.flux[owner] / model_flux, 1)
    return replace(components, flux=components.flux * scale).select(scale > 0)


def _are_extended(rows: Floats, owner: Ints, beams: Floats, catalogue_owner: Ints) -> Flags:
    """Return which sources may have faint parts: all but points and lone, barely resolved ones."""
    gaussian_counts = np.bincount(catalogue_owner, minlength=owner.max() + 1)
    is_resolved = (rows[:, SUM] > 0) & (rows[:, IS_POINT] == 0)
    is_wide = area_of(rows[:, SHAPE] + beams) > MAX_SMEARED_BEAMS * area_of(beams)
    is_extended = gaussian_counts == 0
    is_extended[owner[is_resolved & (is_wide | (gaussian_counts[owner] > 1))]] = True
    return is_extended


def _have_structure(mixture: Mixture, search: Search, source_of_origin: Ints) -> Flags:
    """Return which sources are extended and need several components. One Gaussian stays one."""
    components = mixture.of_sources(search.is_extended, source_of_origin)
    source = source_of_origin[mixture.origin[components]]
    return np.bincount(source, minlength=len(search.is_extended)) > 1


def _fit_components(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    physical: PhysicalSources,
    catalogue: SkyComponents,
    is_free: Flags,
    is_lone: Flags,
    cores: int,
) -> SkyComponents:
    """Return the components that take the place of the catalogue's free Gaussians.

    A lone Gaussian stays as it is, unless a component is added beside it.
    """
    geometry = image.geometry
    gaussians = fit.components
    # A new component descends from its source's row, which has the beam of one of its Gaussians.
    of_sources = _source_components(image, physical)
    source_beams = geometry.beam_at(of_sources.x, of_sources.y)
    source_beams[catalogue.owner] = gaussians.beam
    origins = of_sources.plus(catalogue.select(is_free))
    beams = np.vstack([source_beams, gaussians.beam[is_free]])
    sum_per_jy = area_of(geometry.beam_at(origins.x, origins.y))
    rows = np.column_stack(
        [origins.flux * sum_per_jy, origins.x, origins.y, origins.shape, np.zeros(len(origins))]
    )
    residual = map_planes(np.subtract, image.pixels, background.mean, cores=cores)
    shown = np.vstack([gaussians.gaussians[~is_free], restored(rows, beams, 1.0)[origins.flux > 0]])
    subtract(shown, residual, cores=cores)

    scales = measure_scales(residual, background.rms, geometry.beam_px)
    mixture = Mixture(image, residual, background.rms, scales, beams, rows)
    prune(mixture, len(physical) + np.flatnonzero(~is_lone[is_free]), origins.owner)
    search = Search(
        residual=residual,
        rms=background.rms,
        scales=scales,
        masks=physical.masks,
        is_extended=_are_extended(mixture.rows, origins.owner, beams, catalogue.owner),
        thresh_pix=fit.islands.thresh_pix,
        beam_px=geometry.beam_major_px,
        cores=cores,
    )
    grow(mixture, search)
    prune(mixture, mixture.grown, origins.owner)
    has_structure = _have_structure(mixture, search, origins.owner)
    follow_mean(mixture, replace(search, is_extended=has_structure), origins.owner)

    rows = mixture.rows
    flux = rows[:, SUM] / sum_per_jy[mixture.origin]
    owner = origins.owner[mixture.origin]
    return SkyComponents(flux, rows[:, X], rows[:, Y], rows[:, SHAPE], owner).select(flux > 0)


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

    It starts as the fitted Gaussians, deconvolved. Positive Gaussians of any size are added while
    the residual is significant on their scale, and those that the data do not need are removed.
    Sources with structure then move to the mean of the skies that the data allow. The image must be
    cleaned deeply: emission at the dirty beam's scale has the wrong flux.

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
        Its ``components`` are points and Gaussians, and ``plane()`` draws them in Jy/pixel.

    Examples
    --------
    >>> model = hf.build_sky_model(image, background, fit, sources, physical)
    >>> round(float(model.plane().sum()), 2)
    0.12
    """
    image.check_grid(physical.masks.size, "sources")
    gaussians = fit.components
    is_lone = sources.code[sources.of_gaussian] == "S"
    is_point = is_lone & ~gaussians.resolved
    flux = gaussians.flux.copy()
    flux[is_point] = point_fluxes(gaussians[is_lone])[is_point[is_lone]]
    shape = np.where(is_point[:, None], 0.0, deconvolved(gaussians.shape, gaussians.beam))
    owner = physical.of_source[sources.of_gaussian]
    components = SkyComponents(flux, gaussians.x, gaussians.y, shape, owner)
    if len(physical):
        is_free = ~is_point & (flux > 0) & _are_measured(image, background, components)
        found = image, background, fit, physical
        fitted = _fit_components(*found, components, is_free, is_lone, cores_for(ncores))
        # A position of src_ra_dec may have a negative flux, which is noise.
        held = components.select(~is_free & (flux > 0))
        components = _with_diffuse_fluxes(held.plus(fitted), physical)
    return SkyModel(image.pixels.shape, components, image.geometry.beam_px)
