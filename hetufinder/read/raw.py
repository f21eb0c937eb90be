"""What every file format is read into: an array as stored, and a FITS header that describes it."""

from __future__ import annotations

import mmap
from dataclasses import dataclass

from astropy.io import fits

from hetufinder.core.arrays import Array
from hetufinder.core.planes import mapping_of
from hetufinder.sky.beam import Beam


@dataclass(frozen=True, slots=True)
class RawImage:
    data: Array  # mapped from disk where possible; BSCALE, BZERO and BLANK are not yet applied
    header: fits.Header
    channel_beams: tuple[Beam | None, ...] = ()
    is_picture: bool = False
    is_unchanged: bool = False  # from its file, which a caller's own array need not be

    def drop_pages(self) -> None:
        """What has been copied out of a mapped file need not stay in this process's memory."""
        mapping = mapping_of(self.data)
        if self.is_unchanged and mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)
