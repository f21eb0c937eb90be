"""What a telescope adds to the sky: correlated noise, ripples and sidelobes."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy import fft

from hetufinder.core.arrays import Floats
from hetufinder.training.morphology import log_uniform, sometimes
from hetufinder.training.stamps import beam_width

_SIDELOBE_PX = 160  # the side of the square in which a bright source has artefacts
_MOST_WITH_SIDELOBES = 8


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


def power_law_field(
    rng: Generator, size: int, beam: Floats, index: float, largest_px: float
) -> Floats:
    """Return a unit-rms field with structure on every scale from the beam to ``largest_px``."""
    u, v = _frequencies(size)
    power = (u**2 + v**2 + (2 * np.pi / largest_px) ** 2) ** (-index / 2)
    return _random_field(rng, power * _beam_spectrum(size, beam) ** 2)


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


def ripple(rng: Generator, size: int, beam: Floats) -> Floats:
    """Return the stripes that interference on one baseline draws across an image."""
    y, x = np.ogrid[:size, :size]
    angle = rng.uniform(0, np.pi)
    wavelength_px = beam_width(beam) * log_uniform(rng, 2, 15)
    phase = 2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength_px
    envelope = 1 + 0.4 * correlated_noise(rng, size, beam, breadth=1000)
    return log_uniform(rng, 0.5, 3) * envelope * np.cos(phase)


def _sidelobe_pattern(rng: Generator, beam: Floats) -> Floats:
    """Return a centred pattern of unit peak, such as errors of amplitude and phase leave."""
    size = _SIDELOBE_PX
    y, x = np.indices((size, size), np.float32) - size // 2
    radius = np.hypot(x, y) / beam_width(beam)
    if rng.random() < 0.5:  # the dirty beam of a regular array
        spectrum = _dirty_spectrum(rng, size, beam) * np.exp(1j * rng.normal(0, 0.6))
        pattern = fft.fftshift(fft.irfft2(spectrum, (size, size)))
    else:  # speckles that are drawn out along the radius, or around it
        turn = np.exp(1j * np.arctan2(y, x))
        pattern = np.zeros((size, size))
        for _ in range(6):
            wave = np.exp(
                1j * (rng.uniform(0, 7) + radius * sometimes(rng, 0.6, rng.uniform(0, 3)))
            )
            pattern += (wave * turn ** rng.integers(0, 16)).real
        pattern /= 1 + (radius / rng.uniform(2, 8)) ** 2
        pattern = fft.irfft2(fft.rfft2(pattern) * _beam_spectrum(size, beam / 2), pattern.shape)
    pattern *= (1 - np.exp(-(radius**2) / 2)) * np.clip(1 - 2 * np.hypot(x, y) / size, 0, 1)
    return pattern / np.abs(pattern).max()


def add_sidelobes(rng: Generator, snr: Floats, beam: Floats, share: float) -> None:
    """Add around each of the brightest peaks a pattern that reaches this ``share`` of the peak."""
    half = _SIDELOBE_PX // 2
    remaining = snr.copy()
    patterns = np.zeros(np.add(snr.shape, _SIDELOBE_PX), np.float32)
    for _ in range(_MOST_WITH_SIDELOBES):
        y, x = np.unravel_index(remaining.argmax(), snr.shape)
        strongest = min(share * remaining[y, x], 60)
        if strongest < 2:
            break
        patterns[y : y + 2 * half, x : x + 2 * half] += strongest * _sidelobe_pattern(rng, beam)
        remaining[max(y - 12, 0) : y + 12, max(x - 12, 0) : x + 12] = 0
    snr += patterns[half:-half, half:-half]
