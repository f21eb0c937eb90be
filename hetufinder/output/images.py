"""Images to export. All are float32 with the axes longitude, latitude, Stokes and frequency."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from astropy.io import fits

from hetufinder import __version__
from hetufinder.arrays import Array, Floats
from hetufinder.errors import Unavailable
from hetufinder.findings import Findings
from hetufinder.image.casa import as_casa
from hetufinder.image.header import header_text
from hetufinder.image.radio_image import RadioImage
from hetufinder.output.options import LayoutOptions

_BAND_PIXELS = 2**18
_GAP_BEAMS = 1.5
_UNITS = {
    "island_mask": "",
    "source_mask": "",
    "snr": "",
    "island_number": "",
    "sky_model": "Jy/pixel",
}


def _polarised_intensity(findings: Findings) -> Floats:
    if (plane := findings.measurement.polarised_intensity) is None:
        raise Unavailable("There is no image of polarised intensity without polarisation_do=True.")
    return plane


PLANES: dict[str, Callable[[Findings], Array]] = {
    "ch0": lambda f: f.image.pixels,
    "rms": lambda f: f.blanked(f.detection.background.rms),
    "mean": lambda f: f.blanked(f.detection.background.mean),
    "island_mask": lambda f: f.detection.islands.covered(),
    "gaus_model": Findings.gaussian_model,
    "gaus_resid": Findings.gaussian_residual,
    "pi": _polarised_intensity,
    "source_mask": lambda f: f.measurement.physical.masks.labels() + 1,
    "sky_model": lambda f: f.sky_model.plane(),
    "sky_resid": Findings.sky_residual,
    # Only output_all writes the rest.
    "snr": lambda f: f.detection.background.snr(f.image.pixels),
    "island_number": lambda f: f.detection.islands.labels(),
    "detection_rms": lambda f: f.blanked(f.detection.detection_background.rms),
    "detection_mean": lambda f: f.blanked(f.detection.detection_background.mean),
}


def _dilated(mask: Array, by_px: int, beam_px: float) -> Array:
    from scipy import ndimage

    side = 2 * math.floor(_GAP_BEAMS * beam_px / 2) + 1
    grown = np.pad(ndimage.binary_dilation(mask, iterations=by_px), side)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(grown, side), side)
    return closed[side:-side, side:-side]


def image_header(image: RadioImage, kind: str, *, padded: bool = False) -> fits.Header:
    cube, geometry = image.cube, image.geometry
    wcs = cube.axes.wcs if padded else geometry.wcs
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
        width_hz = float(np.mean(np.diff(frequencies))) * (1 if spans_input else len(image.weights))
    header.update(CTYPE3="STOKES", CRVAL3=1.0, CRPIX3=1.0, CDELT3=1.0, CUNIT3="")
    header.update(
        CTYPE4="FREQ", CRVAL4=first_hz or 0.0, CRPIX4=1.0, CDELT4=width_hz or 1.0, CUNIT4="Hz"
    )
    if image.frequency_hz:
        header["RESTFRQ"] = image.frequency_hz
    header["EQUINOX"] = geometry.equinox
    header["SPECSYS"] = header_text(cube.stored.header, "SPECSYS") or "TOPOCENT"
    header.update(
        {
            key: cube.stored.header[key]
            for key in ("TELESCOP", "OBJECT")
            if key in cube.stored.header
        }
    )
    header["BUNIT"] = _UNITS.get(kind, "Jy/beam")
    if kind not in ("island_mask", "source_mask"):
        beam = geometry.beam
        header.update(BMAJ=beam.major_deg, BMIN=beam.minor_deg, BPA=beam.pa_deg)
    header["CREATOR"] = f"hetufinder {__version__}"
    return header


def write_image(path: Path, findings: Findings, kind: str, options: LayoutOptions) -> None:
    image, plane = findings.image, PLANES[kind](findings)
    if kind == "island_mask" and options.mask_dilation:
        plane = _dilated(plane, options.mask_dilation, image.geometry.beam_major_px)
    write_plane(path, image, plane, kind, options)


def write_plane(
    path: Path, image: RadioImage, plane: Array, kind: str, options: LayoutOptions
) -> None:
    if options.pad_image and plane.shape != image.cube.full_size:
        whole = np.zeros(image.cube.full_size, np.float32)
        whole[image.cube.window] = plane
        plane = whole
    leading = (image.cube.channels, len(image.cube.stokes)) if kind == "island_mask" else (1, 1)
    header = image_header(image, kind, padded=options.pad_image)
    with as_casa(path) if options.img_format == "casa" else nullcontext(path) as target:
        stream_bands(target, header, (*leading, *plane.shape), [plane] * math.prod(leading))


def stream_bands(
    path: Path, cards: fits.Header, shape: tuple[int, ...], bands: Iterable[Array]
) -> None:
    """A few rows at a time, since a converted copy of a whole mosaic would not fit beside it."""
    header = fits.PrimaryHDU(np.broadcast_to(np.float32(0), shape)).header
    header.extend(cards)
    rows = max(_BAND_PIXELS // shape[-1], 1)
    with fits.StreamingHDU(str(path), header) as stream:
        for band in bands:
            for first in range(0, len(band), rows):
                stream.write(band[first : first + rows].astype(">f4"))
