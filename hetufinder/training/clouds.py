"""Cluster and Galactic emission, which is extended but is no radio galaxy."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Array, Floats
from hetufinder.training.artefacts import correlated_noise, power_law_field
from hetufinder.training.morphology import log_uniform
from hetufinder.training.stamps import NO_CLASS, Stamp


def _distance(rng: Generator, beam: Floats, position: Array, radius: float) -> Floats:
    """Return the length of each ``position``, made uneven so that no cloud is a true ellipse."""
    unevenness = correlated_noise(rng, len(position), beam, breadth=radius**2 / 12)
    return np.abs(position) * (1 + 0.12 * unevenness)


def _filled(rng: Generator, distance: Floats) -> Floats:
    return np.exp(-2.2 * np.abs(distance) ** rng.uniform(1.2, 3))


def _patches(rng: Generator, beam: Floats, position: Array, radius: float) -> Floats:
    """Return factors that make some stretches of a cloud brighter, and break it in others."""
    field = correlated_noise(rng, len(position), beam, breadth=radius**2 / rng.uniform(8, 40))
    slope = rng.uniform(0, 1) * position.real.clip(-2, 2)
    return np.exp(rng.uniform(0.2, 0.8) * field + slope - 0.5)


def _halo(rng: Generator, beam: Floats, position: Array, radius: float) -> Floats:
    """Return a halo, nebula or shell. ``position`` is each pixel's, in units of ``radius``."""
    flattened = position.real + 1j * position.imag / rng.uniform(0.6, 1)
    distance = _distance(rng, beam, flattened, radius)
    shell = np.exp(-(((distance - 0.9) / rng.uniform(0.15, 0.4)) ** 2))
    profile = shell if rng.random() < 0.25 else _filled(rng, distance)
    return profile * _patches(rng, beam, position, radius) if rng.random() < 0.3 else profile


def _relic(rng: Generator, beam: Floats, position: Array, radius: float) -> Floats:
    """Return an arc with a sharp front, which fades behind it."""
    thickness = max(log_uniform(rng, 0.12, 0.5), 3.5 / radius)
    behind = (position.imag - rng.uniform(-0.1, 0.4) * position.real**2) / thickness
    depth = behind * np.where(behind < 0, rng.uniform(1.3, 3), 1)
    distance = _distance(rng, beam, position.real + 1j * depth, radius)
    return _filled(rng, distance) * _patches(rng, beam, position, radius)


def _merging_cluster(rng: Generator, beam: Floats, position: Array, radius: float) -> Floats:
    """Return a halo between two relics that face outwards."""
    emission = log_uniform(rng, 0.05, 0.5) * _halo(rng, beam, position / 1.3, 1.3 * radius)
    for turn in (1, -np.exp(1j * rng.normal(0, 0.3))):
        size = rng.uniform(0.3, 0.8)
        from_relic = (position * turn + 1j * rng.uniform(0.9, 1.4)) / size
        emission += log_uniform(rng, 0.3, 2) * _relic(rng, beam, from_relic, size * radius)
    return emission


def cloud(rng: Generator, beam: Floats, largest_px: float) -> Stamp:
    """Return a lumpy halo, shell, relic or cluster, whose radius is at most ``largest_px``."""
    kinds = (_halo, 6), (_relic, 12), (_merging_cluster, 20)
    make, least_radius = kinds[rng.choice(3, p=[0.4, 0.35, 0.25])]
    radius = min(log_uniform(rng, least_radius, 70), largest_px)
    size = 2 * int(2.2 * radius)
    y, x = (np.indices((size, size), np.float32) - size / 2) / radius
    profile = make(rng, beam, (x + 1j * y) * np.exp(2j * np.pi * rng.random()), radius)
    texture = correlated_noise(rng, size, beam, breadth=rng.uniform(2, 12))
    lumps = np.exp(rng.uniform(0.03, 0.35) * texture)
    pixels = log_uniform(rng, 4, 120) * profile * lumps * np.clip(2.2 - np.hypot(x, y), 0, 1)
    return Stamp(NO_CLASS, pixels.astype(np.float32), pixels > 1)


def cirrus(rng: Generator, size: int, beam: Floats) -> Floats:
    """Return faint, patchy emission over the whole sky."""
    patches = correlated_noise(rng, size, beam, breadth=log_uniform(rng, 40, 400))
    texture = correlated_noise(rng, size, beam, breadth=6)
    return log_uniform(rng, 0.3, 3) * (np.maximum(patches, 0) * (1 + 0.15 * texture) - 0.3)


def galactic_plane(rng: Generator, size: int, beam: Floats) -> Floats:
    """Return a band of bright clumps and filaments, without the scales that a survey loses."""
    y, x = np.indices((size, size), np.float32) / size - 0.5
    angle = rng.uniform(0, np.pi)
    latitude = y * np.cos(angle) - x * np.sin(angle) + rng.uniform(-0.2, 0.2)
    band = np.exp(-np.abs(latitude) / log_uniform(rng, 0.03, 0.2))
    largest_px = log_uniform(rng, 30, 150)
    turbulence = power_law_field(rng, size, beam, rng.uniform(2.2, 3.4), largest_px)
    ridges = np.exp(-4 * power_law_field(rng, size, beam, 4.0, largest_px) ** 2)
    clumps = np.exp(rng.uniform(0.7, 1.3) * turbulence) * (1 + rng.uniform(0, 3) * ridges)
    emission = band * np.maximum(clumps - np.percentile(clumps, rng.uniform(30, 80)), 0)
    return emission * log_uniform(rng, 20, 400) / emission.max()
