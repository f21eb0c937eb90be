"""Bins of flux, and columns that say what they hold."""

from __future__ import annotations

import numpy as np
from astropy.table import Column
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Floats


def column(name: str, values: ArrayLike, unit: str, description: str) -> Column:
    return Column(values, name=name, unit=unit or None, description=description)


def flux_edges(fluxes: Floats, width_dex: float) -> Floats:
    """Return the edges of bins that hold all ``fluxes``. They are the same for every image."""
    if not len(fluxes):
        return np.ones(1)
    first, last = np.floor(np.log10([fluxes.min(), fluxes.max()]) / width_dex)
    return 10 ** (width_dex * np.arange(first, last + 2))


def flux_columns(low: Floats, high: Floats, what: str) -> list[Column]:
    return [
        column("Flux", np.sqrt(low * high), "Jy", f"{what}: geometric centre of the bin"),
        column("Flux_low", low, "Jy", "Lower edge of the bin"),
        column("Flux_high", high, "Jy", "Upper edge of the bin"),
    ]
