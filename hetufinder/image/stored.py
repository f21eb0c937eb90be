"""What every file format is read into: an array as stored, and a FITS header that describes it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
