"""What every file format is read into: an array as stored, and a FITS header that describes it."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.io import fits

from hetufinder.arrays import Array
from hetufinder.errors import MAX_AXIS, MAX_PIXELS, InputError
from hetufinder.image.beam import Beam


@dataclass(frozen=True, slots=True)
class Stored:
    data: Array  # mapped from disk where possible; BSCALE, BZERO and BLANK are not yet applied
    header: fits.Header
    channel_beams: tuple[Beam | None, ...] = ()
    is_picture: bool = False
    is_unchanged: bool = False  # from its file, which a caller's own array need not be

    def drop_pages(self) -> None:
        """What has been copied out of a mapped file need not stay in this process's memory."""
        owner: object = self.data
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if self.is_unchanged and isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            owner.madvise(mmap.MADV_DONTNEED)


def check_size(lengths: Sequence[int], name: str) -> None:
    """Refuse an image by the lengths of its axes, before any of it is read."""
    shown = " x ".join(map(str, lengths))
    if len(lengths) < 2 or min(lengths) < 1:
        raise InputError(f"{name} is not an image: its axes are {shown or 'missing'}.")
    *others, rows, columns = sorted(lengths)
    if rows * columns > MAX_PIXELS or max(columns, math.prod(others) / 4) > MAX_AXIS:
        raise InputError(
            f"{name} is {shown}, past the limit of {MAX_PIXELS:,} pixels in a plane and "
            f"{MAX_AXIS:,} along any axis. Cut it into smaller images."
        )
