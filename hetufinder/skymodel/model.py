"""The deconvolved sky: points and Gaussians, and their images."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.planes import copy_plane, for_bands, zeros_like
from hetufinder.core.threads import in_slices
from hetufinder.sky.gaussians import area_of, subtract, unit_kernel
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage
from hetufinder.sky.psf import PsfMap
from hetufinder.skymodel.deposit import deposit

_SAME_BEAM_DEG = 0.005  # over this, a projection changes the beam by about one part in 10,000


@dataclass(frozen=True, slots=True)
class SkyComponents:
    """Gaussians without the beam; one of zero shape is a point. Lengths are in pixels."""

    flux: Floats
    x: Floats
    y: Floats
    shape: Floats  # (n, 3)
    owner: Ints  # the physical source

    def __len__(self) -> int:
        return len(self.flux)

    def select(self, rows: Flags | Ints) -> SkyComponents:
        return SkyComponents(
            self.flux[rows], self.x[rows], self.y[rows], self.shape[rows], self.owner[rows]
        )

    def plus(self, other: SkyComponents) -> SkyComponents:
        """Return these components followed by those of ``other``."""
        return SkyComponents(
            *(np.concatenate([getattr(self, n), getattr(other, n)]) for n in self.__slots__)
        )

    def nearest_pixels(self, size: tuple[int, ...]) -> tuple[Ints, Ints]:
        """Return the row and column, within an image of this size, nearest to each component."""
        rows = np.rint(self.y).clip(0, size[0] - 1)
        columns = np.rint(self.x).clip(0, size[1] - 1)
        return rows.astype(int), columns.astype(int)

    def plane(self, size: tuple[int, ...], beam: Floats, like: Floats | None = None) -> Floats:
        """Return the components in Jy/pixel, stored as the plane ``like`` is."""
        plane = zeros_like(like, shape=size)
        deposit(plane, self.flux, self.x, self.y, self.shape, beam)
        return plane


@dataclass(frozen=True, slots=True)
class ComponentSpectra:
    """Spectra of the form ``flux * r ** (index + curvature * ln(r))``.

    ``r`` is the frequency over the image's, and ``flux`` is in Jy.
    """

    flux: Floats
    index: Floats
    curvature: Floats

    def flux_at(self, frequency_ratio: float) -> Floats:
        return self.flux * frequency_ratio ** (
            self.index + self.curvature * np.log(frequency_ratio)
        )

    def select(self, rows: Flags | Ints) -> ComponentSpectra:
        return ComponentSpectra(self.flux[rows], self.index[rows], self.curvature[rows])

    def summed(self, group: Ints) -> ComponentSpectra:
        """Return the spectrum of each group. Power laws of different indices sum to a curve."""
        flux = np.bincount(group, self.flux).astype(float)
        share = self.flux / flux[group]
        index = np.bincount(group, share * self.index).astype(float)
        curvature = self.curvature + (self.index - index[group]) ** 2 / 2
        curvature = np.bincount(group, share * curvature).astype(float)
        return ComponentSpectra(flux, index, curvature.round(4))


@dataclass(frozen=True, slots=True, repr=False)
class SkyModel:
    """The sky without the beam, as points and Gaussians."""

    size: tuple[int, int]
    components: SkyComponents
    beam: Floats  # of the image, in pixels

    def __repr__(self) -> str:
        return f"<SkyModel: {len(self.components)} components>"

    def plane(self, like: Floats | None = None) -> Floats:
        """Return the model in Jy/pixel, stored as the plane ``like`` is."""
        return self.components.plane(self.size, self.beam, like)


def _beams_by_cell(geometry: Geometry, x: Ints, y: Ints) -> Floats:
    """Return the beam at many pixels. Those in one small cell of sky share their first one's."""
    side_px = int(np.clip(np.nan_to_num(_SAME_BEAM_DEG / geometry.pixel_deg.max()), 1, 64))
    cells = (y // side_px) * geometry.size[1] + x // side_px
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    return geometry.beam_at(x[first], y[first])[cell]


def subtract_restored_model(
    image: RadioImage, plane: Floats, psf: PsfMap | None, cores: int = 1
) -> Floats:
    """Return the image minus a Jy/pixel ``plane`` restored with the local PSF, in Jy/beam."""
    columns = plane.shape[1]
    bands = for_bands(
        lambda rows: rows.start * columns + np.flatnonzero(plane[rows] != 0), plane.shape
    )
    y, x = np.divmod(np.concatenate(bands), columns)
    flux = plane[y, x]
    residual = copy_plane(image.pixels)
    if psf or not image.geometry.beam_is_in_pixels:
        beams = _beams_by_cell(image.geometry, x, y)
        shapes = psf.at(x, y) if psf else beams
        peaks = flux * area_of(beams) / area_of(shapes)
        return subtract(np.column_stack([peaks, x, y, shapes]), residual, cores=cores)
    beam = unit_kernel(image.geometry.beam_px, reach_sigma=6)

    def subtract_from_rows(first: int, last: int) -> None:
        near = slice(*np.searchsorted(y, [first - len(beam) // 2, last + len(beam) // 2]))
        _add_beams(residual[first:last], beam, x[near], y[near] - first, -flux[near])

    in_slices(subtract_from_rows, len(residual), cores, step=256)
    return residual


@kernel
def _add_beams(image: Floats, beam: Floats, x: Ints, y: Ints, flux: Floats) -> None:
    """Add a copy of ``beam``, scaled by its flux, about each pixel ``x``, ``y``."""
    reach = len(beam) // 2
    for n in range(len(x)):
        left = max(x[n] - reach, 0)
        scale = flux[n]
        for v in range(max(y[n] - reach, 0), min(y[n] + reach + 1, len(image))):
            row = image[v, left : x[n] + reach + 1]
            values = beam[v - y[n] + reach, left - x[n] + reach :]
            for u in range(len(row)):
                row[u] += scale * values[u]
