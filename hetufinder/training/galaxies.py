"""Stamps of radio galaxies, simulated or real, and of the discs that can be taken for them."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hetufinder.core.arrays import Array, Floats
from hetufinder.network.interface import BEAM_PX
from hetufinder.sky import gaussians as gauss
from hetufinder.sky.classes import COMPACT_BEAMS
from hetufinder.training import morphology
from hetufinder.training.cutouts import Cutout
from hetufinder.training.morphology import Morphology, log_uniform
from hetufinder.training.stamps import MASK_SIGMA, NO_CLASS, Stamp, beam_width, draw_stamp

# Each form of galaxy: its class, and its share of the short galaxies and of the long ones.
_FORMS = (
    (morphology.fr1, "fr1", 0.14, 0.21),
    (morphology.fr2, "fr2", 0.17, 0.24),
    (morphology.compact_double, "fr2", 0.38, 0.03),
    (morphology.triple, "fr2", 0.10, 0.15),
    (morphology.relaxed_double, "fr2", 0.07, 0.15),
    (morphology.bent_tail, "ht", 0.02, 0.19),
    (morphology.core_jet, "cj", 0.12, 0.03),
)
_SHORT_BEAMS = 5.0


def gaussians_of(rng: Generator, source: Morphology, beam: Floats) -> tuple[Floats, Array]:
    """Return a source's Gaussians at a random angle with the beam applied, and its landmarks."""
    width = beam_width(beam)
    to_pixels = width * np.exp(2j * np.pi * rng.random())  # scales and rotates
    shift = complex(*rng.random(2))
    position = source.position * to_pixels + shift
    landmarks = source.landmarks * to_pixels + shift
    shape = beam + gauss.shape_of(width * source.width, width * source.width, 0)
    peak = source.flux * gauss.area_of(beam) / gauss.area_of(shape)
    return np.column_stack([peak, position.real, position.imag, shape]), landmarks


def _with_peak(label: str, gaussians: Floats, peak_snr: float) -> Stamp:
    """Return a stamp of ``gaussians``, scaled so that their sum has this peak."""
    centres = gaussians[:, [gauss.X, gauss.Y]]
    highest = max(gauss.value_at(gaussians, x, y) for x, y in centres.tolist())
    gaussians[:, gauss.PEAK] *= peak_snr / highest
    return draw_stamp(label, gaussians)


def simulated_galaxy(rng: Generator, beam: Floats, length_beams: float, peak_snr: float) -> Stamp:
    """Return a radio galaxy of a random class."""
    makers, labels, short_shares, long_shares = zip(*_FORMS, strict=True)
    form = rng.choice(len(_FORMS), p=short_shares if length_beams < _SHORT_BEAMS else long_shares)
    source = makers[form](rng)
    scale = length_beams / np.abs(source.position[:, None] - source.position).max()
    scaled = Morphology(
        scale * source.position, source.flux, scale * source.width, scale * source.landmarks
    )
    gaussians, _ = gaussians_of(rng, scaled, beam)
    return _with_peak(labels[form], gaussians, peak_snr)


def real_galaxy(
    rng: Generator, cutout: Cutout, beam: Floats, shrink: float, peak_snr: float
) -> Stamp:
    """Return a real source at a random angle, as it would look ``1 / shrink`` times as far away.

    It is dimmed to ``peak_snr`` if it is brighter, so its own noise never exceeds the sky's.
    """
    pixels, window, mask = cutout.turned(rng, beam_width(beam) / BEAM_PX * rng.uniform(0.95, 1.2))
    pixels = pixels * window
    noise = 1.0
    if shrink < 1:
        blur_px = beam_width(beam) / gauss.FWHM_PER_SIGMA * np.sqrt(shrink**-2 - 1)
        margin = int(3 * blur_px) + 1
        blurred = ndimage.gaussian_filter(np.pad(pixels, margin), blur_px)
        pixels = ndimage.zoom(blurred, shrink, order=1)
        window = ndimage.zoom(np.pad(window, margin), shrink, order=1)
        mask = np.ones(pixels.shape, bool)
        noise = shrink / np.sqrt(2 - shrink**2)  # what the blur leaves of it
    gain = min(peak_snr / pixels.max(), 1 / noise)
    own_variance = (gain * noise * window) ** 2 if cutout.has_noise else 0.0
    return Stamp(cutout.label, gain * pixels, mask & (gain * pixels > MASK_SIGMA), own_variance)


def disc_galaxy(rng: Generator, beam: Floats, size_beams: float, peak_snr: float) -> Stamp:
    """Return an inclined star-forming disc of this FWHM, perhaps with a nucleus and knots."""
    major_px = size_beams * beam_width(beam)
    axis_ratio = rng.uniform(0.2, 1)
    angle_deg = rng.uniform(0, 180)
    # Nested Gaussians, whose sum ranges from a Gaussian to an exponential profile.
    spread = rng.uniform(1, 2.4)
    widths = [1 / spread, 1, spread]
    fluxes = [rng.uniform(0, 0.2), 0.5, rng.uniform(0.1, 0.6)]
    positions = [0j] * 3
    if rng.random() < 0.15:
        widths.append(0)
        fluxes.append(log_uniform(rng, 0.02, 0.3))
        positions.append(0j)
    if size_beams > 2.5 and rng.random() < 0.6:
        for _ in range(rng.integers(3, 16)):
            widths.append(rng.uniform(0.1, 0.35))
            fluxes.append(log_uniform(rng, 0.005, 0.05))
            positions.append(0.45 * complex(axis_ratio * rng.normal(), rng.normal()))
    sizes_px = major_px * np.array(widths)
    shape = beam + gauss.shape_of(sizes_px, axis_ratio * sizes_px, angle_deg)
    position = major_px * np.array(positions) * np.exp(1j * np.deg2rad(angle_deg))
    position += complex(*rng.random(2))
    peak = np.array(fluxes) / gauss.area_of(shape)
    label = "cs" if size_beams < COMPACT_BEAMS else NO_CLASS
    return _with_peak(label, np.column_stack([peak, position.real, position.imag, shape]), peak_snr)
