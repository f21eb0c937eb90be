"""Measuring the PSF from bright, compact sources."""

from __future__ import annotations

import math

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.fields import or_default
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.psf_surface import Measurements, Surface
from hetufinder.measure.quality import cut_gaussians
from hetufinder.measure.settings import PsfSettings
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, SHAPE, area_of, transformed
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage
from hetufinder.sky.psf import PsfMap, node_grid

_LEAST_SOURCES = 8
_MOST_SOURCES = 700  # the cost of the surface grows as the cube of their number
_OUTLYING_AREA = 3.0  # a source this many times larger than the typical one is never a point
_ROUNDS = 12  # of fitting the surface and leaving out the resolved sources
_LEAST_SIZE = -0.1  # a source that is smaller, relative to the beam's area, may be an artefact
_LEAST_VARIANCE = 0.25  # of the PSF along any axis, in units of the beam's
# From xx, xy and yy to a size and two elongations, whose errors are equal and independent.
_TO_SIZE_AND_ELONGATIONS = np.array([[0.5, 0.0, 0.5], [0.5, 0.0, -0.5], [0.0, 1.0, 0.0]])
_SIZE = 0


@checks_arguments
def measure_psf(image: RadioImage, fit: FitResult, settings: PsfSettings | None = None) -> PsfMap:
    """Measure how the shape of a point source varies across the image.

    A smooth surface is fitted to the shapes of the bright, single Gaussians, and those that are
    wider than it are left out in turn. That needs a field in which many bright sources are
    unresolved. With too few, the result is the restoring beam and has a warning.

    Parameters
    ----------
    image : RadioImage
    fit : FitResult
        From `fit_gaussians`, without ``fix_to_beam``.
    settings : PsfSettings, optional
        The PSF is measured whatever ``psf_vary_do``, ``psf_fwhm`` and ``psf_map`` are.

    Returns
    -------
    PsfMap
        ``at(x, y)`` gives the PSF's covariances xx, xy and yy in square pixels.

    Examples
    --------
    >>> hf.measure_psf(image, fit)
    <PsfMap taken as the restoring beam>
    """
    settings = or_default(settings, PsfSettings)
    geometry = image.geometry
    image.check_grid(fit.islands.pixels.size, "Gaussians")
    rows = fit.components[_candidates(image, fit, settings)]
    snr = rows.peak / rows.noise.rms
    values, variance = _shapes_relative_to_beam(rows)
    places = _places(geometry, rows.x, rows.y)
    faintness = rows.noise.rms / rows.flux
    candidates = Measurements(places, values, variance, faintness - faintness.min(initial=1))
    is_used = snr > settings.psf_snrcutstack
    if is_used.sum() >= _LEAST_SOURCES:
        is_trusted = snr > (settings.psf_high_snr or math.inf)
        is_used &= _are_points(candidates, is_trusted, settings)
    x, y = node_grid(geometry)
    if is_used.sum() < _LEAST_SOURCES:
        warning = (
            f"Only {is_used.sum()} compact sources are above {settings.psf_snrcutstack:g} sigma, "
            f"and the PSF needs {_LEAST_SOURCES}. The restoring beam is used. Lower "
            "psf_snrcutstack, or give psf_fwhm or psf_map."
        )
        return PsfMap(geometry, np.zeros((*x.shape, 3)), "taken as the restoring beam", (warning,))

    surface = Surface(candidates[is_used]).most_likely()
    at_nodes = _possible(surface.at(_places(geometry, x.ravel(), y.ravel())))
    relative = at_nodes @ np.linalg.inv(_TO_SIZE_AND_ELONGATIONS).T
    excess = transformed(relative, _square_roots(geometry.beam_at(x.ravel(), y.ravel())))
    excess = _smoothed(excess.reshape(*x.shape, 3), geometry, settings.psf_smooth)
    return PsfMap(geometry, excess, f"measured from {is_used.sum()} point sources")


def _candidates(image: RadioImage, fit: FitResult, settings: PsfSettings) -> Ints:
    """Return the Gaussians that may be point sources: the brightest of each part of the image."""
    rows = fit.components
    snr = rows.peak / rows.noise.rms
    has_free_shape = rows.covariance[:, SHAPE, SHAPE].any(axis=(1, 2))
    is_usable = (snr > settings.psf_snrcut) & (rows.wave == 0) & has_free_shape
    is_usable &= ~cut_gaussians(image, fit.islands.pixels, rows)
    if settings.psf_stype_only:
        is_usable &= np.bincount(rows.island)[rows.island] == 1
    if not is_usable.any():
        return np.empty(0, int)
    areas = area_of(rows.shape) / area_of(rows.beam)
    usable = np.flatnonzero(is_usable & (areas < _OUTLYING_AREA * np.median(areas[is_usable])))

    cell_px = math.sqrt(4 * image.measured_pixels / _MOST_SOURCES)
    cell = np.unique(rows.gaussians[usable, 1:3] // cell_px @ [1, 1j], return_inverse=True)[1]
    order = np.lexsort([-snr[usable], cell])
    rank_in_cell = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    usable = usable[order]
    return usable[np.lexsort([-snr[usable], rank_in_cell])[:_MOST_SOURCES]]


def _places(geometry: Geometry, x: Floats, y: Floats) -> Floats:
    """Return (n, 2) places that run from -1 to 1 along the image's longer side."""
    return (2 * np.column_stack([x, y]) - geometry.size[::-1]) / max(geometry.size)


def _square_roots(shapes: Floats) -> Floats:
    """Return the (n, 2, 2) linear maps that turn a unit circle into each shape."""
    return np.linalg.cholesky(shapes[:, [[0, 1], [1, 2]]])


def _shapes_relative_to_beam(rows: Components) -> tuple[Floats, Floats]:
    """Return each Gaussian's size and elongations beyond its beam, and the variance of each.

    They are taken in a frame where the beam is a unit circle.
    """
    to_round = np.linalg.inv(_square_roots(rows.beam))
    images_of_units = transformed(np.eye(3), to_round[:, None])
    matrix = _TO_SIZE_AND_ELONGATIONS @ images_of_units.transpose(0, 2, 1)
    values = np.einsum("nij,nj->ni", matrix, rows.shape - rows.beam)
    variance = np.einsum("nij,njk,nik->n", matrix, rows.covariance[:, SHAPE, SHAPE], matrix) / 3
    return values, variance


def _are_points(candidates: Measurements, is_trusted: Flags, settings: PsfSettings) -> Flags:
    """Return which candidates follow the surface through the point sources.

    A source's own size only ever widens it, so the wide ones are left out. A narrow one shows that
    the surface is still too high, and stays unless it is much narrower than the beam.
    """
    is_like_beam = candidates.values[:, _SIZE] > _LEAST_SIZE
    is_point = np.ones(len(is_trusted), bool)
    for _ in range(_ROUNDS):
        surface = Surface(candidates[is_point]).most_likely()
        deviations = surface.deviations(candidates)
        deviations[is_point] = surface.own_deviations()
        is_wide = deviations[:, _SIZE] > settings.psf_kappa2
        is_odd = np.abs(deviations).max(axis=1) > settings.psf_nsig
        lowers_surface = is_like_beam & (deviations[:, _SIZE] < -settings.psf_nsig)
        follows = is_trusted | lowers_surface | ~(is_wide | is_odd)
        is_settled = np.sum(follows != is_point) <= len(follows) // 100
        is_point = follows
        if is_settled or is_point.sum() < _LEAST_SOURCES:
            break
    return is_point


def _possible(values: Floats) -> Floats:
    """Return sizes and elongations, with the size raised where an axis would be too narrow."""
    elongation = np.hypot(values[:, 1], values[:, 2])
    size = np.maximum(values[:, _SIZE], elongation + _LEAST_VARIANCE - 1)
    return np.column_stack([size, values[:, 1:]])


def _smoothed(nodes: Floats, geometry: Geometry, fwhm_arcsec: float | None) -> Floats:
    if not fwhm_arcsec or geometry.wcs is None:
        return nodes
    from scipy.ndimage import gaussian_filter

    node_arcsec = 3600 * geometry.pixel_deg[::-1] * np.divide(geometry.size, nodes.shape[:2])
    sigmas = np.minimum(fwhm_arcsec / FWHM_PER_SIGMA / node_arcsec, nodes.shape[:2])
    return gaussian_filter(nodes, (*sigmas, 0), mode="nearest")
