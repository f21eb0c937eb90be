"""The Gaussians as a sky model for SAGECal."""

from __future__ import annotations

import math
from collections.abc import Iterator

from hetufinder.output.catalogue import Catalogue
from hetufinder.output.formats.model_rows import gaussian_rows, reference_frequency_hz
from hetufinder.output.formats.overlays import casa_position, decimals_for

_LEAST_AXIS_DEG = 1e-5  # SAGECal needs both axes of a Gaussian


def sagecal_lines(catalogue: Catalogue) -> Iterator[str]:
    """Yield the model, brightest first. Extents are whole FWHMs, as in SAGECal 0.7.9 and later."""
    image = catalogue.findings.image
    frequency_hz = reference_frequency_hz(image)
    decimals = decimals_for(image.geometry)
    least_deg = min(_LEAST_AXIS_DEG, image.geometry.beam.minor_deg / 50)
    yield "# SAGECal sky model; axes and angles are in radians"
    yield "# name h m s d m s I Q U V spectral_index RM extent_X extent_Y pos_angle freq0"
    for row in sorted(gaussian_rows(catalogue), key=lambda row: -row.flux_jy):
        prefix = "P"
        shape_deg = (0.0, 0.0, 0.0)
        if row.major_deg:
            prefix = "G"
            shape_deg = (
                max(row.major_deg, least_deg),
                max(row.minor_deg, least_deg),
                row.pa_deg - 90,
            )
        hours, degrees = casa_position(row.ra_deg, row.dec_deg, decimals=decimals)
        place = f"{hours.replace(':', ' ')} {degrees.replace('.', ' ', 2)}"
        numbers = (
            row.flux_jy,
            *row.polarised_jy,
            row.spectral_index,
            0,
            *map(math.radians, shape_deg),
            frequency_hz,
        )
        yield f"{prefix}{row.name} {place} " + " ".join(f"{number:.7g}" for number in numbers)
