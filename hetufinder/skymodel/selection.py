"""The part of a sky model that a calibrator is given: cut by flux, thinned, and with spectra."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.skymodel.model import ComponentSpectra, SkyComponents
from hetufinder.skymodel.settings import SkyModelSettings
from hetufinder.skymodel.thinning import thinned


@dataclass(frozen=True, slots=True)
class Selection:
    """Components, brightest source first and within it brightest first, and their spectra."""

    components: SkyComponents  # with their mean fluxes over the image's channels
    spectra: ComponentSpectra

    def select(self, rows: Flags | Ints) -> Selection:
        return Selection(self.components.select(rows), self.spectra.select(rows))

    def at(self, frequency_ratio: float) -> SkyComponents:
        """Return the components at this multiple of the reference frequency."""
        return replace(self.components, flux=self.spectra.flux_at(frequency_ratio))


def _within_budget(selection: Selection, budget: int, beam: Floats) -> Selection:
    source_count = len(np.unique(selection.components.owner))
    if source_count > budget:
        raise InputError(
            f"The {source_count} sources need at least {source_count} components, more than "
            "max_components. Raise it, or leave sources out with min_flux or max_sources."
        )
    components, went_into = thinned(selection.components, budget, beam)
    return Selection(components, selection.spectra.summed(went_into))


def select_components(whole: Selection, settings: SkyModelSettings, beam: Floats) -> Selection:
    """Return the part of the ``whole`` model that ``settings`` ask for."""
    owner = whole.components.owner
    flux = np.bincount(owner, whole.spectra.flux)
    rank = np.argsort(np.argsort(-flux, kind="stable"))
    wanted = (flux >= settings.min_flux) & (rank < (settings.max_sources or len(flux)))
    chosen = whole.select(wanted[owner] & (whole.spectra.flux > 0))
    if settings.max_components and len(chosen.components) > settings.max_components:
        chosen = _within_budget(chosen, settings.max_components, beam)
    return chosen.select(np.lexsort([-chosen.spectra.flux, rank[chosen.components.owner]]))
