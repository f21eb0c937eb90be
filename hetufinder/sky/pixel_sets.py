"""Disjoint sets of pixels, such as islands or the masks of sources."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.planes import zeros_like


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
    """Segment ``n`` is the pixels ``index[starts[n]:starts[n + 1]]``. Reducing needs pixels."""

    size: tuple[int, int]
    index: Ints  # flat pixel indices, by segment and then in raster order
    starts: Ints

    @classmethod
    def from_labels(cls, size: tuple[int, int], index: Ints, ids: Ints) -> PixelSets:
        """From pixels and the segment of each, of which an unused id gives an empty one."""
        keys = np.sort(ids.astype(np.int64) << 32 | index)
        return cls(size, keys & (2**32 - 1), np.concatenate([[0], np.cumsum(np.bincount(ids))]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def areas(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def ids(self) -> Ints:
        """The segment of each pixel of ``index``."""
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
        low = [self.reduce(np.minimum, axis) for axis in (self.x, self.y)]
        return np.column_stack(
            low + [self.reduce(np.maximum, axis) + 1 for axis in (self.x, self.y)]
        )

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
        """An image of whether each pixel is in a segment, stored as ``like`` is."""
        image = zeros_like(like, bool, self.size)
        image.ravel()[self.index] = True
        return image

    def labels(self, like: Array | None = None, first: int = 0) -> Ints:
        """An image of each pixel's segment, counted from ``first``; one less outside."""
        image = zeros_like(like, np.int32, self.size)
        if first != 1:
            image.fill(first - 1)
        image.ravel()[self.index] = self.ids + first
        return image

    def id_at(self, x: Ints, y: Ints) -> Ints:
        """The segment at each of some pixels, -1 outside."""
        wanted = np.asarray(y * self.size[1] + x)
        if not len(self):
            return np.full(wanted.shape, -1)
        order = self._raster_order
        found = order[np.searchsorted(self.index[order], wanted).clip(max=len(order) - 1)]
        return np.where(
            (self.index[found] == wanted) & (x >= 0) & (x < self.size[1]), self.ids[found], -1
        )

    def nearest(self, x: Ints, y: Ints) -> tuple[Ints, Floats]:
        """The segment nearest to each of some pixels, and how far it is. There must be one."""
        order = self._raster_order
        starts = np.searchsorted(self.y[order], y)
        found = order[_nearest(self.x[order], self.y[order], x, y, starts)]
        return self.ids[found], np.hypot(self.x[found] - x, self.y[found] - y)

    @cached_property
    def _raster_order(self) -> Ints:
        return np.argsort(self.index, kind="stable")

    def span(self, n: int) -> slice:
        return slice(self.starts[n], self.starts[n + 1])

    def mask(self, n: int) -> Flags:
        """Segment ``n`` within its box."""
        x0, y0, x1, y1 = self.boxes[n]
        mask = np.zeros((y1 - y0, x1 - x0), bool)
        mask[self.y[self.span(n)] - y0, self.x[self.span(n)] - x0] = True
        return mask

    def values(self, plane: Array) -> Floats:
        return plane[self.y, self.x].astype(float)

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        return operation.reduceat(values, self.starts[:-1]) if len(self) else values[:0]

    def sums(self, values: Floats) -> Floats:
        return self.reduce(np.add, values)

    def means(self, values: Floats) -> Floats:
        return self.sums(values) / self.areas

    def peaks(self, values: Floats) -> Ints:
        """Where in ``index`` each segment's greatest value is."""
        tops = np.flatnonzero(values == self.reduce(np.maximum, values)[self.ids])
        return tops[np.searchsorted(tops, self.starts[:-1])]

    def select(self, wanted: Flags) -> PixelSets:
        starts = np.concatenate([[0], np.cumsum(self.areas[wanted])])
        return PixelSets(self.size, self.index[wanted[self.ids]], starts)

    def followed_by(self, more: PixelSets) -> PixelSets:
        starts = np.append(self.starts, self.starts[-1] + more.starts[1:])
        return PixelSets(self.size, np.append(self.index, more.index), starts)

    def dilate(self, plane: Floats, beam: Floats, fwhms: float) -> tuple[PixelSets, Flags]:
        """Each segment with a margin of ``fwhms`` beams, and which pixels it had before.

        A margin pixel goes to the nearest segment; to none in a tie, or if ``plane`` is blank.
        """
        dy, dx, closeness = _stencil(beam, fwhms)
        claims = np.sort(
            _claims(
                self.index, self.ids, plane, dx, dy, closeness, zeros_like(plane, np.uint8).ravel()
            )
        )
        claims = claims[np.diff(claims, prepend=-1) != 0]
        index, ids = claims >> 32, claims & (2**32 - 1)
        sole = (np.diff(index, prepend=-1) != 0) & (np.diff(index, append=-1) != 0)
        margin, old = ids[sole] << 33 | index[sole] << 1, self.ids << 33 | self.index << 1 | 1
        keys = np.sort(np.concatenate([margin, old]))
        starts = np.searchsorted(keys >> 33, np.arange(len(self) + 1))
        return PixelSets(self.size, keys >> 1 & (2**32 - 1), starts), (keys & 1).astype(bool)


def _stencil(beam: Floats, fwhms: float) -> tuple[Ints, Ints, Ints]:
    """Offsets within the margin, and how close each is, from 1 to 254."""
    xx, xy, yy = beam
    limit = max(fwhms**2 * math.log(256), max(xx, yy) / (xx * yy - xy**2))  # at least a pixel
    reach = math.ceil(math.sqrt(limit * max(beam[0], beam[2])))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    share = np.round((yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / (xx * yy - xy**2) / limit, 5)
    near = share <= 1
    return dy[near], dx[near], (254 - 253 * share[near]).astype(np.int64)


@kernel
def _claims(
    index: Ints, ids: Ints, plane: Floats, dx: Ints, dy: Ints, closeness: Ints, best: Ints
) -> Ints:
    """``pixel << 32 | segment`` for every segment that is nearest to a margin pixel."""
    rows, columns = plane.shape
    for pixel in index:
        best[pixel] = 255
    claims, count = np.empty(0, np.int64), 0
    for listing in (False, True):  # the first sweep finds how close the nearest segment is
        claims, count = np.empty(count, np.int64), 0
        for n in range(len(index)):
            at = index[n]
            y, x = divmod(at, columns)
            interior = 0 < x < columns - 1 and 0 < y < rows - 1
            if (
                interior
                and best[at - 1] & best[at + 1] & best[at - columns] & best[at + columns] == 255
            ):
                continue
            for k in range(len(dx)):
                u, v = x + dx[k], y + dy[k]
                near = 0 <= u < columns and 0 <= v < rows and closeness[k] >= best[v * columns + u]
                if near and plane[v, u] == plane[v, u]:
                    best[v * columns + u] = closeness[k]
                    if listing:
                        claims[count] = (v * columns + u) << 32 | ids[n]
                    count += 1
    return claims[:count]


@kernel
def _nearest(x: Ints, y: Ints, u: Ints, v: Ints, starts: Ints) -> Ints:
    """Of pixels in raster order, searched both ways from ``starts`` until none can be nearer."""
    found = np.empty(len(u), np.int64)
    for k in range(len(u)):
        best = 2**62
        for n, step in ((starts[k], 1), (starts[k] - 1, -1)):
            while 0 <= n < len(x) and (y[n] - v[k]) ** 2 < best:
                far = (x[n] - u[k]) ** 2 + (y[n] - v[k]) ** 2
                if far < best:
                    best, found[k] = far, n
                n += step
    return found
