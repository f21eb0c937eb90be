"""The close-ups of a training sky, with the right answer to each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hetufinder.associate.pairs import may_be_bridged, near_pairs
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.network.interface import EDGE_SIGMA
from hetufinder.segment.closeups import pair_closeups, source_closeup
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.classes import CLASSES
from hetufinder.training.cutouts import Cutout
from hetufinder.training.sky import Sky, training_sky

_SIZE = 384
_PEAK_SIGMA = 4.5
_MOST_PAIRS = 160
_UNBRIDGED = 0.15  # of those pairs are shown, since the detector may ask about any
_ALL_SHOWN_PX = 40  # most pairs are wider, and by chance
_CLOUD_PX = 25
_AROUND = np.ones((3, 3), bool)

Mask = tuple[Ints, Ints, int]  # rows, columns, class


class Closeups(NamedTuple):
    pairs: Floats
    linked: Array
    sources: Floats
    classes: Ints  # one past the last for emission of no class


def _owners(sky: Sky) -> Ints:
    """The source that gives each pixel most of its brightness, or -1."""
    owners, best = np.full(sky.snr.shape, -1), np.maximum(0.3 * sky.snr, 1)
    for n, source in enumerate(sky.sources):
        wins = source.stamp.pixels > best[source.window]
        owners[source.window][wins], best[source.window][wins] = n, source.stamp.pixels[wins]
    return owners


def _peaks(rng: Generator, snr: Floats) -> tuple[Array, Ints, Ints]:
    """Places, rows and columns of the summits, brightest first, a little off as fitted ones are."""
    y, x = np.array(np.nonzero(snr[2:-2, 2:-2] > _PEAK_SIGMA)) + 2
    dy, dx = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)
    tops = np.flatnonzero(snr[y, x] >= snr[y + dy, x + dx].max(axis=0))
    tops = tops[np.argsort(-snr[y[tops], x[tops]], kind="stable")]
    y, x = y[tops], x[tops]
    weights = np.maximum(snr[y + dy, x + dx], 0) ** 3
    places = x + 1j * y + 1.3 * np.sum(weights * (dx + 1j * dy), axis=0) / weights.sum(axis=0)
    return places + rng.normal(0, 0.25, (len(x), 2)) @ [1, 1j], y, x


def _pairs(rng: Generator, view: NetworkInput, owners: Ints) -> tuple[Floats, Array]:
    """Which pairs are shown depends on the image alone, so the odds stay those of the sky."""
    places, y, x = _peaks(rng, view.snr)
    pairs, owner = near_pairs(places), owners[y, x]
    shown = may_be_bridged(view, *places[pairs.T]) | (rng.random(len(pairs)) < _UNBRIDGED)
    island = ndimage.label(view.snr > EDGE_SIGMA, _AROUND)[0][y, x]
    crowding = np.bincount(island)[island][pairs].prod(axis=1)  # knots of one island teach little
    shown &= rng.random(len(pairs)) * crowding < 3
    shown &= rng.random(len(pairs)) * np.abs(np.subtract(*places[pairs.T])) < _ALL_SHOWN_PX
    first, second = rng.permutation(pairs[shown])[:_MOST_PAIRS].T
    linked = (owner[first] == owner[second]) & (owner[first] >= 0)
    return pair_closeups(view, places[first], places[second]), linked


def _source_masks(rng: Generator, sky: Sky) -> Iterator[Mask]:
    """Of each galaxy, and of a few compact sources."""
    compact = 0
    for source in sky.sources:
        compact += source.stamp.label == "cs"
        if source.stamp.label == "cs" and compact > 4:
            continue
        near = ndimage.binary_dilation(source.stamp.mask, _AROUND, rng.integers(1, 4))
        snr = sky.snr[source.window]
        pieces, count = ndimage.label(near & (snr > EDGE_SIGMA * rng.uniform(0.9, 1.2)), _AROUND)
        seen = np.bincount(pieces[snr > 5], minlength=count + 1) > 0
        kept = seen | (rng.random(count + 1) < rng.random())
        if seen[1:].any():
            y, x = np.nonzero(kept[pieces] & (pieces > 0))
            yield y + source.y0, x + source.x0, CLASSES.index(source.stamp.label)


def _cloud_masks(rng: Generator, sky: Sky, owners: Ints) -> Iterator[Mask]:
    """Of the largest stretches of emission that is of no class."""
    unowned = (sky.snr > EDGE_SIGMA) & (owners < 0)
    islands, _ = ndimage.label(unowned, _AROUND)
    unowned &= np.isin(islands, islands[sky.snr > _PEAK_SIGMA])
    clouds, _ = ndimage.label(ndimage.maximum_filter(unowned, rng.integers(2, 14)))
    y_all, x_all = np.nonzero(unowned)
    of_pixel = clouds[unowned]
    for cloud in np.argsort(-np.bincount(of_pixel), kind="stable")[:3]:
        y, x = y_all[of_pixel == cloud], x_all[of_pixel == cloud]
        if len(x) > _CLOUD_PX and sky.snr[y, x].max() > 5:
            yield y, x, len(CLASSES)


def training_closeups(rng: Generator, cutouts: Sequence[Cutout] = ()) -> Closeups:
    """Those of one new sky, which has at least one of each kind."""
    while True:
        sky = training_sky(rng, _SIZE, cutouts, overlapping=True)
        view, owners = NetworkInput.of_plane(sky.snr), _owners(sky)
        pairs, linked = _pairs(rng, view, owners)
        masks = [*_source_masks(rng, sky), *_cloud_masks(rng, sky, owners)]
        if len(pairs) and masks:
            sources = np.stack([source_closeup(view, x, y) for y, x, _ in masks])
            return Closeups(pairs, linked, sources, np.array([kind for *_, kind in masks]))
