"""Diffuse sources: searching what the other sources leave, and taking a place among them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.associate.physical import PhysicalSources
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

_CELL_FWHM = 1.3
_CLOUD_BEAMS = 100  # the least area of an island that may be the bright middle of a diffuse source
_GALAXY_SCORE = 0.8
_MESH_BEAMS = 250  # the background is level over this, far wider than a source
_LEAST_SIGMA = 3.0  # of a source's flux


@dataclass(frozen=True, repr=False)
class DiffuseSources:
    """What Oddity found. A source's flux leaves out that of the sources nested in it."""

    physical: PhysicalSources  # all of the image's, with the diffuse ones last
    boxes: Ints  # of those last ones, in pixels
    log_odds: Floats
    parent: Ints  # among those; -1 for none

    def __len__(self) -> int:
        return len(self.parent)

    def __repr__(self) -> str:
        return f"<DiffuseSources: {len(self)}>"


def _clouds(image: RadioImage, physical: PhysicalSources) -> Flags:
    galaxy = np.isin(physical.label, np.delete(CLASSES, COMPACT)) & (physical.score > _GALAXY_SCORE)
    return ~galaxy & (physical.masks.areas > _CLOUD_BEAMS * image.geometry.beam_area_px)


def _subtract_level(image: RadioImage, plane: Floats, background: Background, cores: int) -> None:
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


def _in_pixels(owner: Ints, side: int, plane: Floats) -> tuple[Ints, Ints]:
    """Flat index and owner of each pixel of the owned cells that is not blank."""
    cell = np.flatnonzero(owner >= 0)
    dy, dx = np.indices((side, side)).reshape(2, -1)
    y, x = (
        side * (cell // owner.shape[1])[:, None] + dy,
        side * (cell % owner.shape[1])[:, None] + dx,
    )
    inside = (y < plane.shape[0]) & (x < plane.shape[1])
    index, cell = (
        (y * plane.shape[1] + x)[inside],
        np.broadcast_to(cell[:, None], inside.shape)[inside],
    )
    known = ~np.isnan(plane.ravel()[index])
    return index[known], owner.ravel()[cell[known]]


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
    clouds = _clouds(image, physical)
    solid = ~clouds[physical.of_source[sources.of_gaussian]]
    plane = subtract(fit.components.gaussians[solid], copy_plane(image.pixels), cores=cores)
    plane.ravel()[physical.masks.select(~physical.has_gaussian_fit & ~clouds).index] = np.nan
    _subtract_level(image, plane, background, cores)
    side = max(round(_CELL_FWHM * math.sqrt(image.geometry.beam_area_px / 1.133)), 1)
    cells = cell_means(map_planes(np.divide, plane, background.rms), side, cores)
    if np.isnan(cells).all():
        return DiffuseSources(physical, np.empty((0, 4), int), np.empty(0), np.empty(0, int))
    found = search_cells(cells, penalty=settings.diffuse_penalty, cores=cores)
    shapes = shapes_of(cells, found)

    # A cloud goes to the diffuse source at its peak; pixels of any other source stay its own.
    x, y = np.rint(physical.xy.T).astype(int).clip(0, np.subtract(plane.shape[::-1], 1)[:, None])
    absorber = np.where(clouds, shapes.owner[y // side, x // side], -1)
    plane.ravel()[physical.masks.select(absorber < 0).index] = np.nan
    plane.ravel()[physical.apertures.select(~physical.has_gaussian_fit & (absorber < 0)).index] = (
        np.nan
    )
    index, owner = _in_pixels(shapes.owner, side, plane)
    taken = physical.masks.select(absorber >= 0)
    index, first = np.unique(np.append(taken.index, index), return_index=True)
    owner = np.append(absorber[absorber >= 0][taken.ids], owner)[first]

    count, values = len(shapes.box), np.nan_to_num(plane.ravel()[index]).astype(float)
    rms = background.rms[np.unravel_index(index, plane.shape)]
    variance = (
        np.bincount(owner, rms**2, count) * side**2 * np.nanvar(cells.clip(-2, 2)) / found.weight
    )
    total = np.bincount(owner, values, count).astype(float)
    beneath = shapes.pedestal * np.bincount(owner, rms, count)  # belongs to the parent
    total += np.bincount(shapes.parent.clip(0), beneath, count) - beneath
    real = total > _LEAST_SIGMA * np.sqrt(variance)
    real[absorber[absorber >= 0]] = True
    renumbered = np.append(np.cumsum(real) - 1, -1)
    masks = PixelSets.from_labels(plane.shape, index[real[owner]], renumbered[owner[real[owner]]])
    surface = np.maximum(shapes.surface[masks.y // side, masks.x // side], 1e-3) * masks.values(
        background.rms
    )
    rows = _measured(image, background, masks, total[real], surface, variance[real])
    parent = np.where(np.append(real, False)[shapes.parent], renumbered[shapes.parent], -1)[real]
    boxes = np.minimum(side * found.boxes[shapes.box[real]], plane.shape[::-1] * 2)
    log_odds = found.log_odds[shapes.box[real]]
    everything = _joined(physical, renumbered[absorber], masks, rows, surface, log_odds)
    return DiffuseSources(everything, boxes, log_odds, parent)


def _measured(
    image: RadioImage,
    background: Background,
    masks: PixelSets,
    total: Floats,
    surface: Floats,
    variance: Floats,
) -> Components:
    shapes = moments(masks.x, masks.y, 0.0, surface, masks.ids)
    beam = image.geometry.beam_at(*shapes[:, :2].T)
    shapes[:, 2:] = beam + deconvolved(shapes[:, 2:], beam)
    summary = np.column_stack([masks.reduce(np.maximum, surface), shapes])
    flux, error = np.array([total, np.sqrt(variance)]) / area_of(beam)
    return components_from_moments(
        summary, flux, error, beam, np.full(len(masks), -1), background.average_over(masks)
    )


def _joined(
    physical: PhysicalSources,
    absorber: Ints,
    masks: PixelSets,
    rows: Components,
    surface: Floats,
    odds: Floats,
) -> PhysicalSources:
    stays = absorber < 0
    new_id = np.where(stays, np.cumsum(stays) - 1, stays.sum() + absorber)
    return PhysicalSources(
        masks=physical.masks.select(stays).followed_by(masks),
        apertures=physical.apertures.select(stays).followed_by(masks),
        label=np.append(physical.label[stays], [DIFFUSE] * len(masks)),
        score=np.append(physical.score[stays], 1 / (1 + np.exp(-odds.clip(-50)))),
        components=Components.stacked([physical.components[stays], rows]),
        has_gaussian_fit=np.append(physical.has_gaussian_fit[stays], np.zeros(len(masks), bool)),
        xy=np.vstack([physical.xy[stays], np.column_stack([rows.x, rows.y])]),
        of_source=new_id[physical.of_source],
        of_island=new_id[physical.of_island],
        surface=surface,
    )
