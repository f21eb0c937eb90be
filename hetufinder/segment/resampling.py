"""The image as the network sees it: in units of its noise, at about three pixels a beam."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Array, Floats
from hetufinder.core.jit import kernel, subkernel
from hetufinder.network.interface import BEAM_PX, MAX_BEAM_RATIO
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, ellipse_of
from hetufinder.sky.image import RadioImage
from hetufinder.sky.smoothing import smoothed

# The network was trained on beams of these sizes relative to BEAM_PX, so they need no resampling.
_MIN_BEAM_SCALE = 0.94
_MAX_BEAM_SCALE = 1.08
_BAND_ROWS = 64  # the rows of a downsampled tile that are made at a time


@dataclass(frozen=True, slots=True)
class NetworkInput:
    """An image in units of its noise, with a linear map to the network's pixels.

    The map is ``(u, v) = matrix @ (x, y) + offset``. Pixels are resampled only when asked for.
    """

    snr: Floats
    matrix: Floats
    offset: Floats
    size: tuple[int, int]  # rows, columns

    @classmethod
    def of_plane(cls, snr: Floats) -> NetworkInput:
        """Return the input for an image that already has the network's pixels."""
        return cls(snr, np.eye(2), np.zeros(2), snr.shape)

    def positions(self, x: Array, y: Array) -> Array:
        """Return the network's coordinates of image pixels, as complex numbers u + iv."""
        u, v = self.from_image(x, y)
        return u + 1j * v

    def from_image(self, x: Array, y: Array) -> tuple[Floats, Floats]:
        """Return the network's coordinates (u, v) of image pixels."""
        (a, b), (c, d) = self.matrix
        return a * x + b * y + self.offset[0], c * x + d * y + self.offset[1]

    @property
    def inverse(self) -> Floats:
        """The (2, 3) affine map from the network's pixels back to the image's."""
        back = np.linalg.inv(self.matrix)
        return np.column_stack([back, -back @ self.offset])

    def tile(self, x0: int, y0: int, columns: int, rows: int) -> Floats:
        """Return a box of the network's pixels. Blank pixels, and those off the image, are 0."""
        u = np.arange(columns, dtype=float) + x0
        v = np.arange(rows, dtype=float) + y0
        return self.patches(np.zeros(1), np.ones(1), u[None], v[None])[0]

    def patches(self, origins: Array, headings: Array, along: Floats, across: Floats) -> Floats:
        """Return (n, rows, columns) samples at ``origin + heading * (along + 1j * across)``.

        Origins and headings are complex numbers in the network's pixels. ``along`` is (n, columns)
        and ``across`` is (n, rows).
        """
        return resampled(self.snr, self.patch_maps(origins, headings), along, across)

    def patch_maps(self, origins: Array, headings: Array) -> Floats:
        """Return the (n, 2, 3) affine maps from each patch's axes to the image's pixels."""
        axes = np.column_stack([headings, 1j * headings, origins])
        axes[:, 2] -= complex(*self.offset)
        return np.linalg.inv(self.matrix) @ np.stack([axes.real, axes.imag], axis=1)


@dataclass(frozen=True, slots=True)
class DownsampledInput:
    """The network's input as seen with a beam and pixels that are ``shrink`` times wider."""

    fine: NetworkInput
    shrink: int

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self.fine.size
        return math.ceil(rows / self.shrink), math.ceil(columns / self.shrink)

    def tile(self, x0: int, y0: int, columns: int, rows: int) -> Floats:
        """Return a box of the downsampled pixels, in units of their own noise."""
        shrink = self.shrink
        pad = 4  # the reach of the smoothing
        # Samples half a beam apart hold all the detail of the fine input.
        per_pixel = round(2 * shrink / BEAM_PX)
        scale = per_pixel / shrink
        offset = scale * (self.fine.offset + 0.5) - 0.5
        sampler = replace(self.fine, matrix=scale * self.fine.matrix, offset=offset)
        means = np.empty((rows + 2 * pad, columns + 2 * pad), np.float32)
        for y in range(0, len(means), _BAND_ROWS):
            band = means[y : y + _BAND_ROWS]
            band_rows, band_columns = band.shape
            box = per_pixel * np.array([x0 - pad, y0 - pad + y, band_columns, band_rows])
            row_sums = sampler.tile(*box).reshape(band_rows, per_pixel, -1).sum(axis=1)
            band[:] = sum(row_sums[:, k::per_pixel] for k in range(per_pixel)) / per_pixel**2

        # Two passes, each with half of this variance, widen the beam to BEAM_PX of the new pixels.
        variance = (1 - shrink**-2) * ((BEAM_PX / FWHM_PER_SIGMA) ** 2 - 1 / 12)
        taps = np.exp(-(np.arange(-2, 3, dtype=np.float32) ** 2) / variance)
        for _ in range(2):
            means = smoothed(means, taps / taps.sum(), 1)
        noise = 1 / math.sqrt(2 * shrink**2 - 1)  # what is left of noise with the old beam's scale
        return means[pad:-pad, pad:-pad] / np.float32(noise)


def resample_for_network(image: RadioImage, snr: Floats) -> NetworkInput:
    """Return ``snr`` with the map to pixels in which the beam is nearly round and BEAM_PX wide.

    The origin is the corner of the measured area, so blank padding changes nothing.
    """
    major, minor, angle = map(float, ellipse_of(image.geometry.beam_px))
    squeeze = math.sqrt(min(major / minor, MAX_BEAM_RATIO))
    scales = np.array([BEAM_PX * squeeze / major, BEAM_PX / squeeze / minor])
    sin, cos = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    axes = np.array([[-sin, cos], [cos, sin]])
    if np.all((1 / scales > _MIN_BEAM_SCALE) & (1 / scales < _MAX_BEAM_SCALE)):
        matrix = np.eye(2)
    else:
        matrix = np.round(axes @ np.diag(scales) @ axes, 6)
    rows, columns = image.valid_box
    corners = [
        (x, y) for x in (columns.start, columns.stop - 1) for y in (rows.start, rows.stop - 1)
    ]
    mapped = np.array(corners) @ matrix.T
    width, height = np.ceil(np.ptp(mapped, axis=0)).astype(int) + 1
    return NetworkInput(snr, matrix, -mapped.min(axis=0), (int(height), int(width)))


def resampled(plane: Floats, maps: Floats, along: Floats, across: Floats) -> Floats:
    """Return (n, rows, columns) samples of a plane, given the maps of `NetworkInput.patch_maps`."""
    patches = np.empty((len(maps), across.shape[1], along.shape[1]), np.float32)
    _resample(plane, maps, along.copy(), across.copy(), patches)
    return patches


@subkernel
def _cubic_weights(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Return the Lagrange weights of samples at -1, 0, 1 and 2, for a point at ``t``."""
    one = np.float32(1)
    half = np.float32(1 / 2)
    sixth = np.float32(1 / 6)
    a = t + one
    b = t - one
    c = t - one - one
    return -t * b * c * sixth, a * b * c * half, -a * t * c * half, a * t * b * sixth


@subkernel
def _cubic(flat: Floats, corner: int, columns: int, x: np.float32, y: np.float32) -> np.float32:
    """Return the value among the 4x4 pixels from ``flat[corner]``, at fractions ``x`` and ``y``."""
    a, b, c, d = _cubic_weights(x)
    total = np.float32(0)
    at = np.uint64(corner)  # an unsigned index needs no test for counting from the end
    for weight in _cubic_weights(y):
        left = a * flat[at] + b * flat[at + np.uint64(1)]
        right = c * flat[at + np.uint64(2)] + d * flat[at + np.uint64(3)]
        total += weight * (left + right)
        at += np.uint64(columns)
    return total


@kernel
def _resample(
    plane: Floats, to_image: Floats, along: Floats, across: Floats, patches: Floats
) -> None:
    """Fill ``patches`` by cubic interpolation, given each patch's (2, 3) map ``to_image``.

    Nothing is smoothed first, because the beam has already removed the detail that could alias.
    """
    rows, columns = plane.shape
    flat = plane.ravel()
    for n in range(len(patches)):
        for v in range(patches.shape[1]):
            x0 = to_image[n, 0, 1] * across[n, v] + to_image[n, 0, 2]
            y0 = to_image[n, 1, 1] * across[n, v] + to_image[n, 1, 2]
            for u in range(patches.shape[2]):
                x = x0 + to_image[n, 0, 0] * along[n, u]
                y = y0 + to_image[n, 1, 0] * along[n, u]
                value = np.float32(np.nan)
                if 1 <= x < columns - 2 and 1 <= y < rows - 2:
                    i = int(x)
                    j = int(y)
                    corner = (j - 1) * columns + i - 1
                    value = _cubic(flat, corner, columns, np.float32(x - i), np.float32(y - j))
                if math.isnan(value) and -0.5 < x < columns - 0.5 and -0.5 < y < rows - 0.5:
                    value = plane[int(y + 0.5), int(x + 0.5)]  # beside a blank or the edge
                patches[n, v, u] = 0 if math.isnan(value) else value
