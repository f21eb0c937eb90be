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

_NEAR_ENOUGH = (0.94, 1.08)  # the network was trained on beams this much off, so keep the pixels
_BAND = 64  # rows of a coarse view that are made at a time


@dataclass(frozen=True, slots=True)
class NetworkInput:
    """A linear map of the image: ``view = matrix @ pixel + offset``, both as (x, y)."""

    snr: Floats
    matrix: Floats
    offset: Floats
    size: tuple[int, int]  # rows, columns

    @classmethod
    def of_plane(cls, snr: Floats) -> NetworkInput:
        """Of an image that already has the network's pixels."""
        return cls(snr, np.eye(2), np.zeros(2), snr.shape)

    def places(self, x: Array, y: Array) -> Array:
        """Where pixels of the image are in the view, as complex numbers."""
        u, v = self.from_image(x, y)
        return u + 1j * v

    def from_image(self, x: Array, y: Array) -> tuple[Floats, Floats]:
        (a, b), (c, d) = self.matrix
        return a * x + b * y + self.offset[0], c * x + d * y + self.offset[1]

    @property
    def inverse(self) -> Floats:
        """(2, 3) the affine map back to the image."""
        back = np.linalg.inv(self.matrix)
        return np.column_stack([back, -back @ self.offset])

    def tile(self, x0: int, y0: int, columns: int, rows: int) -> Floats:
        """Blank pixels, and those off the image, are 0."""
        u, v = np.arange(columns, dtype=float) + x0, np.arange(rows, dtype=float) + y0
        return self.patches(np.zeros(1), np.ones(1), u[None], v[None])[0]

    def patches(self, origins: Array, headings: Array, along: Floats, across: Floats) -> Floats:
        """(n, rows, columns) the view at ``origin + heading * (along + 1j * across)``.

        Places in the view are complex numbers. ``along`` is (n, columns), ``across`` (n, rows).
        """
        axes = np.column_stack([headings, 1j * headings, origins])
        axes[:, 2] -= complex(*self.offset)
        back = np.linalg.inv(self.matrix) @ np.stack([axes.real, axes.imag], axis=1)
        patches = np.empty((len(back), across.shape[1], along.shape[1]), np.float32)
        _resample(self.snr, back, along.copy(), across.copy(), patches)
        return patches


@dataclass(frozen=True, slots=True)
class DownsampledInput:
    """A view as a beam ``shrink`` times wider would show it, on pixels as much larger."""

    fine: NetworkInput
    shrink: int

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self.fine.size
        return math.ceil(rows / self.shrink), math.ceil(columns / self.shrink)

    def tile(self, x0: int, y0: int, columns: int, rows: int) -> Floats:
        """Samples half a beam apart hold all that the fine view does."""
        n, pad, each = self.shrink, 4, round(2 * self.shrink / BEAM_PX)
        fine, scale = self.fine, each / n
        sparse = replace(fine, matrix=scale * fine.matrix, offset=scale * (fine.offset + 0.5) - 0.5)
        blocks = np.empty((rows + 2 * pad, columns + 2 * pad), np.float32)
        for y in range(0, len(blocks), _BAND):
            band = blocks[y : y + _BAND]
            samples = sparse.tile(*each * np.array([x0 - pad, y0 - pad + y, *band.shape[::-1]]))
            lines = samples.reshape(len(band), each, -1).sum(axis=1)
            band[:] = sum(lines[:, k::each] for k in range(each)) / each**2
        variance = (1 - n**-2) * ((BEAM_PX / FWHM_PER_SIGMA) ** 2 - 1 / 12)
        taps = np.exp(-(np.arange(-2, 3, dtype=np.float32) ** 2) / variance)  # for half of it
        for _ in range(2):
            blocks = smoothed(blocks, taps / taps.sum(), 1)
        noise = 1 / math.sqrt(2 * n**2 - 1)  # what is left of noise correlated over the old beam
        return blocks[pad:-pad, pad:-pad] / np.float32(noise)


def resample_for_network(image: RadioImage, snr: Floats) -> NetworkInput:
    """The origin is the corner of the measured area, so blank padding changes nothing."""
    major, minor, angle = map(float, ellipse_of(image.geometry.beam_px))
    squeeze = math.sqrt(min(major / minor, MAX_BEAM_RATIO))
    scales = np.array([BEAM_PX * squeeze / major, BEAM_PX / squeeze / minor])
    sin, cos = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    axes = np.array([[-sin, cos], [cos, sin]])
    keep = np.all((1 / scales > _NEAR_ENOUGH[0]) & (1 / scales < _NEAR_ENOUGH[1]))
    matrix = np.eye(2) if keep else np.round(axes @ np.diag(scales) @ axes, 6)
    rows, columns = image.valid_box
    corners = [
        (x, y) for x in (columns.start, columns.stop - 1) for y in (rows.start, rows.stop - 1)
    ]
    mapped = np.array(corners) @ matrix.T
    width, height = np.ceil(np.ptp(mapped, axis=0)).astype(int) + 1
    return NetworkInput(snr, matrix, -mapped.min(axis=0), (int(height), int(width)))


@subkernel
def _cubic(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Weights of the four samples around a point ``t`` past the second."""
    one, half, sixth = np.float32(1), np.float32(1 / 2), np.float32(1 / 6)
    a, b, c = t + one, t - one, t - one - one
    return -t * b * c * sixth, a * b * c * half, -a * t * c * half, a * t * b * sixth


@subkernel
def _add_row(flat: Floats, firsts: Array, x: Floats, y: Floats, n: int, line: Floats) -> None:
    """The share of the ``n``-th of four rows. Its samples are lined up first, to vectorise."""
    samples = np.empty(4 * len(line), np.float32)
    for u in range(len(line)):
        for k in range(4):
            samples[4 * u + k] = flat[firsts[u] + np.uint64(k)]
    for u in range(len(line)):
        (a, b, c, d), (e, f, g, h), at = _cubic(x[u]), _cubic(y[u]), 4 * u
        along = a * samples[at] + b * samples[at + 1] + c * samples[at + 2] + d * samples[at + 3]
        line[u] += along * (e if n == 0 else f if n == 1 else g if n == 2 else h)


@kernel
def _resample(plane: Floats, backs: Floats, along: Floats, across: Floats, patches: Floats) -> None:
    """Cubic interpolation. The beam has already removed the detail that could alias."""
    (rows, columns), (height, count) = plane.shape, patches.shape[1:]
    firsts = np.empty(count, np.uint64)
    past_x, past_y = np.empty(count, np.float32), np.empty(count, np.float32)
    for row in range(len(patches) * height):
        patch, v = divmod(row, height)
        back, steps, line = backs[patch], along[patch], patches[patch, v]
        dx, dy, up = back[0, 0], back[1, 0], across[patch, v]
        left = back[0, 1] * up + back[0, 2], back[1, 1] * up + back[1, 2]
        for u in range(count):
            x, y = left[0] + dx * steps[u], left[1] + dy * steps[u]
            i, j = np.floor(x), np.floor(y)
            inside = (i >= 1) & (i < columns - 2) & (j >= 1) & (j < rows - 2)
            firsts[u] = (j - 1) * columns + i - 1 if inside else 0.0
            past_x[u], past_y[u], line[u] = x - i, y - j, 0.0 if inside else np.nan
        for n in range(4 if min(rows, columns) >= 4 else 0):
            _add_row(plane.ravel()[n * columns :], firsts, past_x, past_y, n, line)
        for u in range(count):
            if line[u] != line[u]:  # beside a blank or the edge
                x, y = left[0] + dx * steps[u], left[1] + dy * steps[u]
                inside = -0.5 < x < columns - 0.5 and -0.5 < y < rows - 0.5
                value = plane[int(y + 0.5), int(x + 0.5)] if inside else 0.0
                line[u] = value if value == value else 0.0
