"""Physical sources: the rows of the hetu catalogue, and their fluxes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hetufinder.associate.association import Association, associate_footprints, whole_islands
from hetufinder.associate.footprints import Footprints, split_islands_by_source
from hetufinder.associate.matching import match_instances
from hetufinder.associate.review import NO_LINKS, LinkDecisions, LinkList
from hetufinder.associate.wings import with_wings
from hetufinder.core.arguments import checks_arguments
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
from hetufinder.sky.gaussians import SHAPE, area_of, deconvolved, sampled
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_APERTURE_FWHM = 0.8  # an aperture's margin, in beams, beyond the wings that can be seen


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
    of_source: Ints  # the physical source of each row of the source list
    of_island: Ints  # the physical source of each island's brightest pixel
    links: LinkList = NO_LINKS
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


@checks_arguments
def associate_sources(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    sources: Sources,
    instances: Instances | None = None,
    *,
    decisions: LinkDecisions | None = None,
    ncores: int | None = None,
) -> PhysicalSources:
    """Join the parts of each radio galaxy into one labelled source, and measure it.

    Every island ends up in some source, and no pixel in two, so joining never loses flux. The
    odds of a join come from the network, from FIRST's pairs and from this image's source counts.

    Parameters
    ----------
    image : RadioImage
    background : Background
    fit : FitResult
    sources : Sources
        From `group_gaussians`.
    instances : Instances, optional
        From `find_instances`. Without them each island is one unclassified source.
    decisions : LinkDecisions, optional
        Pairs to join or to part whatever the network says, as the option ``hetu_links`` gives.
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
    footprints = split_islands_by_source(image, background, fit, sources, network_input)
    if instances is None:
        association = whole_islands(footprints)
    else:
        edge_sigma = islands.settings.thresh_isl
        match = match_instances(footprints, instances.found, network_input, edge_sigma)
        backend = instances.backend
        calls = backend.parallel_calls or cores_for(ncores)
        association = associate_footprints(
            footprints, match, network_input, backend, calls, decisions
        )
    return measure_physical_sources(
        image, background, islands.snr, fit.components.gaussians, sources, footprints, association
    )


def _assign_sources_and_islands(
    image: RadioImage, sources: Sources, footprints: Footprints, association: Association
) -> tuple[Ints, Ints]:
    """Return the physical source of each row of the source list, and of each island's peak."""
    peaks = footprints.pixels.reduce(np.fmax, footprints.pixels.values(image.pixels))
    faintest_first = np.argsort(peaks)
    of_island = np.zeros(footprints.island.max(initial=-1) + 1, int)
    of_island[footprints.island[faintest_first]] = association.of_footprint[faintest_first]

    # A source that is outshone at every pixel has no footprint. It joins the physical source at
    # its peak or, failing that, the one at its island's peak.
    at_peak = association.masks.id_at(*np.rint(sources.peak_xy.T).astype(int))
    of_source = np.where(at_peak >= 0, at_peak, of_island[sources.components.island])
    is_fitted = footprints.source >= 0
    of_source[footprints.source[is_fitted]] = association.of_footprint[is_fitted]
    return of_source, of_island


def _residual_sums(
    image: RadioImage, background: Background, gaussians: Floats, apertures: PixelSets
) -> Floats:
    """Return each aperture's sum in Jy/beam, without the background and the Gaussians."""
    sums = np.empty(len(apertures))
    for rows, batch in apertures.batches():
        above_mean = batch.values(image.pixels) - batch.values(background.mean)
        residual = above_mean - sampled(gaussians, batch.x, batch.y)
        sums[rows] = batch.sums(np.nan_to_num(residual))
    return sums


def measure_physical_sources(
    image: RadioImage,
    background: Background,
    snr: Floats,
    gaussians: Floats,
    sources: Sources,
    footprints: Footprints,
    association: Association,
) -> PhysicalSources:
    """Return the physical sources with their fluxes, positions and shapes.

    A compact source keeps its Gaussian fit. Any other source has the flux of its Gaussians plus
    the residual in its grown mask, which counts its own wings and leaves out its neighbours'.
    """
    masks = association.masks
    label = association.label
    count = len(label)
    of_source, of_island = _assign_sources_and_islands(image, sources, footprints, association)

    source_row = np.zeros(count, int)  # used only where a physical source has a single row
    source_row[of_source] = np.arange(len(sources))
    is_one_gaussian = np.append(sources.code, "M")[source_row] != "M"
    is_compact = (label == CLASSES[COMPACT]) | ((label == UNCLASSIFIED) & is_one_gaussian)
    has_gaussian_fit = is_compact & (np.bincount(of_source, minlength=count) == 1)

    values = np.nan_to_num(masks.values(image.pixels) - masks.values(background.mean))
    brightest = masks.peaks(values)
    peak_x = masks.x[brightest]
    peak_y = masks.y[brightest]
    noise = background.average_over(masks)
    beam = image.geometry.beam_at(peak_x, peak_y)
    beam_area_px = area_of(beam)

    winged = with_wings(masks, np.flatnonzero(~has_gaussian_fit), snr, image.geometry.beam_px)
    apertures, _ = winged.dilate(image.pixels, image.geometry.beam_px, _APERTURE_FWHM)
    residual_jy = _residual_sums(image, background, gaussians, apertures) / beam_area_px
    flux_jy = np.bincount(of_source, sources.components.flux, count) + residual_jy
    error_jy = noise.rms * np.sqrt(np.maximum(noise_beams(apertures.areas / beam_area_px), 1))

    weights = np.maximum(values, 1e-3 * noise.rms[masks.ids])
    centres_and_shapes = moments(masks.x, masks.y, 0.0, weights, masks.ids)
    equivalent = np.column_stack([values[brightest], centres_and_shapes])  # one Gaussian a source
    equivalent[:, SHAPE] = beam + deconvolved(equivalent[:, SHAPE], beam)
    island = np.zeros(count, int)
    island[association.of_footprint] = footprints.island
    summed = components_from_moments(equivalent, flux_jy, error_jy, beam, island, noise)
    # A mask cuts off a source's wings, so the mask's moments serve only where nothing was fitted.
    fitted, group = np.unique(of_source, return_inverse=True)
    summed.gaussians[fitted], summed.covariance[fitted] = joint_moments(sources.components, group)

    chosen = np.where(has_gaussian_fit, count + source_row, np.arange(count))
    components = Components.stacked([summed, sources.components])[chosen]
    return PhysicalSources(
        masks=masks,
        apertures=apertures,
        label=label,
        score=association.score,
        components=components,
        has_gaussian_fit=has_gaussian_fit,
        xy=np.where(has_gaussian_fit, [components.x, components.y], [peak_x, peak_y]).T,
        of_source=of_source,
        of_island=of_island,
        links=association.links,
    )
