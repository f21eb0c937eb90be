"""Fitting a network's ``Calibration`` on simulated skies that it was not trained on."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from hetufinder.associate.groups import join_footprints
from hetufinder.associate.labels import (
    LIMIT_DENSITIES,
    LabelFeatures,
    class_probabilities,
    examined_terms,
    label_features,
    network_galaxy_classes,
    normalise,
    sky_terms,
)
from hetufinder.associate.links import (
    LinkFeatures,
    candidate_pairs,
    evidence_terms,
    link_features,
    link_probabilities,
    training_pair_terms,
)
from hetufinder.associate.matching import InstanceMatch, match_instances
from hetufinder.associate.pairs import near_pairs
from hetufinder.associate.prior import pair_geometry, prior_log_odds
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.network.calibration import Calibration, Weights
from hetufinder.segment.backends import Backend
from hetufinder.segment.instances import find_instances
from hetufinder.sky.classes import CLASSES, COMPACT, GALAXIES, NO_CLASS_INDEX
from hetufinder.sky.gaussians import area_of
from hetufinder.training.closeups import (
    REAL_SHARE,
    SKY_SIZE_PX,
    log_sparseness,
    natural_weights,
    shown_sources,
)
from hetufinder.training.cutouts import Cutout, shares_of
from hetufinder.training.logistic import fit_log_odds
from hetufinder.training.sky import natural_sky, training_sky
from hetufinder.training.survey import random_survey
from hetufinder.training.truth import MeasuredSky, measure_sky

_SOURCES_PER_SKY = 400
_MAX_SKY_SIZE_PX = 1280
_LIMITS = np.arange(10, 96) / 100  # the probabilities that are tried
_PURITY = 0.85  # of joins and labels that rest on no shape
_ENOUGH_ROWS = 60  # with fewer, a limit stays as it was
_Rows = TypeVar("_Rows")


class JudgedSky(NamedTuple):
    """A sky, with what the network says of its pairs."""

    measured: MeasuredSky
    match: InstanceMatch
    features: LinkFeatures


def _stacked(parts: Sequence[_Rows]) -> _Rows:
    """Return dataclasses of arrays, joined row-wise."""
    first: Any = parts[0]
    if not is_dataclass(first):
        return np.concatenate(parts)  # type: ignore[arg-type,return-value]
    columns = {one.name: [getattr(part, one.name) for part in parts] for one in fields(first)}
    return type(parts[0])(**{name: _stacked(column) for name, column in columns.items()})


def _yes_or_no(answers: Flags) -> Flags:
    return np.column_stack([~answers, answers])


def fit_training_shares(
    rng: Generator, count: int, cutouts: Sequence[Cutout], calibration: Calibration
) -> Calibration:
    """Return the calibration with the shares of true pairs and of each class in training skies."""
    geometries = []
    counts = []
    offsets = []
    class_counts = np.ones(NO_CLASS_INDEX + 1)
    for _ in range(count):
        measured = measure_sky(rng, training_sky(rng, SKY_SIZE_PX, cutouts))
        pairs = near_pairs(measured.footprints)
        geometries.append(pair_geometry(measured.footprints, pairs))
        worth = natural_weights(measured, pairs) * ~measured.is_clutter[pairs].all(axis=1)
        counts.append(_yes_or_no(measured.are_linked(pairs)) * worth[:, None])
        offsets.append(log_sparseness(measured, pairs))
        for members in shown_sources(rng, measured, pairs):
            class_counts[measured.true_class(members)] += 1
    terms = training_pair_terms(_stacked(geometries))
    (weights,) = fit_log_odds(
        terms, _stacked(counts), [calibration.training_pairs], _stacked(offsets)
    )
    if cutouts:
        real_classes = [CLASSES.index(cutout.label) for cutout in cutouts]
        real_shares = np.bincount(real_classes, shares_of(cutouts), len(class_counts))
        class_counts = (1 - REAL_SHARE) * normalise(class_counts) + REAL_SHARE * real_shares
    shares = normalise(class_counts[:NO_CLASS_INDEX]).round(4).tolist()
    training_shares = dict(zip(CLASSES, shares, strict=True))
    return replace(calibration, training_pairs=weights, training_shares=training_shares)


def natural_skies(rng: Generator, count: int, cutouts: Sequence[Cutout]) -> Iterator[MeasuredSky]:
    """Yield skies of random surveys, each large enough for a few hundred sources."""
    for _ in range(count):
        survey = random_survey(rng)
        size = math.sqrt(_SOURCES_PER_SKY * survey.beams_per_source * area_of(survey.beam))
        size = 64 * round(np.clip(size, SKY_SIZE_PX, _MAX_SKY_SIZE_PX) / 64)
        yield measure_sky(rng, natural_sky(rng, survey, size, cutouts))


def judge_pairs(measured: MeasuredSky, backend: Backend, cores: int) -> JudgedSky:
    """Run the detector on a sky, and the close-up head on its candidate pairs."""
    footprints = measured.footprints
    view = measured.network_input
    instances = find_instances(measured.image, measured.islands, ncores=cores, backend=backend)
    match = match_instances(footprints, instances.found, view, measured.islands.settings.thresh_isl)
    pairs = candidate_pairs(footprints, match, view, backend.calibration)
    return JudgedSky(measured, match, link_features(footprints, pairs, match, view, backend, cores))


def judge_groups(sky: JudgedSky, backend: Backend, cores: int) -> tuple[LabelFeatures, Ints]:
    """Return the features and the true class of each group that a sky's links make at any limit."""
    measured = sky.measured
    links = link_probabilities(sky.features, backend.calibration)
    features = []
    true_classes: list[int] = []
    sizes = np.zeros(len(measured.footprints), int)
    for limit in backend.calibration.link_limits:
        is_used = links.likelier_than(limit, backend.calibration)
        groups = join_footprints(measured.footprints, links, is_used, sky.match)
        new = np.flatnonzero((groups.size > 0) & (groups.size != sizes))
        features.append(
            label_features(
                measured.footprints, groups, new, sky.match, measured.network_input, backend, cores
            )
        )
        true_classes += map(measured.true_class, groups.members(new))
        sizes = np.where(sizes > 0, sizes, groups.size)
    return _stacked(features), np.array(true_classes, np.int64)


def link_counts(sky: JudgedSky) -> Flags:
    """Return (n, 2) whether each pair is chance, and whether it is one source.

    Two pieces of an artefact are neither: they are no sources, and lie together for a reason.
    """
    pairs = sky.features.pairs
    are_clutter = sky.measured.is_clutter[pairs].all(axis=1, keepdims=True)
    return _yes_or_no(sky.measured.are_linked(pairs)) & ~are_clutter


def _limit_of_purity(probability: Floats, is_true: Flags, otherwise: float) -> float:
    """Return the least probability above which the rows are pure enough, if there are enough."""
    passes = probability[:, None] > _LIMITS
    is_pure = passes[is_true].sum(axis=0) >= _PURITY * passes.sum(axis=0)
    is_pure &= passes.sum(axis=0) >= _ENOUGH_ROWS
    return float(_LIMITS[is_pure][0]) if is_pure.any() else otherwise


def _balanced_limit(probability: Floats, is_true: Flags, otherwise: float) -> float:
    """Return the probability that gives the best harmonic mean of purity and recall."""
    true_count = np.count_nonzero(is_true)
    if true_count < _ENOUGH_ROWS:
        return otherwise
    passes = probability[:, None] > _LIMITS
    harmonic_mean = 2 * passes[is_true].sum(axis=0) / (passes.sum(axis=0) + true_count)
    # For calibrated probabilities, the best limit is half of the best harmonic mean.
    return round(float(harmonic_mean.max()) / 2, 3)


def fit_links(features: LinkFeatures, counts: Flags, calibration: Calibration) -> Calibration:
    """Return the calibration with the weights and limits of the links. The prior is held."""
    prior = prior_log_odds(features.geometry, calibration.real_pairs)
    terms = evidence_terms(features, calibration)
    (weights,) = fit_log_odds(terms, counts, [calibration.link], prior)
    fitted = replace(calibration, link=weights)
    # The simulator's share of bare doubles is a guess, so all compact pairs set their limit.
    rows = features.geometry.are_compact & counts.any(axis=1)
    probability = link_probabilities(features, fitted).probability
    limit = _limit_of_purity(probability[rows], counts[rows, 1], calibration.compact_link_limit)
    likely, possible, sure = calibration.link_limits
    is_known = counts.any(axis=1)
    possible = _balanced_limit(probability[is_known], counts[is_known, 1], possible)
    return replace(fitted, compact_link_limit=limit, link_limits=[likely, possible, sure])


def _fit_class_odds(features: LabelFeatures, true_class: Ints, is_galaxy: Flags) -> Weights:
    """Return the factors with which the network expects as many of each class as there are."""
    by_network = network_galaxy_classes(features)[is_galaxy]
    true_counts = np.bincount(true_class[is_galaxy], minlength=len(CLASSES))[GALAXIES]
    odds = np.ones(len(true_counts))
    for _ in range(50):
        # One more galaxy of each class keeps a class that no sky showed from being ruled out.
        odds *= (true_counts + 1) / (normalise(by_network * odds).sum(axis=0) + odds)
    return dict(zip(CLASSES[GALAXIES], odds.round(4).tolist(), strict=True))


def _fit_limits(features: LabelFeatures, is_galaxy: Flags, calibration: Calibration) -> Calibration:
    """Return the calibration with the least probabilities for a galaxy's label.

    At each density the limit gives the best harmonic mean of purity and recall. A label on a
    shapeless source tells little, so those are instead held to a purity.
    """
    probability = class_probabilities(features, calibration)[:, GALAXIES].sum(axis=1)
    nearest = np.abs(np.log(features.density[:, None] / LIMIT_DENSITIES)).argmin(axis=1)
    galaxy_limits = list(calibration.galaxy_limits)
    for n in range(len(galaxy_limits)):
        rows = (nearest == n) & ~features.is_shapeless
        galaxy_limits[n] = _balanced_limit(probability[rows], is_galaxy[rows], galaxy_limits[n])

    rows = features.is_shapeless
    shapeless_limit = _limit_of_purity(
        probability[rows], is_galaxy[rows], calibration.shapeless_limit
    )
    return replace(calibration, galaxy_limits=galaxy_limits, shapeless_limit=shapeless_limit)


def fit_labels(features: LabelFeatures, true_class: Ints, calibration: Calibration) -> Calibration:
    """Return the calibration with the weights of the labels."""
    is_compact = true_class == COMPACT
    has_no_class = true_class == NO_CLASS_INDEX
    is_galaxy = ~is_compact & ~has_no_class
    is_examined = features.is_examined
    kinds = np.column_stack([is_compact, is_galaxy, has_no_class]) * is_examined[:, None]
    guesses = calibration.galaxy, calibration.no_class
    galaxy, no_class = fit_log_odds(examined_terms(features), kinds, guesses)
    points = _yes_or_no(is_compact) * ~is_examined[:, None]
    (point,) = fit_log_odds(sky_terms(features), points, [calibration.point])
    class_odds = _fit_class_odds(features, true_class, is_galaxy & is_examined)
    fitted = replace(
        calibration, galaxy=galaxy, no_class=no_class, point=point, class_odds=class_odds
    )
    return _fit_limits(features, is_galaxy, fitted)


def fit_calibration(
    backend: Backend, cutouts: Sequence[Cutout], *, skies: int, seed: int, cores: int
) -> Calibration:
    """Return a calibration that starts from the back end's own, and is fitted on so many ``skies``.

    The links are fitted first, since they make the groups that are labelled.
    """
    rng = np.random.default_rng([seed, 0, 1])  # a training step's seed has two numbers
    calibration = fit_training_shares(rng, math.ceil(skies / 4), cutouts, backend.calibration)

    pair_rows = []
    for measured in natural_skies(rng, math.ceil(skies / 2), cutouts):
        sky = judge_pairs(measured, backend, cores)
        pair_rows.append((sky.features, link_counts(sky)))
    features, counts = map(_stacked, zip(*pair_rows, strict=True))
    backend = replace(backend, calibration=fit_links(features, counts, calibration))

    group_rows = [
        judge_groups(judge_pairs(measured, backend, cores), backend, cores)
        for measured in natural_skies(rng, math.ceil(skies / 2), cutouts)
    ]
    group_features, true_class = map(_stacked, zip(*group_rows, strict=True))
    return fit_labels(group_features, true_class, backend.calibration)
