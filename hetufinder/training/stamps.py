"""One simulated source in a small image, and how it is placed in a sky."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Flags, Floats
from hetufinder.sky import gaussians as gauss

MASK_SIGMA = 2.5  # a true mask is where the source alone is brighter than this
NO_CLASS = ""  # the label of a disc, a relic or any other source that is of none of the classes


@dataclass(frozen=True, slots=True)
class Stamp:
    """One source in a small image. ``own_variance`` is the noise that a real cutout brings."""

    label: str
    pixels: Floats
    mask: Flags
    own_variance: Floats | float = 0.0


@dataclass(frozen=True, slots=True)
class Placed:
    """A stamp, and the pixel of the sky at which its first pixel lies."""

    stamp: Stamp
    x0: int
    y0: int

    @property
    def window(self) -> tuple[slice, slice]:
        rows, columns = self.stamp.pixels.shape
        return slice(self.y0, self.y0 + rows), slice(self.x0, self.x0 + columns)


def beam_width(beam: Floats) -> float:
    """Return the geometric mean of the beam's FWHMs, in pixels."""
    major, minor, _ = gauss.ellipse_of(beam)
    return float(np.sqrt(major * minor))


def bounds_of(gaussians: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and highest pixel (x, y) at which ``gaussians`` reach 3% of the noise."""
    sigmas = np.sqrt(2 * np.log(np.maximum(gaussians[:, [gauss.PEAK]] / 0.03, 2)))
    reach = sigmas * np.sqrt(gaussians[:, [gauss.XX, gauss.YY]])
    centres = gaussians[:, [gauss.X, gauss.Y]]
    return np.floor((centres - reach).min(axis=0)), np.ceil((centres + reach).max(axis=0))


def draw_between(label: str, gaussians: Floats, low: Floats, high: Floats) -> Stamp:
    """Return a stamp of ``gaussians`` from the pixel ``low`` to the pixel ``high``."""
    pixels = np.zeros((high - low + 1).astype(int)[::-1], np.float32)
    gauss.add_gaussians(pixels, gaussians, int(low[0]), int(low[1]))
    return Stamp(label, pixels, pixels > MASK_SIGMA)


def draw_stamp(label: str, gaussians: Floats) -> Stamp:
    """Return a stamp that holds all of ``gaussians``."""
    return draw_between(label, gaussians, *bounds_of(gaussians))


def place(
    rng: Generator,
    stamp: Stamp,
    taken: Flags,
    needed: Flags | bool,
    near: Placed | None = None,
    gap_px: float = 0,
) -> Placed | None:
    """Put a stamp where its ``needed`` pixels are free, and mark its mask as ``taken``.

    It goes anywhere, or ``gap_px`` from the source ``near``. Return None if no room is found.
    """
    rows, columns = stamp.pixels.shape
    if max(rows, columns) >= len(taken) or not stamp.mask.any():
        return None
    for _ in range(12):
        y0, x0 = rng.integers(0, [len(taken) - rows, len(taken) - columns])
        if near is not None:
            offset = gap_px * np.exp(2j * np.pi * rng.random())
            y0 = round(near.y0 + (near.stamp.pixels.shape[0] - rows) / 2 + offset.imag)
            x0 = round(near.x0 + (near.stamp.pixels.shape[1] - columns) / 2 + offset.real)
        placed = Placed(stamp, int(x0), int(y0))
        inside = 0 <= y0 <= len(taken) - rows and 0 <= x0 <= len(taken) - columns
        if inside and not (taken[placed.window] & needed).any():
            taken[placed.window] |= stamp.mask
            return placed
    return None


def observe(sources: Sequence[Placed], noise: Floats) -> Floats:
    """Return the sources plus ``noise``, less the share of it that real cutouts already hold."""
    sky = np.zeros_like(noise)
    variance = np.ones_like(noise)
    for source in sources:
        sky[source.window] += source.stamp.pixels
        variance[source.window] -= source.stamp.own_variance
    return sky + noise * np.sqrt(np.maximum(variance, 0))
