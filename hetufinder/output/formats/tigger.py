"""A sky model as Tigger's text."""

from __future__ import annotations

from collections.abc import Iterator

from hetufinder.output.formats.model_rows import component_rows, reference_frequency_hz
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.selection import Selection


def tigger_lines(image: RadioImage, selection: Selection) -> Iterator[str]:
    frequency_hz = reference_frequency_hz(image)
    yield "#format: name ra_d dec_d i emaj_d emin_d pa_d spi freq0"
    for row in component_rows(image, selection):
        shape = row.major_deg, row.minor_deg, row.pa_deg
        numbers = row.ra_deg, row.dec_deg, row.flux_jy, *shape, row.spectral_index, frequency_hz
        yield " ".join([row.name, *map(str, numbers)])
