"""Images to export. All are float32 with the axes longitude, latitude, Stokes and frequency."""

from __future__ import annotations

import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from astropy.wcs import WCS

from hetufinder.core.arrays import Array
from hetufinder.core.planes import Plane, zeros_like
from hetufinder.core.threads import one_ahead
from hetufinder.output.formats.fits import CREATOR, card_text, primary_layout, write_hdu
from hetufinder.output.settings import LayoutSettings
from hetufinder.pipeline.findings import PLANE_UNITS, Reading
from hetufinder.read.casa import as_casa
from hetufinder.read.header import header_text
from hetufinder.sky.image import RadioImage

_BAND_PIXELS = 2**19
_GAP_BEAMS = 1.5
# These cards take longer to make than a cutout takes to write, so an image's products share them.
_SKY_CARDS: WeakKeyDictionary[RadioImage, dict[bool, str]] = WeakKeyDictionary()


def _dilated(mask: Array, by_px: int, beam_px: float) -> Array:
    from scipy import ndimage

    side = 2 * math.floor(_GAP_BEAMS * beam_px / 2) + 1
    grown = np.pad(ndimage.binary_dilation(mask, iterations=by_px), side)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(grown, side), side)
    return closed[side:-side, side:-side]


def _sky_cards(image: RadioImage, wcs: WCS) -> str:
    """Return the header's text for the two axes on the sky, the telescope and the object."""
    header = wcs.to_header(relax=wcs.has_distortion)
    for key in ("WCSAXES", "MJDREF"):
        header.remove(key, ignore_missing=True)
    if "PC1_1" in header or "PC1_2" in header:  # imagers read the pixel size from CDELT alone
        matrix = wcs.pixel_scale_matrix
        steps = np.copysign(np.hypot(*matrix.T), matrix.diagonal())
        header.update(CDELT1=steps[0], CDELT2=steps[1])
        for (row, column), value in np.ndenumerate(matrix / steps[:, None]):
            header[f"PC{row + 1}_{column + 1}"] = value
    header["EQUINOX"] = image.geometry.equinox
    header["SPECSYS"] = header_text(image.origin.header, "SPECSYS") or "TOPOCENT"
    for key in ("TELESCOP", "OBJECT"):
        if key in image.origin.header:
            header[key] = image.origin.header[key]
    return header.tostring(endcard=False, padding=False)


def _plane_cards(image: RadioImage, kind: str) -> dict[str, Any]:
    """Return the cards of the Stokes and frequency axes, the unit and the beam."""
    cube = image.cube
    first_hz = image.frequency_hz
    width_hz = cube.channel_width_hz
    if cube.channels > 1 and cube.frequencies_hz is not None:
        width_hz = float(np.mean(np.diff(cube.frequencies_hz)))
        if kind == "island_mask":  # it has a plane for each channel of the input
            first_hz = float(cube.frequencies_hz[0])
        else:
            width_hz *= len(cube.weights)
    cards: dict[str, Any] = {}
    for axis, name, first, step, unit in (
        (3, "STOKES", 1.0, 1.0, ""),
        (4, "FREQ", first_hz or 0.0, width_hz or 1.0, "Hz"),
    ):
        values = {"CTYPE": name, "CRVAL": first, "CRPIX": 1.0, "CDELT": step, "CUNIT": unit}
        cards |= {f"{key}{axis}": value for key, value in values.items()}
    if image.frequency_hz:
        cards["RESTFRQ"] = image.frequency_hz
    cards["BUNIT"] = PLANE_UNITS.get(kind, "Jy/beam")
    if kind not in ("island_mask", "source_mask"):
        beam = image.geometry.beam
        cards |= {"BMAJ": beam.major_deg, "BMIN": beam.minor_deg, "BPA": beam.pa_deg}
    return cards | CREATOR


def _header_text(image: RadioImage, kind: str, padded: bool) -> str:
    wcs = image.origin.full_wcs if padded else image.geometry.wcs
    if wcs is None:
        return ""
    known = _SKY_CARDS.setdefault(image, {})
    if padded not in known:
        known[padded] = _sky_cards(image, wcs)
    return known[padded] + card_text(_plane_cards(image, kind))


def write_image(path: Path, results: Reading, kind: str, layout: LayoutSettings) -> None:
    image = results.image
    plane = results.plane_to_write(kind)
    if kind == "island_mask" and layout.mask_dilation:
        plane = _dilated(plane[:], layout.mask_dilation, image.geometry.beam_major_px)
    write_plane(path, image, plane, kind, layout, results.cores)


def write_plane(
    path: Path,
    image: RadioImage,
    plane: Plane,
    kind: str,
    layout: LayoutSettings,
    cores: int = 1,
) -> None:
    if layout.pad_image and plane.shape != image.origin.full_size:
        whole = zeros_like(image.pixels, shape=image.origin.full_size)
        whole[image.origin.window] = plane[:]
        plane = whole
    leading = (image.cube.channels, len(image.cube.stokes)) if kind == "island_mask" else (1, 1)
    header = _header_text(image, kind, layout.pad_image)
    with as_casa(path) if layout.img_format == "casa" else nullcontext(path) as target:
        _write_planes(target, header, leading, plane, cores)


def _write_planes(
    path: Path, cards: str, leading: tuple[int, int], plane: Plane, cores: int
) -> None:
    """Write ``plane`` once for each element of the ``leading`` axes, a few rows at a time."""
    layout = card_text(primary_layout((*leading, *plane.shape)))
    rows = max(_BAND_PIXELS // plane.shape[1], 1)
    starts = list(range(0, plane.shape[0], rows)) * math.prod(leading)

    def stored_band(first: int) -> memoryview:
        return plane[first : first + rows].astype(">f4", "C").data

    with path.open("wb") as file:
        write_hdu(file, layout + cards, one_ahead(stored_band, starts, cores))
