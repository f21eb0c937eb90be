"""Fewer components in place of a model's pixels, with the same flux.

Each source's pixels start as one cluster, and the cluster that is worst described is cut in two
across its long axis, again and again. A cluster becomes the Gaussian of its flux, centroid and
second moments, which gives its visibilities up to third order in the baseline.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.measure.moments import moments
from hetufinder.sky.gaussians import area_of
from hetufinder.skymodel.model import SkyComponents

_MAX_ERROR_SIGMA = 0.05  # a cluster whose Gaussian is wrong by less than this is not cut


class _Cuts(NamedTuple):
    """One generation of cuts, each of which splits a cluster of pixels in two."""

    urgency: Floats  # of each cut: its cluster's error, in sigma
    moved_pixels: Ints  # the pixels that go into new clusters
    cut_of_pixel: Ints  # the cut that moves each of those pixels


def _errors_and_sides(
    pixels: SkyComponents, cluster: Ints, beam_variance: float
) -> tuple[Floats, Flags]:
    """Return each cluster's error in Jy/beam, and the side of a cut on which each pixel lies.

    The error estimates, from the third moment, the largest difference between the cluster and its
    Gaussian once both are restored. It is zero for a cluster that cannot be cut.
    """
    x, y, xx, xy, yy = moments(pixels.x, pixels.y, 0.0, pixels.flux, cluster).T
    angle = np.arctan2(2 * xy, xx - yy) / 2
    along_px = np.cos(angle)[cluster] * (pixels.x - x[cluster])
    along_px += np.sin(angle)[cluster] * (pixels.y - y[cluster])
    third_moment = np.bincount(cluster, pixels.flux * np.abs(along_px) ** 3)
    error = np.minimum(third_moment / beam_variance**1.5 / 12, np.bincount(cluster, pixels.flux))
    can_be_cut = (np.bincount(cluster, along_px < 0) > 0) & (
        np.bincount(cluster, along_px >= 0) > 0
    )
    return np.where(can_be_cut, error, 0), along_px >= 0


def _generations_of_cuts(pixels: SkyComponents, beam: Floats, rms: Floats) -> Iterator[_Cuts]:
    """Yield every useful cut, a generation at a time.

    No cut is more urgent than the cut that made its cluster, so the most urgent cuts can always be
    made without the others.
    """
    members = np.arange(len(pixels))
    _, cluster = np.unique(pixels.owner, return_inverse=True)
    urgency = np.full(len(pixels), np.inf)
    beam_variance = float(area_of(beam)) / (2 * np.pi)
    while len(members):
        remaining = pixels.select(members)
        error, moves = _errors_and_sides(remaining, cluster, beam_variance)
        urgency = np.minimum(urgency, error[cluster] / rms[remaining.owner])
        is_cut = urgency > _MAX_ERROR_SIGMA
        _, first, cluster = np.unique(cluster[is_cut], return_index=True, return_inverse=True)
        members = members[is_cut]
        moves = moves[is_cut]
        urgency = urgency[is_cut]
        yield _Cuts(urgency[first], members[moves], cluster[moves])
        cluster = 2 * cluster + moves


def thinned(pixels: SkyComponents, budget: int, beam: Floats, rms: Floats) -> SkyComponents:
    """Return at most ``budget`` Gaussians in place of the pixels, but at least one for each source.

    ``rms`` is the noise at each physical source, in Jy/beam.
    """
    if not len(pixels):
        return pixels
    generations = list(_generations_of_cuts(pixels, beam, rms))
    urgency = np.concatenate([cuts.urgency for cuts in generations])
    max_cuts = budget - len(np.unique(pixels.owner))
    is_made = np.argsort(np.argsort(-urgency, kind="stable")) < max_cuts

    # A cluster is labelled by the last cut that moved its pixels, or else by -1 - its source.
    label = -1 - pixels.owner
    earlier_cuts = 0
    for cuts in generations:
        cut = earlier_cuts + cuts.cut_of_pixel
        label[cuts.moved_pixels[is_made[cut]]] = cut[is_made[cut]]
        earlier_cuts += len(cuts.urgency)

    _, first, cluster = np.unique(label, return_index=True, return_inverse=True)
    x, y, *shape = moments(pixels.x, pixels.y, 0.0, pixels.flux, cluster).T
    flux = np.bincount(cluster, pixels.flux).astype(float)
    return SkyComponents(flux, x, y, np.round(shape, 9).T, pixels.owner[first])
