"""Fewer components in place of a model's pixels, with the same flux.

Each source's pixels start as one cluster, and the cluster that is worst described is cut in two
across its long axis, again and again. A cluster becomes the Gaussian of its flux, centroid and
second moments, which gives its visibilities up to third order in the baseline.
"""

from __future__ import annotations

import heapq

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.image.gaussians import area_of
from hetufinder.measure.sources import moments
from hetufinder.skymodel.model import Blobs

_GOOD_ENOUGH = 0.05  # of the noise, for the error of one cluster


def _judged(pixels: Blobs, members: Ints, beam_variance: float) -> tuple[float, Floats]:
    """About the largest error of a cluster's Gaussian once restored, and where to cut it."""
    flux, offsets = pixels.flux[members], np.array([pixels.x[members], pixels.y[members]])
    offsets -= offsets @ flux[:, None] / flux.sum()
    (xx, xy), (_, yy) = offsets * flux @ offsets.T / flux.sum()
    angle = np.arctan2(2 * xy, xx - yy) / 2
    along = np.cos(angle) * offsets[0] + np.sin(angle) * offsets[1]
    third = flux @ np.abs(along) ** 3 / beam_variance**1.5 / 12
    return float(min(third, flux.sum())) * bool(np.ptp(along) > 1e-6), along


def thinned(pixels: Blobs, budget: int, beam: Floats, rms: Floats) -> Blobs:
    """At most ``budget`` components, or one a source if that is more. ``rms`` is by source."""
    variance, heap = float(area_of(beam)) / (2 * np.pi), list[tuple[float, int, Ints, Floats]]()

    def add(members: Ints) -> None:
        error, along = _judged(pixels, members, variance)
        heapq.heappush(
            heap, (-error / rms[pixels.owner[members[0]]], int(members[0]), members, along)
        )

    if not len(pixels):
        return pixels
    order = np.argsort(pixels.owner, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(pixels.owner[order])) + 1):
        add(own)
    while len(heap) < budget and -heap[0][0] > _GOOD_ENOUGH:
        _, _, members, along = heapq.heappop(heap)
        add(members[along < 0])
        add(members[along >= 0])
    cluster = np.empty(len(pixels), int)
    for n, (_, _, members, _) in enumerate(heap):
        cluster[members] = n
    x, y, *shape = moments(pixels.x, pixels.y, 0.0, pixels.flux, cluster).T
    owner = pixels.owner[[first for _, first, _, _ in heap]]
    return Blobs(np.bincount(cluster, pixels.flux).astype(float), x, y, np.round(shape, 9).T, owner)
