"""What a telescope adds to the sky: correlated noise, sidelobes and diffuse foregrounds."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy import fft

from hetufinder.core.arrays import Floats
from hetufinder.training.morphology import log_uniform


def _frequencies(size: int) -> tuple[Floats, Floats]:
    """Return u and v of a square image's real FFT, in radians per pixel."""
    u = 2 * np.pi * fft.rfftfreq(size)[None, :]
    v = 2 * np.pi * fft.fftfreq(size)[:, None]
    return u, v


def _beam_spectrum(size: int, beam: Floats) -> Floats:
    """Return the beam's Fourier transform, which is one at the origin."""
    u, v = _frequencies(size)
    xx, xy, yy = beam
    return np.exp(-0.5 * (xx * u**2 + 2 * xy * u * v + yy * v**2))


def _random_field(rng: Generator, power: Floats) -> Floats:
    """Return Gaussian noise of unit rms with this power spectrum."""
    white = rng.standard_normal((len(power), len(power)), np.float32)
    field = fft.irfft2(fft.rfft2(white) * np.sqrt(power, dtype=np.float32), white.shape)
    return field / field.std()


def correlated_noise(rng: Generator, size: int, beam: Floats, *, breadth: float = 1.0) -> Floats:
    """Return unit-rms noise whose autocorrelation is the beam, ``breadth`` times its area."""
    return _random_field(rng, _beam_spectrum(size, breadth * beam))


def _dirty_spectrum(rng: Generator, size: int, beam: Floats) -> Floats:
    """Return the uneven part of a uv coverage: spokes from arms, and rings from baselines."""
    u, v = _frequencies(size)
    radius = np.hypot(u, v)
    angle = np.arctan2(v, u)
    spoke_phase = angle * rng.choice([1, 2, 3, 3, 4]) + rng.uniform(0, np.pi)
    spokes = np.exp(-((np.sin(spoke_phase) * radius / rng.uniform(0.03, 0.2)) ** 2))
    ripple = np.cos(radius * rng.uniform(5, 30) + rng.uniform(0, 7))
    rings = sum(np.cos(radius * rng.uniform(6, 40) + rng.uniform(0, 7)) for _ in range(3))
    spoke_share = rng.random()
    pattern = spoke_share * 8 * spokes * (0.4 + ripple) + (1 - spoke_share) * rings
    return pattern * _beam_spectrum(size, beam)


def survey_noise(rng: Generator, size: int, beam: Floats) -> Floats:
    """Return unit-rms noise that is finer or coarser than the beam, and sometimes striped."""
    power = _beam_spectrum(size, log_uniform(rng, 0.5, 2) * beam)
    if rng.random() < 0.3:
        power = power + rng.uniform(0, 1) * np.abs(_dirty_spectrum(rng, size, beam))
    return _random_field(rng, power)


def sidelobes(rng: Generator, sky: Floats, beam: Floats) -> Floats:
    """Return the pattern that poor calibration or shallow cleaning leaves around ``sky``."""
    spectrum = _dirty_spectrum(rng, len(sky), beam) * np.exp(1j * rng.normal(0, 0.6))
    pattern = fft.irfft2(fft.rfft2(sky) * spectrum, sky.shape)
    strongest = min(log_uniform(rng, 2.5, 12), 0.05 * sky.max())
    return pattern * strongest / np.abs(pattern).max()


def cloud(rng: Generator, beam: Floats) -> Floats:
    """Return a small image of a lumpy halo, nebula, shell or relic, which is of no class."""
    is_relic = rng.random() < 0.35
    radius = log_uniform(rng, 22 if is_relic else 6, 42)
    size = 2 * int(2.2 * radius)
    y, x = (np.indices((size, size)) - size / 2) / radius
    rotated = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
    depth = rotated.imag / rng.uniform(0.6, 1)
    if is_relic:  # an arc with a sharp front, which fades behind it
        behind = (rotated.imag - rng.uniform(-0.1, 0.4) * rotated.real**2) / rng.uniform(0.2, 0.5)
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
    return log_uniform(rng, 4, 80) * profile * lumps * np.clip(2.2 - np.hypot(x, y), 0, 1)


def foreground(rng: Generator, size: int, beam: Floats) -> Floats:
    """Return patchy diffuse emission over the whole sky, which is of no class."""
    clouds = correlated_noise(rng, size, beam, breadth=log_uniform(rng, 40, 400))
    texture = correlated_noise(rng, size, beam, breadth=6)
    return log_uniform(rng, 0.3, 3) * (np.maximum(clouds, 0) * (1 + 0.15 * texture) - 0.3)
