"""Unpacking a gzipped FITS file no further than its headers promise.

A few megabytes can unpack to gigabytes, so each header is checked before its data are read.
"""

from __future__ import annotations

import gzip
import io
import math
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hetufinder.core.errors import check_size

_GZIP_START = b"\x1f\x8b"
_BLOCK_BYTES = 2880
_CARD_BYTES = 80
_CHUNK_BYTES = 1 << 20
_MOST_HEADER_BYTES = 64 << 20
_MOST_DEFLATE_RATIO = 1032
_TRUSTED_BYTES = 128 << 20  # a file that falls short of a smaller promise wastes little memory
_SIZE_CARD = re.compile(rb"(BITPIX|NAXIS\d*|PCOUNT|GCOUNT) *= *([-+]?\d+)")


@dataclass(frozen=True, slots=True)
class _Header:
    """The text of one header, and the cards that give the size of its data."""

    text: bytes
    sizes: dict[str, int]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(self.sizes[f"NAXIS{n + 1}"] for n in range(self.sizes["NAXIS"]))

    @property
    def data_bytes(self) -> int:
        if not self.axes:
            return 0
        values = math.prod(self.axes) + self.sizes.get("PCOUNT", 0)
        return max(values * self.sizes.get("GCOUNT", 1) * abs(self.sizes["BITPIX"]) // 8, 0)

    @property
    def is_image(self) -> bool:
        return self.text.startswith((b"SIMPLE", b"XTENSION= 'IMAGE")) and len(self.axes) >= 2


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_START)) == _GZIP_START


def _read_header(stream: io.BufferedIOBase) -> _Header | None:
    """Return the next header, or None if what follows does not begin like one."""
    block = stream.read(_BLOCK_BYTES)
    if not block.startswith((b"SIMPLE", b"XTENSION")):
        return None
    blocks: list[bytes] = []
    sizes: dict[str, int] = {}
    while block.strip(b"\0") and len(blocks) * _BLOCK_BYTES < _MOST_HEADER_BYTES:
        blocks.append(block)
        for start in range(0, len(block), _CARD_BYTES):
            if block[start : start + 8].rstrip(b" \0") == b"END":
                return _Header(b"".join(blocks), sizes)
            card = _SIZE_CARD.match(block, start, start + _CARD_BYTES)
            if card:
                sizes.setdefault(card[1].decode(), int(card[2]))
        block = stream.read(_BLOCK_BYTES)
    raise EOFError("a header has no END card")


def image_bytes(path: Path) -> float:
    """Return the size of a FITS file's primary image, gzipped or not. It is infinite if unknown."""
    with suppress(OSError, EOFError, KeyError, zlib.error):
        with gzip.GzipFile(path) if is_gzipped(path) else path.open("rb") as stream:
            header = _read_header(stream)
        if header and header.is_image:
            return header.data_bytes
    return math.inf


def _copy(stream: gzip.GzipFile, count: int, target: io.BytesIO | None) -> None:
    """Read ``count`` bytes into ``target``, or pass over them if there is none."""
    while count > 0:
        chunk = stream.read(min(count, _CHUNK_BYTES))
        if not chunk:
            raise EOFError("it holds fewer values than its header promises")
        if target is not None:
            target.write(chunk)
        count -= len(chunk)


def _check_promise(path: Path, stream: gzip.GzipFile, data_bytes: int) -> None:
    """Refuse a file that lacks ``data_bytes`` more bytes, without holding those that it has."""
    start = stream.tell()
    if start + data_bytes > _MOST_DEFLATE_RATIO * path.stat().st_size:
        raise EOFError("it is too small to hold the values that its header promises")
    if start + data_bytes < _TRUSTED_BYTES:
        return
    with path.open("rb") as packed:
        packed.seek(-4, io.SEEK_END)
        stated_bytes = int.from_bytes(packed.read(), "little")  # gzip keeps it modulo 2**32
    spare_bytes = (stated_bytes - start - data_bytes) % 2**32
    if spare_bytes > _CHUNK_BYTES:  # not what a whole file of one image states, so count them
        _copy(stream, data_bytes, None)
        stream.seek(start)


def unpack_fits(path: Path) -> io.BytesIO:
    """Return the HDUs up to the first image, and the tables after it, as a FITS file in memory."""
    unpacked = io.BytesIO()
    has_image = False
    with gzip.GzipFile(path) as stream:
        for header in iter(lambda: _read_header(stream), None):
            is_wanted = not (has_image and header.is_image)
            if header.is_image and is_wanted:
                check_size(header.axes, str(path))
                has_image = True
            _check_promise(path, stream, header.data_bytes)
            padding = -header.data_bytes % _BLOCK_BYTES
            if is_wanted:
                unpacked.write(header.text)
                _copy(stream, header.data_bytes, unpacked)
                unpacked.write(bytes(padding))
            else:
                _copy(stream, header.data_bytes, None)
            stream.read(padding)
    unpacked.seek(0)
    return unpacked
