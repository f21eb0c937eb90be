"""CASA image folders, converted to and from FITS by casacore."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError, check_size, require_extra
from hetufinder.read.fits_file import read_fits
from hetufinder.read.raw import RawImage


def casa_image_class() -> Any:
    with require_extra("CASA images need python-casacore", "casa"):
        from casacore.images import image
    return image


def is_casa_image(path: Path) -> bool:
    """Return whether a folder is a CASA image, and not a measurement set or another table."""
    info = path / "table.info"
    return info.is_file() and info.read_bytes().startswith(b"Type = Image")


def read_casa(path: Path) -> RawImage:
    """Return a CASA image. casacore locks what it opens, so it is given a mirror of links."""
    image_class = casa_image_class()
    with tempfile.TemporaryDirectory() as scratch:
        mirror = Path(scratch, "image")
        converted = Path(scratch, "image.fits")
        for source in path.resolve().rglob("*"):
            copy = mirror / source.relative_to(path.resolve())
            if source.is_file() and source.name != "table.lock":
                copy.parent.mkdir(parents=True, exist_ok=True)
                if "_TSM" in source.name:  # the pixels
                    copy.symlink_to(source)
                else:
                    shutil.copyfile(source, copy)
        try:
            image = image_class(str(mirror))
            check_size(image.shape()[::-1], str(path))
            image.tofits(str(converted), velocity=False)
            del image
        except InputError:
            raise
        except RuntimeError as error:
            cause = str(error).replace(str(mirror), str(path))
            raise InputError(f"{path} is not a readable CASA image ({cause}).") from None
        return read_fits(converted)


@contextmanager
def as_casa(path: Path) -> Iterator[Path]:
    """Yield a path to write a FITS image to, which then becomes the CASA image ``path``."""
    image_class = casa_image_class()
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        converted = Path(scratch, "image.fits")
        yield converted
        image_class(str(converted)).saveas(str(path))
