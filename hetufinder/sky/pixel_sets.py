"""Disjoint sets of pixels, such as islands or the masks of sources."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.planes import values_at, zeros_like

_LOW_32_BITS = 2**32 - 1  # two indices are packed into one integer, to sort by both at once
_BATCH_PIXELS = 2**19
_IN_A_SET = 255  # the closeness of a pixel to its own set; margins have 1 to 254


class PixelBox(NamedTuple):
    """A box of pixels, whose upper edges are excluded. Catalogues write it as x0-y0-x1-y1."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def parse(cls, text: str) -> PixelBox:
        return cls(*map(int, text.split("-")))

    def __str__(self) -> str:
        return "-".join(map(str, self))


@dataclass(frozen=True)
class PixelSets:
    """Disjoint sets of pixels, of which set ``n`` is ``index[starts[n]:starts[n + 1]]``.

    The methods that reduce, such as `sums` and `peaks`, take one value for each element of
    ``index``, and need every set to have a pixel.
    """

    size: tuple[int, int]
    index: Ints  # flat pixel indices, by set and then in raster order
    starts: Ints

    @classmethod
    def from_labels(cls, size: tuple[int, int], index: Ints, ids: Ints) -> PixelSets:
        """Return the sets, given flat pixel indices and their ``ids``. An unused id is empty."""
        keys = np.sort(ids.astype(np.int64) << 32 | index)
        return cls(size, keys & _LOW_32_BITS, np.concatenate([[0], np.cumsum(np.bincount(ids))]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def areas(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def ids(self) -> Ints:
        """The set of each pixel of ``index``."""
        return np.repeat(np.arange(len(self)), self.areas)

    @cached_property
    def x(self) -> Ints:
        return self.index % self.size[1]

    @cached_property
    def y(self) -> Ints:
        return self.index // self.size[1]

    @cached_property
    def boxes(self) -> Ints:
        """(n, 4) x0, y0, x1, y1; upper edges are exclusive."""
        x0, y0 = self.reduce(np.minimum, self.x), self.reduce(np.minimum, self.y)
        x1, y1 = self.reduce(np.maximum, self.x) + 1, self.reduce(np.maximum, self.y) + 1
        return np.column_stack([x0, y0, x1, y1])

    @property
    def sides(self) -> Ints:
        """(n, 2) the width and height of each box."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def centres(self) -> tuple[Floats, Floats]:
        """The middles of the boxes."""
        x, y = (self.boxes[:, :2] + self.boxes[:, 2:] - 1).T / 2
        return x, y

    def covered(self, like: Array | None = None) -> Flags:
        """Return an image of whether each pixel is in a set, stored as ``like`` is."""
        image = zeros_like(like, bool, self.size)
        image.ravel()[self.index] = True
        return image

    def labels(self, like: Array | None = None, first: int = 0) -> Ints:
        """Return an image of each pixel's set, counted from ``first``; ``first - 1`` outside."""
        image = zeros_like(like, np.int32, self.size)
        if first != 1:
            image.fill(first - 1)
        image.ravel()[self.index] = self.ids + first
        return image

    def id_at(self, x: Ints, y: Ints) -> Ints:
        """Return the set at each of some pixels, or -1 outside all sets."""
        wanted = np.asarray(y * self.size[1] + x)
        if not len(self):
            return np.full(wanted.shape, -1)
        order = self._raster_order
        found = order[np.searchsorted(self.index[order], wanted).clip(max=len(order) - 1)]
        return np.where(
            (self.index[found] == wanted) & (x >= 0) & (x < self.size[1]), self.ids[found], -1
        )

    def nearest(self, x: Ints, y: Ints) -> tuple[Ints, Floats]:
        """Return the set nearest to each ``(x, y)``, and its distance in pixels. One must exist."""
        order = self._raster_order
        starts = np.searchsorted(self.y[order], y)
        found = order[_nearest_pixels(self.x[order], self.y[order], x, y, starts)]
        return self.ids[found], np.hypot(self.x[found] - x, self.y[found] - y)

    @cached_property
    def _raster_order(self) -> Ints:
        return np.argsort(self.index, kind="stable")

    def span(self, n: int) -> slice:
        """Return the part of ``index`` that is set ``n``."""
        return slice(self.starts[n], self.starts[n + 1])

    def mask(self, n: int) -> Flags:
        """Return an image of set ``n`` within its box."""
        x0, y0, x1, y1 = self.boxes[n]
        mask = np.zeros((y1 - y0, x1 - x0), bool)
        mask[self.y[self.span(n)] - y0, self.x[self.span(n)] - x0] = True
        return mask

    def values(self, plane: Array) -> Floats:
        """Return the value of ``plane`` at each pixel of ``index``."""
        return values_at(plane, self.index).astype(float)

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        """Return ``operation`` applied over each set's ``values``."""
        return operation.reduceat(values, self.starts[:-1]) if len(self) else values[:0]

    def sums(self, values: Floats) -> Floats:
        return self.reduce(np.add, values)

    def means(self, values: Floats) -> Floats:
        return self.sums(values) / self.areas

    def peaks(self, values: Floats) -> Ints:
        """Return the position in ``index`` of each set's greatest value."""
        tops = np.flatnonzero(values == self.reduce(np.maximum, values)[self.ids])
        return tops[np.searchsorted(tops, self.starts[:-1])]

    def select(self, wanted: Flags) -> PixelSets:
        """Return the ``wanted`` sets, numbered afresh."""
        starts = np.concatenate([[0], np.cumsum(self.areas[wanted])])
        return PixelSets(self.size, self.index[wanted[self.ids]], starts)

    def batches(self) -> Iterator[tuple[slice, PixelSets]]:
        """Yield runs of sets of half a million pixels, to bound the memory of work on each pixel.

        Each run comes with its slice of all the sets. There is always at least one run.
        """
        cuts = np.flatnonzero(np.diff(self.starts[:-1] // _BATCH_PIXELS)) + 1
        for first, stop in pairwise([0, *cuts.tolist(), len(self)]):
            starts = self.starts[first : stop + 1]
            index = self.index[starts[0] : starts[-1]]
            yield slice(first, stop), PixelSets(self.size, index, starts - starts[0])

    def followed_by(self, more: PixelSets) -> PixelSets:
        """Return these sets and then those of ``more``."""
        starts = np.append(self.starts, self.starts[-1] + more.starts[1:])
        return PixelSets(self.size, np.append(self.index, more.index), starts)

    def dilate(self, plane: Floats, beam: Floats, fwhms: float) -> tuple[PixelSets, Flags]:
        """Return the sets with a margin of ``fwhms`` beams, and which of their pixels are original.

        A margin pixel goes to the nearest set. In a tie, or where ``plane`` is blank, none gets it.
        """
        # A key holds the set, then the pixel, and in its last bit whether the pixel is original.
        original_keys = (self.ids << 33) | (self.index << 1) | 1
        keys = np.concatenate([self._margin_keys(plane, beam, fwhms), original_keys])
        keys.sort()
        starts = np.searchsorted(keys, np.arange(len(self) + 1) << 33)
        is_original = keys.astype(np.uint8) % 2 == 1
        keys >>= 1
        keys &= _LOW_32_BITS
        return PixelSets(self.size, keys, starts), is_original

    def _margin_keys(self, plane: Floats, beam: Floats, fwhms: float) -> Ints:
        """Return the keys of `dilate` for the margin pixels that only one set is nearest to."""
        dy, dx, closeness = _margin_offsets(beam, fwhms)
        best = zeros_like(plane, np.uint8).ravel()
        claims = _claim_margins(self.index, self.ids, plane, dx, dy, closeness, best)
        claims.sort()
        return claims[: _keep_sole_claims(claims)]


def _margin_offsets(beam: Floats, fwhms: float) -> tuple[Ints, Ints, Ints]:
    """Return the offsets dy and dx within a margin, and the closeness of each, from 1 to 254."""
    xx, xy, yy = beam
    limit = max(fwhms**2 * math.log(256), max(xx, yy) / (xx * yy - xy**2))  # at least a pixel
    reach = math.ceil(math.sqrt(limit * max(xx, yy)))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    fraction = np.round((yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / (xx * yy - xy**2) / limit, 5)
    near = fraction <= 1
    return dy[near], dx[near], (254 - 253 * fraction[near]).astype(np.int64)


@kernel
def _claim_margins(
    index: Ints, ids: Ints, plane: Floats, dx: Ints, dy: Ints, closeness: Ints, best: Ints
) -> Ints:
    """Return ``pixel << 32 | set`` for every set that is nearest to a margin pixel.

    ``best`` is a flat image of zeros, in which the closeness of the nearest set is kept.
    """
    rows, columns = plane.shape
    for pixel in index:
        best[pixel] = _IN_A_SET
    claims = np.empty(0, np.int64)
    count = 0
    for is_listing in (False, True):  # the first sweep finds how close the nearest set is
        claims = np.empty(count, np.int64)
        count = 0
        for n in range(len(index)):
            at = index[n]
            y, x = divmod(at, columns)
            if 0 < x < columns - 1 and 0 < y < rows - 1:
                all_sides = best[at - 1] & best[at + 1] & best[at - columns] & best[at + columns]
                if all_sides == _IN_A_SET:  # only a set's outline can be nearest to the margin
                    continue
            for k in range(len(dx)):
                u, v = x + dx[k], y + dy[k]
                near = 0 <= u < columns and 0 <= v < rows and closeness[k] >= best[v * columns + u]
                if near and not math.isnan(plane[v, u]):
                    best[v * columns + u] = closeness[k]
                    if is_listing:
                        claims[count] = (v * columns + u) << 32 | ids[n]
                    count += 1
    return claims[:count]


@kernel
def _keep_sole_claims(claims: Ints) -> int:
    """Move to the front a key for each pixel that one set alone claims, and return their number.

    ``claims`` are sorted, and a set may claim a pixel several times.
    """
    count = 0
    first = 0
    while first < len(claims):
        pixel = claims[first] >> 32
        stop = first + 1
        while stop < len(claims) and claims[stop] >> 32 == pixel:
            stop += 1
        if claims[stop - 1] == claims[first]:
            claims[count] = (claims[first] & _LOW_32_BITS) << 33 | pixel << 1
            count += 1
        first = stop
    return count


@kernel
def _nearest_pixels(x: Ints, y: Ints, u: Ints, v: Ints, starts: Ints) -> Ints:
    """Return the index of the pixel ``(x, y)`` that is nearest to each point ``(u, v)``.

    The pixels are in raster order. They are searched both ways from ``starts``, until the rows are
    too far away to hold a nearer one.
    """
    found = np.empty(len(u), np.int64)
    for k in range(len(u)):
        best = 2**62
        for n, step in ((starts[k], 1), (starts[k] - 1, -1)):
            while 0 <= n < len(x) and (y[n] - v[k]) ** 2 < best:
                distance2 = (x[n] - u[k]) ** 2 + (y[n] - v[k]) ** 2
                if distance2 < best:
                    best = distance2
                    found[k] = n
                n += step
    return found
