"""The deconvolved sky: components for compact sources, pixels for the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Flags, Floats, Ints
from hetufinder.image.gaussians import subtract, unit_kernel
from hetufinder.image.radio_image import RadioImage
from hetufinder.kernels import kernel
from hetufinder.parallel import in_slices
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
    y, x = np.divmod(np.flatnonzero(plane != 0), plane.shape[1])
    flux, residual = plane[y, x], image.pixels.copy()
    if not image.geometry.beam_is_in_pixels:
        restored = np.column_stack([flux, x, y, image.geometry.beam_at(x, y)])
        return subtract(restored, residual, cores=cores)
    beam = unit_kernel(image.geometry.beam_px, reach_sigma=6)

    def strip(first: int, last: int) -> None:
        near = slice(*np.searchsorted(y, [first - len(beam) // 2, last + len(beam) // 2]))
        _stamp(residual[first:last], beam, x[near], y[near] - first, -flux[near])

    in_slices(strip, len(residual), cores, step=256)
    return residual


@kernel
def _stamp(image: Floats, beam: Floats, x: Ints, y: Ints, flux: Floats) -> None:
    reach = len(beam) // 2
    for n in range(len(x)):
        left, scale = max(x[n] - reach, 0), flux[n]
        for v in range(max(y[n] - reach, 0), min(y[n] + reach + 1, len(image))):
            row = image[v, left : x[n] + reach + 1]
            values = beam[v - y[n] + reach, left - x[n] + reach :]
            for u in range(len(row)):
                row[u] += scale * values[u]
