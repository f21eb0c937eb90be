"""From the findings to a deconvolved sky model."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import KDTree

from hetufinder.arrays import Floats
from hetufinder.detect.background import Background
from hetufinder.detect.islands import connected, merged
from hetufinder.detect.segments import Segments
from hetufinder.detect.wavelets import FILTERS, smoothed
from hetufinder.image.gaussians import area_of, deconvolved, subtract
from hetufinder.image.radio_image import RadioImage
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import PhysicalSources
from hetufinder.measure.sources import Sources
from hetufinder.parallel import in_threads
from hetufinder.skymodel.deconvolve import deconvolve
from hetufinder.skymodel.model import Blobs, SkyModel

_FAINT_PEAK, _FAINT_EDGE = 4.0, 2.0  # sigma of the smoothed image
_REACH_FWHM = (3, 8)  # from a point and from a resolved source


def _compact_blobs(gaussians: Components, sources: Sources, physical: PhysicalSources) -> Blobs:
    """An unresolved source is a point of its ``Point_flux``, which has less noise than the fit."""
    point = ~gaussians.resolved & (sources.code[sources.of_gaussian] != "M")
    shape = deconvolved(gaussians.shape, gaussians.beam) * ~point[:, None]
    flux = np.where(point, gaussians.point_flux, gaussians.flux)
    return Blobs(flux, gaussians.x, gaussians.y, shape, physical.of_source[sources.of_gaussian])


def _support(image: RadioImage, snr: Floats, physical: PhysicalSources, cores: int) -> Segments:
    """Where pixels may hold flux, by physical source: its aperture if it is extended, and the
    faint patches near it, such as the jets of a core or a lobe that made no island.
    """
    beam, apertures = image.geometry.beam_px, physical.apertures
    extended = ~physical.is_fit[apertures.ids]
    index, owner = apertures.index[extended], apertures.ids[extended]
    snr.ravel()[index] = 0
    spacing = max(round(0.55 * math.sqrt(image.geometry.beam_area_px)), 1)
    noise = math.sqrt(area_of(beam) / area_of(beam + 2 * spacing**2 * np.array([1, 0, 1])))
    smooth = smoothed(snr.clip(-3, 3, out=snr), FILTERS["b3"], spacing, cores)
    patches = connected(smooth, edge=_FAINT_EDGE * noise, peak=_FAINT_PEAK * noise)
    if len(patches) and len(physical):
        masks, top = physical.masks, patches.peaks(patches.values(smooth))
        gap, nearest = KDTree(np.column_stack([masks.x, masks.y])).query(
            np.column_stack([patches.x, patches.y])[top]
        )
        resolved = physical.components.resolved | ~physical.is_fit
        near = (
            gap
            < np.where(resolved[masks.ids[nearest]], *_REACH_FWHM[::-1])
            * image.geometry.beam_major_px
        )
        grown, _ = patches.only(near).grown(image.pixels, beam, 0.6)
        index, owner = (
            np.append(index, grown.index),
            np.append(owner, masks.ids[nearest][near][grown.ids]),
        )
    index, first = np.unique(index, return_index=True)
    return Segments.of(image.pixels.shape, index, owner[first])


def build_model(
    image: RadioImage,
    background: Background,
    gaussians: Components,
    sources: Sources,
    physical: PhysicalSources,
    cores: int = 1,
) -> SkyModel:
    """Compact sources as points or deconvolved Gaussians, the rest as deconvolved pixels."""
    blobs = _compact_blobs(gaussians, sources, physical)
    is_fit = physical.is_fit[blobs.owner]
    rest = subtract(gaussians.gaussians[is_fit], image.pixels - background.mean, cores=cores)
    support = _support(image, rest / background.rms, physical, cores)
    patches = merged([support])  # neighbours are solved together
    beams, rms = image.geometry.beam_at(*patches.centres), background.under(patches)[:, 1]

    def solve(n: int) -> Floats:
        x0, y0, x1, y1 = patches.boxes[n]
        mask = patches.mask(n)
        return deconvolve(np.nan_to_num(rest[y0:y1, x0:x1]), mask, beams[n], rms[n])[mask]

    flux = np.concatenate([np.empty(0), *in_threads(solve, range(len(patches)), cores)])
    owner = support.id_at(patches.x, patches.y)
    pixels = Blobs(
        flux, patches.x.astype(float), patches.y.astype(float), np.zeros((len(flux), 3)), owner
    )
    return SkyModel(image.pixels.shape, blobs.only(is_fit), pixels.only(flux > 0))
