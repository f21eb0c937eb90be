"""The channels and Stokes planes behind an image, which are read when they are asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.planes import map_planes, zeros_like
from hetufinder.sky.beam import Beam

_QUARTILES_PER_SIGMA = 1.349
_SAMPLE_PIXELS = 2**24


@dataclass(frozen=True)
class Cube:
    """An image's channels and Stokes parameters, and the way to read each plane."""

    read_plane: Callable[[int, str], Floats]  # a new plane in Jy/beam, by channel and Stokes
    beams: tuple[Beam | None, ...]  # of each channel; None for a dead one
    weights: dict[int, float]  # of the channels that were averaged to make the image
    stokes: tuple[str, ...] = ("I",)
    frequencies_hz: Floats | None = None
    channel_width_hz: float | None = None
    channel_widths_hz: tuple[float | None, ...] = ()  # of each channel, if they can differ
    lists_beams: bool = False  # each channel has a beam of its own, and not the header's one

    @property
    def channels(self) -> int:
        return len(self.beams)

    @property
    def band_weights(self) -> Floats:
        """The share of each channel in the image."""
        weights = np.array([self.weights.get(n, 0.0) for n in range(self.channels)])
        return weights / weights.sum()

    def band_mean(self, index: float, frequency_hz: float) -> float:
        """Return the flux in the image of a power law that is 1 at ``frequency_hz``."""
        if self.frequencies_hz is None or self.channels == 1:
            return 1.0
        return float(self.band_weights @ (self.frequencies_hz / frequency_hz) ** index)

    def average(self, stokes: str) -> Floats:
        """Return a Stokes plane, averaged over the channels as Stokes I was."""
        planes = ((n, self.read_plane(n, stokes)) for n in self.weights)
        if len(self.weights) == 1:
            return next(planes)[1]
        mean = WeightedMean()
        for channel, plane in planes:
            mean.add(plane, self.weights[channel])
        return mean.result()


class WeightedMean:
    """The mean of some planes that are added one at a time. Blank pixels are skipped."""

    def __init__(self) -> None:
        self._sums: tuple[Floats, Floats] | None = None

    def add(self, plane: Floats, weight: float) -> None:
        self._sums = self._sums or (zeros_like(plane, float), zeros_like(plane, float))
        total, weights = self._sums
        map_planes(lambda old, new: old + weight * np.nan_to_num(new), total, plane, out=total)
        map_planes(lambda old, new: old + weight * ~np.isnan(new), weights, plane, out=weights)

    def result(self) -> Floats:
        assert self._sums is not None
        with np.errstate(invalid="ignore"):
            return map_planes(np.divide, *self._sums)


def quick_rms(plane: Floats) -> float:
    """Return a robust noise level for a whole plane, or NaN if it is blank."""
    sample = plane[:: plane.size // _SAMPLE_PIXELS + 1]
    values = sample[np.isfinite(sample)]
    if not len(values):
        return np.nan
    return float(np.ptp(np.percentile(values, [25, 75]))) / _QUARTILES_PER_SIGMA
