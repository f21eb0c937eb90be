"""The image as the network sees it: in units of its noise, at about three pixels a beam."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Array, Floats
from hetufinder.image.gaussians import FWHM_PER_SIGMA, ellipse_of
from hetufinder.image.radio_image import RadioImage
from hetufinder.parallel import kernel
from hetufinder.segment.classes import BEAM_PX, MAX_BEAM_RATIO

_NEAR_ENOUGH = (0.94, 1.08)  # the network was trained on beams this much off, so keep the pixels


@dataclass(frozen=True, slots=True)
class View:
    """A linear map of the image: ``view = matrix @ pixel + offset``, both as (x, y)."""

    snr: Floats
    matrix: Floats
    offset: Floats
    size: tuple[int, int]  # rows, columns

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
        tile = np.zeros((rows, columns), np.float32)
        _resample(self.snr, self.inverse, x0, y0, tile)
        return tile


@dataclass(frozen=True, slots=True)
class CoarseView:
    """A view as a beam ``shrink`` times wider would show it, on pixels as much larger."""

    fine: View
    shrink: int

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self.fine.size
        return math.ceil(rows / self.shrink), math.ceil(columns / self.shrink)

    def tile(self, x0: int, y0: int, columns: int, rows: int) -> Floats:
        from scipy.ndimage import gaussian_filter

        n, pad = self.shrink, 6
        blocks = np.empty((rows + 2 * pad, columns + 2 * pad), np.float32)
        for y, row in enumerate(blocks):
            band = self.fine.tile((x0 - pad) * n, (y0 - pad + y) * n, len(row) * n, n)
            row[:] = band.reshape(n, -1, n).mean(axis=(0, 2))
        variance = (1 - n**-2) * ((BEAM_PX / FWHM_PER_SIGMA) ** 2 - 1 / 12)
        noise = 1 / math.sqrt(2 * n**2 - 1)  # what is left of noise correlated over the old beam
        return gaussian_filter(blocks, math.sqrt(variance))[pad:-pad, pad:-pad] / np.float32(noise)


def view_of(image: RadioImage, snr: Floats) -> View:
    """The origin is the corner of the measured area, so blank padding changes nothing."""
    major, minor, angle = map(float, ellipse_of(image.geometry.beam_px))
    squeeze = math.sqrt(min(major / minor, MAX_BEAM_RATIO))
    scales = np.array([BEAM_PX * squeeze / major, BEAM_PX / squeeze / minor])
    sin, cos = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    axes = np.array([[-sin, cos], [cos, sin]])
    keep = np.all((1 / scales > _NEAR_ENOUGH[0]) & (1 / scales < _NEAR_ENOUGH[1]))
    matrix = np.eye(2) if keep else np.round(axes @ np.diag(scales) @ axes, 6)
    rows, columns = image.frame
    corners = [
        (x, y) for x in (columns.start, columns.stop - 1) for y in (rows.start, rows.stop - 1)
    ]
    mapped = np.array(corners) @ matrix.T
    width, height = np.ceil(np.ptp(mapped, axis=0)).astype(int) + 1
    return View(snr, matrix, -mapped.min(axis=0), (int(height), int(width)))


@kernel
def _cubic(t: float) -> tuple[float, float, float, float]:
    """Weights of the four samples around a point ``t`` past the second."""
    a, b, c = t + 1, t - 1, t - 2
    return -t * b * c / 6, a * b * c / 2, -a * t * c / 2, a * t * b / 6


@kernel
def _resample(plane: Floats, back: Floats, x0: int, y0: int, tile: Floats) -> None:
    """Cubic interpolation. The beam has already removed the detail that could alias."""
    rows, columns = plane.shape
    for v in range(tile.shape[0]):
        for u in range(tile.shape[1]):
            x = back[0, 0] * (u + x0) + back[0, 1] * (v + y0) + back[0, 2]
            y = back[1, 0] * (u + x0) + back[1, 1] * (v + y0) + back[1, 2]
            i, j, value = math.floor(x), math.floor(y), np.nan
            if 1 <= i < columns - 2 and 1 <= j < rows - 2:
                a, b, c, d = _cubic(x - i)
                down, value = _cubic(y - j), 0.0
                for n in range(4):
                    row, at = np.uint64(j - 1 + n), np.uint64(i - 1)
                    value += down[n] * (
                        a * plane[row, at]
                        + b * plane[row, at + np.uint64(1)]
                        + c * plane[row, at + np.uint64(2)]
                        + d * plane[row, at + np.uint64(3)]
                    )
            if value != value and -0.5 < x < columns - 0.5 and -0.5 < y < rows - 0.5:
                value = plane[int(y + 0.5), int(x + 0.5)]  # beside a blank or the edge
            if value == value:
                tile[v, u] = value
