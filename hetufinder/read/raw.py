"""What every file format is read into: an array as stored, and a FITS header that describes it."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from astropy.io import fits

from hetufinder.core.arrays import Array
from hetufinder.core.planes import mapping_of
from hetufinder.sky.beam import Beam


class ChannelFile(NamedTuple):
    """One file of a cube that is stored a channel to a file."""

    path: Path
    read: Callable[[], RawImage]
    beam: Beam | None
    frequency_hz: float | None
    width_hz: float | None


@dataclass(frozen=True, slots=True)
class RawImage:
    data: Array  # mapped from disk where possible; BSCALE, BZERO and BLANK are not yet applied
    header: fits.Header
    channel_beams: tuple[Beam | None, ...] = ()
    is_picture: bool = False
    is_unchanged: bool = False  # from its file, which a caller's own array need not be
    channel_files: tuple[ChannelFile, ...] = ()  # of a series; data and header are then one file's

    def drop_pages(self) -> None:
        """What has been copied out of a mapped file need not stay in this process's memory."""
        mapping = mapping_of(self.data)
        if self.is_unchanged and mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)
