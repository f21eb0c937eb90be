"""The catalogues, by name."""

from __future__ import annotations

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.component_lists import gaussian_table, source_table
from hetufinder.catalog.link_list import link_table
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.physical_list import hetu_table
from hetufinder.core.errors import InputError


def catalogue_columns(
    measurement: Measurement, kind: str, *, incl_chan: bool = False, incl_empty: bool = False
) -> Columns:
    """Return the Gaussian list ('gaul'), the source list ('srl'), 'hetu' or 'links'."""
    if kind == "gaul":
        table = gaussian_table(measurement, incl_chan)
    elif kind == "srl":
        table = source_table(measurement, incl_chan, incl_empty)
    elif kind == "hetu":
        table = hetu_table(measurement)
    elif kind == "links":
        table = link_table(measurement)
    else:
        raise InputError(f"There is no catalogue {kind!r}. Use 'gaul', 'srl', 'hetu' or 'links'.")
    return table.calibrated(measurement.image)
