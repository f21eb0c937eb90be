"""Images to export. All are float32 with the axes longitude, latitude, Stokes and frequency."""

from __future__ import annotations

import math
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from astropy.io import fits

from hetufinder.core.arrays import Array
from hetufinder.core.planes import zeros_like
from hetufinder.core.version import __version__
from hetufinder.output.formats.fits import write_hdu
from hetufinder.output.settings import LayoutSettings
from hetufinder.pipeline.findings import PLANE_UNITS, Reading
from hetufinder.read.casa import as_casa
from hetufinder.read.header import header_text
from hetufinder.sky.image import RadioImage

_BAND_PIXELS = 2**18
_GAP_BEAMS = 1.5


def _dilated(mask: Array, by_px: int, beam_px: float) -> Array:
    from scipy import ndimage

    side = 2 * math.floor(_GAP_BEAMS * beam_px / 2) + 1
    grown = np.pad(ndimage.binary_dilation(mask, iterations=by_px), side)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(grown, side), side)
    return closed[side:-side, side:-side]


def image_header(image: RadioImage, kind: str, *, padded: bool = False) -> fits.Header:
    cube, geometry = image.cube, image.geometry
    wcs = image.origin.full_wcs if padded else geometry.wcs
    if wcs is None:
        return fits.Header()
    header = wcs.to_header(relax=wcs.has_distortion)
    for key in ("WCSAXES", "MJDREF"):
        header.remove(key, ignore_missing=True)
    if "PC1_1" in header or "PC1_2" in header:  # imagers read the pixel size from CDELT alone
        matrix = wcs.pixel_scale_matrix
        steps = np.copysign(np.hypot(*matrix.T), matrix.diagonal())
        header.update(CDELT1=steps[0], CDELT2=steps[1])
        header.update(
            {
                f"PC{i + 1}_{j + 1}": value
                for (i, j), value in np.ndenumerate(matrix / steps[:, None])
            }
        )
    frequencies, spans_input = cube.frequencies_hz, kind == "island_mask" and cube.channels > 1
    first_hz = (
        float(frequencies[0]) if spans_input and frequencies is not None else image.frequency_hz
    )
    width_hz = cube.channel_width_hz
    if cube.channels > 1 and frequencies is not None:
        width_hz = float(np.mean(np.diff(frequencies))) * (1 if spans_input else len(cube.weights))
    header.update(CTYPE3="STOKES", CRVAL3=1.0, CRPIX3=1.0, CDELT3=1.0, CUNIT3="")
    header.update(
        CTYPE4="FREQ", CRVAL4=first_hz or 0.0, CRPIX4=1.0, CDELT4=width_hz or 1.0, CUNIT4="Hz"
    )
    if image.frequency_hz:
        header["RESTFRQ"] = image.frequency_hz
    header["EQUINOX"] = geometry.equinox
    header["SPECSYS"] = header_text(image.origin.header, "SPECSYS") or "TOPOCENT"
    header.update(
        {
            key: image.origin.header[key]
            for key in ("TELESCOP", "OBJECT")
            if key in image.origin.header
        }
    )
    header["BUNIT"] = PLANE_UNITS.get(kind, "Jy/beam")
    if kind not in ("island_mask", "source_mask"):
        beam = geometry.beam
        header.update(BMAJ=beam.major_deg, BMIN=beam.minor_deg, BPA=beam.pa_deg)
    header["CREATOR"] = f"hetufinder {__version__}"
    return header


def write_image(path: Path, results: Reading, kind: str, layout: LayoutSettings) -> None:
    image = results.image
    plane = results.plane_values(kind)
    if kind == "island_mask" and layout.mask_dilation:
        plane = _dilated(plane, layout.mask_dilation, image.geometry.beam_major_px)
    write_plane(path, image, plane, kind, layout)


def write_plane(
    path: Path, image: RadioImage, plane: Array, kind: str, layout: LayoutSettings
) -> None:
    if layout.pad_image and plane.shape != image.origin.full_size:
        whole = zeros_like(image.pixels, shape=image.origin.full_size)
        whole[image.origin.window] = plane
        plane = whole
    leading = (image.cube.channels, len(image.cube.stokes)) if kind == "island_mask" else (1, 1)
    header = image_header(image, kind, padded=layout.pad_image)
    with as_casa(path) if layout.img_format == "casa" else nullcontext(path) as target:
        _write_planes(target, header, leading, plane)


def _write_planes(path: Path, cards: fits.Header, leading: tuple[int, int], plane: Array) -> None:
    """Write ``plane`` once for each element of the ``leading`` axes, a few rows at a time."""
    header = fits.PrimaryHDU(np.broadcast_to(np.float32(0), (*leading, *plane.shape))).header
    header.extend(cards)
    rows = max(_BAND_PIXELS // plane.shape[1], 1)
    starts = list(range(0, len(plane), rows)) * math.prod(leading)
    with path.open("wb") as file:
        bands = (plane[first : first + rows].astype(">f4", "C").data for first in starts)
        write_hdu(file, header.tostring(), bands)
