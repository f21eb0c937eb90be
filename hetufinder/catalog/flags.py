"""The column ``Flags`` of the three catalogues."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hetufinder.core.arrays import Ints
from hetufinder.measure.components import Components
from hetufinder.measure.quality import bright_neighbours, cut_gaussians, cut_sets, poorly_fitted
from hetufinder.sky.classes import DIFFUSE

if TYPE_CHECKING:
    from hetufinder.catalog.measurement import Measurement

CUT, NEAR_BRIGHT, SIDELOBE, POOR_FIT, HELD = (1 << bit for bit in range(5))


@dataclass(frozen=True, slots=True)
class RowFlags:
    """The flags of each Gaussian, and of each source."""

    gaussians: Ints
    sources: Ints


def _neighbour_flags(measurement: Measurement, rows: Components) -> Ints:
    background = measurement.islands.background
    found = bright_neighbours(measurement.image, background, rows, measurement.model)
    flags: Ints = np.where(found.is_near, NEAR_BRIGHT, 0)
    flags[found.is_sidelobe] |= SIDELOBE
    return flags


def flags_of_fits(measurement: Measurement) -> RowFlags:
    """Return the flags of the Gaussian list and of the source list.

    A Gaussian has those of its source, except that it is cut only if it reaches the edge itself.
    """
    image = measurement.image
    islands = measurement.islands
    rows = measurement.sources.components
    source = measurement.sources.of_gaussian
    is_poor = poorly_fitted(image, islands.pixels, islands.noise, measurement.island_residuals)
    flags = _neighbour_flags(measurement, rows) | np.where(is_poor[rows.island], POOR_FIT, 0)
    if measurement.forced:
        flags[measurement.forced.is_held] |= HELD
    is_cut = cut_gaussians(image, islands.pixels, measurement.gaussians)
    of_gaussians = flags[source] | np.where(is_cut, CUT, 0)
    flags[source[is_cut]] |= CUT
    return RowFlags(of_gaussians, flags)


def flags_of_empty_islands(measurement: Measurement, rows: Components) -> Ints:
    """Return the flags of the rows that stand for islands without a Gaussian."""
    is_cut = cut_sets(measurement.image, measurement.islands.pixels)[rows.island]
    return POOR_FIT | np.where(is_cut, CUT, 0) | _neighbour_flags(measurement, rows)


def flags_of_physical_sources(measurement: Measurement) -> Ints:
    """Return the flags of the hetu catalogue.

    A physical source is cut or poorly fitted if any part of it is. Its other flags are those of
    its brightest part, so a galaxy is not doubted for a faint knot beside its own core.
    """
    physical = measurement.physical
    of_sources = measurement.flags.sources
    flags = np.zeros(len(physical), int)
    by_peak = np.argsort(measurement.sources.components.peak, kind="stable")
    flags[physical.of_source[by_peak]] = of_sources[by_peak]
    np.bitwise_or.at(flags, physical.of_source, of_sources & (CUT | POOR_FIT))

    is_unfitted = np.bincount(physical.of_source, minlength=len(physical)) == 0
    flags[is_unfitted] = _neighbour_flags(measurement, physical.components[is_unfitted])
    flags[is_unfitted & (physical.label != DIFFUSE)] |= POOR_FIT
    is_summed = ~physical.has_gaussian_fit
    is_cut = cut_sets(measurement.image, physical.masks.select(is_summed))
    flags[is_summed] |= np.where(is_cut, CUT, 0)
    return flags
