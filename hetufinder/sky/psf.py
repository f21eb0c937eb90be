"""The shape of a point source across an image, where smearing makes it wider than the beam.

Smearing lowers a source's peak and keeps its sum. So pixels stay in Jy per restoring beam, and the
PSF changes deconvolved sizes but no integrated flux.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Array, Floats
from hetufinder.core.planes import for_bands, zeros_like
from hetufinder.sky.gaussians import area_of, ellipse_of, transformed
from hetufinder.sky.geometry import Geometry

_MOST_NODES = 193  # along each side
_APERTURE_ANGLES = 32


def node_grid(geometry: Geometry) -> tuple[Floats, Floats]:
    """Return x and y of the nodes of a PSF map, which reach from corner to corner of the image."""
    y, x = (
        np.linspace(0, side - 1, min(math.ceil(side / geometry.beam_major_px) + 1, _MOST_NODES))
        for side in geometry.size
    )
    grid_x, grid_y = np.meshgrid(x, y)
    return grid_x, grid_y


def bilinear_corners(
    shape: tuple[int, ...], column: Array, row: Array
) -> list[tuple[Array, Array, Floats]]:
    """Return the row, the column and the weight of the four elements around some points."""
    sides = []
    for at, length in ((row, shape[0]), (column, shape[1])):
        inside = np.clip(at, 0, length - 1)
        low = inside.astype(int)
        sides.append([(low, low + 1 - inside), (np.minimum(low + 1, length - 1), inside - low)])
    return [(j, i, down * across) for j, down in sides[0] for i, across in sides[1]]


def filled_from_nearest(values: Floats) -> Floats:
    """Return (rows, columns, k) values, with those of the nearest node where any is NaN."""
    is_missing = np.isnan(values).any(axis=-1)
    if not is_missing.any():
        return values
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(is_missing, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


@dataclass(frozen=True, repr=False)
class PsfMap:
    """The PSF of an image, as a Gaussian that varies smoothly with position."""

    geometry: Geometry
    excess: Floats  # (rows, columns, 3) its shape less the beam's, in pixels, at `node_grid`
    origin: str  # where it came from, in words
    warnings: tuple[str, ...] = ()

    def at(self, x: Array, y: Array) -> Floats:
        """Return the (n, 3) shapes in pixels of a point source at some places."""
        return self.geometry.beam_at(x, y) + self._between_nodes(self.excess, x, y)

    def plane(self, kind: str, like: Floats, aperture_px: float = math.inf) -> Floats:
        """Return an image of the PSF, which is stored as the plane ``like`` is.

        'psf_major' and 'psf_minor' are FWHMs in arcsec, and 'psf_pa' is in degrees east of north.
        'psf_ratio' is a point's peak over its flux within ``aperture_px``.
        """
        x, y = (values.ravel() for values in node_grid(self.geometry))
        shapes = self.at(x, y)
        nodes: Floats
        if kind == "psf_ratio":
            beams_covered = area_of(shapes) / area_of(self.geometry.beam_at(x, y))
            nodes = 1 / (beams_covered * _share_within(shapes, aperture_px))
        else:  # covariances are interpolated, since an angle wraps around
            nodes = transformed(shapes, 3600 * self.geometry.jacobian(x, y))
        nodes = filled_from_nearest(nodes.reshape(*self.excess.shape[:2], -1))
        plane = zeros_like(like)
        rows = np.arange(plane.shape[0])
        columns = np.arange(plane.shape[1])

        def fill(band: slice) -> None:
            values = self._between_nodes(nodes, columns, rows[band, None])
            if kind == "psf_ratio":
                plane[band] = values[..., 0]
            else:
                plane[band] = ellipse_of(values)[("psf_major", "psf_minor", "psf_pa").index(kind)]

        for_bands(fill, plane.shape)
        return plane

    def _between_nodes(self, nodes: Floats, x: Array, y: Array) -> Floats:
        """Return the bilinear interpolation of (rows, columns, k) values at the nodes."""
        steps = np.subtract(nodes.shape[:2], 1) / np.maximum(np.subtract(self.geometry.size, 1), 1)
        corners = bilinear_corners(nodes.shape, x * steps[1], y * steps[0])
        return np.sum([weight[..., None] * nodes[j, i] for j, i, weight in corners], axis=0)

    def __repr__(self) -> str:
        return f"<PsfMap {self.origin}>"


def _share_within(shapes: Floats, radius_px: float) -> Floats:
    """Return the share of each Gaussian's flux within a circle about its centre."""
    angles = np.linspace(0, np.pi, _APERTURE_ANGLES, endpoint=False)
    major, minor, _ = ellipse_of(shapes)
    # Where the Gaussian is made round, the circle is an ellipse. Its radius in FWHMs is averaged.
    fwhm2 = np.outer(major**2, np.cos(angles) ** 2) + np.outer(minor**2, np.sin(angles) ** 2)
    return 1 - np.mean(0.5 ** (4 * radius_px**2 / fwhm2), axis=1)
