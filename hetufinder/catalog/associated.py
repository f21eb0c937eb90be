"""The two tables of ``associate``: the user's components with their owners, and those owners."""

from __future__ import annotations

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack

from hetufinder.associate.physical import PhysicalSources
from hetufinder.catalog.crossmatch import find_owners, largest_sizes_deg
from hetufinder.catalog.descriptions import describe_columns
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.physical_list import hetu_table
from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError

_NO_OWNER = "none"
_UNITS = {"RA": "deg", "DEC": "deg", "Total_flux": "Jy", "LAS": "arcsec"}


def _with_owners(catalogue: Table, physical: PhysicalSources, owner: Ints) -> Table:
    """Return the catalogue with three more columns. The user's own of those names are renamed."""
    added = {  # an owner of -1 picks the appended value
        "Hetu_id": owner + 1,
        "Label": np.append(physical.label, _NO_OWNER)[owner],
        "Score": np.append(physical.score, np.nan)[owner],
    }
    components = catalogue.copy()
    is_earlier_result = set(added) <= set(catalogue.colnames)
    for name, values in added.items():
        if name in components.colnames and not is_earlier_result:
            new_name = f"{name}_input"
            while new_name in components.colnames:
                new_name += "_input"
            components.rename_column(name, new_name)
        components[name] = values
    return components


def _owning_sources(measurement: Measurement, owner: Ints, flux_jy: Floats) -> Table:
    """Return a row for each source that owns a component."""
    physical = measurement.physical
    hetu = hetu_table(measurement)
    is_owned = owner >= 0
    counts = np.bincount(owner[is_owned], minlength=len(physical))
    summed_jy = np.bincount(owner[is_owned], flux_jy[is_owned], len(physical))
    columns = {
        "Hetu_id": hetu["Hetu_id"],
        "Source_name": hetu["source_name"],
        "RA": np.where(physical.has_gaussian_fit, hetu["ra"], hetu["centre_ra"]),
        "DEC": np.where(physical.has_gaussian_fit, hetu["dec"], hetu["centre_dec"]),
        "Label": hetu["label"],
        "Score": hetu["score"],
        "N_components": counts,
        "Total_flux": summed_jy.astype(float),
        "LAS": 3600 * largest_sizes_deg(measurement.image.geometry, physical),
    }
    return Table(columns, units=_UNITS)[counts > 0]


def _lone_components(positions: SkyCoord, flux_jy: Floats) -> Table:
    """Return a row of the table of sources for each component that lies in no mask."""
    count = len(flux_jy)
    columns = {
        "Hetu_id": np.full(count, 0),
        "Source_name": np.full(count, ""),
        "RA": positions.ra.deg,
        "DEC": positions.dec.deg,
        "Label": np.full(count, _NO_OWNER),
        "Score": np.full(count, np.nan),
        "N_components": np.full(count, 1),
        "Total_flux": flux_jy,
        "LAS": np.full(count, np.nan),
    }
    return Table(columns, units=_UNITS)


def associated_tables(
    measurement: Measurement, catalogue: Table, positions: SkyCoord, flux_jy: Floats
) -> tuple[Table, Table]:
    """Return the table of components and the table of sources.

    A component in no mask has Hetu_id 0 and is a source of its own, so no flux is lost.
    """
    physical = measurement.physical
    geometry = measurement.image.geometry
    owner = find_owners(measurement.image, physical, positions)
    is_lone = owner < 0
    if len(physical) and len(owner) and np.all(is_lone):
        raise InputError(
            "No component lies on a source. Check that both show the same sky, in degrees."
        )
    lone_positions = positions[is_lone].transform_to(geometry.frame, merge_attributes=False)
    owning = _owning_sources(measurement, owner, flux_jy)
    sources = vstack([owning, _lone_components(lone_positions, flux_jy[is_lone])])
    sources.meta.update(EQUINOX=geometry.equinox, RADESYS=geometry.frame.name.upper())
    return _with_owners(catalogue, physical, owner), describe_columns(sources)
