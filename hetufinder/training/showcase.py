"""A sky for show, in which galaxies are many, stand apart, and are bright enough to be classed."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Array, Floats
from hetufinder.sky import gaussians as gauss
from hetufinder.training.galaxies import gaussians_of
from hetufinder.training.morphology import EXTENDED, log_uniform, sometimes
from hetufinder.training.stamps import Placed, Stamp, beam_width, draw_stamp, place

_CLOSE_BEAMS = 2.6  # hot spots that are farther apart need visible emission to link them
_LINK_SIGMA2 = 18.0  # that emission's squared significance, for each e-fold of further separation
_EXTENDED_SHARES = {"fr1": 0.17, "fr2": 0.55, "ht": 0.16, "cj": 0.12}


def _compact_stamp(rng: Generator, beam: Floats, snr: float | None = None) -> Stamp:
    """Return a point, or one smooth component up to a few beams wide."""
    snr = snr or min(4 * (1 + rng.pareto(0.65)), 3e4)
    major = sometimes(rng, 0.35, beam_width(beam) * log_uniform(rng, 0.25, 2.4))
    shape = beam + gauss.shape_of(major, major * rng.uniform(0.3, 1), rng.uniform(0, 180))
    return draw_stamp("cs", np.array([[snr, *rng.random(2), *shape]]))


def _extended_stamp(rng: Generator, beam: Floats, label: str) -> Stamp:
    """Return a random galaxy of the class ``label``, bright enough for its class to show."""
    while True:
        gaussians, landmarks = _random_galaxy(rng, beam, label)
        if label != "fr2" or _shows_a_link(gaussians, landmarks, beam):
            return draw_stamp(label, gaussians)


def _shows_a_link(gaussians: Floats, hot_spots: Array, beam: Floats) -> bool:
    """Return whether a double shows enough emission besides its two hot spots.

    A wider pair is likelier to be chance, so it needs more.
    """
    width = beam_width(beam)
    positions = gaussians[:, gauss.X] + 1j * gaussians[:, gauss.Y]
    others = gaussians[np.abs(positions[:, None] - hot_spots).min(axis=1) > 0.7 * width]
    pixels = draw_stamp("", others).pixels if len(others) else np.zeros(1)
    significance2 = 2 * np.sum(pixels**2) / gauss.area_of(beam)
    separation_px = abs(hot_spots[1] - hot_spots[0])
    return significance2 > _LINK_SIGMA2 * np.log(separation_px / (_CLOSE_BEAMS * width))


def _random_galaxy(rng: Generator, beam: Floats, label: str) -> tuple[Floats, Array]:
    """Return a galaxy's Gaussians, with the beam applied, and its landmarks as x + iy."""
    gaussians, landmarks = gaussians_of(rng, EXTENDED[label](rng), beam)
    faintest = min(gauss.value_at(gaussians, mark.real, mark.imag) for mark in landmarks)
    floor, slope = (4.5, 1.2) if label == "fr2" else (3.5, 0.85)  # faint doubles are the hardest
    gaussians[:, gauss.PEAK] *= min(floor * (1 + rng.pareto(slope)), 3000) / faintest
    return gaussians, landmarks


def populate(
    rng: Generator, size: int, beam: Floats, *, compact: int, extended: int
) -> tuple[Placed, ...]:
    """Scatter sources over a square sky, and give some of them a close neighbour."""
    taken = np.zeros((size, size), bool)
    width = beam_width(beam)
    labels = rng.choice(list(_EXTENDED_SHARES), extended, p=list(_EXTENDED_SHARES.values()))
    galaxies = [_extended_stamp(rng, beam, str(label)) for label in labels]
    sources = []
    for galaxy in galaxies:
        needs_whole_stamp = rng.random() < 0.85
        sources.append(place(rng, galaxy, taken, True if needs_whole_stamp else galaxy.mask))
    for _ in range(compact):
        stamp = _compact_stamp(rng, beam)
        sources.append(place(rng, stamp, taken, stamp.mask))
    for first in [source for source in sources if source is not None]:
        if first.stamp.label == "cs" and rng.random() < 0.05:
            snr = max(4.5, float(first.stamp.pixels.max()) * log_uniform(rng, 0.2, 1))
            blend = _compact_stamp(rng, beam, snr)
            gap_px = rng.uniform(1.4, 4) * width
            sources.append(place(rng, blend, taken, False, first, gap_px))
        elif rng.random() < 0.2:
            neighbour = _compact_stamp(rng, beam)
            gap_px = rng.uniform(2.5, 12) * width
            sources.append(place(rng, neighbour, taken, neighbour.mask, first, gap_px))
    return tuple(source for source in sources if source is not None)
