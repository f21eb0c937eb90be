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
from hetufinder.training.morphology import EXTENDED, Morphology, log_uniform

MASK_SIGMA = 2.5  # a true mask is where the source alone is brighter than this
_CLOSE_BEAMS = 2.6  # hot spots farther apart need a link, of this many sigma squared an e-fold
_LINK = 18.0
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
    stamp: Stamp
    x0: int
    y0: int

    @property
    def window(self) -> tuple[slice, slice]:
        rows, columns = self.stamp.pixels.shape
        return slice(self.y0, self.y0 + rows), slice(self.x0, self.x0 + columns)


@dataclass(frozen=True, slots=True)
class Sky:
    snr: Floats
    sources: tuple[Placed, ...]

    def masks(self) -> Flags:
        """(sources, rows, columns)"""
        masks = np.zeros((len(self.sources), *self.snr.shape), bool)
        for mask, source in zip(masks, self.sources, strict=True):
            mask[source.window] = source.stamp.mask
        return masks


def _stamp(label: str, gaussians: Floats) -> Stamp:
    """Draw ``gaussians`` out to where they fall under a tenth of the noise."""
    sigmas = np.sqrt(2 * np.log(np.maximum(gaussians[:, [gauss.PEAK]] / 0.03, 2)))
    reach = sigmas * np.sqrt(gaussians[:, [gauss.XX, gauss.YY]])
    centres = gaussians[:, [gauss.X, gauss.Y]]
    low, high = np.floor((centres - reach).min(axis=0)), np.ceil((centres + reach).max(axis=0))
    pixels = np.zeros((high - low + 1).astype(int)[::-1], np.float32)
    gauss.add_gaussians(pixels, gaussians, int(low[0]), int(low[1]))
    return Stamp(label, pixels, pixels > MASK_SIGMA)


def _beam_width(beam: Floats) -> float:
    major, minor, _ = gauss.ellipse_of(beam)
    return float(np.sqrt(major * minor))


def compact_stamp(rng: Generator, beam: Floats, snr: float | None = None) -> Stamp:
    """A point, or one smooth component up to a few beams wide."""
    snr = snr or min(4 * (1 + rng.pareto(0.65)), 3e4)
    major = _beam_width(beam) * log_uniform(rng, 0.25, 2.4) * (rng.random() < 0.35)
    shape = beam + gauss.shape_of(major, major * rng.uniform(0.3, 1), rng.uniform(0, 180))
    return _stamp("cs", np.array([[snr, *rng.random(2), *shape]]))


def extended_stamp(rng: Generator, beam: Floats, label: str) -> Stamp:
    """A random galaxy, bright enough for its class to show."""
    while True:
        gaussians, landmarks = _galaxy(rng, beam, label)
        if label != "fr2" or _shows_a_link(gaussians, landmarks, beam):
            return _stamp(label, gaussians)


def _shows_a_link(gaussians: Floats, spots: Array, beam: Floats) -> bool:
    """Whether more than two points can be seen: the wider a pair, the likelier it is by chance.

    A network that is taught doubles which show nothing else joins strangers.
    """
    width = _beam_width(beam)
    places = gaussians[:, gauss.X] + 1j * gaussians[:, gauss.Y]
    rest = gaussians[np.abs(places[:, None] - spots).min(axis=1) > 0.7 * width]
    pixels = _stamp("", rest).pixels if len(rest) else np.zeros(1)
    significance2 = 2 * np.sum(pixels**2) / gauss.area_of(beam)
    return significance2 > _LINK * np.log(abs(spots[1] - spots[0]) / (_CLOSE_BEAMS * width))


def _galaxy(rng: Generator, beam: Floats, label: str) -> tuple[Floats, Array]:
    """Its Gaussians and its landmarks."""
    source: Morphology = EXTENDED[label](rng)
    width = _beam_width(beam)
    turn, shift = width * np.exp(2j * np.pi * rng.random()), complex(*rng.random(2))
    position, landmarks = source.position * turn + shift, source.landmarks * turn + shift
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
    """Put a stamp where its ``needed`` pixels are free: anywhere, or ``gap_px`` from another."""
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
    taken, width = np.zeros((size, size), bool), _beam_width(beam)
    labels = rng.choice(list(_EXTENDED_SHARES), extended, p=list(_EXTENDED_SHARES.values()))
    galaxies = [*real, *(extended_stamp(rng, beam, str(label)) for label in labels)]
    sources = [_place(rng, one, taken, one.mask | (rng.random() < 0.85)) for one in galaxies]
    for stamp in (compact_stamp(rng, beam) for _ in range(compact)):
        sources.append(_place(rng, stamp, taken, stamp.mask & (not overlapping)))
    for first in [source for source in sources if source is not None]:
        if first.stamp.label == "cs" and rng.random() < 0.05:
            snr = max(4.5, float(first.stamp.pixels.max()) * log_uniform(rng, 0.2, 1))
            blend, gap_px = compact_stamp(rng, beam, snr), rng.uniform(1.4, 4) * width
            sources.append(_place(rng, blend, taken, False, first, gap_px))
        elif not overlapping and rng.random() < 0.2:
            stranger, gap_px = compact_stamp(rng, beam), rng.uniform(2.5, 12) * width
            sources.append(_place(rng, stranger, taken, stranger.mask, first, gap_px))
    return tuple(source for source in sources if source is not None)


def observe(sources: Sequence[Placed], noise: Floats) -> Floats:
    """The sources plus ``noise``, less the share of it that real cutouts already hold."""
    sky, variance = np.zeros_like(noise), np.ones_like(noise)
    for source in sources:
        sky[source.window] += source.stamp.pixels
        variance[source.window] -= source.stamp.own_variance
    return sky + noise * np.sqrt(np.maximum(variance, 0))


def _real_stamps(
    rng: Generator, cutouts: Sequence[Cutout], beam: Floats, count: int
) -> list[Stamp]:
    weights = np.array([cutout.weight for cutout in cutouts])
    stamps = []
    for index in rng.choice(len(cutouts), count, p=weights / weights.sum()):
        cutout = cutouts[index]
        scale = _beam_width(beam) / BEAM_PX * rng.uniform(0.95, 1.2)
        pixels, window, mask = cutout.turned(rng, scale)
        gain = 1.0 if rng.random() < 0.5 else log_uniform(rng, cutout.least_gain, 1)
        own_variance = (gain * window) ** 2 * cutout.has_noise
        mask &= gain * pixels > MASK_SIGMA
        stamps.append(Stamp(cutout.label, gain * window * pixels, mask, own_variance))
    return stamps


def training_sky(
    rng: Generator, size: int, cutouts: Sequence[Cutout] = (), *, overlapping: bool = False
) -> Sky:
    """A sky as the network meets it, from empty to crowded, with real galaxies among the rest."""
    width, ratio = BEAM_PX * rng.uniform(0.9, 1.15), np.sqrt(rng.uniform(1, MAX_BEAM_RATIO + 0.05))
    beam = gauss.shape_of(width * ratio, width / ratio, rng.uniform(0, 180))
    scale = (size / 192) ** 2 * (rng.random() > 0.02)
    clipped = rng.random() < 0.15  # some images are published with their noise cut away
    with_real = cutouts and scale and (clipped or rng.random() < 0.65)
    count = round(max(scale, 1) * rng.integers(2, 7)) if with_real else 0
    real = _real_stamps(rng, cutouts, beam, count) if count else []
    sources = populate(
        rng,
        size,
        beam,
        compact=rng.poisson(scale * log_uniform(rng, 2, 36)),
        extended=rng.poisson(scale * (2 if real else 5)),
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
    """Clear of the galaxies; compact sources may lie in front of it."""
    taken, pixels = np.zeros(snr.shape, bool), artefacts.cloud(rng, beam)
    for source in sources:
        taken[source.window] |= source.stamp.mask & (source.stamp.label != "cs")
    if placed := _place(rng, Stamp("", pixels, pixels > 1), taken, pixels > 1):
        snr[placed.window] += pixels


def _blank_margin(rng: Generator, size: int, sources: Sequence[Placed]) -> Flags:
    """The sky beyond a survey's edge, which passes by every source."""
    angle = rng.uniform(0, 2 * np.pi)
    y, x = np.ogrid[:size, :size]
    depth = x * np.cos(angle) + y * np.sin(angle)
    reached = [depth[source.window][source.stamp.mask].max() for source in sources]
    return depth > max(reached, default=np.median(depth)) + rng.uniform(0, 6)


def simulated_example(seed: int, number: int, size: int) -> Example:
    sky = training_sky(np.random.default_rng([seed, number]), size)
    sources = zip(sky.sources, sky.masks(), strict=True)
    return Example(
        f"sky{number:05}",
        sky.snr,
        tuple(Annotation(one.stamp.label, mask) for one, mask in sources),
    )
