"""The fluxes of unresolved sources."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.measure.components import Components
from hetufinder.sky.gaussians import area_of
from hetufinder.sky.medians import weighted_median

MAX_SMEARED_BEAMS = 2.0  # a source of greater area says nothing about smearing
_GROUP_SIZE = 64  # the fewest sources that a part of the image is judged by
_SIGNIFICANT_SIGMA = 3.0
_OWN_SCATTER = 0.05  # of ln(flux / point flux) among sources that are smeared alike
_MEDIAN_ERROR = 1.25  # over that of the mean


def _groups(x: Floats, y: Floats, members: Ints) -> Iterator[Ints]:
    """Yield groups of neighbours, by halving ``members`` across their longer extent."""
    if len(members) < 2 * _GROUP_SIZE:
        yield members
        return
    along = max(x[members], y[members], key=np.ptp)
    for half in np.array_split(members[np.argsort(along, kind="stable")], 2):
        yield from _groups(x, y, half)


def point_fluxes(gaussians: Components) -> Floats:
    """Return the flux in Jy that each of some lone Gaussians has if it is taken to be a point.

    ``point_flux`` has less noise than the fitted flux, but it is low if the ionosphere or averaging
    has smeared the source. One faint source cannot show that, and its neighbours together can. So
    their typical ratio of the two fluxes is applied, as far as the source's own errors allow.
    """
    flux = gaussians.point_flux.copy()
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.log(gaussians.flux / flux)
        error = np.sqrt(np.abs(gaussians.flux_error**2 - gaussians.point_flux_error**2)) / flux
    is_small = area_of(gaussians.shape) < MAX_SMEARED_BEAMS * area_of(gaussians.beam)
    usable = np.flatnonzero(is_small & np.isfinite(excess + error) & (flux > 0))
    for group in _groups(gaussians.x, gaussians.y, usable) if len(usable) else ():
        weights = 1 / (error[group] ** 2 + _OWN_SCATTER**2)
        typical = weighted_median(excess[group], weights)
        if typical < _SIGNIFICANT_SIGMA * _MEDIAN_ERROR / np.sqrt(weights.sum()):
            typical = 0.0
        allowed = _SIGNIFICANT_SIGMA * error[group]
        flux[group] *= np.exp(np.clip(typical, excess[group] - allowed, excess[group] + allowed))
    return flux
