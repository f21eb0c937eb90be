"""Simulated skies in units of their noise, with the class and mask of every source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.network.interface import BEAM_PX, MAX_BEAM_RATIO
from hetufinder.sky import gaussians as gauss
from hetufinder.training import artefacts
from hetufinder.training.cutouts import Cutout
from hetufinder.training.datasets import Annotation, Example
from hetufinder.training.morphology import EXTENDED, Morphology, log_uniform, sometimes

MASK_SIGMA = 2.5  # a true mask is where the source alone is brighter than this
_CLOSE_BEAMS = 2.6  # hot spots that are farther apart need visible emission to link them
_LINK_SIGMA2 = 18.0  # that emission's squared significance, for each e-fold of further separation
_EXTENDED_SHARES = {"fr1": 0.17, "fr2": 0.55, "ht": 0.16, "cj": 0.12}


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


@dataclass(frozen=True, slots=True)
class Sky:
    """A simulated image in units of its noise, and the sources in it."""

    snr: Floats
    sources: tuple[Placed, ...]

    def masks(self) -> Flags:
        """Return the true masks, as (sources, rows, columns)."""
        masks = np.zeros((len(self.sources), *self.snr.shape), bool)
        for mask, source in zip(masks, self.sources, strict=True):
            mask[source.window] = source.stamp.mask
        return masks


def _draw_stamp(label: str, gaussians: Floats) -> Stamp:
    """Draw ``gaussians`` out to where they fall under a tenth of the noise."""
    sigmas = np.sqrt(2 * np.log(np.maximum(gaussians[:, [gauss.PEAK]] / 0.03, 2)))
    reach = sigmas * np.sqrt(gaussians[:, [gauss.XX, gauss.YY]])
    centres = gaussians[:, [gauss.X, gauss.Y]]
    low = np.floor((centres - reach).min(axis=0))
    high = np.ceil((centres + reach).max(axis=0))
    pixels = np.zeros((high - low + 1).astype(int)[::-1], np.float32)
    gauss.add_gaussians(pixels, gaussians, int(low[0]), int(low[1]))
    return Stamp(label, pixels, pixels > MASK_SIGMA)


def _beam_width(beam: Floats) -> float:
    """Return the geometric mean of the beam's FWHMs, in pixels."""
    major, minor, _ = gauss.ellipse_of(beam)
    return float(np.sqrt(major * minor))


def compact_stamp(rng: Generator, beam: Floats, snr: float | None = None) -> Stamp:
    """Return a point, or one smooth component up to a few beams wide."""
    snr = snr or min(4 * (1 + rng.pareto(0.65)), 3e4)
    major = sometimes(rng, 0.35, _beam_width(beam) * log_uniform(rng, 0.25, 2.4))
    shape = beam + gauss.shape_of(major, major * rng.uniform(0.3, 1), rng.uniform(0, 180))
    return _draw_stamp("cs", np.array([[snr, *rng.random(2), *shape]]))


def extended_stamp(rng: Generator, beam: Floats, label: str) -> Stamp:
    """Return a random galaxy of the class ``label``, bright enough for its class to show."""
    while True:
        gaussians, landmarks = _random_galaxy(rng, beam, label)
        if label != "fr2" or _shows_a_link(gaussians, landmarks, beam):
            return _draw_stamp(label, gaussians)


def _shows_a_link(gaussians: Floats, hot_spots: Array, beam: Floats) -> bool:
    """Return whether a double shows enough emission besides its two hot spots.

    A wider pair is likelier to be chance, so it needs more. A network that is trained on doubles
    which show nothing else learns to join unrelated sources.
    """
    width = _beam_width(beam)
    positions = gaussians[:, gauss.X] + 1j * gaussians[:, gauss.Y]
    others = gaussians[np.abs(positions[:, None] - hot_spots).min(axis=1) > 0.7 * width]
    pixels = _draw_stamp("", others).pixels if len(others) else np.zeros(1)
    significance2 = 2 * np.sum(pixels**2) / gauss.area_of(beam)
    separation_px = abs(hot_spots[1] - hot_spots[0])
    return significance2 > _LINK_SIGMA2 * np.log(separation_px / (_CLOSE_BEAMS * width))


def _random_galaxy(rng: Generator, beam: Floats, label: str) -> tuple[Floats, Array]:
    """Return a galaxy's Gaussians, with the beam applied, and its landmarks as x + iy."""
    source: Morphology = EXTENDED[label](rng)
    width = _beam_width(beam)
    to_pixels = width * np.exp(2j * np.pi * rng.random())  # scales and rotates
    shift = complex(*rng.random(2))
    position = source.position * to_pixels + shift
    landmarks = source.landmarks * to_pixels + shift
    shape = beam + gauss.shape_of(width * source.width, width * source.width, 0)
    peak = source.flux * gauss.area_of(beam) / gauss.area_of(shape)
    gaussians = np.column_stack([peak, position.real, position.imag, shape])
    faintest = min(gauss.value_at(gaussians, mark.real, mark.imag) for mark in landmarks)
    floor, slope = (4.5, 1.2) if label == "fr2" else (3.5, 0.85)  # faint doubles are the hardest
    gaussians[:, gauss.PEAK] *= min(floor * (1 + rng.pareto(slope)), 3000) / faintest
    return gaussians, landmarks


def _place(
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


def populate(
    rng: Generator,
    size: int,
    beam: Floats,
    *,
    compact: int,
    extended: int,
    real: Sequence[Stamp] = (),
    overlapping: bool = False,
) -> tuple[Placed, ...]:
    """Scatter sources over a square sky.

    Galaxies are far commoner here than on the sky. So that the network does not learn to join
    whatever lies together, blends and chance neighbours are made commoner too. With
    ``overlapping``, compact sources fall anywhere, on other sources too.
    """
    taken = np.zeros((size, size), bool)
    width = _beam_width(beam)
    labels = rng.choice(list(_EXTENDED_SHARES), extended, p=list(_EXTENDED_SHARES.values()))
    galaxies = [*real, *(extended_stamp(rng, beam, str(label)) for label in labels)]
    sources = []
    for galaxy in galaxies:
        needs_whole_stamp = rng.random() < 0.85
        sources.append(_place(rng, galaxy, taken, True if needs_whole_stamp else galaxy.mask))
    for _ in range(compact):
        stamp = compact_stamp(rng, beam)
        sources.append(_place(rng, stamp, taken, False if overlapping else stamp.mask))
    for first in [source for source in sources if source is not None]:
        if first.stamp.label == "cs" and rng.random() < 0.05:
            snr = max(4.5, float(first.stamp.pixels.max()) * log_uniform(rng, 0.2, 1))
            blend = compact_stamp(rng, beam, snr)
            gap_px = rng.uniform(1.4, 4) * width
            sources.append(_place(rng, blend, taken, False, first, gap_px))
        elif not overlapping and rng.random() < 0.2:
            neighbour = compact_stamp(rng, beam)
            gap_px = rng.uniform(2.5, 12) * width
            sources.append(_place(rng, neighbour, taken, neighbour.mask, first, gap_px))
    return tuple(source for source in sources if source is not None)


def observe(sources: Sequence[Placed], noise: Floats) -> Floats:
    """Return the sources plus ``noise``, less the share of it that real cutouts already hold."""
    sky = np.zeros_like(noise)
    variance = np.ones_like(noise)
    for source in sources:
        sky[source.window] += source.stamp.pixels
        variance[source.window] -= source.stamp.own_variance
    return sky + noise * np.sqrt(np.maximum(variance, 0))


def _real_stamps(
    rng: Generator, cutouts: Sequence[Cutout], beam: Floats, count: int
) -> list[Stamp]:
    """Return ``count`` real galaxies, each rotated, scaled and perhaps dimmed at random."""
    weights = np.array([cutout.weight for cutout in cutouts])
    stamps = []
    for index in rng.choice(len(cutouts), count, p=weights / weights.sum()):
        cutout = cutouts[index]
        scale = _beam_width(beam) / BEAM_PX * rng.uniform(0.95, 1.2)
        pixels, window, mask = cutout.turned(rng, scale)
        gain = 1.0 if rng.random() < 0.5 else log_uniform(rng, cutout.least_gain, 1)
        own_variance = (gain * window) ** 2 if cutout.has_noise else 0.0
        mask &= gain * pixels > MASK_SIGMA
        stamps.append(Stamp(cutout.label, gain * window * pixels, mask, own_variance))
    return stamps


def training_sky(
    rng: Generator, size: int, cutouts: Sequence[Cutout] = (), *, overlapping: bool = False
) -> Sky:
    """Return a random sky, from empty to crowded, with real galaxies among simulated ones."""
    width = BEAM_PX * rng.uniform(0.9, 1.15)
    stretch = np.sqrt(rng.uniform(1, MAX_BEAM_RATIO + 0.05))
    beam = gauss.shape_of(width * stretch, width / stretch, rng.uniform(0, 180))
    is_empty = rng.random() <= 0.02
    count_scale = 0.0 if is_empty else (size / 192) ** 2
    clipped = rng.random() < 0.15  # some images are published with their noise cut away
    real = []
    if cutouts and not is_empty and (clipped or rng.random() < 0.65):
        count = round(max(count_scale, 1) * rng.integers(2, 7))
        real = _real_stamps(rng, cutouts, beam, count)
    sources = populate(
        rng,
        size,
        beam,
        compact=rng.poisson(count_scale * log_uniform(rng, 2, 36)),
        extended=rng.poisson(count_scale * (2 if real else 5)),
        real=real,
        overlapping=overlapping,
    )
    snr = observe(sources, artefacts.survey_noise(rng, size, beam))
    for _ in range(rng.poisson(0.3 * (size / 192) ** 2)):
        _add_cloud(rng, snr, sources, beam)
    if snr.max() > 80 and rng.random() < 0.17:
        snr += artefacts.sidelobes(rng, np.where(snr > 10, snr, 0), beam)
    if rng.random() < 0.08:
        snr += artefacts.foreground(rng, size, beam)
    snr *= rng.uniform(0.85, 1.15)  # the rms map is never exact
    if clipped:
        snr[snr < rng.uniform(2.5, 3.2)] = 0
    if rng.random() < 0.15:
        snr[_blank_margin(rng, size, sources)] = 0
    return Sky(snr.astype(np.float32), sources)


def _add_cloud(rng: Generator, snr: Floats, sources: Sequence[Placed], beam: Floats) -> None:
    """Add emission of no class, clear of the galaxies; compact sources may lie in front of it."""
    pixels = artefacts.cloud(rng, beam)
    taken = np.zeros(snr.shape, bool)
    for source in sources:
        if source.stamp.label != "cs":
            taken[source.window] |= source.stamp.mask
    placed = _place(rng, Stamp("", pixels, pixels > 1), taken, pixels > 1)
    if placed is not None:
        snr[placed.window] += pixels


def _blank_margin(rng: Generator, size: int, sources: Sequence[Placed]) -> Flags:
    """Return the pixels beyond a survey's straight edge, which cuts no source."""
    angle = rng.uniform(0, 2 * np.pi)
    y, x = np.ogrid[:size, :size]
    depth = x * np.cos(angle) + y * np.sin(angle)
    reached = [depth[source.window][source.stamp.mask].max() for source in sources]
    return depth > max(reached, default=np.median(depth)) + rng.uniform(0, 6)


def simulated_example(seed: int, number: int, size: int) -> Example:
    """Return sky ``number`` of this seed, with the class and mask of each source."""
    sky = training_sky(np.random.default_rng([seed, number]), size)
    annotations = tuple(
        Annotation(source.stamp.label, mask)
        for source, mask in zip(sky.sources, sky.masks(), strict=True)
    )
    return Example(f"sky{number:05}", sky.snr, annotations)
