"""Physical sources: the rows of the hetu catalogue, and their fluxes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hetufinder.associate.association import Association, associate_footprints, whole_islands
from hetufinder.associate.footprints import Footprints, split_islands_by_source
from hetufinder.associate.matching import match_instances
from hetufinder.associate.wings import with_wings
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.moments import components_from_moments, joint_moments, moments
from hetufinder.measure.photometry import noise_beams
from hetufinder.measure.sources import Sources
from hetufinder.segment.instances import Instances
from hetufinder.segment.resampling import resample_for_network
from hetufinder.sky.classes import CLASSES, COMPACT, DIFFUSE, UNCLASSIFIED
from hetufinder.sky.gaussians import area_of, deconvolved, sampled
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_APERTURE_FWHM = 0.8  # beyond the wings that can be seen


@dataclass(frozen=True, repr=False)
class PhysicalSources:
    """The rows of the hetu catalogue: each is one object on the sky, with all its parts."""

    masks: PixelSets
    apertures: PixelSets
    label: Array
    score: Floats
    components: Components  # the fit, or else the peak and moments of all its Gaussians
    has_gaussian_fit: Flags
    xy: Floats  # (n, 2) the fitted centre, or else the brightest pixel
    of_source: Ints  # for each row of the source list
    of_island: Ints  # of each island's brightest pixel
    # The smoothed brightness at each pixel of the diffuse sources, whose masks come last.
    surface: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.label)

    def count_labels(self) -> str:
        """Return how many sources have each label, as text."""
        counts = Counter(self.label.tolist())
        labels = *CLASSES, DIFFUSE, UNCLASSIFIED
        return ", ".join(f"{counts[label]} {label}" for label in labels if counts[label])

    def __repr__(self) -> str:
        return f"<PhysicalSources: {self.count_labels() or 'none'}>"


def associate_sources(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    sources: Sources,
    instances: Instances | None = None,
    *,
    ncores: int | None = None,
) -> PhysicalSources:
    """Join the parts of each radio galaxy into one labelled source, and measure it.

    Every island ends up in some source, and no pixel in two, so joining never loses flux. The
    network was trained on simulations and on FIRST: check its labels on any other survey.

    Parameters
    ----------
    image : RadioImage
    background : Background
    fit : FitResult
    sources : Sources
        From `group_gaussians`.
    instances : Instances, optional
        From `find_instances`. Without them each island is one unclassified source.
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    PhysicalSources
        It has each source's ``label``, ``score`` and ``masks``, and ``components.flux`` in Jy.

    Examples
    --------
    >>> instances = hf.find_instances(image, fit.islands)
    >>> len(hf.associate_sources(image, background, fit, sources, instances))
    4
    """
    islands = fit.islands
    image.check_grid(islands.pixels.size, "Gaussians")
    if len(sources.of_gaussian) != len(fit.components):
        raise InputError("The sources were not grouped from this fit. Call group_gaussians on it.")
    network_input = resample_for_network(image, islands.snr)
    footprints = split_islands_by_source(islands.pixels, fit.components, sources, network_input)
    if instances is None:
        association = whole_islands(footprints)
    else:
        edge_sigma = islands.settings.thresh_isl
        match = match_instances(footprints, instances.found, network_input, edge_sigma)
        backend = instances.backend
        calls = backend.parallel_calls or cores_for(ncores)
        association = associate_footprints(footprints, match, network_input, backend, calls)
    return measure_physical_sources(
        image, background, islands.snr, fit.components.gaussians, sources, footprints, association
    )


def measure_physical_sources(
    image: RadioImage,
    background: Background,
    snr: Floats,
    gaussians: Floats,
    sources: Sources,
    footprints: Footprints,
    association: Association,
) -> PhysicalSources:
    """A compact source keeps its fit. Any other has the flux of its Gaussians plus the residual in
    its grown mask, which counts its wings and leaves out those of its neighbours.
    """
    masks, count = association.masks, len(association.label)
    listed = footprints.source >= 0
    # A source that is outshone at every pixel has no part; it goes with the part at its centre.
    of_island = np.zeros(footprints.island.max(initial=-1) + 1, int)
    by_peak = np.argsort(
        footprints.segments.reduce(np.fmax, footprints.segments.values(image.pixels))
    )
    of_island[footprints.island[by_peak]] = association.of_part[by_peak]
    there = masks.id_at(*np.rint(sources.peak_xy.T).astype(int))
    of_source = np.where(there >= 0, there, of_island[sources.components.island])
    of_source[footprints.source[listed]] = association.of_part[listed]

    source = np.zeros(count, int)
    source[of_source] = np.arange(len(sources))
    one_gaussian = np.append(sources.code, "M")[source] != "M"
    compact = (association.label == CLASSES[COMPACT]) | (
        (association.label == UNCLASSIFIED) & one_gaussian
    )
    has_gaussian_fit = compact & (np.bincount(of_source, minlength=count) == 1)

    spread = with_wings(masks, np.flatnonzero(~has_gaussian_fit), snr, image.geometry.beam_px)
    apertures, _ = spread.dilate(image.pixels, image.geometry.beam_px, _APERTURE_FWHM)
    values = np.nan_to_num(masks.values(image.pixels) - masks.values(background.mean))
    top, noise = masks.peaks(values), background.average_over(masks)
    beam = image.geometry.beam_at(masks.x[top], masks.y[top])
    above = apertures.values(image.pixels) - apertures.values(background.mean)
    left = apertures.sums(np.nan_to_num(above - sampled(gaussians, apertures.x, apertures.y)))
    flux = np.bincount(of_source, sources.components.flux, count) + left / area_of(beam)
    error = noise.rms * np.sqrt(np.maximum(noise_beams(apertures.areas / area_of(beam)), 1))
    shapes = moments(
        masks.x, masks.y, 0.0, np.maximum(values, 1e-3 * noise.rms[masks.ids]), masks.ids
    )
    shapes[:, 2:] = beam + deconvolved(shapes[:, 2:], beam)
    island = np.zeros(count, int)
    island[association.of_part] = footprints.island
    summed = components_from_moments(
        np.column_stack([values[top], shapes]), flux, error, beam, island, noise
    )
    # A mask cuts off a source's wings, so its moments serve only where nothing was fitted.
    fitted, group = np.unique(of_source, return_inverse=True)
    summed.gaussians[fitted], summed.covariance[fitted] = joint_moments(sources.components, group)

    rows = Components.stacked([summed, sources.components])[
        np.where(has_gaussian_fit, count + source, np.arange(count))
    ]
    xy = np.where(has_gaussian_fit, [rows.x, rows.y], [masks.x[top], masks.y[top]]).T
    return PhysicalSources(
        masks,
        apertures,
        association.label,
        association.score,
        rows,
        has_gaussian_fit,
        xy,
        of_source,
        of_island,
    )
