"""The pairs of peaks that may be one source. Positions are x + iy in the network's pixels."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.neighbours import neighbours

REACH_PX = 64  # the widest separation that a close-up can hold
_CLOSE_PX = 4.5 * BEAM_PX  # nearer peaks leave no room to measure a bridge
_BRIDGE_SIGMA = 2.8
_CAP_SIGMA = 3.0  # so that an unrelated bright source between two peaks is not taken for a bridge
_ACROSS_PX = np.array([-1.5, 0, 1.5])  # the offsets of three parallel lines along a bridge
_LINE_WEIGHTS = np.array([0.5, 1, 0.5]) / 1.65  # scaled so that the lines' sum has unit noise
_MAX_NEIGHBOURS = 10  # of each peak, which bounds the work in a crowded field


def near_pairs(positions: Array) -> Ints:
    """Return (n, 2) indices of each peak and its nearest few that a close-up can hold."""
    return neighbours(positions, REACH_PX, _MAX_NEIGHBOURS)


def may_be_bridged(network_input: NetworkInput, first: Array, second: Array) -> Flags:
    """Return whether each two peaks are close, or have significant emission between them."""
    gap_px = np.maximum(np.abs(second - first) - 2 * BEAM_PX, 0)  # leaves out a beam at each end
    along = gap_px[:, None] * np.linspace(-0.5, 0.5, 24)
    across = np.tile(_ACROSS_PX, (len(gap_px), 1))
    heading = np.exp(1j * np.angle(second - first))
    snr = network_input.patches((first + second) / 2, heading, along, across)
    mean_snr: Floats = snr.clip(-_CAP_SIGMA, _CAP_SIGMA).mean(axis=2) @ _LINE_WEIGHTS
    significance = mean_snr * np.sqrt(gap_px / BEAM_PX)
    is_close = gap_px + 2 * BEAM_PX < _CLOSE_PX
    return is_close | (significance > _BRIDGE_SIGMA)
