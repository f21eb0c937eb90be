"""The part of a sky model that a calibrator is given: cut by flux, thinned, and with spectra."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arrays import Flags, Floats
from hetufinder.core.errors import InputError
from hetufinder.measure.sources import Sources
from hetufinder.measure.spectra import Spectra
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.model import SkyComponents, SkyModel
from hetufinder.skymodel.settings import SkyModelSettings
from hetufinder.skymodel.thinning import thinned

_MAX_INDEX_ERROR = 1.0  # a worse index is further from the truth than the default


@dataclass(frozen=True, slots=True)
class Selection:
    """The chosen sources, their full model, and its thinned components for the text files."""

    wanted: Flags  # by physical source
    model: SkyModel
    components: SkyComponents  # brightest source first, and within it brightest component first
    index: Floats  # the spectral index of each component


def _spectral_indices(
    components: SkyComponents,
    sources: Sources,
    physical: PhysicalSources,
    spectra: Spectra,
    default_index: float,
) -> Floats:
    """Return the index of the nearest part of each component's source, so lobes keep their own."""
    from scipy.spatial import KDTree

    rows = sources.components
    # A third axis keeps the parts of different physical sources far apart.
    apart = 10.0 * max(physical.masks.size)
    good = spectra.index_error < _MAX_INDEX_ERROR
    parts_with_index = KDTree(np.column_stack([rows.x, rows.y, apart * physical.of_source])[good])
    places = np.column_stack([components.x, components.y, apart * components.owner])
    _, nearest = parts_with_index.query(places, distance_upper_bound=apart / 2)
    return np.append(spectra.index[good], default_index)[nearest]


def select_components(
    image: RadioImage,
    whole: SkyModel,
    sources: Sources,
    physical: PhysicalSources,
    spectra: Spectra | None,
    settings: SkyModelSettings,
) -> Selection:
    """Return the part of the ``whole`` model that ``settings`` ask for."""
    flux = whole.source_fluxes(len(physical))
    rank = np.argsort(np.argsort(-flux, kind="stable"))
    max_sources = settings.max_sources or len(flux)
    wanted = (flux > 0) & (flux >= settings.min_flux) & (rank < max_sources)
    model = whole.of_sources(wanted)
    min_components = len(model.compact) + len(np.unique(model.pixels.owner))
    if settings.max_components and min_components > settings.max_components:
        raise InputError(
            f"The {wanted.sum()} sources need at least {min_components} components, more than "
            "max_components. Raise it, or leave sources out with min_flux or max_sources."
        )
    budget = (settings.max_components or 2**62) - len(model.compact)
    extended = thinned(model.pixels, budget, image.geometry.beam_px, physical.components.noise.rms)
    components = model.compact.plus(extended)
    components = components.select(np.lexsort([-components.flux, rank[components.owner]]))
    index = np.full(len(components), settings.spectral_index)
    if spectra is not None and len(components):
        index = _spectral_indices(components, sources, physical, spectra, settings.spectral_index)
    return Selection(wanted, model, components, index)
