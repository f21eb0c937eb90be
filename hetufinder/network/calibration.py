"""The fitted numbers that turn a network's outputs into probabilities on the real sky."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Floats

Terms = Mapping[str, ArrayLike]  # quantities by name, each a number or one number a row
Weights = dict[str, float]  # of the terms of the same names


def weighted_sum(weights: Weights, terms: Terms) -> Floats:
    """Return the sum of the ``terms``, each times its weight."""
    return np.asarray(sum(weights[name] * np.asarray(term) for name, term in terms.items()))


@dataclass(frozen=True)
class Calibration:
    """Every weight, prior and limit of the association. ``train`` fits it and stores it in a model.

    Each set of weights gives log odds. Their terms are defined in ``hetufinder.associate``.
    """

    real_pairs: Weights  # that a pair is physical, from FIRST's catalogue
    training_pairs: Weights  # that a pair was physical in the skies that the network learnt from
    link: Weights  # of the network's evidence, which is added to the prior
    galaxy: Weights  # that a source is a radio galaxy, against compact
    no_class: Weights  # that it is of no class, against compact
    point: Weights  # that a lone, unresolved source is compact, against anything else
    training_shares: Weights  # of each class among the sources that the network learnt from
    class_odds: Weights  # how much commoner each class of galaxy is on the sky than in training
    link_limits: list[float]  # the least probability of a likely, a possible and a sure link
    compact_link_limit: float  # the least for a link between two compact sources and no more
    galaxy_limits: list[
        float
    ]  # the least probability for a galaxy's label, from sparse sky to deep
    shapeless_limit: float  # the same, for one that is too small to show its shape

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Calibration:
        return cls(**json.loads(text))
