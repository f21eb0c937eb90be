"""The three catalogues, by name."""

from __future__ import annotations

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.component_lists import gaussian_table, source_table
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.physical_list import hetu_table
from hetufinder.core.errors import InputError


def catalogue_columns(
    measurement: Measurement, kind: str, *, incl_chan: bool = False, incl_empty: bool = False
) -> Columns:
    """Return the Gaussian list ('gaul'), the source list ('srl') or the physical sources."""
    if kind == "gaul":
        table = gaussian_table(measurement, incl_chan)
    elif kind == "srl":
        table = source_table(measurement, incl_chan, incl_empty)
    elif kind == "hetu":
        table = hetu_table(measurement)
    else:
        raise InputError(f"There is no catalogue {kind!r}. Use 'gaul', 'srl' or 'hetu'.")
    return table.calibrated(measurement.image)
