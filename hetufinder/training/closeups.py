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

_SKY_SIZE_PX = 384
_PEAK_SIGMA = 4.5
_MAX_PAIRS = 160
_UNBRIDGED_SHARE = (
    0.15  # the share of unbridged pairs that is shown; the detector may ask about any
)
_ALL_SHOWN_PX = 40  # only a sample of wider pairs is shown: they are many, and mostly chance
_MIN_CLOUD_PX = 25
_NEIGHBOURS = np.ones((3, 3), bool)


class _Mask(NamedTuple):
    y: Ints
    x: Ints
    class_index: int


class Closeups(NamedTuple):
    """Close-ups of pairs with whether each is one source, and of sources with their classes."""

    pairs: Floats
    linked: Array
    sources: Floats
    classes: Ints  # one past the last for emission of no class


def _owners(sky: Sky) -> Ints:
    """Return the source that gives each pixel most of its brightness, or -1."""
    owners = np.full(sky.snr.shape, -1)
    brightest = np.maximum(0.3 * sky.snr, 1)
    for n, source in enumerate(sky.sources):
        is_brighter = source.stamp.pixels > brightest[source.window]
        owners[source.window][is_brighter] = n
        brightest[source.window][is_brighter] = source.stamp.pixels[is_brighter]
    return owners


def _peaks(rng: Generator, snr: Floats) -> tuple[Array, Ints, Ints]:
    """Return the local maxima, brightest first: their positions (x + iy), rows and columns.

    The positions have small random errors, as fitted ones do.
    """
    y, x = np.array(np.nonzero(snr[2:-2, 2:-2] > _PEAK_SIGMA)) + 2
    dy, dx = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)
    peaks = np.flatnonzero(snr[y, x] >= snr[y + dy, x + dx].max(axis=0))
    peaks = peaks[np.argsort(-snr[y[peaks], x[peaks]], kind="stable")]
    y = y[peaks]
    x = x[peaks]
    weights = np.maximum(snr[y + dy, x + dx], 0) ** 3
    positions = x + 1j * y + 1.3 * np.sum(weights * (dx + 1j * dy), axis=0) / weights.sum(axis=0)
    return positions + rng.normal(0, 0.25, (len(x), 2)) @ [1, 1j], y, x


def _pairs(rng: Generator, view: NetworkInput, owners: Ints) -> tuple[Floats, Array]:
    """Return close-ups of pairs of peaks, and whether each pair belongs to one source.

    Which pairs are shown depends on the image alone, and not on the truth, so the odds that the
    network learns stay those of the sky.
    """
    positions, y, x = _peaks(rng, view.snr)
    pairs = near_pairs(positions)
    owner = owners[y, x]
    shown = may_be_bridged(view, *positions[pairs.T]) | (rng.random(len(pairs)) < _UNBRIDGED_SHARE)
    islands, _ = ndimage.label(view.snr > EDGE_SIGMA, _NEIGHBOURS)
    island = islands[y, x]
    crowding = np.bincount(island)[island][pairs].prod(axis=1)  # knots of one island teach little
    shown &= rng.random(len(pairs)) * crowding < 3
    separation_px = np.abs(np.subtract(*positions[pairs.T]))
    shown &= rng.random(len(pairs)) * separation_px < _ALL_SHOWN_PX
    first, second = rng.permutation(pairs[shown])[:_MAX_PAIRS].T
    linked = (owner[first] == owner[second]) & (owner[first] >= 0)
    return pair_closeups(view, positions[first], positions[second]), linked


def _source_masks(rng: Generator, sky: Sky) -> Iterator[_Mask]:
    """Yield a mask, imperfect as a measured one is, for each galaxy and four compact sources."""
    compact_count = 0
    for source in sky.sources:
        if source.stamp.label == "cs":
            compact_count += 1
            if compact_count > 4:
                continue
        near = ndimage.binary_dilation(source.stamp.mask, _NEIGHBOURS, rng.integers(1, 4))
        snr = sky.snr[source.window]
        pieces, count = ndimage.label(
            near & (snr > EDGE_SIGMA * rng.uniform(0.9, 1.2)), _NEIGHBOURS
        )
        is_bright = np.bincount(pieces[snr > 5], minlength=count + 1) > 0
        kept = is_bright | (rng.random(count + 1) < rng.random())
        if is_bright[1:].any():
            y, x = np.nonzero(kept[pieces] & (pieces > 0))
            yield _Mask(y + source.y0, x + source.x0, CLASSES.index(source.stamp.label))


def _cloud_masks(rng: Generator, sky: Sky, owners: Ints) -> Iterator[_Mask]:
    """Yield the masks of the three largest regions of emission that is of no class."""
    unowned = (sky.snr > EDGE_SIGMA) & (owners < 0)
    islands, _ = ndimage.label(unowned, _NEIGHBOURS)
    unowned &= np.isin(islands, islands[sky.snr > _PEAK_SIGMA])
    clouds, _ = ndimage.label(ndimage.maximum_filter(unowned, rng.integers(2, 14)))
    y_all, x_all = np.nonzero(unowned)
    cloud_of_pixel = clouds[unowned]
    for cloud in np.argsort(-np.bincount(cloud_of_pixel), kind="stable")[:3]:
        y = y_all[cloud_of_pixel == cloud]
        x = x_all[cloud_of_pixel == cloud]
        if len(x) > _MIN_CLOUD_PX and sky.snr[y, x].max() > 5:
            yield _Mask(y, x, len(CLASSES))


def training_closeups(rng: Generator, cutouts: Sequence[Cutout] = ()) -> Closeups:
    """Return the close-ups of one new sky that has at least one pair and one source."""
    while True:
        sky = training_sky(rng, _SKY_SIZE_PX, cutouts, overlapping=True)
        view = NetworkInput.of_plane(sky.snr)
        owners = _owners(sky)
        pairs, linked = _pairs(rng, view, owners)
        masks = [*_source_masks(rng, sky), *_cloud_masks(rng, sky, owners)]
        if len(pairs) and masks:
            sources = np.stack([source_closeup(view, mask.x, mask.y) for mask in masks])
            classes = np.array([mask.class_index for mask in masks])
            return Closeups(pairs, linked, sources, classes)
