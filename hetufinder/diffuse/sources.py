"""Diffuse sources: searching what the other sources leave, and taking a place among them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.arrays import Flags, Floats, Ints
from hetufinder.detect.background import Background
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.detect.segments import Segments
from hetufinder.diffuse.oddity import cell_means, search_cells
from hetufinder.diffuse.shapes import shapes_of
from hetufinder.image.gaussians import area_of, deconvolved, subtract
from hetufinder.image.radio_image import RadioImage
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import PhysicalSources
from hetufinder.measure.sources import Sources, like_gaussians, moments
from hetufinder.options import Options
from hetufinder.segment.classes import CLASSES, COMPACT, DIFFUSE

_CELL_FWHM = 1.3
_CLOUD_BEAMS = 100  # the least area of an island that may be the bright middle of a diffuse source
_GALAXY_SCORE = 0.8
_MESH_BEAMS = 250  # the background is level over this, far wider than a source
_LEAST_SIGMA = 3.0  # of a source's flux


@dataclass(frozen=True)
class Diffuse:
    """More about the last rows of the physical sources. A flux leaves out that of children."""

    boxes: Ints  # in pixels
    log_odds: Floats
    parent: Ints  # among these; -1 for none

    def __len__(self) -> int:
        return len(self.parent)


def _clouds(image: RadioImage, physical: PhysicalSources) -> Flags:
    galaxy = np.isin(physical.label, np.delete(CLASSES, COMPACT)) & (physical.score > _GALAXY_SCORE)
    return ~galaxy & (physical.masks.areas > _CLOUD_BEAMS * image.geometry.beam_area_px)


def _levelled(gauge: NoiseGauge, plane: Floats, background: Background, options: Options) -> None:
    """Subtract a background that cannot absorb the sources, unless the user has chosen one."""
    if options.mean_map == "map" or options.rmsmean_map_filename:
        plane -= background.mean
    elif options.mean_map != "zero":
        own = replace(gauge, image=replace(gauge.image, pixels=plane))
        size = int(_MESH_BEAMS * gauge.image.geometry.beam_major_px)
        if options.mean_map == "const" or 3 * size > gauge.side_px:
            plane -= np.float32(own.overall[0])
        else:
            mesh = own.mesh((size, size // 2))
            plane -= mesh.sampled(
                mesh.mean, np.arange(plane.shape[1]), np.arange(len(plane)), gauge.cores
            )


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


def add_diffuse(
    gauge: NoiseGauge,
    background: Background,
    gaussians: Components,
    sources: Sources,
    physical: PhysicalSources,
    options: Options,
) -> tuple[PhysicalSources, Diffuse]:
    """The physical sources with the diffuse ones after them. No flux is counted twice.

    Other sources are subtracted or blanked first, except large, shapeless ones: those are searched
    with the rest, and become part of the diffuse source that covers them.
    """
    image, clouds = gauge.image, _clouds(gauge.image, physical)
    solid = ~clouds[physical.of_source[sources.of_gaussian]]
    plane = subtract(gaussians.gaussians[solid], image.pixels.copy(), cores=gauge.cores)
    plane.ravel()[physical.masks.only(~physical.is_fit & ~clouds).index] = np.nan
    _levelled(gauge, plane, background, options)
    side = max(round(_CELL_FWHM * math.sqrt(image.geometry.beam_area_px / 1.133)), 1)
    cells = cell_means(plane / background.rms, side, gauge.cores)
    if np.isnan(cells).all():
        return physical, Diffuse(np.empty((0, 4), int), np.empty(0), np.empty(0, int))
    found = search_cells(cells, penalty=options.diffuse_penalty, cores=gauge.cores)
    shapes = shapes_of(cells, found)

    # A cloud goes to the diffuse source at its peak; pixels of any other source stay its own.
    x, y = np.rint(physical.xy.T).astype(int).clip(0, np.subtract(plane.shape[::-1], 1)[:, None])
    absorber = np.where(clouds, shapes.owner[y // side, x // side], -1)
    plane.ravel()[physical.masks.only(absorber < 0).index] = np.nan
    plane.ravel()[physical.apertures.only(~physical.is_fit & (absorber < 0)).index] = np.nan
    index, owner = _in_pixels(shapes.owner, side, plane)
    taken = physical.masks.only(absorber >= 0)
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
    masks = Segments.of(plane.shape, index[real[owner]], renumbered[owner[real[owner]]])
    surface = np.maximum(shapes.surface[masks.y // side, masks.x // side], 1e-3) * masks.values(
        background.rms
    )
    rows = _measured(image, background, masks, total[real], surface, variance[real])
    parent = np.where(np.append(real, False)[shapes.parent], renumbered[shapes.parent], -1)[real]
    boxes = np.minimum(side * found.boxes[shapes.box[real]], plane.shape[::-1] * 2)
    diffuse = Diffuse(boxes, found.log_odds[shapes.box[real]], parent)
    return _joined(physical, renumbered[absorber], masks, rows, surface, diffuse.log_odds), diffuse


def _measured(
    image: RadioImage,
    background: Background,
    masks: Segments,
    total: Floats,
    surface: Floats,
    variance: Floats,
) -> Components:
    shapes = moments(masks.x, masks.y, 0.0, surface, masks.ids)
    beam = image.geometry.beam_at(*shapes[:, :2].T)
    shapes[:, 2:] = beam + deconvolved(shapes[:, 2:], beam)
    summary = np.column_stack([masks.reduce(np.maximum, surface), shapes])
    flux, error = np.array([total, np.sqrt(variance)]) / area_of(beam)
    return like_gaussians(
        summary, flux, error, beam, np.full(len(masks), -1), background.under(masks)
    )


def _joined(
    physical: PhysicalSources,
    absorber: Ints,
    masks: Segments,
    rows: Components,
    surface: Floats,
    odds: Floats,
) -> PhysicalSources:
    stays = absorber < 0
    new_id = np.where(stays, np.cumsum(stays) - 1, stays.sum() + absorber)
    return PhysicalSources(
        masks=physical.masks.only(stays).followed_by(masks),
        apertures=physical.apertures.only(stays).followed_by(masks),
        label=np.append(physical.label[stays], [DIFFUSE] * len(masks)),
        score=np.append(physical.score[stays], 1 / (1 + np.exp(-odds.clip(-50)))),
        components=Components.stacked([physical.components[stays], rows]),
        is_fit=np.append(physical.is_fit[stays], np.zeros(len(masks), bool)),
        xy=np.vstack([physical.xy[stays], np.column_stack([rows.x, rows.y])]),
        of_source=new_id[physical.of_source],
        of_island=new_id[physical.of_island],
        surface=surface,
    )
