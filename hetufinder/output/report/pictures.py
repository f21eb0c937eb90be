"""Pixels for the page: maps of the whole image, and a cutout of every row of the table.

A pixel is one byte, which is its level on a known scale, or 0 for a blank. The page colours it.
"""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.detect.background import Noise
from hetufinder.output.report.page import Data, as_list
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.gaussians import ellipse_of
from hetufinder.sky.geometry import Geometry

# Levels are 0.25 sigma apart in the noise and 13% apart in bright emission, up to 8 million sigma.
_ZERO_LEVEL = 128
_LEVELS_PER_E_FOLD = 8
_LINEAR_SIGMA = 2
SIGMA_OF_LEVEL = _LINEAR_SIGMA * np.sinh((np.arange(256) - _ZERO_LEVEL) / _LEVELS_PER_E_FOLD)

_MAP_SIDE = 1200  # the most pixels along a map; a larger image is binned
_CUTOUT_SIDE = 160  # likewise
_MARGIN_BEAMS = 4.5  # around a source
_ENOUGH_PX_PER_BEAM = 3
_MANY_CUTOUTS = 10_000  # above which their margins are halved, to keep the file small
_CUTOUTS_PER_PACK = 32  # the page unpacks only the packs that it shows
_SAMPLES_PER_BIN = 3  # along each axis
_SKY_GRID_SIDE = 33
_OWN, _OTHER = 1, 2  # the levels of a cutout's mask


class Window(NamedTuple):
    """A grid of bins that are ``step`` pixels wide. It may reach beyond the image."""

    x0: int
    y0: int
    step: int
    columns: int
    rows: int

    def sample(self, plane: Array, samples: int = 1, outside: float = np.nan) -> Array:
        """Return ``samples`` evenly spaced pixels along each axis of each bin."""
        if self.step == samples:
            return self._cut(plane, outside)
        y = self.y0 + ((np.arange(self.rows * samples) + 0.5) * self.step / samples).astype(int)
        x = self.x0 + ((np.arange(self.columns * samples) + 0.5) * self.step / samples).astype(int)
        inside_y = y.clip(0, plane.shape[0] - 1)
        inside_x = x.clip(0, plane.shape[1] - 1)
        values = plane[np.ix_(inside_y, inside_x)]
        values[y != inside_y] = outside
        values[:, x != inside_x] = outside
        return values

    def _cut(self, plane: Array, outside: float) -> Array:
        """Return every pixel of the window."""
        values = np.full((self.rows * self.step, self.columns * self.step), outside, plane.dtype)
        left = max(self.x0, 0)
        bottom = max(self.y0, 0)
        inside = plane[bottom : self.y0 + values.shape[0], left : self.x0 + values.shape[1]]
        values[bottom - self.y0 :, left - self.x0 :][: len(inside), : inside.shape[1]] = inside
        return values

    def binned(self, plane: Floats) -> Floats:
        """Return the mean of each bin. It is NaN beyond the image, and where all is blank."""
        samples = min(self.step, _SAMPLES_PER_BIN)
        values = self.sample(plane, samples)
        if samples == 1:
            return values
        total = np.zeros((self.rows, self.columns), np.float32)
        count = np.zeros_like(total)
        for dy, dx in np.ndindex(samples, samples):
            one = values[dy::samples, dx::samples]
            is_measured = ~np.isnan(one)
            np.add(total, one, out=total, where=is_measured)
            count += is_measured
        return total / np.where(count > 0, count, np.nan)


def _as_bytes(levels: Floats) -> bytes:
    """Return levels as bytes from 1 to 255, with 0 for NaN."""
    return np.fmax(np.rint(levels).clip(1, 255), 0).astype(np.uint8).tobytes()


def _noise_levels(sigma: Floats) -> bytes:
    return _as_bytes(_ZERO_LEVEL + _LEVELS_PER_E_FOLD * np.arcsinh(sigma / _LINEAR_SIGMA))


def _packed(levels: bytes) -> str:
    return base64.b64encode(zlib.compress(levels, 1)).decode()


def _cutout_windows(boxes: Array, geometry: Geometry) -> list[Window]:
    """Return a square about each of the (n, 4) boxes x0, y0, x1, y1."""
    major_px, minor_px, _ = ellipse_of(geometry.beam_px)
    margin_px = _MARGIN_BEAMS * math.sqrt(major_px * minor_px)
    if len(boxes) > _MANY_CUTOUTS:
        margin_px /= 2
    width_px = 1.1 * (boxes[:, 2:] - boxes[:, :2]).max(axis=1) + 2 * margin_px
    least_step = max(float(minor_px) // _ENOUGH_PX_PER_BEAM, 1)
    step = np.maximum(np.ceil(width_px / _CUTOUT_SIDE), least_step)
    side = np.ceil(width_px / step)
    corner = np.rint((boxes[:, :2] + boxes[:, 2:] - (side * step)[:, None]) / 2)
    rows = np.column_stack([corner, step, side, side]).astype(int)
    return [Window(*row) for row in rows.tolist()]


def _arcsec_per_px(geometry: Geometry, x: Floats, y: Floats) -> Floats:
    """Return the width of a pixel along x. It is NaN for an image without coordinates."""
    if geometry.wcs is None or not len(x):
        return np.full(len(x), np.nan)
    return 3600 * np.linalg.norm(geometry.jacobian(x, y)[..., 0], axis=-1)


def cutout_data(
    geometry: Geometry,
    planes: Sequence[Floats],
    boxes: Array,
    noise: Noise,
    owners: Ints,
    ids: Ints,
) -> Data:
    """Return a cutout of the planes about each box, in units of its own ``noise``.

    A mask follows the planes of each cutout. It tells the pixels at which the plane ``owners``
    holds the cutout's entry of ``ids`` from those that have another owner, or 0 for none.
    """
    windows = _cutout_windows(boxes, geometry)
    cutouts = []
    packs = []
    for n, window in enumerate(windows):
        values = np.array([window.binned(plane) for plane in planes])
        owner = window.sample(owners, outside=0)
        mask = np.where(owner == ids[n], _OWN, np.where(owner > 0, _OTHER, 0))
        sigma = (values - float(noise.mean[n])) / float(noise.rms[n])
        cutouts += [_noise_levels(sigma), mask.astype(np.uint8).tobytes()]
        if (n + 1) % _CUTOUTS_PER_PACK == 0 or n + 1 == len(windows):
            packs.append(_packed(b"".join(cutouts)))
            cutouts = []
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    beams = np.column_stack(ellipse_of(geometry.beam_at(x, y)))
    return {
        "windows": [window[:4] for window in windows],
        "planes": len(planes),
        "perPack": _CUTOUTS_PER_PACK,
        "packs": packs,
        "rms": as_list(noise.rms),
        "beams": beams.round(2).tolist(),
        "arcsecPerPx": as_list(_arcsec_per_px(geometry, x, y)),
    }


def joined_cutouts(singles: Sequence[Data]) -> Data:
    """Return the results of `cutout_data` for one box each as a single set of cutouts."""
    lists = ("windows", "packs", "rms", "beams", "arcsecPerPx")
    joined = {name: [single[name][0] for single in singles] for name in lists}
    return joined | {"planes": singles[0]["planes"], "perPack": 1}


def _sky_grid(geometry: Geometry) -> Data | None:
    """Return the image's own coordinates on a grid, from which the page draws the axes."""
    if geometry.wcs is None:
        return None
    rows, columns = geometry.size
    x, y = np.meshgrid(
        np.linspace(-0.5, columns - 0.5, _SKY_GRID_SIDE),
        np.linspace(-0.5, rows - 0.5, _SKY_GRID_SIDE),
    )
    lon, lat = geometry.to_sky(x.ravel(), y.ravel(), native=True)
    return {
        "side": _SKY_GRID_SIDE,
        "lon": as_list(lon, 15),
        "lat": as_list(lat, 15),
        "isGalactic": geometry.wcs.wcs.lngtyp == "GLON",
    }


def map_data(findings: Findings, residual: Floats) -> Data:
    """Return the maps of the image and its residual, and of the rms and mean if those vary."""
    background = findings.background
    geometry = findings.image.geometry
    rows, columns = geometry.size
    step = math.ceil(max(rows, columns) / _MAP_SIDE)
    window = Window(0, 0, step, math.ceil(columns / step), math.ceil(rows / step))
    image = window.binned(findings.image.pixels)
    rms = background.typical_rms
    mean = np.nan_to_num(np.nanmedian(background.mean[:: 8 * step, :: 8 * step]))

    def noise_layer(name: str, palette: str, values: Floats) -> Data:
        levels = _packed(_noise_levels((values - mean) / rms))
        scale = as_list(mean + rms * SIGMA_OF_LEVEL)
        return {"name": name, "palette": palette, "levels": levels, "scale": scale}

    layers = [
        noise_layer("Image", "grey", image),
        noise_layer("Residual", "signed", window.binned(residual)),
    ]
    for name, plane, spacing in (
        ("rms", background.rms, np.geomspace),
        ("Mean", background.mean, np.linspace),
    ):
        values = np.where(np.isnan(image), np.nan, window.sample(plane))
        low = np.fmin.reduce(values, axis=None)
        high = np.fmax.reduce(values, axis=None)
        if high > low:
            scale = spacing(float(low), float(high), 255)
            levels = _packed(_as_bytes(np.interp(values, scale, np.arange(1, 256))))
            scale_list = [None, *as_list(scale)]
            layers.append({"name": name, "palette": "full", "levels": levels, "scale": scale_list})
    return {
        "size": [columns, rows],
        "window": window._asdict(),
        "layers": layers,
        "sky": _sky_grid(geometry),
    }
