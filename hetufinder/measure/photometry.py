"""Fluxes as sums of pixels: of islands, of circular apertures and of physical sources."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from hetufinder.arrays import Array, Flags, Floats, Ints
from hetufinder.detect.background import Background
from hetufinder.detect.segments import Segments
from hetufinder.detect.wings import with_wings
from hetufinder.image.gaussians import area_of, deconvolved, sampled
from hetufinder.image.radio_image import RadioImage
from hetufinder.kernels import kernel
from hetufinder.measure.components import Components
from hetufinder.measure.sources import Sources, joint_moments, like_gaussians, moments
from hetufinder.segment.claims import Claims
from hetufinder.segment.classes import CLASSES, COMPACT, UNCLASSIFIED
from hetufinder.segment.parts import Parts

BOX_MARGIN_PX = 1  # about an island, as in PyBDSF
_APERTURE_FWHM = 0.8  # beyond the wings that can be seen


@dataclass(frozen=True, slots=True)
class Fluxes:
    value: Floats
    error: Floats


@dataclass(frozen=True)
class PhysicalSources:
    """The rows of the hetu catalogue: each is one object on the sky, with all its parts."""

    masks: Segments
    apertures: Segments
    label: Array
    score: Floats
    components: Components  # the fit, or else the peak and moments of all its Gaussians
    is_fit: Flags
    xy: Floats  # (n, 2) the fitted centre, or else the brightest pixel
    of_source: Ints  # for each row of the source list
    of_island: Ints  # of each island's brightest pixel
    # The smoothed brightness at each pixel of the diffuse sources, whose masks come last.
    surface: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.label)


def _summed(total: Floats, count: Array, noise: Floats, beam: Floats) -> Fluxes:
    beams = count / area_of(beam)
    flux = total / area_of(beam) - noise[:, 0] * beams
    return Fluxes(flux, noise[:, 1] * np.sqrt(_noise_beams(beams)))


def _noise_beams(beams: Floats) -> Floats:
    """Return the variance of a sum of noise over ``beams``, in (rms times one beam) squared.

    It is less than the area, since noise at the rim is partly correlated with pixels outside. This
    is that loss for a square, to within 3% for a beam or more.
    """
    side_sigmas = np.sqrt(2 * np.pi * np.maximum(beams, 1e-9))
    return beams / (1 + 1.6 / side_sigmas + 3.2 / side_sigmas**2)


def island_fluxes(image: RadioImage, islands: Segments, noise: Floats) -> Fluxes:
    """Over each island's box and a small margin, without the pixels of other islands."""
    boxes = islands.boxes + BOX_MARGIN_PX * np.array([-1, -1, 1, 1])
    total, count = _box_sums(image.pixels, islands.covered(), boxes)
    own = islands.values(image.pixels)
    total, count = total + islands.sums(np.nan_to_num(own)), count + islands.sums(1 - np.isnan(own))
    return _summed(total, count, noise, image.geometry.beam_at(*islands.centres))


def aperture_fluxes(image: RadioImage, xy: Floats, radius_px: float, noise: Floats) -> Fluxes:
    total, count = _disc_sums(image.pixels, np.ascontiguousarray(xy), float(radius_px))
    return _summed(total, count, noise, image.geometry.beam_at(*xy.T))


def measure_claims(
    image: RadioImage,
    background: Background,
    snr: Floats,
    gaussians: Floats,
    sources: Sources,
    parts: Parts,
    claims: Claims,
) -> PhysicalSources:
    """A compact source keeps its fit. Any other has the flux of its Gaussians plus the residual in
    its grown mask, which counts its wings and leaves out those of its neighbours.
    """
    masks, count = claims.masks, len(claims.label)
    listed = parts.source >= 0
    # A source that is outshone at every pixel has no part; it goes with the part at its centre.
    of_island = np.zeros(parts.island.max(initial=-1) + 1, int)
    by_peak = np.argsort(parts.segments.reduce(np.fmax, parts.segments.values(image.pixels)))
    of_island[parts.island[by_peak]] = claims.of_part[by_peak]
    there = masks.id_at(*np.rint(sources.peak_xy.T).astype(int))
    of_source = np.where(there >= 0, there, of_island[sources.components.island])
    of_source[parts.source[listed]] = claims.of_part[listed]

    source = np.zeros(count, int)
    source[of_source] = np.arange(len(sources))
    one_gaussian = np.append(sources.code, "M")[source] != "M"
    compact = (claims.label == CLASSES[COMPACT]) | ((claims.label == UNCLASSIFIED) & one_gaussian)
    is_fit = compact & (np.bincount(of_source, minlength=count) == 1)

    spread = with_wings(masks, np.flatnonzero(~is_fit), snr, image.geometry.beam_px)
    apertures, _ = spread.grown(image.pixels, image.geometry.beam_px, _APERTURE_FWHM)
    values = np.nan_to_num(masks.values(image.pixels) - masks.values(background.mean))
    top, noise = masks.peaks(values), background.under(masks)
    beam = image.geometry.beam_at(masks.x[top], masks.y[top])
    above = apertures.values(image.pixels) - apertures.values(background.mean)
    left = apertures.sums(np.nan_to_num(above - sampled(gaussians, apertures.x, apertures.y)))
    flux = np.bincount(of_source, sources.components.flux, count) + left / area_of(beam)
    error = noise[:, 1] * np.sqrt(np.maximum(_noise_beams(apertures.areas / area_of(beam)), 1))
    shapes = moments(
        masks.x, masks.y, 0.0, np.maximum(values, 1e-3 * noise[masks.ids, 1]), masks.ids
    )
    shapes[:, 2:] = beam + deconvolved(shapes[:, 2:], beam)
    island = np.zeros(count, int)
    island[claims.of_part] = parts.island
    summed = like_gaussians(
        np.column_stack([values[top], shapes]), flux, error, beam, island, noise
    )
    # A mask cuts off a source's wings, so its moments serve only where nothing was fitted.
    fitted, group = np.unique(of_source, return_inverse=True)
    summed.gaussians[fitted], summed.covariance[fitted] = joint_moments(sources.components, group)

    rows = Components.stacked([summed, sources.components])[
        np.where(is_fit, count + source, np.arange(count))
    ]
    xy = np.where(is_fit, [rows.x, rows.y], [masks.x[top], masks.y[top]]).T
    return PhysicalSources(
        masks, apertures, claims.label, claims.score, rows, is_fit, xy, of_source, of_island
    )


@kernel
def _box_sums(plane: Floats, taken: Flags, boxes: Ints) -> tuple[Floats, Floats]:
    total, count = np.zeros(len(boxes)), np.zeros(len(boxes))
    for n in range(len(boxes)):
        for y in range(max(boxes[n, 1], 0), min(boxes[n, 3], plane.shape[0])):
            for x in range(max(boxes[n, 0], 0), min(boxes[n, 2], plane.shape[1])):
                if not taken[y, x] and plane[y, x] == plane[y, x]:
                    total[n] += plane[y, x]
                    count[n] += 1
    return total, count


@kernel
def _disc_sums(plane: Floats, xy: Floats, radius: float) -> tuple[Floats, Floats]:
    total, count = np.zeros(len(xy)), np.zeros(len(xy))
    for n in range(len(xy)):
        u, v = xy[n, 0], xy[n, 1]
        for y in range(int(max(v - radius, 0)), int(min(v + radius + 1, plane.shape[0]))):
            for x in range(int(max(u - radius, 0)), int(min(u + radius + 1, plane.shape[1]))):
                if (x - u) ** 2 + (y - v) ** 2 <= radius**2 and plane[y, x] == plane[y, x]:
                    total[n] += plane[y, x]
                    count[n] += 1
    return total, count
