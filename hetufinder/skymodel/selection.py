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

_MAX_INDEX_ERROR = 1.0  # a worse index is further from the truth than the usual one


@dataclass(frozen=True, slots=True)
class Selection:
    wanted: Flags  # by physical source
    model: SkyModel
    components: SkyComponents  # brightest source first, and within it brightest component first
    index: Floats  # of each component


def _indices(
    components: SkyComponents,
    sources: Sources,
    physical: PhysicalSources,
    spectra: Spectra,
    usual: float,
) -> Floats:
    """Return the index of the nearest part of each component's source, so lobes keep their own."""
    from scipy.spatial import KDTree

    rows = sources.components
    # A third axis keeps the parts of different physical sources far apart.
    apart = 10.0 * max(physical.masks.size)
    good = spectra.index_error < _MAX_INDEX_ERROR
    known = KDTree(np.column_stack([rows.x, rows.y, apart * physical.of_source])[good])
    places = np.column_stack([components.x, components.y, apart * components.owner])
    _, nearest = known.query(places, distance_upper_bound=apart / 2)
    return np.append(spectra.index[good], usual)[nearest]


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
    wanted = (flux > 0) & (flux >= settings.min_flux) & (rank < (settings.max_sources or len(flux)))
    model = whole.of_sources(wanted)
    least = len(model.compact) + len(np.unique(model.pixels.owner))
    if settings.max_components and least > settings.max_components:
        raise InputError(
            f"The {wanted.sum()} sources need at least {least} components, more than "
            "max_components. Raise it, or leave sources out with min_flux or max_sources."
        )
    budget = (settings.max_components or 2**62) - len(model.compact)
    blobs = model.compact.plus(
        thinned(model.pixels, budget, image.geometry.beam_px, physical.components.noise.rms)
    )
    blobs = blobs.select(np.lexsort([-blobs.flux, rank[blobs.owner]]))
    index = np.full(len(blobs), settings.spectral_index)
    if spectra is not None and len(blobs):
        index = _indices(blobs, sources, physical, spectra, settings.spectral_index)
    return Selection(wanted, model, blobs, index)
