"""Repeating a run's search on a changed image, as far as the source list.

The network, Oddity and the spectra change no row of the source list, so they are left out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.detect.background import Background
from hetufinder.detect.islands import find_islands
from hetufinder.measure.fitting import fit_gaussians
from hetufinder.measure.sources import Sources, group_gaussians
from hetufinder.measure.wavelets import search_wavelet_scales
from hetufinder.pipeline.companions import detection_image_of
from hetufinder.pipeline.findings import Findings
from hetufinder.pipeline.settings import Settings
from hetufinder.sky.image import RadioImage


class MappedImage(NamedTuple):
    """An image with its mean and rms maps."""

    image: RadioImage
    background: Background


@dataclass(frozen=True)
class SourceRows:
    """What validation needs of a source list."""

    x: Floats  # of the peak, in pixels
    y: Floats
    peak: Floats  # Jy/beam
    flux: Floats  # Jy
    rms: Floats  # Jy/beam, over the source's island

    @classmethod
    def of(cls, sources: Sources) -> SourceRows:
        rows = sources.components
        x, y = sources.peak_xy.T
        return cls(x, y, rows.peak, rows.flux, rows.noise.rms)

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: Any) -> SourceRows:
        return SourceRows(*(values[rows] for values in vars(self).values()))

    def followed_by(self, other: SourceRows) -> SourceRows:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return SourceRows(*map(np.concatenate, pairs))

    @property
    def xy(self) -> Floats:
        return np.column_stack([self.x, self.y])

    @property
    def snr(self) -> Floats:
        return self.peak / self.rms


def check_can_validate(image: RadioImage, settings: Settings) -> None:
    """Refuse a run whose completeness, reliability and counts would have no meaning."""
    if image.is_picture or image.geometry.wcs is None:
        raise InputError("Validation needs an image with fluxes and sky coordinates.")
    if image.cut_level is not None:
        raise InputError(
            f"{image.name} was blanked below {image.cut_level:.3g} Jy/beam, so it has no empty sky "
            "to inject into or to invert. Use the image from before it was blanked."
        )
    if settings.islands.src_ra_dec is not None:
        raise InputError("Validation judges a blind search, and src_ra_dec makes none. Omit it.")


def repeat_settings(findings: Findings) -> Settings:
    """Return the run's settings, with the threshold that it used even if thresh='fdr' chose it."""
    islands = replace(findings.settings.islands, thresh="hard", thresh_pix=findings.thresh_pix)
    return replace(findings.settings, islands=islands)


def searched_images(findings: Findings) -> list[MappedImage]:
    """Return the run's image and then, if it had one, its detection image."""
    images = [MappedImage(findings.image, findings.background)]
    if findings.settings.companions.detection_image:
        detection = detection_image_of(findings.image, findings.background, findings.settings)
        images.append(MappedImage(detection, findings.detection_background))
    return images


def search_again(images: list[MappedImage], settings: Settings) -> SourceRows:
    """Return the source list. Islands are found in the last image, and fitted in the first."""
    image, background = images[0]
    ncores = settings.run.ncores
    islands = find_islands(*images[-1], settings.islands, ncores=ncores)
    fit = fit_gaussians(image, background, islands, settings.fit, ncores=ncores)
    if settings.wavelets.atrous_do:
        fit = search_wavelet_scales(image, background, fit, settings.wavelets, ncores=ncores)
    return SourceRows.of(group_gaussians(fit, background, settings.grouping, ncores=ncores))


def nearest_pixels(x: Floats, y: Floats, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Return the rows and columns of the pixels nearest to some points, to index a plane with."""
    rows = np.rint(y).astype(int).clip(0, shape[0] - 1)
    columns = np.rint(x).astype(int).clip(0, shape[1] - 1)
    return rows, columns
