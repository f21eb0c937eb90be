"""Random radio sources of each class, as clouds of round blobs before the beam is applied.

Positions are complex numbers and lengths are in beam FWHMs. A source's core lies at 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Array, Floats

_Blobs = tuple[ArrayLike, ArrayLike, ArrayLike]  # position, flux, FWHM; they broadcast


@dataclass(frozen=True, slots=True)
class Morphology:
    """The position, flux and FWHM of a source's blobs.

    The ``landmarks`` are positions that must stand above the noise for the source to show its
    class.
    """

    position: Array
    flux: Floats
    width: Floats
    landmarks: Array


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: Generator, probability: float, value: float) -> float:
    """Return ``value`` with this probability, and otherwise zero."""
    return value if rng.random() < probability else 0.0


def _assemble(parts: list[_Blobs], landmarks: list[complex]) -> Morphology:
    """Return one source from the blobs of its core, jets and lobes."""
    broadcast_parts = [np.broadcast_arrays(*map(np.atleast_1d, part)) for part in parts]
    position, flux, width = map(np.concatenate, zip(*broadcast_parts, strict=True))
    return Morphology(position.astype(complex), flux, width, np.array(landmarks, complex))


def _fractions_along(length: float) -> Floats:
    """Return fractions of the way along a jet, close enough for its blobs to merge."""
    count = int(np.clip(3 * length, 8, 48))
    return (np.arange(count) + 0.5) / count


def _jet_path(rng: Generator, length: float, heading: Floats, wiggle: float) -> Array:
    """Return points that follow ``heading`` (radians at each step), meandering by ``wiggle``."""
    along = np.linspace(0, 1, len(heading))
    meander = wiggle * along * np.sin(rng.uniform(2, 10) * along + rng.uniform(0, 2 * np.pi))
    return np.cumsum(np.exp(1j * (heading + meander))) * length / len(heading)


def _knotty_fluxes(rng: Generator, profile: Floats, total: float) -> Floats:
    """Return fluxes that follow ``profile`` with random knots, and sum to ``total``."""
    flux = profile * rng.lognormal(0, rng.uniform(0.05, 0.6), len(profile))
    return total * flux / flux.sum()


def _plume(rng: Generator, path: Array, flux: Floats, width: Floats) -> _Blobs:
    """Return blobs scattered about a path, so that the plume's edges are ragged."""
    scatter = rng.normal(size=len(path)) + 1j * rng.normal(size=len(path))
    return path + rng.uniform(0, 0.3) * width * scatter, flux, width


def _point_along(path: Array, fraction: float) -> complex:
    return complex(path[int(fraction * (len(path) - 1))])


def fr1(rng: Generator) -> Morphology:
    """Return twin jets, brightest near the core, that widen and fade."""
    arm = log_uniform(rng, 2, 20)
    opening = rng.uniform(0.08, 0.45)  # width over distance from the core
    flare = rng.uniform(0.01, 0.2)  # how far along a jet brightens
    fade = rng.uniform(0.2, 0.9)  # the fraction of its length over which it fades by e
    twist = rng.normal(0, 0.35)
    lobed = rng.random() < 0.25
    core_flux = sometimes(rng, 0.85, log_uniform(rng, 0.1, 3) / arm)
    parts: list[_Blobs] = [(0, core_flux, 0)]
    landmarks = []
    for side, total in ((0, 1.0), (np.pi + rng.normal(0, 0.08), rng.uniform(0.35, 1))):
        length = arm * rng.uniform(0.7, 1.1)
        along = _fractions_along(length)
        path = _jet_path(rng, length, side + twist * along, rng.uniform(0, 0.5))
        profile = (1 - np.exp(-((along / flare) ** 2))) * np.exp(-along / fade)
        parts.append(
            _plume(rng, path, _knotty_fluxes(rng, profile, total), opening * length * along)
        )
        if lobed:
            parts.append((_point_along(path, 0.65), total * rng.uniform(0.2, 1), 0.6 * length))
        landmarks.append(_point_along(path, 0.55))
    return _assemble(parts, landmarks)


def fr2(rng: Generator) -> Morphology:
    """Return two lobes, brightest at their outer ends, whose plasma flows back to the core."""
    arm = log_uniform(rng, 1.1, 18)
    fatness = log_uniform(rng, 0.08, 0.5)  # a lobe's width over the arm's length
    backflow = rng.uniform(0.25, 1)  # how far back towards the core a lobe reaches
    lobe_share = log_uniform(rng, 0.3, 10)  # a lobe's flux over its hot spot's
    deflection = rng.normal(0, 0.2)
    fade = rng.uniform(0.3, 2)
    relaxed = sometimes(rng, 0.1, log_uniform(rng, 2, 60))
    core_flux = sometimes(rng, 0.55, log_uniform(rng, 0.02, 1.5))
    parts: list[_Blobs] = [(0, core_flux, 0)]
    landmarks = []
    for side, total in ((0, 1.0), (np.pi + rng.normal(0, 0.1), log_uniform(rng, 0.25, 1))):
        length = arm * rng.uniform(0.7, 1.15)
        tip = length * np.exp(1j * side)
        along = _fractions_along(length * backflow)
        heading = side + np.pi + (deflection + rng.normal(0, 0.1)) * (1 + along)
        path = tip + _jet_path(rng, length * backflow, heading, 0.3)
        width = 0.3 + fatness * length * (0.45 + 0.55 * np.sqrt(along))
        lobe = _knotty_fluxes(
            rng, np.exp(-along / fade), total * lobe_share * rng.uniform(0.6, 1.6)
        )
        hot_spot = tip * (1 - sometimes(rng, 0.25, rng.uniform(0, 0.2)))
        parts += [_plume(rng, path, lobe, width), (hot_spot, total, rng.uniform(0.1, 0.9))]
        if relaxed:  # most of its flux is in a round, smooth lobe
            parts.append((0.8 * tip, total * relaxed * length, length * rng.uniform(0.3, 0.8)))
        if rng.random() < 0.1:
            knots = tip * rng.uniform(0.1, 0.9, 5)
            parts.append((knots, total * rng.uniform(0, 0.15, 5), 0.3))
        landmarks.append(hot_spot)
    return _assemble(parts, landmarks)


def bent_tail(rng: Generator) -> Morphology:
    """Return two jets swept to one side: a wide-angle tail, or a narrow-angle one."""
    narrow = rng.random() < 0.35
    arm = log_uniform(rng, 3.5, 22)
    opening = rng.uniform(0.08, 0.3)
    bend = rng.uniform(1.2, 1.65) if narrow else rng.uniform(0.5, 1.4)
    bend_length = rng.uniform(0.05, 0.25) if narrow else rng.uniform(0.1, 0.6)
    flare = rng.uniform(0.02, 0.15) if narrow else rng.uniform(0.1, 0.4)
    core_flux = sometimes(rng, 0.8, log_uniform(rng, 0.1, 3) / arm)
    parts: list[_Blobs] = [(0, core_flux, 0)]
    landmarks = []
    for side, sense, total in ((0, 1, 1.0), (np.pi, -1, rng.uniform(0.5, 1))):
        length = arm * rng.uniform(0.7, 1.1)
        along = _fractions_along(length)
        heading = side + sense * bend * rng.uniform(0.8, 1.1) * (1 - np.exp(-along / bend_length))
        path = _jet_path(rng, length, heading, rng.uniform(0, 0.5))
        profile = (1 - np.exp(-((along / flare) ** 3))) * np.exp(-along / rng.uniform(0.4, 2))
        parts.append(
            _plume(rng, path, _knotty_fluxes(rng, profile, total), opening * length * along)
        )
        if not narrow and rng.random() < 0.5:
            parts.append(
                (_point_along(path, flare), total * rng.uniform(0.05, 0.3), rng.uniform(0.3, 1))
            )
        landmarks.append(_point_along(path, 0.7))
    return _assemble(parts, landmarks)


def core_jet(rng: Generator) -> Morphology:
    """Return a bright core with a faint extension on one side."""
    length = log_uniform(rng, 1.6, 7)
    along = _fractions_along(length)
    path = _jet_path(rng, length, rng.normal(0, 0.3) * along, 0.3)
    total = log_uniform(rng, 0.04, 0.3) * length
    jet = _knotty_fluxes(rng, np.exp(-along * rng.uniform(-1, 2)), total)
    parts: list[_Blobs] = [
        (0, 1.0, rng.uniform(0, 0.4)),
        _plume(rng, path, jet, 0.2 + rng.uniform(0.05, 0.4) * length * along),
    ]
    if rng.random() < 0.35:
        parts.append((path[-1], rng.uniform(0.03, 0.2), rng.uniform(0.2, 1)))
    return _assemble(parts, [_point_along(path, 0.85)])


EXTENDED: dict[str, Callable[[Generator], Morphology]] = {
    "fr1": fr1,
    "fr2": fr2,
    "ht": bent_tail,
    "cj": core_jet,
}


def compact_double(rng: Generator) -> Morphology:
    """Return two small lobes, as most of the sky's doubles are. Some show only their hot spots."""
    is_bare = rng.random() < 0.3
    fatness = 0.0 if is_bare else log_uniform(rng, 0.15, 0.9)  # a lobe's width over its distance
    trail = sometimes(rng, 0.6, log_uniform(rng, 0.1, 1.5))
    parts: list[_Blobs] = [(0, sometimes(rng, 0.25, log_uniform(rng, 0.05, 1)), 0)]
    landmarks = []
    for side, total in ((0, 1.0), (np.pi + rng.normal(0, 0.15), np.exp(-abs(rng.normal(0, 1))))):
        tip = rng.uniform(0.7, 1.3) * np.exp(1j * side)
        parts.append((tip, total, fatness * rng.uniform(0.6, 1.4)))
        if not is_bare:
            inwards = tip * (np.array([0.75, 0.5, 0.25]) + 1j * rng.normal(0, 0.08))
            parts.append((inwards, total * trail * np.array([0.5, 0.3, 0.2]), fatness + 0.2))
        landmarks.append(tip)
    return _assemble(parts, landmarks)


def triple(rng: Generator) -> Morphology:
    """Return a core between two small lobes. It may outshine them, as a quasar's does."""
    fatness = sometimes(rng, 0.8, log_uniform(rng, 0.08, 0.5))  # a lobe's width over its distance
    bridge = sometimes(rng, 0.5, log_uniform(rng, 0.1, 1))
    parts: list[_Blobs] = [(0, log_uniform(rng, 0.25, 8), 0)]
    landmarks = []
    for side, total in ((0, 1.0), (np.pi + rng.normal(0, 0.17), log_uniform(rng, 0.3, 1))):
        tip = rng.uniform(0.7, 1.3) * np.exp(1j * side)
        inwards = tip * (np.array([0.8, 0.6, 0.4, 0.2]) + 1j * rng.normal(0, 0.06))
        parts.append((tip, total, fatness * rng.uniform(0.6, 1.4)))
        parts.append((inwards, _knotty_fluxes(rng, np.ones(4), total * bridge), fatness + 0.1))
        landmarks.append(tip)
    return _assemble(parts, landmarks)


def relaxed_double(rng: Generator) -> Morphology:
    """Return two fat, lumpy lobes with weak hot spots, as deep low-frequency surveys show many."""
    fatness = rng.uniform(0.2, 0.6)
    wing_side = sometimes(rng, 0.25, rng.choice([-1, 1]) * rng.uniform(0.9, 1.6))  # makes an X
    inner_pair = sometimes(rng, 0.12, rng.uniform(0.15, 0.4))  # of a source that has restarted
    parts: list[_Blobs] = [(0, sometimes(rng, 0.7, log_uniform(rng, 0.01, 0.3)), 0)]
    landmarks = []
    for side, total in ((0, 1.0), (np.pi + rng.normal(0, 0.15), log_uniform(rng, 0.35, 1))):
        tip = rng.uniform(0.7, 1.2) * np.exp(1j * side)
        along = rng.uniform(rng.uniform(0.1, 0.6), 1, 14)
        lumps = tip * (along + 1j * rng.normal(0, 0.3 * fatness, len(along)))
        flux = _knotty_fluxes(rng, along ** rng.uniform(0.5, 3), total)
        parts.append((lumps, flux, fatness * rng.uniform(0.5, 1.2, len(along))))
        parts.append((0.95 * tip, total * sometimes(rng, 0.5, log_uniform(rng, 0.02, 0.3)), 0.08))
        if wing_side:
            wing = tip * (0.25 + np.linspace(0.1, 0.8, 5) * np.exp(1j * wing_side))
            parts.append((wing, total * rng.uniform(0.03, 0.1), fatness))
        if inner_pair:
            parts.append((inner_pair * tip, total * rng.uniform(0.03, 0.3), 0.06))
        landmarks.append(0.8 * tip)
    return _assemble(parts, landmarks)
