"""The pairs of peaks that may belong to one source. Places in the view are complex numbers."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.neighbours import neighbours

REACH_PX = 64
_CLOSE_PX = 4.5 * BEAM_PX  # nearer peaks leave no room to measure a bridge
_BRIDGE_SIGMA = 2.8
_CAP_SIGMA = 3.0  # so that a bright stranger on the line is no bridge
_ACROSS_PX, _WEIGHTS = np.array([-1.5, 0, 1.5]), np.array([0.5, 1, 0.5]) / 1.65  # of unit noise
_NEAREST = 10  # so many neighbours of each peak are tried, which bounds the work in a crowd


def near_pairs(positions: Array) -> Ints:
    """Return (n, 2) indices of each peak and its nearest few that a close-up can hold."""
    return neighbours(positions, REACH_PX, _NEAREST)


def may_be_bridged(network_input: NetworkInput, first: Array, second: Array) -> Flags:
    """Whether peaks are close, or the line between them is brighter than most empty sky."""
    gap = np.maximum(np.abs(second - first) - 2 * BEAM_PX, 0)
    along = gap[:, None] * np.linspace(-0.5, 0.5, 24)
    heading = np.exp(1j * np.angle(second - first))
    snr = network_input.patches(
        (first + second) / 2, heading, along, np.tile(_ACROSS_PX, (len(gap), 1))
    )
    height: Floats = snr.clip(-_CAP_SIGMA, _CAP_SIGMA).mean(axis=2) @ _WEIGHTS
    return (gap + 2 * BEAM_PX < _CLOSE_PX) | (height * np.sqrt(gap / BEAM_PX) > _BRIDGE_SIGMA)
