"""A sky model as WSClean's list of sources, whose shapes are in the plane of projection."""

from __future__ import annotations

from collections.abc import Iterator

from hetufinder.output.formats.model_rows import (
    component_rows,
    reference_frequency_hz,
    shape_cells,
    spectrum_cell,
)
from hetufinder.output.formats.overlays import casa_position, decimals_for
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.selection import Selection


def wsclean_lines(image: RadioImage, selection: Selection) -> Iterator[str]:
    frequency = str(reference_frequency_hz(image))
    decimals = decimals_for(image.geometry)
    yield (
        "Format = Name, Type, Ra, Dec, I, SpectralIndex, LogarithmicSI, "
        f"ReferenceFrequency='{frequency}', MajorAxis, MinorAxis, Orientation"
    )
    for row in component_rows(image, selection, in_plane=True):
        place = casa_position(row.ra_deg, row.dec_deg, decimals=decimals)
        spectrum = [f"{row.flux_jy:.7g}", spectrum_cell(row), "true", frequency]
        shape = shape_cells(row, row.plane_pa_deg) if row.major_deg else ["", "", ""]
        yield ",".join([row.name, row.kind, *place, *spectrum, *shape])
