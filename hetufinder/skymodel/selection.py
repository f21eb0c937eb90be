"""The part of a sky model that a calibrator is given: cut by flux, thinned, and with spectra."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Flags, Floats
from hetufinder.errors import InputError
from hetufinder.findings import Findings
from hetufinder.skymodel.model import Blobs, SkyModel
from hetufinder.skymodel.options import SkyModelOptions
from hetufinder.skymodel.thinning import thinned

_MAX_INDEX_ERROR = 1.0  # a worse index is further from the truth than the usual one


@dataclass(frozen=True, slots=True)
class Selection:
    wanted: Flags  # by physical source
    model: SkyModel
    components: Blobs  # brightest source first, and within it brightest component first
    index: Floats  # of each component


def _indices(findings: Findings, blobs: Blobs, usual: float) -> Floats:
    """That of the nearest source-list row in the same physical source, so lobes keep their own."""
    found, index = findings.measurement, np.full(len(blobs), usual)
    if not found.spectra or not len(blobs):
        return index
    from scipy.spatial import KDTree

    spectra, rows, apart = (
        found.spectra["srl"],
        found.sources.components,
        10.0 * max(findings.image.pixels.shape),
    )
    good = spectra.index_error < _MAX_INDEX_ERROR
    known = KDTree(np.column_stack([rows.x, rows.y, apart * found.physical.of_source])[good])
    _, nearest = known.query(
        np.column_stack([blobs.x, blobs.y, apart * blobs.owner]), distance_upper_bound=apart / 2
    )
    return np.append(spectra.index[good], usual)[nearest]


def select(findings: Findings, options: SkyModelOptions) -> Selection:
    physical = findings.measurement.physical
    flux = findings.sky_model.source_fluxes(len(physical))
    rank = np.argsort(np.argsort(-flux, kind="stable"))
    wanted = (flux > 0) & (flux >= options.min_flux) & (rank < (options.max_sources or len(flux)))
    model = findings.sky_model.of_sources(wanted)
    least = len(model.compact) + len(np.unique(model.pixels.owner))
    if options.max_components and least > options.max_components:
        raise InputError(
            f"The {wanted.sum()} sources need at least {least} components, more than "
            "max_components. Raise it, or leave sources out with min_flux or max_sources."
        )
    budget = (options.max_components or 2**62) - len(model.compact)
    blobs = model.compact.plus(
        thinned(
            model.pixels, budget, findings.image.geometry.beam_px, physical.components.noise[:, 1]
        )
    )
    blobs = blobs.only(np.lexsort([-blobs.flux, rank[blobs.owner]]))
    return Selection(wanted, model, blobs, _indices(findings, blobs, options.spectral_index))
