"""Which artificial sources got a row of the source list, and what it says of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from hetufinder.core.arrays import Flags, Floats
from hetufinder.sky.gaussians import PEAK, heights_at, sampled
from hetufinder.validate.injection import Injections
from hetufinder.validate.search import SourceRows

_LEAST_PROFILE = 0.25  # of its own peak, that a source has at its row's: 0.7 beams for a point


@dataclass(frozen=True)
class Recovered:
    """What the source list gives for each injection; NaN for one that got no row."""

    flux: Floats  # Jy
    peak: Floats  # Jy/beam

    @property
    def is_found(self) -> Flags:
        return ~np.isnan(self.flux)


def recover_injections(
    injections: Injections, rounds: dict[int, SourceRows], real_gaussians: Floats
) -> Recovered:
    """Return the row of each injection, from the source list of each round.

    A row belongs to the one source that gives most of it. So an injection that merges into a
    brighter real source is lost, as a real neighbour would be, and no row is counted twice.
    """
    flux = np.full(len(injections), np.nan)
    peak = np.full(len(injections), np.nan)
    for number, rows in rounds.items():
        members = np.flatnonzero(injections.round == number)
        places = np.column_stack([injections.x[members], injections.y[members]])
        nearest = members[KDTree(places).query(rows.xy)[1]]
        owned = np.flatnonzero(_is_owned(rows, injections[nearest], real_gaussians))
        brightest_first = owned[np.argsort(-rows.flux[owned], kind="stable")]
        found, first = np.unique(nearest[brightest_first], return_index=True)
        flux[found] = rows.flux[brightest_first[first]]
        peak[found] = rows.peak[brightest_first[first]]
    return Recovered(flux, peak)


def _is_owned(rows: SourceRows, nearest: Injections, real_gaussians: Floats) -> Flags:
    """Return whether each row is mainly the injection that is ``nearest`` to it."""
    parts = nearest.parts()
    own_peak = parts[..., PEAK].sum(axis=1)
    at_row = heights_at(parts, rows.x, rows.y).sum(axis=0)
    x, y = np.rint([rows.x, rows.y]).astype(int).clip(0)
    real_at_row = sampled(real_gaussians, x, y)
    is_near = at_row > _LEAST_PROFILE * own_peak
    is_most_of_row = (own_peak > rows.peak / 2) & (nearest.flux > rows.flux / 2)
    outshines_listed = (at_row > real_at_row) | is_most_of_row
    # The rest of the row's peak is noise, or a real source that was just under the threshold.
    outshines_unlisted = own_peak > (rows.peak - real_at_row) / 2
    return is_near & outshines_listed & outshines_unlisted
