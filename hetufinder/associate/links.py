"""The odds that two footprints are one source: the sky's prior times the network's evidence."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.matching import InstanceMatch
from hetufinder.associate.pairs import higher_peak_first, may_be_bridged, near_pairs
from hetufinder.associate.prior import (
    FIRST_DENSITY_DEG2,
    PairGeometry,
    pair_geometry,
    pair_terms,
    prior_log_odds,
)
from hetufinder.associate.triples import alignments
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.threads import in_slices
from hetufinder.network.calibration import Calibration, Terms, weighted_sum
from hetufinder.segment.backends import Backend
from hetufinder.segment.closeups import pair_closeups
from hetufinder.segment.resampling import NetworkInput

_PLAUSIBLE_LOG_ODDS = -2.5  # a pair with a lower prior is looked at only if the image suggests it
# Below these priors a close-up makes a join of under one bridged pair in 2,000, so none is made.
_HOPELESS_LOG_ODDS = -5.0
_HOPELESS_COMPACT_LOG_ODDS = -4.0
_DOUBTFUL_LOG_ODDS = 3.0  # a link whose log odds are nearer to 0 is also judged in mirror image
_SUBSTANTIAL_RATIO = 3.0  # the least likelihood ratio that counts as evidence
_TYPICAL_BEAMS = 4.0  # only the zero point of a logarithm
_BATCH_SIZE = 64


@dataclass(frozen=True)
class LinkFeatures:
    """All that is known of each candidate pair."""

    pairs: Ints  # (n, 2) footprints, the one with the higher peak first
    geometry: PairGeometry
    closeup_log_odds: Floats  # as the network gives them
    instance_score: Floats  # of the detector's instance that claims both footprints; 0 if none does
    alignment: Floats  # with a third footprint, as `alignments` gives it
    share_island: Flags


def probability_of(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def log_odds_of(probability: Floats) -> Floats:
    """Return log odds, of at most about 7 either way."""
    probability = np.clip(probability, 1e-3, 1 - 1e-3)
    return np.log(probability / (1 - probability))


def _claimed_pairs(footprints: Footprints, instance_id: Ints) -> Ints:
    """Return (n, 2) pairs of each claimed footprint and its instance's brightest, however far."""
    order = np.argsort(-footprints.brightness, kind="stable")
    _, first, instance = np.unique(instance_id[order], return_index=True, return_inverse=True)
    brightest = order[first[instance]]
    pairs = np.column_stack([order, brightest])
    return pairs[(instance_id[order] >= 0) & (order != brightest)]


def _shared_instance(instance_id: Ints, pairs: Ints) -> Ints:
    """Return the instance that claims both footprints of each pair, or -1."""
    one, other = instance_id[pairs.T]
    return np.where(one == other, one, -1)


def candidate_pairs(
    footprints: Footprints,
    match: InstanceMatch,
    network_input: NetworkInput,
    calibration: Calibration,
) -> Ints:
    """Return (n, 2) footprints that may be one source, with the higher peak first.

    A pair is a candidate if such pairs are often physical, if a third footprint is in line with
    it, if one instance claims both footprints, or if emission may bridge them.
    """
    near = near_pairs(footprints)
    geometry = pair_geometry(footprints, near)
    prior = prior_log_odds(geometry, calibration.real_pairs)
    is_candidate = prior + alignments(footprints, near, near) > _PLAUSIBLE_LOG_ODDS
    is_candidate |= _shared_instance(match.instance_id, near) >= 0
    hopeless = np.where(geometry.are_compact, _HOPELESS_COMPACT_LOG_ODDS, _HOPELESS_LOG_ODDS)
    is_open = ~is_candidate & (prior > hopeless)
    is_candidate[is_open] = may_be_bridged(network_input, *footprints.position[near[is_open].T])
    claimed = _claimed_pairs(footprints, match.instance_id)
    return higher_peak_first(footprints, np.concatenate([near[is_candidate], claimed]))


def _closeup_log_odds(
    network_input: NetworkInput, positions: Array, backend: Backend, cores: int, *, mirrored: bool
) -> Floats:
    """Return the network's log odds that each pair of ``positions`` (n, 2) is one source."""

    def judge_batch(start: int, stop: int) -> Floats:
        closeups = pair_closeups(network_input, *positions[start:stop].T)
        return backend.links(closeups[:, :, ::-1].copy() if mirrored else closeups)

    batches = in_slices(judge_batch, len(positions), cores, step=_BATCH_SIZE)
    return np.concatenate([[], *batches])


def link_features(
    footprints: Footprints,
    pairs: Ints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
) -> LinkFeatures:
    """Return what the catalogue, the detector and a close-up say of each pair."""
    positions = footprints.position[pairs]
    closeup = _closeup_log_odds(network_input, positions, backend, cores, mirrored=False)
    features = LinkFeatures(
        pairs=pairs,
        geometry=pair_geometry(footprints, pairs),
        closeup_log_odds=closeup,
        instance_score=match.classes.sum(axis=1)[_shared_instance(match.instance_id, pairs)],
        alignment=alignments(footprints, near_pairs(footprints), pairs),
        share_island=np.equal(*footprints.island[pairs.T]),
    )
    log_odds = link_probabilities(features, backend.calibration).log_odds
    is_doubtful = np.abs(log_odds) < _DOUBTFUL_LOG_ODDS
    in_mirror = closeup.copy()
    in_mirror[is_doubtful] = _closeup_log_odds(
        network_input, positions[is_doubtful], backend, cores, mirrored=True
    )
    return replace(features, closeup_log_odds=(closeup + in_mirror) / 2)


def training_pair_terms(geometry: PairGeometry) -> Terms:
    """Return the terms that ``Calibration.training_pairs`` weighs."""
    terms = pair_terms(
        geometry.separation_beams / _TYPICAL_BEAMS,
        geometry.flux_ratio,
        geometry.are_points,
        geometry.are_resolved,
    )
    return {**terms, "snr": np.log(geometry.fainter_snr.clip(3, 300))}


def evidence_terms(features: LinkFeatures, calibration: Calibration) -> Terms:
    """Return the terms that ``Calibration.link`` weighs.

    The close-up's likelihood ratio is its odds, over the odds of such a pair in training. FIRST
    cannot say how the prior goes on below its own depth, where longer galaxies show, so the depth
    is a term too.
    """
    geometry = features.geometry
    in_training = weighted_sum(calibration.training_pairs, training_pair_terms(geometry))
    depth = np.log(np.maximum(geometry.density_deg2 / FIRST_DENSITY_DEG2, 1))
    return {
        "closeup": features.closeup_log_odds - in_training,
        "instance": features.instance_score,
        "no_instance": 1 - features.instance_score,
        "alignment": features.alignment,
        "share_island": features.share_island,
        "depth": depth,
        "depth_by_separation": depth * np.log(geometry.separation_beams / _TYPICAL_BEAMS),
    }


@dataclass(frozen=True)
class Links:
    """The candidate pairs, and the probability that each is one source."""

    features: LinkFeatures
    prior_log_odds: Floats
    log_odds: Floats

    @property
    def pairs(self) -> Ints:
        return self.features.pairs

    @property
    def probability(self) -> Floats:
        return probability_of(self.log_odds)

    @property
    def are_bare(self) -> Flags:
        """Whether each pair is two compact sources, with no bridge, tail or third part to show."""
        evidence = np.maximum(self.log_odds - self.prior_log_odds, self.features.alignment)
        return self.features.geometry.are_compact & (evidence <= np.log(_SUBSTANTIAL_RATIO))

    def likelier_than(self, limit: float, calibration: Calibration) -> Flags:
        """Return which links pass a limit.

        A bare pair has a limit of its own too, since no later look can tell more about it.
        """
        bare_limit = max(limit, calibration.compact_link_limit)
        return self.probability > np.where(self.are_bare, bare_limit, limit)


def link_probabilities(features: LinkFeatures, calibration: Calibration) -> Links:
    """Return the links, whose odds are the prior's times the network's likelihood ratio."""
    prior = prior_log_odds(features.geometry, calibration.real_pairs)
    evidence = weighted_sum(calibration.link, evidence_terms(features, calibration))
    return Links(features, prior, prior + evidence)
