"""Fitting the weights of named terms to counts of outcomes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from hetufinder.core.arrays import Array, Floats
from hetufinder.network.calibration import Terms, Weights

_PULL = 1.0  # towards the first guess; it matters only for a weight that few rows bear on


def as_matrix(terms: Terms) -> Floats:
    """Return the terms as the columns of one array."""
    return np.column_stack(np.broadcast_arrays(*terms.values())).astype(float)


def fit_log_odds(
    terms: Terms, counts: Array, guesses: Sequence[Weights], offset: Floats | float = 0.0
) -> list[Weights]:
    """Return the weights that best give the log odds of each outcome against the first.

    ``counts`` is (rows, outcomes), and may hold fractions. ``guesses`` has weights for each outcome
    but the first, and ``offset`` is added to the log odds of those.
    """
    matrix = as_matrix(terms)
    counts = np.asarray(counts, float)
    guess = np.array([[weights.get(name, 0.0) for weights in guesses] for name in terms])

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(guess.shape)
        log_odds = matrix @ weights + np.reshape(offset, (-1, 1))
        log_probability = log_softmax(np.pad(log_odds, [(0, 0), (1, 0)]), axis=1)
        loss = -np.sum(counts * log_probability) + _PULL / 2 * np.sum((weights - guess) ** 2)
        excess = np.exp(log_probability) * counts.sum(axis=1, keepdims=True) - counts
        return loss, (matrix.T @ excess[:, 1:] + _PULL * (weights - guess)).ravel()

    best = minimize(loss_and_gradient, guess.ravel(), jac=True, method="BFGS").x
    by_outcome = best.reshape(guess.shape).T.round(4).tolist()
    return [dict(zip(terms, weights, strict=True)) for weights in by_outcome]
