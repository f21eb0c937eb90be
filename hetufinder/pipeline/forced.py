"""The results of a run with ``src_ra_dec``: one row of each catalogue for each position."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hetufinder.associate.physical import PhysicalSources
from hetufinder.associate.review import NO_LINKS
from hetufinder.core.arrays import Floats, Ints
from hetufinder.measure.components import Components
from hetufinder.measure.polarisation import Polarisation
from hetufinder.measure.positions import ForcedFit
from hetufinder.measure.sources import Sources
from hetufinder.measure.spectra import Spectra
from hetufinder.sky.classes import UNCLASSIFIED
from hetufinder.sky.flood import merged
from hetufinder.sky.pixel_sets import PixelSets

Measured = TypeVar("Measured", Spectra, Polarisation)


@dataclass(frozen=True)
class Scene:
    """All the emission of an image, to be fitted again in each channel or Stokes plane."""

    islands: PixelSets
    gaussians: Components  # by island
    source: Ints  # of each Gaussian, also by island
    # The Gaussians ('gaul') and the sources ('srl') that have a row, if not all of them do.
    rows: dict[str, Ints] | None = None

    def of_rows(self, measured: dict[str, Measured]) -> dict[str, Measured]:
        """Return, of what was measured for all Gaussians and sources, the catalogues' rows."""
        if self.rows is None:
            return measured
        return {
            kind: measured[kind].shared_out(rows, np.ones(len(rows)))
            for kind, rows in self.rows.items()
        }


def scene_of(forced: ForcedFit, circles: PixelSets, blind: PixelSets, like: Floats) -> Scene:
    """Return the sources at the positions among their neighbours. ``like`` is the image's plane."""
    islands = merged([circles, blind], like)
    first_pixel = np.append(blind.index[blind.starts[:-1]], 0)[forced.model.island]
    is_point = forced.blind_row[forced.model_row] < 0
    circle = forced.components.island[is_point]
    first_pixel[forced.model_row[is_point]] = circles.index[circles.starts[circle]]
    y, x = np.divmod(first_pixel, islands.size[1])
    island = islands.id_at(x, y)

    order = np.lexsort([forced.model_source, island])
    source = np.cumsum(np.diff(forced.model_source[order], prepend=-1) != 0) - 1
    gaussian_rows = np.argsort(order)[forced.model_row]
    _, first_of_position = np.unique(forced.components.island, return_index=True)
    rows = {"gaul": gaussian_rows, "srl": source[gaussian_rows[first_of_position]]}
    return Scene(islands, replace(forced.model, island=island)[order], source, rows)


def physical_at_positions(
    forced: ForcedFit,
    circles: PixelSets,
    sources: Sources,
    blind: PhysicalSources,
    blind_owner: Ints,
) -> PhysicalSources:
    """Return a physical source for each position, which is its row of the source list.

    ``blind_owner`` is the physical source of each Gaussian of the blind search. A position that
    has all the Gaussians of one physical source keeps its label. Any other is unclassified.
    """
    position = forced.components.island
    owner_of_gaussian = np.append(blind_owner, -1)[forced.blind_row[forced.model_row]]
    owner = np.full(len(sources), -1)
    owner[position] = owner_of_gaussian
    gaussians_in_blind = np.bincount(blind_owner, minlength=len(blind) + 1)
    is_whole = np.bincount(position, minlength=len(sources)) == gaussians_in_blind[owner]
    owner[~is_whole] = -1
    each = np.arange(len(sources))
    return replace(
        blind,
        masks=circles,
        apertures=circles,
        label=np.append(blind.label, UNCLASSIFIED)[owner],
        score=np.append(blind.score, np.nan)[owner],
        components=sources.components,
        has_gaussian_fit=np.ones(len(sources), bool),
        xy=np.column_stack([sources.components.x, sources.components.y]),
        of_source=each,
        of_island=each,
        links=NO_LINKS,
    )
