"""The residual seen on a ladder of scales: how noisy it is on each, and where it has peaks.

Each scale is sampled on a lattice as coarse as the scale allows, a tile at a time, so that only
the places where the model has changed need to be searched again.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.sky.gaussians import area_of
from hetufinder.skymodel.overlaps import weight_blur

ROUND = np.array([1.0, 0.0, 1.0])

_WIDTHS_BEAMS = (0, 1, 2, 4, 8, 16)  # the FWHM of a trial component on each scale
_TILE = 16  # lattice points along a tile's side
_STEP_SIGMAS = 1.5  # of the lattice
_REACH_SIGMA = 3.0
_NOISE_TILES = 64  # the most that the noise of a scale is measured in
_SIGNIFICANT_SIGMA = 3.0
_CLIP_MEDIANS = 5.0  # deeper holes are not noise, but places that the model overfills


class Peaks(NamedTuple):
    x: Ints
    y: Ints
    sigmas: Floats
    flux_sum: Floats  # over the image's pixels, of the trial component that fits the peak


@dataclass(frozen=True)
class Scale:
    """One rung of the ladder. Variances are in square pixels."""

    width_beams: float
    variance: float  # of the trial component, without the beam
    filter_variance: float
    beam: Floats
    excess: float = 1.0  # the noise, over what it would be if it were correlated as the beam is

    @property
    def step(self) -> int:
        return max(round(_STEP_SIGMAS * math.sqrt(self.filter_variance)), 1)

    def tiles_under(self, boxes: Array, size: tuple[int, ...], margin_px: float) -> Ints:
        """Return the column and row of each tile within a margin of some boxes x0, y0, x1, y1."""
        side = _TILE * self.step
        counts = -(-np.array(size[::-1]) // side)
        x0, y0 = ((boxes[:, :2] - margin_px) // side).clip(0, counts).astype(int).T
        x1, y1 = ((boxes[:, 2:] + margin_px) // side + 1).clip(0, counts).astype(int).T
        corners = np.zeros(counts + 1, int)
        for x, y, sign in ((x0, y0, 1), (x1, y0, -1), (x0, y1, -1), (x1, y1, 1)):
            np.add.at(corners, (x, y), sign)
        return np.argwhere(corners.cumsum(axis=0).cumsum(axis=1) > 0)

    def _sample(self, residual: Floats, tiles: Ints) -> tuple[Floats, Ints, Ints]:
        """Return the filtered residual in each tile and a border of one point, and its x and y."""
        reach = math.ceil(_REACH_SIGMA * math.sqrt(self.filter_variance))
        taps = np.exp(-0.5 * np.arange(-reach, reach + 1) ** 2 / self.filter_variance)
        x = (tiles[:, :1] * _TILE + np.arange(-1, _TILE + 1)) * self.step
        y = (tiles[:, 1:] * _TILE + np.arange(-1, _TILE + 1)) * self.step
        return _filter_tiles(residual, (taps / taps.sum()).astype(np.float32), x, y), x, y

    @property
    def _noise_per_rms(self) -> float:
        widened = self.beam + 2 * self.filter_variance * ROUND
        return self.excess * math.sqrt(area_of(self.beam) / area_of(widened))

    def with_measured_noise(self, residual: Floats, rms: Floats) -> Scale:
        """Return this scale with the excess noise that sidelobes and confusion give it.

        They average down more slowly than noise of the beam's scale. The negative pixels show them,
        and hold no emission. Where there is an excess, it is taken one standard error high.
        """
        whole = np.array([[0, 0, *residual.shape[::-1]]])
        tiles = self.tiles_under(whole, residual.shape, 0)
        tiles = np.random.default_rng(0).permutation(tiles)[:_NOISE_TILES]
        values, x, y = self._sample(residual, tiles)
        tile, j, i = np.nonzero(values[:, 1:-1, 1:-1] < 0)
        snr = -values[tile, j + 1, i + 1] / rms[y[tile, j + 1], x[tile, i + 1]]
        snr = snr[np.isfinite(snr)]
        if not len(snr):
            return self
        clipped = np.minimum(snr, _CLIP_MEDIANS * np.median(snr))
        measured = self.excess * math.sqrt(np.mean(clipped**2)) / self._noise_per_rms
        noise_area_px = float(area_of(self.beam + 2 * self.filter_variance * ROUND)) / 2
        error = math.sqrt(max(noise_area_px / self.step**2, 1) / (2 * len(snr)))
        if self.excess == 1 and measured < 1 + _SIGNIFICANT_SIGMA * error:
            return self
        return replace(self, excess=max(measured * (1 + error), self.excess))

    def peaks(self, residual: Floats, rms: Floats, tiles: Ints) -> Peaks:
        """Return the peaks of the filtered residual in some tiles."""
        values, lattice_x, lattice_y = self._sample(residual, tiles)
        tile, j, i = _local_maxima(values).T
        x = lattice_x[tile, i]
        y = lattice_y[tile, j]
        heights = values[tile, j, i]
        sigmas = heights / rms[y, x] / self._noise_per_rms
        flux_sum = heights * area_of(self.beam + (self.variance + self.filter_variance) * ROUND)
        return Peaks(x, y, sigmas, flux_sum)


def measure_scales(residual: Floats, rms: Floats, beam: Floats) -> list[Scale]:
    """Return the scales on which to search this residual, each with its noise.

    A wide scale has few independent samples, so it keeps at least the excess of the one before.
    """
    beam_variance = float(area_of(beam)) / (2 * math.pi)
    blur_variance = float(area_of(weight_blur(beam))) / (2 * math.pi)
    scales: list[Scale] = []
    for width in _WIDTHS_BEAMS:
        variance = width**2 * beam_variance
        least_excess = scales[-1].excess if scales else 1.0
        scale = Scale(width, variance, variance + blur_variance, beam, least_excess)
        if not scales or 2 * _REACH_SIGMA * math.sqrt(variance) < min(residual.shape):
            scales.append(scale.with_measured_noise(residual, rms))
    return scales


@kernel
def _filter_tiles(plane: Floats, taps: Floats, x: Ints, y: Ints) -> Floats:
    """Return ``plane`` filtered along both axes, at the columns ``x`` and rows ``y`` of each tile.

    Blank pixels count as zero. The result is zero at a blank pixel, and off the image.
    """
    rows, columns = plane.shape
    reach = len(taps) // 2
    result = np.zeros((len(x), y.shape[1], x.shape[1]), np.float32)
    for tile in range(len(x)):
        first = x[tile, 0] - reach
        line = np.empty(x[tile, -1] + reach + 1 - first, np.float32)
        left = max(first, 0)
        inside = line[left - first : columns - first]
        for j, row in enumerate(y[tile]):
            if not 0 <= row < rows:
                continue
            line.fill(0)
            for source_row in range(max(row - reach, 0), min(row + reach + 1, rows)):
                tap = taps[source_row - row + reach]
                source = plane[source_row, left:]
                for n in range(len(inside)):
                    inside[n] += tap * source[n] if source[n] == source[n] else np.float32(0)
            for i, column in enumerate(x[tile]):
                if 0 <= column < columns and not math.isnan(plane[row, column]):
                    window = line[column - reach - first :]
                    total = np.float32(0)
                    for n in range(len(taps)):
                        total += taps[n] * window[n]
                    result[tile, j, i] = total
    return result


@kernel
def _local_maxima(values: Floats) -> Ints:
    """Return the tile, row and column of each positive value that no neighbour exceeds."""
    found = np.empty((values.size, 3), np.int64)
    count = 0
    for tile in range(len(values)):
        for j in range(1, values.shape[1] - 1):
            for i in range(1, values.shape[2] - 1):
                highest = np.float32(0)
                for v in range(j - 1, j + 2):
                    for u in range(i - 1, i + 2):
                        highest = max(highest, values[tile, v, u])
                if highest > 0 and values[tile, j, i] == highest:
                    found[count, 0] = tile
                    found[count, 1] = j
                    found[count, 2] = i
                    count += 1
    return found[:count]
