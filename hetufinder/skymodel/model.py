"""The deconvolved sky: components for compact sources, pixels for the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Flags, Floats, Ints
from hetufinder.image.gaussians import subtract
from hetufinder.image.radio_image import RadioImage
from hetufinder.skymodel.deposit import deposit


@dataclass(frozen=True, slots=True)
class Blobs:
    """Gaussians without the beam; one of zero shape is a point. Lengths are in pixels."""

    flux: Floats
    x: Floats
    y: Floats
    shape: Floats  # (n, 3)
    owner: Ints  # the physical source

    def __len__(self) -> int:
        return len(self.flux)

    def only(self, rows: Flags | Ints) -> Blobs:
        return Blobs(
            self.flux[rows], self.x[rows], self.y[rows], self.shape[rows], self.owner[rows]
        )

    def plus(self, other: Blobs) -> Blobs:
        return Blobs(
            *(np.concatenate([getattr(self, n), getattr(other, n)]) for n in self.__slots__)
        )


@dataclass(frozen=True, slots=True)
class SkyModel:
    size: tuple[int, int]
    compact: Blobs
    pixels: Blobs  # positive points at pixel centres

    def source_fluxes(self, count: int) -> Floats:
        every = self.compact.plus(self.pixels)
        return np.bincount(every.owner, every.flux, count).astype(float)

    def of_sources(self, wanted: Flags) -> SkyModel:
        return SkyModel(
            self.size, *(part.only(wanted[part.owner]) for part in (self.compact, self.pixels))
        )

    def plane(self) -> Floats:
        """In Jy/pixel."""
        plane, compact = np.zeros(self.size, np.float32), self.compact
        np.add.at(
            plane,
            (self.pixels.y.astype(int), self.pixels.x.astype(int)),
            self.pixels.flux.astype("f4"),
        )
        deposit(plane, compact.flux, compact.x, compact.y, compact.shape)
        return plane


def without_model(image: RadioImage, plane: Floats, cores: int = 1) -> Floats:
    """The image minus a Jy/pixel ``plane`` restored with the local beam."""
    y, x = np.nonzero(plane)
    restored = np.column_stack([plane[y, x], x, y, image.geometry.beam_at(x, y)]).astype(float)
    return subtract(restored, image.pixels.copy(), cores=cores)
