"""A sky model as Tigger's text."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hetufinder.output.formats.model_rows import component_rows, patch_name, reference_frequency_hz
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.selection import Selection


def tigger_lines(
    image: RadioImage, selection: Selection, calibrators: frozenset[int] = frozenset()
) -> Iterator[str]:
    """Yield the model. Each physical source is a cluster, tagged dE if it is a calibrator."""
    frequency_hz = reference_frequency_hz(image)
    owners = selection.components.owner
    source_flux = np.bincount(owners, selection.spectra.flux)
    source_size = np.bincount(owners)
    yield "#format: name ra_d dec_d i emaj_d emin_d pa_d spi spi2 freq0 tags..."
    previous = None
    for owner, row in zip(owners.tolist(), component_rows(image, selection), strict=True):
        shape = row.major_deg, row.minor_deg, row.pa_deg
        spectrum = row.spectral_index, row.curvature, frequency_hz
        numbers = row.ra_deg, row.dec_deg, row.flux_jy, *shape, *spectrum
        tags = [
            f'cluster="{patch_name(image, owner)}"',
            f"cluster_flux={source_flux[owner]:.7g}",
            f"cluster_size={source_size[owner]}",
        ]
        if owner != previous:
            tags.append("+cluster_lead")
        if owner in calibrators:
            tags.append("+dE")
        previous = owner
        yield " ".join([row.name, *map(str, numbers), *tags])
