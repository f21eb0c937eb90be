"""Diffuse sources: searching the residual with Oddity, and adding what it finds to the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.associate.links import probability_of
from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.fields import or_default
from hetufinder.core.planes import copy_plane, map_planes
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.diffuse.oddity import cell_means, search_cells
from hetufinder.diffuse.settings import DiffuseSettings
from hetufinder.diffuse.shapes import shapes_of
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.moments import components_from_moments, moments
from hetufinder.measure.sources import Sources
from hetufinder.sky.classes import CLASSES, COMPACT, DIFFUSE
from hetufinder.sky.gaussians import area_of, deconvolved, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_CELL_FWHM = 1.3  # the side of a cell
_CLOUD_BEAMS = 100  # the least area of an island that may be the bright middle of a diffuse source
_GALAXY_SCORE = 0.5  # an extended source whose class is surer than this is never absorbed
_MESH_BEAMS = 250  # the background is level over this, far wider than a source
_LEAST_SIGMA = 3.0  # of a source's flux


@dataclass(frozen=True, repr=False)
class DiffuseSources:
    """What Oddity found. A source's flux leaves out that of the sources nested in it."""

    physical: PhysicalSources  # all of the image's, with the diffuse ones last
    boxes: Ints  # (x0, y0, x1, y1) of each diffuse source, in pixels
    log_odds: Floats
    parent: Ints  # the diffuse source that each is nested in; -1 for none

    def __len__(self) -> int:
        return len(self.parent)

    def __repr__(self) -> str:
        return f"<DiffuseSources: {len(self)}>"


def _is_cloud(image: RadioImage, physical: PhysicalSources) -> Flags:
    """Return which sources are large and no clear radio galaxy, so may be diffuse emission."""
    galaxy = np.isin(physical.label, np.delete(CLASSES, COMPACT)) & (physical.score > _GALAXY_SCORE)
    return ~galaxy & (physical.masks.areas > _CLOUD_BEAMS * image.geometry.beam_area_px)


def _subtract_background(
    image: RadioImage, plane: Floats, background: Background, cores: int
) -> None:
    """Subtract a background that cannot absorb the sources, unless the user has chosen one."""
    mean_map = background.settings.mean_map
    if mean_map == "map" or background.is_supplied:
        plane -= background.mean
    elif mean_map != "zero":
        estimator = NoiseEstimator(
            image.changed(pixels=plane), background.settings.kappa_clip, cores
        )
        size = int(_MESH_BEAMS * image.geometry.beam_major_px)
        if mean_map == "const" or 3 * size > estimator.side_px:
            plane -= np.float32(estimator.clipped_statistics[0])
        else:
            mesh = estimator.mesh((size, size // 2))
            rows, columns = plane.shape
            plane -= mesh.sampled(mesh.mean, np.arange(columns), np.arange(rows), cores, plane)


def _pixels_of_cells(owner: Ints, side: int, plane: Floats) -> tuple[Ints, Ints]:
    """Return the flat index and the source of each measured pixel in the cells that have one."""
    cell = np.flatnonzero(owner >= 0)
    dy, dx = np.indices((side, side)).reshape(2, -1)
    y = side * (cell // owner.shape[1])[:, None] + dy
    x = side * (cell % owner.shape[1])[:, None] + dx
    inside = (y < plane.shape[0]) & (x < plane.shape[1])
    index = (y * plane.shape[1] + x)[inside]
    cell = np.broadcast_to(cell[:, None], inside.shape)[inside]
    known = ~np.isnan(plane.ravel()[index])
    return index[known], owner.ravel()[cell[known]]


@checks_arguments
def find_diffuse_sources(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    sources: Sources,
    physical: PhysicalSources,
    settings: DiffuseSettings | None = None,
    *,
    ncores: int | None = None,
) -> DiffuseSources:
    """Find emission that is too faint for any threshold, with Oddity.

    Other sources are subtracted or blanked first, except large, shapeless ones: those are searched
    with the rest, and become part of the diffuse source that covers them. So no flux is counted
    twice. A source must be 5 beams wide. Large-scale imaging errors are found like any other
    emission. The search runs whatever ``diffuse_do`` is.

    Parameters
    ----------
    image : RadioImage
    background : Background
    fit : FitResult
    sources : Sources
    physical : PhysicalSources
        From `associate_sources`.
    settings : DiffuseSettings, optional
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    DiffuseSources
        Its ``physical`` holds the sources that were given, followed by the diffuse ones.

    Examples
    --------
    >>> hf.find_diffuse_sources(image, background, fit, sources, physical)
    <DiffuseSources: 0>
    """
    settings = or_default(settings, DiffuseSettings)
    image.check_grid(physical.masks.size, "sources")
    cores = cores_for(ncores)
    is_cloud = _is_cloud(image, physical)
    is_subtracted = ~is_cloud[physical.of_source[sources.of_gaussian]]
    plane = subtract(fit.components.gaussians[is_subtracted], copy_plane(image.pixels), cores=cores)
    plane.ravel()[physical.masks.select(~physical.has_gaussian_fit & ~is_cloud).index] = np.nan
    _subtract_background(image, plane, background, cores)
    side = max(round(_CELL_FWHM * math.sqrt(image.geometry.beam_area_px / 1.133)), 1)
    cells = cell_means(map_planes(np.divide, plane, background.rms), side, cores)
    if np.isnan(cells).all():
        return DiffuseSources(physical, np.empty((0, 4), int), np.empty(0), np.empty(0, int))
    found = search_cells(cells, penalty=settings.diffuse_penalty, cores=cores)
    shapes = shapes_of(cells, found)

    # A cloud goes to the diffuse source at its peak; pixels of any other source stay its own.
    last_xy = np.subtract(plane.shape[::-1], 1)
    x, y = np.rint(physical.xy.T).astype(int).clip(0, last_xy[:, None])
    absorber = np.where(is_cloud, shapes.owner[y // side, x // side], -1)
    plane.ravel()[physical.masks.select(absorber < 0).index] = np.nan
    unfitted = physical.apertures.select(~physical.has_gaussian_fit & (absorber < 0))
    plane.ravel()[unfitted.index] = np.nan
    index, owner = _pixels_of_cells(shapes.owner, side, plane)
    absorbed = physical.masks.select(absorber >= 0)
    index, first = np.unique(np.append(absorbed.index, index), return_index=True)
    owner = np.append(absorber[absorber >= 0][absorbed.ids], owner)[first]

    count = len(shapes.box)
    values = np.nan_to_num(plane.ravel()[index]).astype(float)
    rms = background.rms[np.unravel_index(index, plane.shape)]
    cell_variance = np.nanvar(cells.clip(-2, 2))
    variance = np.bincount(owner, rms**2, count) * side**2 * cell_variance / found.weight
    total = np.bincount(owner, values, count).astype(float)
    pedestal_sum = shapes.pedestal * np.bincount(owner, rms, count)  # belongs to the parent
    total += np.bincount(shapes.parent.clip(0), pedestal_sum, count) - pedestal_sum
    is_kept = total > _LEAST_SIGMA * np.sqrt(variance)
    is_kept[absorber[absorber >= 0]] = True

    renumbered = np.append(np.cumsum(is_kept) - 1, -1)  # the last entry keeps -1 as -1
    on_kept = is_kept[owner]
    masks = PixelSets.from_labels(plane.shape, index[on_kept], renumbered[owner[on_kept]])
    surface_sigma = np.maximum(shapes.surface[masks.y // side, masks.x // side], 1e-3)
    surface = surface_sigma * masks.values(background.rms)
    components = _measure_diffuse(
        image, background, masks, total[is_kept], surface, variance[is_kept]
    )
    has_kept_parent = np.append(is_kept, False)[shapes.parent]
    parent = np.where(has_kept_parent, renumbered[shapes.parent], -1)[is_kept]
    boxes = np.minimum(side * found.boxes[shapes.box[is_kept]], plane.shape[::-1] * 2)
    log_odds = found.log_odds[shapes.box[is_kept]]
    everything = _append_diffuse(
        physical, renumbered[absorber], masks, components, surface, log_odds
    )
    return DiffuseSources(everything, boxes, log_odds, parent)


def _measure_diffuse(
    image: RadioImage,
    background: Background,
    masks: PixelSets,
    total: Floats,
    surface: Floats,
    variance: Floats,
) -> Components:
    """Return the table of the diffuse sources, with the moments of their smoothed ``surface``.

    ``total`` is the sum of each source's pixels in Jy/beam, and ``variance`` is that of the sum.
    """
    shapes = moments(masks.x, masks.y, 0.0, surface, masks.ids)
    beam = image.geometry.beam_at(*shapes[:, :2].T)
    shapes[:, 2:] = beam + deconvolved(shapes[:, 2:], beam)
    summary = np.column_stack([masks.reduce(np.maximum, surface), shapes])
    flux, error = np.array([total, np.sqrt(variance)]) / area_of(beam)
    return components_from_moments(
        summary, flux, error, beam, np.full(len(masks), -1), background.average_over(masks)
    )


def _append_diffuse(
    physical: PhysicalSources,
    absorber: Ints,
    masks: PixelSets,
    components: Components,
    surface: Floats,
    log_odds: Floats,
) -> PhysicalSources:
    """Return the physical sources that were not absorbed, followed by the diffuse sources.

    ``absorber`` is the diffuse source that takes over each physical source, or -1 for none.
    """
    stays = absorber < 0
    new_id = np.where(stays, np.cumsum(stays) - 1, stays.sum() + absorber)
    return PhysicalSources(
        masks=physical.masks.select(stays).followed_by(masks),
        apertures=physical.apertures.select(stays).followed_by(masks),
        label=np.append(physical.label[stays], [DIFFUSE] * len(masks)),
        score=np.append(physical.score[stays], probability_of(log_odds)),
        components=Components.stacked([physical.components[stays], components]),
        has_gaussian_fit=np.append(physical.has_gaussian_fit[stays], np.zeros(len(masks), bool)),
        xy=np.vstack([physical.xy[stays], np.column_stack([components.x, components.y])]),
        of_source=new_id[physical.of_source],
        of_island=new_id[physical.of_island],
        links=physical.links,
        surface=surface,
    )
