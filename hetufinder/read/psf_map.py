"""A PSF that the user supplies: one ellipse, or maps of its axes and angle."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import astropy.units as u
import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.read.axes import Axes, find_axes
from hetufinder.read.header import header_number, header_text
from hetufinder.read.raw import RawImage
from hetufinder.read.readers import read_raw
from hetufinder.sky.gaussians import area_of, shape_of
from hetufinder.sky.image import RadioImage
from hetufinder.sky.psf import PsfMap, bilinear_corners, filled_from_nearest, node_grid

_WIDTH_RANGE = (0.3, 10.0)  # of a believable PSF, in units of the restoring beam
_MOST_UNCOVERED = 0.05  # of the image, beyond which the run warns


def constant_psf(image: RadioImage, ellipse_deg: tuple[float, float, float]) -> PsfMap:
    """Return a PSF of one size and angle on the sky."""
    _require_sky(image, "psf_fwhm")
    x, _ = node_grid(image.geometry)
    on_sky = np.broadcast_to(shape_of(*ellipse_deg), (*x.shape, 3))
    return _from_sky(image, on_sky, "psf_fwhm", "It is (major, minor, angle) in degrees.")


def read_psf_map(paths: Sequence[Path], image: RadioImage) -> PsfMap:
    """Return the PSF in a cube of three planes, or in three images, on any grid of the sky.

    The planes are the major and minor FWHM, and the angle east of north in degrees. Unless BUNIT
    is an angle, a cube's FWHMs are in degrees, and those of separate images in arcsec.
    """
    _require_sky(image, "psf_map")
    raws = [read_raw(path) for path in paths]
    if len(raws) == 1:
        planes = [(raws[0], paths[0], number) for number in range(3)]
    else:
        planes = [(raw, path, 0) for raw, path in zip(raws, paths, strict=True)]
    (major, weights), (minor, _), (angle, _) = (_around_nodes(*one, image) for one in planes)
    unit = u.deg if len(raws) == 1 else u.arcsec
    major_deg = major * _degrees_per_unit(planes[0][0], unit)
    minor_deg = minor * _degrees_per_unit(planes[1][0], unit)

    is_known = (major > 0) & (minor > 0) & np.isfinite(major + minor + angle)
    weights = np.where(is_known, weights + 1e-9, 0)[..., None]
    with np.errstate(invalid="ignore"):
        shapes = np.where(is_known[..., None], shape_of(major_deg, minor_deg, angle), 0)
        on_sky = np.sum(weights * shapes, axis=0) / np.sum(weights, axis=0)
    return _from_sky(image, on_sky, "psf_map", f"Give it a BUNIT if it is not in {unit}.")


def _require_sky(image: RadioImage, option: str) -> None:
    if image.geometry.wcs is None:
        raise InputError(f"{option} is in angles on the sky, and the image has no sky coordinates.")


def _degrees_per_unit(raw: RawImage, default: u.Unit) -> float:
    name = header_text(raw.header, "BUNIT").lower().removesuffix("s")
    unit = u.Unit(name, parse_strict="silent")
    return (unit if unit.is_equivalent(u.deg) else default).to(u.deg)


def _around_nodes(
    raw: RawImage, path: Path, plane: int, image: RadioImage
) -> tuple[Floats, Floats]:
    """Return the four values of a stored plane around each node, and their weights.

    Both are (4, rows, columns). The values are NaN at a node that the plane does not cover.
    """
    has_sky = "CTYPE1" in raw.header
    axes = find_axes(raw.header, raw.data.ndim) if has_sky else Axes(1, 2, None, None, None)
    stack = np.moveaxis(raw.data, (-axes.y, -axes.x), (-2, -1))
    stack = stack.reshape(-1, *stack.shape[-2:])
    if plane >= len(stack):
        raise InputError(
            f"psf_map {path} has too few planes. Give a cube of major axis, minor axis and angle, "
            "or those three images."
        )
    x, y = node_grid(image.geometry)
    rows, columns = stack.shape[1:]
    if axes.wcs is not None and image.geometry.wcs is not None:
        x, y = axes.wcs.world_to_pixel(image.geometry.wcs.pixel_to_world(x, y))
    elif (rows, columns) == image.origin.full_size:
        y = y + image.origin.window[0].start
        x = x + image.origin.window[1].start
    elif (rows, columns) != image.geometry.size:
        raise InputError(f"psf_map {path} has neither sky coordinates nor the size of the image.")
    is_covered = (x >= -1) & (x <= columns) & (y >= -1) & (y <= rows)
    corners = bilinear_corners((rows, columns), np.nan_to_num(x), np.nan_to_num(y))
    stored = np.array([stack[plane, j, i] for j, i, _ in corners], float)
    scale = header_number(raw.header, "BSCALE") or 1.0
    values = stored * scale + (header_number(raw.header, "BZERO") or 0.0)
    if stack.dtype.kind in "iu":
        values[stored == header_number(raw.header, "BLANK")] = np.nan
    return np.where(is_covered, values, np.nan), np.array([weight for *_, weight in corners])


def _from_sky(image: RadioImage, on_sky: Floats, option: str, hint: str) -> PsfMap:
    """Return the PSF that has these shapes in square degrees at the nodes; NaN where unknown."""
    geometry = image.geometry
    x, y = node_grid(geometry)
    beams = geometry.beam_at(x.ravel(), y.ravel()).reshape(on_sky.shape)
    shapes = geometry.in_pixels(on_sky, x, y)
    is_known = np.isfinite(shapes).all(axis=-1)
    if not is_known.any():
        raise InputError(f"{option} has no values on this image. Check that it shows the same sky.")
    width = np.sqrt(np.median(area_of(shapes[is_known]) / area_of(beams[is_known])))
    if not _WIDTH_RANGE[0] < width < _WIDTH_RANGE[1]:
        raise InputError(f"{option} is {width:.3g} times as wide as the restoring beam. {hint}")
    is_measured = ~np.isnan(image.pixels[np.rint(y).astype(int), np.rint(x).astype(int)])
    uncovered = np.sum(is_measured & ~is_known) / max(is_measured.sum(), 1)
    warnings = []
    if uncovered > _MOST_UNCOVERED:
        warnings.append(f"{option} lacks {uncovered:.0%} of the image. Its nearest value is used.")
    return PsfMap(geometry, filled_from_nearest(shapes - beams), f"from {option}", tuple(warnings))
