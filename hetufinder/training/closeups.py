"""The close-ups of a training sky, with the right answer to each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hetufinder.associate.counts import TYPICAL_PER_BEAM
from hetufinder.associate.pairs import may_be_bridged, near_pairs
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.closeups import pair_closeups, source_closeups
from hetufinder.segment.resampling import NetworkInput
from hetufinder.training.cutouts import Cutout
from hetufinder.training.sky import training_sky
from hetufinder.training.truth import MeasuredSky, measure_sky

SKY_SIZE_PX = 512
REAL_SHARE = 0.25  # of the sources in a batch are real ones as observed, if there are any
_MAX_PAIRS = 220
_UNBRIDGED_SHARE = 0.1  # of such pairs is shown, since most are plainly chance
_ALL_SHOWN_PX = 30  # only a sample of wider pairs of small footprints is shown
_RESOLVED_BEAMS = 0.9
_NATURAL_GALAXY_SHARE = 0.08  # of a sky's sources
# Sources that are no galaxies, and are shown from each sky:
_RESOLVED_SOURCES = 14
_POINTS = 3
_CHANCE_PAIRS = 7
_CHANCE_CHAINS = 2
_LEAST_DENSITY = 5e-5  # artefacts and clouds give false neighbours in any sky


class Closeups(NamedTuple):
    """Close-ups of pairs with whether each is one source, and of sources with their classes."""

    pairs: Floats
    linked: Array
    log_sparseness: Floats  # of each pair's sky
    sources: Floats
    classes: Ints  # one past the last for emission of no class


def log_sparseness(measured: MeasuredSky, pairs: Ints) -> Floats:
    """Return the log of how much rarer than usual a chance neighbour of each pair is.

    Training adds this to the network's log odds. The network then has no reason to guess a sky's
    density from a close-up, and its evidence can be joined with any image's own source counts.
    """
    fainter_snr = measured.footprints.flux[pairs].min(axis=1)
    density = measured.sky.survey.density_above(np.maximum(fainter_snr, 3))
    return np.log(TYPICAL_PER_BEAM / (density + _LEAST_DENSITY))


def natural_weights(measured: MeasuredSky, pairs: Ints) -> Floats:
    """Return 1 for each pair, or less for a pair of two galaxies.

    Training skies are full of galaxies, but on the sky one seldom has another for a neighbour.
    """
    is_galaxy = measured.is_galaxy
    galaxy_count = max(len(np.unique(measured.owner[is_galaxy])), 1)
    natural_count = _NATURAL_GALAXY_SHARE * np.count_nonzero(~is_galaxy)
    are_two_galaxies = is_galaxy[pairs].all(axis=1) & ~measured.are_linked(pairs)
    return np.where(are_two_galaxies, min(natural_count / galaxy_count, 1), 1)


def _shown_pairs(rng: Generator, measured: MeasuredSky) -> Ints:
    """Return the pairs to learn from: most of the doubtful ones, and a sample of the plain ones."""
    footprints = measured.footprints
    pairs = near_pairs(footprints)
    first, second = footprints.position[pairs.T]
    sizes_beams = footprints.size_beams[pairs]
    is_doubtful = may_be_bridged(measured.network_input, first, second)
    is_doubtful |= sizes_beams.min(axis=1) > _RESOLVED_BEAMS
    share = np.where(is_doubtful, 1, _UNBRIDGED_SHARE)
    reach_px = _ALL_SHOWN_PX + BEAM_PX * sizes_beams.sum(axis=1)
    share *= np.minimum(reach_px / np.abs(first - second), 1)
    island_mates = np.bincount(footprints.island)[footprints.island]
    share *= np.minimum(4 / island_mates[pairs].prod(axis=1), 1)  # knots of one island teach little
    share *= natural_weights(measured, pairs)
    return rng.permutation(pairs[rng.random(len(pairs)) < share])[:_MAX_PAIRS]


def _chains(pairs: Ints) -> list[Ints]:
    """Return the three footprints of each two ``pairs`` that have one in common."""
    unions = (np.union1d(one, other) for one, other in combinations(pairs, 2))
    return [members for members in unions if len(members) == 3]


def shown_sources(rng: Generator, measured: MeasuredSky, pairs: Ints) -> Iterator[Ints]:
    """Yield the footprints of sources as linking may make them: whole, in part, or wrongly."""
    footprints = measured.footprints
    is_galaxy = measured.is_galaxy
    strangers = pairs[~measured.are_linked(pairs)]
    gap_px = np.abs(np.subtract(*footprints.position[strangers.T]))
    reach_px = BEAM_PX * (2 + footprints.size_beams[strangers].sum(axis=1))
    strangers = strangers[np.argsort(gap_px / reach_px * rng.lognormal(0, 0.5, len(strangers)))]
    yield from strangers[:_CHANCE_PAIRS]
    yield from _chains(strangers[: 3 * _CHANCE_PAIRS])[:_CHANCE_CHAINS]

    is_in_pieces = np.bincount(measured.owner + 1)[measured.owner + 1] > 1
    is_large = (footprints.size_beams > 2) & (measured.owner >= 0)
    for owner in np.unique(measured.owner[is_galaxy | is_in_pieces | is_large]):
        if owner < 0:
            continue
        members = np.flatnonzero(measured.owner == owner)
        kept = members[rng.random(len(members)) < 0.5]
        yield kept if len(kept) and rng.random() < 0.25 else members

    others = rng.permutation(np.flatnonzero(~is_galaxy))
    is_resolved = footprints.size_beams[others] > _RESOLVED_BEAMS
    yield from others[is_resolved][:_RESOLVED_SOURCES, None]
    yield from others[~is_resolved][:_POINTS, None]


def cutout_closeup(cutout: Cutout) -> Floats:
    """Return the close-up of a real source as it was observed."""
    y, x = np.nonzero(cutout.mask)
    return source_closeups(NetworkInput.of_plane(cutout.snr), [(x, y)])[0]


def training_closeups(rng: Generator, cutouts: Sequence[Cutout] = ()) -> Closeups:
    """Return the close-ups of one new sky that has at least one pair."""
    while True:
        measured = measure_sky(rng, training_sky(rng, SKY_SIZE_PX, cutouts))
        pairs = _shown_pairs(rng, measured)
        if len(pairs):
            break
    view = measured.network_input
    footprints = measured.footprints
    groups = list(shown_sources(rng, measured, pairs))
    return Closeups(
        pairs=pair_closeups(view, *footprints.position[pairs.T]),
        linked=measured.are_linked(pairs),
        log_sparseness=log_sparseness(measured, pairs),
        sources=source_closeups(view, [footprints.pixels_of(members) for members in groups]),
        classes=np.array([measured.true_class(members) for members in groups]),
    )
