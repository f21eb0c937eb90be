"""Simulated survey skies in units of their noise, with the truth about every source."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Flags, Floats
from hetufinder.network.interface import BEAM_PX
from hetufinder.sky import gaussians as gauss
from hetufinder.sky.classes import COMPACT_BEAMS
from hetufinder.training import artefacts, clouds
from hetufinder.training.cutouts import Cutout, shares_of
from hetufinder.training.datasets import Annotation, Example
from hetufinder.training.galaxies import disc_galaxy, real_galaxy, simulated_galaxy
from hetufinder.training.morphology import log_uniform
from hetufinder.training.stamps import (
    MASK_SIGMA,
    NO_CLASS,
    Placed,
    Stamp,
    beam_width,
    bounds_of,
    draw_between,
    observe,
    place,
)
from hetufinder.training.survey import Survey, random_survey

_FAINTEST_SIGMA = 0.5
_BRIGHTEST_SIGMA = 3e4
_SEEN_SIGMA = 4.0  # a source with a lower peak is left out of the truth, and is always compact
_TRAINING_GALAXIES_PER_PX = 1 / 9000
_POINT_AREAS = 1.35  # a galaxy whose mask is smaller than this many of a point's looks compact


@dataclass(frozen=True, slots=True)
class Sky:
    """A simulated image in units of its noise, and what it shows."""

    snr: Floats
    survey: Survey
    compact: Floats  # (n, 6) the Gaussians of the compact sources
    extended: tuple[Placed, ...]  # radio galaxies, discs and clouds

    def instances(self) -> list[Annotation]:
        """Return the class and mask of each source that the detector is to find."""
        compact = self.compact[self.compact[:, gauss.PEAK] > _SEEN_SIGMA]
        annotations = []
        for source in (*self.extended, *map(self._placed, compact)):
            label = apparent_label(source.stamp, self.survey.beam)
            mask = np.zeros(self.snr.shape, bool)
            mask[source.window] = source.stamp.mask
            if label != NO_CLASS and self.snr[mask].max(initial=0) > _SEEN_SIGMA:
                annotations.append(Annotation(label, mask))
        return annotations

    def _placed(self, gaussian: Floats) -> Placed:
        low, high = np.clip(bounds_of(gaussian[None]), 0, len(self.snr) - 1)
        return Placed(draw_between("cs", gaussian[None], low, high), int(low[0]), int(low[1]))


def apparent_label(stamp: Stamp, beam: Floats) -> str:
    """Return a source's label, or 'cs' if no more of it stands above the noise than of a point."""
    peak = max(float(stamp.pixels.max()), 2 * MASK_SIGMA)
    point_area_px = gauss.area_of(beam) * math.log(peak / MASK_SIGMA)
    return "cs" if stamp.mask.sum() < _POINT_AREAS * point_area_px else stamp.label


def _power_law(rng: Generator, least: float, slope: float, count: int) -> Floats:
    return np.minimum(least * (1 + rng.pareto(slope, count)), _BRIGHTEST_SIGMA)


def _compact_sources(rng: Generator, survey: Survey, size: int, flux: Floats) -> Floats:
    """Return the Gaussians of points and barely resolved sources, smeared away from one centre."""
    count = len(flux)
    width = beam_width(survey.beam)
    x, y = rng.uniform(0, size - 1, (2, count))
    is_resolved = rng.random(count) < survey.resolved_share
    major_beams = np.minimum(survey.resolved_beams * rng.lognormal(0, 0.5, count), COMPACT_BEAMS)
    major = np.where(is_resolved, width * major_beams, 0)
    own_shape = gauss.shape_of(
        major, major * rng.uniform(0.2, 1, count), rng.uniform(0, 180, count)
    )
    outwards = (x + 1j * y - complex(*rng.uniform(0, size, 2))) / size
    smear_px = width * survey.smearing_beams * np.abs(outwards)
    smear = gauss.shape_of(smear_px, 0, np.angle(outwards, deg=True) - 90)
    shape = survey.beam + own_shape + smear
    return np.column_stack([flux * gauss.area_of(survey.beam) / gauss.area_of(shape), x, y, shape])


def _draw_cutout(rng: Generator, cutouts: Sequence[Cutout]) -> Cutout:
    return cutouts[rng.choice(len(cutouts), p=shares_of(cutouts))]


def _natural_galaxy(rng: Generator, survey: Survey, snr: float, cutouts: Sequence[Cutout]) -> Stamp:
    """Return a radio galaxy whose length is drawn from the real sky's."""
    length_beams = survey.galaxy_length_beams(rng, snr)
    peak_snr = 1.5 * snr  # a source must be brighter than most for its parts to be seen
    if cutouts and rng.random() < 0.5:
        cutout = _draw_cutout(rng, cutouts)
        shrink = length_beams * BEAM_PX / cutout.length_px
        if cutout.label != "cs" and 0.25 < shrink < 1.5:
            return real_galaxy(rng, cutout, survey.beam, shrink, peak_snr)
    return simulated_galaxy(rng, survey.beam, length_beams, peak_snr)


def _training_galaxy(rng: Generator, survey: Survey, cutouts: Sequence[Cutout]) -> Stamp:
    """Return a radio galaxy, of which long and bright ones are commoner than on the sky."""
    peak_snr = float(_power_law(rng, 7, 0.6, 1)[0])
    if cutouts and rng.random() < (0.9 if survey.is_clipped else 0.5):
        cutout = _draw_cutout(rng, cutouts)
        if survey.is_clipped or rng.random() < 0.35:
            return real_galaxy(rng, cutout, survey.beam, 1, math.inf)
        shrink = 1 if rng.random() < 0.7 else rng.uniform(0.35, 1)
        return real_galaxy(rng, cutout, survey.beam, shrink, peak_snr)
    is_giant = rng.random() < 0.04
    length_beams = log_uniform(rng, 30, 100) if is_giant else log_uniform(rng, 1.2, 32)
    return simulated_galaxy(rng, survey.beam, length_beams, peak_snr)


def _discs(rng: Generator, survey: Survey, snr: Floats) -> Iterator[Stamp]:
    for flux in snr.tolist():
        scatter = 0.45 if rng.random() < 0.9 else 1.0  # a few are near, and so much larger
        size_beams = min(survey.disc_beams * rng.lognormal(0, scatter), 20)
        yield disc_galaxy(rng, survey.beam, size_beams, flux / math.hypot(1, size_beams))


def _scatter(
    rng: Generator, size: int, apart: Sequence[Stamp], anywhere: Sequence[Stamp]
) -> tuple[Placed, ...]:
    """Place stamps at random. Those ``apart`` keep clear of one another."""
    taken = np.zeros((size, size), bool)
    largest_first = sorted(apart, key=lambda stamp: -stamp.pixels.size)
    placed = [place(rng, stamp, taken, stamp.pixels > 0.5) for stamp in largest_first]
    placed += [place(rng, stamp, taken, False) for stamp in anywhere]
    return tuple(source for source in placed if source is not None)


def _observed(
    rng: Generator, survey: Survey, size: int, compact: Floats, extended: Sequence[Placed]
) -> Floats:
    """Return the image of these sources, with noise, artefacts and perhaps a foreground."""
    beam = survey.beam
    compact_sky = gauss.render(compact, (size, size))
    compact_sky -= np.median(compact_sky[::4, ::4])  # an interferometer does not see the mean
    snr = compact_sky + observe(extended, artefacts.survey_noise(rng, size, beam))
    artefacts.add_sidelobes(rng, snr, beam, survey.artefact_share)
    if rng.random() < 0.08:
        snr += artefacts.ripple(rng, size, beam)
    if rng.random() < 0.05:
        snr += clouds.cirrus(rng, size, beam)
    if rng.random() < 0.05 and not survey.is_clipped:
        snr += clouds.galactic_plane(rng, size, beam)
    if survey.is_clipped:
        snr[snr < rng.uniform(2.5, 3.2)] = 0
    if rng.random() < 0.15:
        snr[_beyond_an_edge(rng, size)] = 0
    return snr.astype(np.float32)


def _beyond_an_edge(rng: Generator, size: int) -> Flags:
    """Return the pixels beyond a straight edge of the survey."""
    angle = rng.uniform(0, 2 * np.pi)
    y, x = np.ogrid[:size, :size]
    depth = (x - size / 2) * np.cos(angle) + (y - size / 2) * np.sin(angle)
    return depth > rng.uniform(0.35, 0.6) * size


def _sky_with(
    rng: Generator, survey: Survey, size: int, flux: Floats, extended: Sequence[Stamp]
) -> Sky:
    """Return a sky of the ``extended`` sources, and of discs and compact sources of each flux."""
    is_disc = (flux > _SEEN_SIGMA) & (rng.random(len(flux)) < survey.disc_share)
    compact = _compact_sources(rng, survey, size, flux[~is_disc])
    placed = _scatter(rng, size, extended, list(_discs(rng, survey, flux[is_disc])))
    return Sky(_observed(rng, survey, size, compact, placed), survey, compact, placed)


def _fluxes(rng: Generator, survey: Survey, size: int) -> Floats:
    """Return the flux of every source in a sky, in units of the noise."""
    beams = size**2 / gauss.area_of(survey.beam)
    count = int(rng.poisson(beams * survey.density_above(_FAINTEST_SIGMA)))
    return _power_law(rng, _FAINTEST_SIGMA, survey.slope, count)


def _clouds(rng: Generator, survey: Survey, size: int, mean_count: float) -> list[Stamp]:
    return [clouds.cloud(rng, survey.beam, size / 5) for _ in range(rng.poisson(mean_count))]


def natural_sky(rng: Generator, survey: Survey, size: int, cutouts: Sequence[Cutout] = ()) -> Sky:
    """Return a sky in which radio galaxies are as common, and as long, as on the real one."""
    flux = _fluxes(rng, survey, size)
    is_galaxy = (flux > _SEEN_SIGMA) & (rng.random(len(flux)) < survey.galaxy_share(flux))
    galaxies = [_natural_galaxy(rng, survey, snr, cutouts) for snr in flux[is_galaxy].tolist()]
    extended = [*galaxies, *_clouds(rng, survey, size, 0.3)]
    return _sky_with(rng, survey, size, flux[~is_galaxy], extended)


def training_sky(rng: Generator, size: int, cutouts: Sequence[Cutout] = ()) -> Sky:
    """Return a sky of a random survey, with the same high number of galaxies at any depth."""
    survey = random_survey(rng, for_training=True)
    galaxy_count = rng.poisson(_TRAINING_GALAXIES_PER_PX * size**2)
    galaxies = [_training_galaxy(rng, survey, cutouts) for _ in range(galaxy_count)]
    extended = [*galaxies, *_clouds(rng, survey, size, galaxy_count / 25)]
    return _sky_with(rng, survey, size, _fluxes(rng, survey, size), extended)


def simulated_example(seed: int, number: int, size: int) -> Example:
    """Return sky ``number`` of this seed, with the class and mask of each source."""
    sky = training_sky(np.random.default_rng([seed, number]), size)
    return Example(f"sky{number:05}", sky.snr, tuple(sky.instances()))
