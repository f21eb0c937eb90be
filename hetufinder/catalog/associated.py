"""The two tables of ``associate``: the user's components with their owners, and those owners."""

from __future__ import annotations

import numpy as np
from astropy.table import Table, vstack

from hetufinder.catalog.crossmatch import (
    ForeignColumns,
    component_fluxes_jy,
    component_places,
    largest_sizes_deg,
    owners,
)
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.physical_list import hetu_table
from hetufinder.core.errors import InputError

_NO_OWNER = "none"


def associated_tables(
    measurement: Measurement, catalogue: Table, columns: ForeignColumns
) -> tuple[Table, Table]:
    """A component in no mask has Hetu_id 0, and is a source of its own, so no flux is lost."""
    physical, geometry = measurement.physical, measurement.image.geometry
    places, flux = component_places(catalogue, columns), component_fluxes_jy(catalogue, columns)
    owner = owners(measurement.image, physical, places)
    if len(physical) and len(owner) and np.all(owner < 0):
        raise InputError(
            "No component lies on a source. Check that both show the same sky, in degrees."
        )
    components = catalogue.copy()
    for name, values in (
        ("Hetu_id", owner + 1),
        ("Label", np.append(physical.label, _NO_OWNER)[owner]),
        ("Score", np.append(physical.score, np.nan)[owner]),
    ):
        if name in components.colnames and "Hetu_id" not in catalogue.colnames:
            components.rename_column(
                name, f"{name}_input"
            )  # the user's own, which must not be lost
        components[name] = values

    hetu, owned = hetu_table(measurement), owner >= 0
    counts = np.bincount(owner[owned], minlength=len(physical))
    names = (
        "Hetu_id",
        "Source_name",
        "RA",
        "DEC",
        "Label",
        "Score",
        "N_components",
        "Total_flux",
        "LAS",
    )
    units = {"RA": "deg", "DEC": "deg", "Total_flux": "Jy", "LAS": "arcsec"}
    known = [
        hetu[name]
        for name in ("Hetu_id", "source_name", "centre_ra", "centre_dec", "label", "score")
    ]
    known[2:4] = np.where(physical.has_gaussian_fit, [hetu["ra"], hetu["dec"]], known[2:4])
    summed = np.bincount(owner[owned], flux[owned], len(physical)).astype(float)
    sources = Table(
        [*known, counts, summed, 3600 * largest_sizes_deg(geometry, physical)],
        names=names,
        units=units,
    )
    loose = places[~owned].transform_to(geometry.frame, merge_attributes=False)
    strays = np.broadcast_arrays(
        0, "", loose.ra.deg, loose.dec.deg, _NO_OWNER, np.nan, 1, flux[~owned], np.nan
    )
    return components, vstack([sources[counts > 0], Table(strays, names=names, units=units)])
