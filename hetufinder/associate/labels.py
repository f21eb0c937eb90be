"""The probability that each group of footprints is compact, a galaxy of some class, or neither."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hetufinder.associate.counts import TYPICAL_PER_BEAM
from hetufinder.associate.footprints import Footprints
from hetufinder.associate.groups import Groups
from hetufinder.associate.links import log_odds_of, probability_of
from hetufinder.associate.matching import InstanceMatch
from hetufinder.associate.prior import TYPICAL_DENSITY_DEG2
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.threads import in_slices
from hetufinder.network.calibration import Calibration, Terms, weighted_sum
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.backends import Backend
from hetufinder.segment.closeups import source_closeups
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES, COMPACT, GALAXIES, NO_CLASS_INDEX

_BATCH_SIZE = 32
_POSSIBLE_GALAXY = 0.15  # a close-up that is likelier than this to show one is also seen flipped
_LEAST_SIZE_BEAMS = 0.5  # a close-up shows nothing in a smaller source
_SIZE_NOISE = 3.0  # noise makes a point up to this many beams wide, over the root of its peak
_BRIGHT_SIGMA = 150
_GLARE_BEAMS = 5.0  # beyond it, artefacts fade as the square of the distance
_WIDE_BEAMS = 1.5
_FEW_ISLANDS = 20  # so that the few islands of a cutout do not make it a Galactic field
_SHAPELESS_BEAMS = 2.5  # a smaller lone footprint is too small to show a galaxy's shape
LIMIT_DENSITIES = (1 / 3000, 1 / 400, 1 / 50)  # per beam; those of ``Calibration.galaxy_limits``
_DENSITY_RANGE_DEG2 = (1.0, 3e4)  # that of the skies on which the weights are fitted


@dataclass(frozen=True)
class LabelFeatures:
    """All that is known of some groups."""

    is_examined: Flags  # in a close-up. Any other group is a lone, unresolved footprint
    closeup: Floats  # (n, classes + 1) the network's probabilities, of which the last is for none
    detector: Floats  # (n, classes) those of the instance that is the same source, or zeros
    is_joined: Flags
    cohesion: Floats
    outer_link: Floats
    span_beams: Floats
    # Of the brightest footprint:
    peak_snr: Floats
    density: Floats
    density_deg2: Floats
    resolved_share: Floats  # of the image's islands

    @property
    def is_shapeless(self) -> Flags:
        return ~self.is_joined & (self.span_beams < _SHAPELESS_BEAMS)


def normalise(weights: Floats) -> Floats:
    """Return ``weights`` scaled to sum to 1 along the last axis; zeros give equal shares."""
    return (weights + 1e-9) / np.sum(weights + 1e-9, axis=-1, keepdims=True)


def geometric_mean(detector: Floats, closeup: Floats) -> Floats:
    """Return the normalised geometric mean of two sets of probabilities.

    The detector and the close-up saw the same pixels, so their evidence is averaged, not added.
    """
    return normalise(np.sqrt(normalise(detector) * normalise(closeup)))


def classify_closeups(
    network_input: NetworkInput, backend: Backend, cores: int, pixels: Sequence[tuple[Ints, Ints]]
) -> Floats:
    """Return the network's (n, classes + 1) probabilities for sources with these ``(x, y)``."""

    def classify_batch(start: int, stop: int) -> Floats:
        closeups = source_closeups(network_input, pixels[start:stop])
        classes = backend.labels(closeups)
        may_be_galaxy = classes[:, GALAXIES].sum(axis=1) > _POSSIBLE_GALAXY
        if may_be_galaxy.any():
            turned = closeups[may_be_galaxy, :, ::-1, ::-1].copy()
            classes[may_be_galaxy] = (classes[may_be_galaxy] + backend.labels(turned)) / 2
        return classes

    batches = in_slices(classify_batch, len(pixels), cores, step=_BATCH_SIZE)
    return np.concatenate([np.empty((0, NO_CLASS_INDEX + 1)), *batches])


def _may_be_sidelobes(footprints: Footprints, wanted: Ints) -> Flags:
    """Return which of the ``wanted`` footprints are faint, and lie near a very bright one."""
    positions = footprints.position[wanted]
    glare = np.zeros(len(wanted))
    for bright in np.flatnonzero(footprints.peak_snr > _BRIGHT_SIGMA):
        distance_beams = np.abs(positions - footprints.position[bright]) / BEAM_PX
        np.maximum(
            glare, footprints.peak_snr[bright] / (_GLARE_BEAMS + distance_beams) ** 2, out=glare
        )
    return 4 * glare > footprints.peak_snr[wanted]


def _resolved_share(footprints: Footprints) -> float:
    """Return the share of the image's islands that are wide. It is high in the Galactic plane."""
    wide_islands = np.unique(footprints.island[footprints.size_beams > _WIDE_BEAMS])
    return len(wide_islands) / (len(np.unique(footprints.island)) + _FEW_ISLANDS)


def label_features(
    footprints: Footprints,
    groups: Groups,
    wanted: Ints,
    match: InstanceMatch,
    network_input: NetworkInput,
    backend: Backend,
    cores: int,
) -> LabelFeatures:
    """Return what the links, the detector and a close-up say of the ``wanted`` groups."""
    brightest = groups.brightest[wanted]
    peak_snr = footprints.peak_snr[brightest]
    size_beams = footprints.size_beams[brightest]
    detector = match.classes[groups.instance[wanted]]
    is_joined = groups.size[wanted] > 1
    is_resolved = size_beams > np.maximum(_LEAST_SIZE_BEAMS, _SIZE_NOISE / np.sqrt(peak_snr))
    is_examined = is_joined | is_resolved | (detector.argmax(axis=1) != COMPACT)
    is_examined |= _may_be_sidelobes(footprints, brightest)

    closeup = np.zeros((len(wanted), NO_CLASS_INDEX + 1))
    pixels = [footprints.pixels_of(members) for members in groups.members(wanted[is_examined])]
    closeup[is_examined] = classify_closeups(network_input, backend, cores, pixels)
    return LabelFeatures(
        is_examined=is_examined,
        closeup=closeup,
        detector=detector,
        is_joined=is_joined,
        cohesion=groups.cohesion[wanted],
        outer_link=groups.outer_link[wanted],
        peak_snr=peak_snr,
        span_beams=groups.span_beams[wanted],
        density=footprints.density[brightest],
        density_deg2=footprints.density[brightest] / footprints.beam_deg2,
        resolved_share=np.full(len(wanted), _resolved_share(footprints)),
    )


def sky_terms(features: LabelFeatures) -> Terms:
    """Return the terms that give the sky's share of each kind of source, in place of training's.

    They are all that ``Calibration.point`` weighs.
    """
    return {
        "constant": 1.0,
        "crowding": np.log(features.density / TYPICAL_PER_BEAM),
        "depth": np.log(features.density_deg2.clip(*_DENSITY_RANGE_DEG2) / TYPICAL_DENSITY_DEG2),
        "snr": np.log(features.peak_snr.clip(3, 300) / 10),
        "span": np.log1p(features.span_beams),
        "resolved_share": features.resolved_share,
        "outer_link": features.outer_link,
    }


def examined_terms(features: LabelFeatures) -> Terms:
    """Return the terms that ``Calibration.galaxy`` and ``Calibration.no_class`` weigh."""
    closeup = features.closeup + 1e-4
    sky = sky_terms(features)
    return {
        **sky,
        "span_by_depth": np.multiply(sky["span"], sky["depth"]),
        "closeup_galaxy": np.log(closeup[:, GALAXIES].sum(axis=1) / closeup[:, COMPACT]),
        "closeup_no_class": np.log(closeup[:, NO_CLASS_INDEX] / closeup[:, COMPACT]),
        "detector_galaxy": features.detector[:, GALAXIES].sum(axis=1),
        "joined": features.is_joined,
        "cohesion": np.where(features.is_joined, log_odds_of(features.cohesion), 0),
    }


def network_galaxy_classes(features: LabelFeatures) -> Floats:
    """Return the network's probability of each class of galaxy, given that a group is a galaxy."""
    closeup = features.closeup[:, GALAXIES]
    by_both = geometric_mean(features.detector[:, GALAXIES], closeup)
    detector_sees_galaxy = features.detector.argmax(axis=1, keepdims=True) != COMPACT
    return np.where(detector_sees_galaxy, by_both, normalise(closeup))


def class_probabilities(features: LabelFeatures, calibration: Calibration) -> Floats:
    """Return (n, classes) probabilities. What a row lacks of 1 is the probability of no class."""
    terms = examined_terms(features)
    galaxy_odds = np.exp(weighted_sum(calibration.galaxy, terms))
    no_class_odds = np.exp(weighted_sum(calibration.no_class, terms))
    total_odds = 1 + galaxy_odds + no_class_odds
    galaxy = np.where(features.is_examined, galaxy_odds / total_odds, 0)
    point = probability_of(weighted_sum(calibration.point, sky_terms(features)))
    class_odds = [calibration.class_odds[label] for label in CLASSES[GALAXIES]]

    classes = np.empty((len(galaxy), len(CLASSES)))
    classes[:, COMPACT] = np.where(features.is_examined, 1 / total_odds, point)
    classes[:, GALAXIES] = galaxy[:, None] * normalise(
        network_galaxy_classes(features) * class_odds
    )
    return classes


def are_galaxies(features: LabelFeatures, classes: Floats, calibration: Calibration) -> Flags:
    """Return which groups are likely enough to be radio galaxies to be labelled so."""
    log_density = np.log(features.density)
    limit = np.interp(log_density, np.log(LIMIT_DENSITIES), calibration.galaxy_limits)
    limit[features.is_shapeless] = calibration.shapeless_limit
    return classes[:, GALAXIES].sum(axis=1) > limit
