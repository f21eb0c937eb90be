"""The formats of catalogues by name, and the endings of their files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hetufinder.core.errors import Unavailable
from hetufinder.core.plugins import load_plugin
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.formats.fits import write_fits
from hetufinder.output.formats.makesourcedb import bbs_lines
from hetufinder.output.formats.model_rows import reference_frequency_hz
from hetufinder.output.formats.overlays import casabox_lines, ds9_lines, kvis_lines, star_lines
from hetufinder.output.formats.sagecal import sagecal_lines
from hetufinder.output.formats.text import write_ascii, write_csv
from hetufinder.output.formats.votable import write_votable
from hetufinder.output.settings import ALL_CATALOG_TYPES
from hetufinder.output.writing import Format, write_lines
from hetufinder.sky.image import RadioImage


def _by_line(lines: Callable[[Catalogue], Iterator[str]]) -> Callable[[Path, Catalogue], None]:
    return lambda path, catalogue: write_lines(path, lines(catalogue))


_OF_GAUSSIANS: dict[str, Any] = {"kinds": ("gaul",), "needs_sky": True}
_SKY_MODEL: dict[str, Any] = _OF_GAUSSIANS | {"needs_frequency": True}

_FORMATS = {
    "fits": Format(write_fits, ".{}.fits", ALL_CATALOG_TYPES),
    "votable": Format(write_votable, ".{}.vot", ALL_CATALOG_TYPES, extension="vot"),
    "ascii": Format(write_ascii, ".{}", ALL_CATALOG_TYPES, extension="txt"),
    "csv": Format(write_csv, ".{}", ALL_CATALOG_TYPES),
    "ds9": Format(_by_line(ds9_lines), ".{}.reg", ALL_CATALOG_TYPES, extension="reg"),
    "bbs": Format(_by_line(bbs_lines), ".sky_in", extension="skymodel", **_SKY_MODEL),
    "sagecal": Format(_by_line(sagecal_lines), ".lsm", extension="lsm", **_SKY_MODEL),
    "kvis": Format(_by_line(kvis_lines), ".kvis.ann", extension="ann", **_OF_GAUSSIANS),
    "star": Format(_by_line(star_lines), ".star", **_OF_GAUSSIANS),
    "casabox": Format(_by_line(casabox_lines), ".box", ("gaul", "srl"), True, extension="crtf"),
}


def format_of(name: str) -> Format:
    return _FORMATS.get(name) or load_plugin("formats", name, Format)


def check_format(name: str, kind: str, image: RadioImage) -> Format:
    """Return a format, or refuse it if it cannot hold this catalogue of this image."""
    chosen = format_of(name)
    if kind not in chosen.kinds:
        raise Unavailable(f"The format {name} cannot hold {kind}. Use {' or '.join(chosen.kinds)}.")
    if chosen.needs_sky and image.geometry.wcs is None:
        raise Unavailable(
            f"The format {name} needs sky coordinates, which a picture lacks. Use fits, csv or ds9."
        )
    if chosen.needs_frequency:
        reference_frequency_hz(image)
    return chosen
