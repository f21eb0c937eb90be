"""Catalogues as VOTables, with the columns of the FITS tables."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from hetufinder.catalog.descriptions import describe_columns
from hetufinder.core.arrays import Array
from hetufinder.core.version import __version__
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.text import as_line

_SYSTEMS = {"icrs": ("ICRS", None), "fk5": ("eq_FK5", "J"), "fk4": ("eq_FK4", "B")}


def _cells(values: Array) -> Array:
    """Return a column, with texts as printable ASCII of any length."""
    if values.dtype.kind not in "UO":
        return values
    texts = [as_line(text) for text in values.tolist()]
    return np.array(texts, object if texts else str)


def write_votable(path: Path, catalogue: Catalogue) -> None:
    from astropy.io.votable import tree
    from astropy.table import Table

    image = catalogue.findings.image
    geometry = image.geometry
    columns = {name: _cells(values) for name, values in catalogue.table.columns.items()}
    units = {name: unit for name, unit in catalogue.table.units.items() if unit}
    table = describe_columns(Table(columns, units=units, meta={"name": catalogue.kind}))
    table.meta["description"] = f"Made by hetufinder {__version__} from {as_line(image.name)}"
    document = tree.VOTableFile.from_table(table)
    element = document.get_first_table()

    system, era = _SYSTEMS[geometry.frame.name]
    equinox = era and f"{era}{geometry.equinox:g}"
    frame = tree.CooSys(ID="frame", system=system, equinox=equinox)
    document.resources[0].coordinate_systems.append(frame)
    for field in element.fields:
        if field.datatype == "unicodeChar":
            field.datatype = "char"
        if (field.ucd or "").startswith("pos.eq"):
            field.ref = frame.ID
    if image.frequency_hz:
        about = {"datatype": "double", "unit": "Hz", "ucd": "em.freq"}
        element.params.append(tree.Param(document, name="FREQ0", value=image.frequency_hz, **about))
    with path.open("wb") as file:
        document.to_xml(file)
