"""The pairs of footprints that may be one source. Positions are x + iy in the network's pixels."""

from __future__ import annotations

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.neighbours import distinct, neighbours, pair_keys

REACH_PX = 64  # beyond it, only large footprints have partners
_MAX_NEIGHBOURS = 10  # of each footprint, which bounds the work in a crowded field
_LARGE_BEAMS = 4.0
_REACH_SIZES = 3.0  # how far apart a giant's parts can be, over the sum of their sizes
_MAX_PARTNERS = 6  # of a large footprint, besides its neighbours
_CLOSE_PX = 3.5 * BEAM_PX  # nearer peaks leave no room to measure a bridge
_BRIDGE_SIGMA = 2.8
_CAP_SIGMA = 3.0  # so that an unrelated bright source between two peaks is not taken for a bridge
_ACROSS_PX = np.array([-1.5, 0, 1.5])  # the offsets of three parallel lines along a bridge
_LINE_WEIGHTS = np.array([0.5, 1, 0.5]) / 1.65  # scaled so that the lines' sum has unit noise


def _partners_of_large(footprints: Footprints) -> Ints:
    """Return (n, 2) pairs of each large footprint and the brightest that are within its reach."""
    brightest_first = np.argsort(-footprints.flux, kind="stable")
    positions = footprints.position[brightest_first]
    reach_px = _REACH_SIZES * BEAM_PX * footprints.size_beams[brightest_first]
    pairs = [np.empty((0, 2), int)]
    for large in np.flatnonzero(footprints.size_beams[brightest_first] > _LARGE_BEAMS):
        is_in_reach = np.abs(positions - positions[large]) < reach_px + reach_px[large]
        is_in_reach[large] = False
        partners = np.flatnonzero(is_in_reach)[:_MAX_PARTNERS]
        pairs.append(np.column_stack([np.full(len(partners), large), partners]))
    return brightest_first[np.concatenate(pairs)]


def higher_peak_first(footprints: Footprints, pairs: Ints) -> Ints:
    """Return the distinct ``pairs``, each with the footprint of the higher peak first."""
    pairs = distinct(*pairs.T)
    second_is_higher = np.diff(footprints.peak_snr[pairs]) > 0
    return np.where(second_is_higher, pairs[:, ::-1], pairs)


def rows_of_pairs(pairs: Ints, wanted: Ints) -> Ints:
    """Return the row of each ``wanted`` pair in ``pairs``, which are from `higher_peak_first`."""
    return np.searchsorted(pair_keys(*pairs.T), pair_keys(*wanted.T))


def near_pairs(footprints: Footprints) -> Ints:
    """Return (n, 2) footprints that are near each other for their size."""
    nearest = neighbours(footprints.position, REACH_PX, _MAX_NEIGHBOURS)
    return higher_peak_first(footprints, np.concatenate([nearest, _partners_of_large(footprints)]))


def may_be_bridged(network_input: NetworkInput, first: Array, second: Array) -> Flags:
    """Return whether each two peaks are close, or have significant emission between them."""
    gap_px = np.maximum(np.abs(second - first) - 2 * BEAM_PX, 0)  # leaves out a beam at each end
    along = gap_px[:, None] * np.linspace(-0.5, 0.5, 24)
    across = np.tile(_ACROSS_PX, (len(gap_px), 1))
    heading = np.exp(1j * np.angle(second - first))
    snr = network_input.patches((first + second) / 2, heading, along, across)
    mean_snr: Floats = snr.clip(-_CAP_SIGMA, _CAP_SIGMA).mean(axis=2) @ _LINE_WEIGHTS
    significance = mean_snr * np.sqrt(np.minimum(gap_px / BEAM_PX, along.shape[1]))
    is_close = gap_px + 2 * BEAM_PX < _CLOSE_PX
    return is_close | (significance > _BRIDGE_SIGMA)
