"""The catalogue 'links': every pair of parts that the association considered."""

from __future__ import annotations

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.measurement import Measurement


def link_table(measurement: Measurement) -> Columns:
    """Return the table of links, with the likeliest first."""
    physical = measurement.physical
    links = physical.links
    geometry = measurement.image.geometry
    is_fitted = links.source >= 0
    of_source = np.append(physical.of_source, -1)[links.source]
    hetu_id = np.where(is_fitted, of_source, physical.of_island[links.island]) + 1

    # As in the source list, the islands without a fit are numbered -1, -2 and so on.
    unfitted = np.delete(np.arange(len(physical.of_island)), measurement.sources.components.island)
    source_id = np.where(is_fitted, links.source, -1 - np.searchsorted(unfitted, links.island))

    table = Columns()
    for part in (0, 1):
        x, y = links.xy[:, part].T
        ra, dec = geometry.to_sky(x, y)
        table.add(f"Hetu_id_{part + 1}", hetu_id[:, part])
        table.add(f"Source_id_{part + 1}", source_id[:, part])
        table.add(f"Isl_id_{part + 1}", links.island[:, part])
        table.add(f"RA_{part + 1}", ra, "deg")
        table.add(f"DEC_{part + 1}", dec, "deg")
        table.add(f"Xposn_{part + 1}", x, "pix")
        table.add(f"Yposn_{part + 1}", y, "pix")
    table.add("Separation", links.separation_arcsec, "arcsec")
    table.add("Flux_ratio", links.flux_ratio)
    table.add("Density", links.density_deg2, "deg-2")
    table.add("Prior", links.prior)
    table.add("Likelihood_ratio", links.likelihood_ratio)
    table.add("Probability", links.probability)
    table.add("Joined", links.is_used)
    return table.select(np.argsort(-links.probability, kind="stable"))
