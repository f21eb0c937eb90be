"""Cluster and Galactic emission, which is extended but is no radio galaxy."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Floats
from hetufinder.training.artefacts import correlated_noise, power_law_field
from hetufinder.training.morphology import log_uniform
from hetufinder.training.stamps import NO_CLASS, Stamp


def cloud(rng: Generator, beam: Floats, largest_px: float) -> Stamp:
    """Return a lumpy halo, nebula, shell or relic, whose radius is at most ``largest_px``."""
    is_relic = rng.random() < 0.45
    radius = min(log_uniform(rng, 12 if is_relic else 6, 70), largest_px)
    size = 2 * int(2.2 * radius)
    y, x = (np.indices((size, size), np.float32) - size / 2) / radius
    rotated = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
    depth = rotated.imag / rng.uniform(0.6, 1)
    if is_relic:  # an arc with a sharp front, which fades behind it
        thickness = max(log_uniform(rng, 0.12, 0.5), 3.5 / radius)
        behind = (rotated.imag - rng.uniform(-0.1, 0.4) * rotated.real**2) / thickness
        depth = behind * np.where(behind < 0, rng.uniform(1.3, 3), 1)
    distance = np.hypot(rotated.real, depth)
    distance *= 1 + 0.12 * correlated_noise(rng, size, beam, breadth=radius**2 / 12)
    shell = np.exp(-(((distance - 0.9) / rng.uniform(0.15, 0.4)) ** 2))
    filled = np.exp(-2.2 * np.abs(distance) ** rng.uniform(1.2, 3))
    profile = shell if not is_relic and rng.random() < 0.25 else filled
    lumps = np.exp(
        rng.uniform(0.03, 0.35) * correlated_noise(rng, size, beam, breadth=rng.uniform(2, 12))
    )
    if is_relic or rng.random() < 0.3:  # brighter in some stretches, and broken in others
        patches = correlated_noise(rng, size, beam, breadth=radius**2 / rng.uniform(8, 40))
        lumps *= np.exp(rng.uniform(0.2, 0.8) * patches + rng.uniform(0, 1) * rotated.real - 0.5)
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
