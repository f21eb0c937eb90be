"""Arrays as large as the image, in memory or, for a mosaic, in scratch files.

A plane that is made ``like`` one on disk is on disk too. So the stages run the same code on an
image of any size, and only the pixels that they are working on take up memory.
"""

from __future__ import annotations

import math
import mmap
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from hetufinder.core.arrays import Array, Ints
from hetufinder.core.errors import InputError
from hetufinder.core.threads import in_slices

_BAND_PIXELS = 2**19  # that are worked on at a time, which fits a processor's cache
_GATHERED_PIXELS = 2**17
_RELEASE_SECONDS = 0.003  # the system can map a gigabyte of cached pages in ten times as long


class _Mapping(mmap.mmap):
    """The memory of one plane on disk."""

    scratch: Scratch


class Scratch:
    """A folder that holds planes, in files without names which vanish with their arrays."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._mappings: list[weakref.ref[_Mapping]] = []
        threading.Thread(target=_release_pages, args=[weakref.ref(self)], daemon=True).start()

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        size = max(math.prod(shape) * np.dtype(dtype).itemsize, 1)
        try:
            with tempfile.TemporaryFile(prefix=".hetufinder-", dir=self.folder) as file:
                file.truncate(size)
                if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process later
                    os.posix_fallocate(file.fileno(), 0, size)
                mapping = _Mapping(file.fileno(), size)
        except OSError as error:
            raise InputError(
                f"Cannot keep {size / 1e9:.1f} GB of the image's planes in {self.folder}: "
                f"{error.strerror}. Give an outdir with more space, or tile_size=0."
            ) from None
        mapping.scratch = self
        self._mappings.append(weakref.ref(mapping))
        return np.ndarray(shape, dtype, mapping)

    def release_pages(self) -> None:
        """Hand the pages in use back to the system, which keeps their contents."""
        for reference in list(self._mappings):
            mapping = reference()
            if mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
                mapping.madvise(mmap.MADV_DONTNEED)


def _release_pages(reference: weakref.ref[Scratch]) -> None:
    """Keep the process small for as long as the scratch folder is in use."""
    for scratch in iter(reference, None):
        scratch.release_pages()
        del scratch
        time.sleep(_RELEASE_SECONDS)


def mapping_of(array: Array) -> mmap.mmap | None:
    """Return the mapped file that holds an array, if one does."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def scratch_of(plane: Array) -> Scratch | None:
    """Return the scratch folder that holds a plane, or None if the plane is in memory."""
    mapping = mapping_of(plane)
    return mapping.scratch if isinstance(mapping, _Mapping) else None


def zeros_like(
    like: Array | None, dtype: DTypeLike = np.float32, shape: tuple[int, ...] | None = None
) -> Array:
    """Return a new array of zeros, which is on disk if the plane ``like`` is."""
    if like is None:
        return np.zeros(shape or (), dtype)
    return (scratch_of(like) or np).zeros(shape or like.shape, dtype)


def for_bands(work: Callable[[slice], object], shape: tuple[int, ...], cores: int = 1) -> list:
    """Return what ``work`` gives for each slice of a few rows of a plane of this shape."""
    rows = max(_BAND_PIXELS // shape[-1], 1)
    return in_slices(lambda first, last: work(slice(first, last)), shape[0], cores, step=rows)


def map_planes(
    function: Callable[..., Array],
    like: Array,
    *others: Plane,
    out: Array | None = None,
    cores: int = 1,
) -> Array:
    """Return ``function`` of the planes, pixel by pixel, as a float32 plane like the first."""
    result = zeros_like(like) if out is None else out

    def fill(rows: slice) -> None:
        result[rows] = function(*(plane[rows] for plane in (like, *others)))

    for_bands(fill, result.shape, cores)
    return result


def copy_plane(plane: Array, cores: int = 1) -> Array:
    return map_planes(lambda band: band, plane, cores=cores)


def values_at(plane: Array, index: Ints) -> Array:
    """Return a plane's values at flat indices. A plane on disk is visited a part at a time."""
    if not any(plane.strides):  # a constant, such as a mean map of zero
        return np.full(len(index), plane.flat[0])
    if not plane.flags.c_contiguous:
        return plane[np.divmod(index, plane.shape[1])]
    flat = plane.ravel()
    scratch = scratch_of(plane)
    if scratch is None:
        return flat[index]
    values = np.empty(len(index), plane.dtype)
    for first in range(0, len(index), _GATHERED_PIXELS):
        part = slice(first, first + _GATHERED_PIXELS)
        values[part] = flat[index[part]]
        scratch.release_pages()
    return values


@dataclass(frozen=True)
class LazyPlane:
    """A plane that is never held whole. A slice of its rows is worked out when it is asked for."""

    shape: tuple[int, ...]
    make_rows: Callable[[slice], Array]

    def __getitem__(self, rows: slice) -> Array:
        return self.make_rows(slice(*rows.indices(self.shape[0])))


Plane = Array | LazyPlane


def count_pixels(test: Callable[[Array], Array], plane: Array) -> int:
    """Return the number of pixels for which ``test`` is true."""
    return int(sum(for_bands(lambda rows: np.count_nonzero(test(plane[rows])), plane.shape)))
