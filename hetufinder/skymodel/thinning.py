"""Fewer components in place of a model's pixels, with the same flux.

Each source's pixels start as one cluster, and the cluster that is worst described is cut in two
across its long axis, again and again. A cluster becomes the Gaussian of its flux, centroid and
second moments, which gives its visibilities up to third order in the baseline.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.measure.moments import moments
from hetufinder.sky.gaussians import area_of
from hetufinder.skymodel.model import SkyComponents

_GOOD_ENOUGH = 0.05  # of the noise, for the error of one cluster


def _judged(pixels: SkyComponents, cluster: Ints, beam_variance: float) -> tuple[Floats, Flags]:
    """About the largest error of each cluster's Gaussian once restored, and where to cut it."""
    x, y, xx, xy, yy = moments(pixels.x, pixels.y, 0.0, pixels.flux, cluster).T
    angle = np.arctan2(2 * xy, xx - yy) / 2
    along = np.cos(angle)[cluster] * (pixels.x - x[cluster])
    along += np.sin(angle)[cluster] * (pixels.y - y[cluster])
    third = np.bincount(cluster, pixels.flux * np.abs(along) ** 3) / beam_variance**1.5 / 12
    divisible = np.bincount(cluster, along < 0) * np.bincount(cluster, along >= 0) > 0
    return np.minimum(third, np.bincount(cluster, pixels.flux)) * divisible, along >= 0


def _cuts(pixels: SkyComponents, beam: Floats, rms: Floats) -> Iterator[tuple[Floats, Ints, Ints]]:
    """A generation at a time: how urgent each cut is, the pixels that cuts move, and by which.

    No cut is more urgent than the one that it needs before it.
    """
    members, cluster = np.arange(len(pixels)), np.unique(pixels.owner, return_inverse=True)[1]
    ceiling, variance = np.full(len(pixels), np.inf), float(area_of(beam)) / (2 * np.pi)
    while len(members):
        error, side = _judged(own := pixels.select(members), cluster, variance)
        ceiling = np.minimum(ceiling, error[cluster] / rms[own.owner])
        cut = ceiling > _GOOD_ENOUGH
        _, first, cluster = np.unique(cluster[cut], return_index=True, return_inverse=True)
        members, side, ceiling = members[cut], side[cut], ceiling[cut]
        yield ceiling[first], members[side], cluster[side]
        cluster = 2 * cluster + side


def thinned(pixels: SkyComponents, budget: int, beam: Floats, rms: Floats) -> SkyComponents:
    """At most ``budget`` components, or one a source if that is more. ``rms`` is by source."""
    if not len(pixels):
        return pixels
    generations, name = list(_cuts(pixels, beam, rms)), -1 - pixels.owner
    urgency = np.concatenate([urgent for urgent, _, _ in generations])
    spare = budget - len(np.unique(pixels.owner))
    made, earlier = np.argsort(np.argsort(-urgency, kind="stable")) < spare, 0
    for urgent, moved, by in generations:
        name[moved[made[earlier + by]]] = earlier + by[made[earlier + by]]
        earlier += len(urgent)
    _, first, cluster = np.unique(name, return_index=True, return_inverse=True)
    x, y, *shape = moments(pixels.x, pixels.y, 0.0, pixels.flux, cluster).T
    flux = np.bincount(cluster, pixels.flux).astype(float)
    return SkyComponents(flux, x, y, np.round(shape, 9).T, pixels.owner[first])
