"""The mean and rms maps: which boxes to use, and whether a map or a constant is called for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.detect.islands import connected
from hetufinder.detect.mesh import Mesh, clipped_mesh
from hetufinder.detect.segments import Segments
from hetufinder.errors import InputError
from hetufinder.image.radio_image import RadioImage
from hetufinder.options import BackgroundOptions, Box
from hetufinder.parallel import in_slices

_LEAST_BOX_BEAMS = 3.8
_BRIGHT_LEVELS = (500.0, 400.0, 320.0, 250.0, 200.0, 160.0, 125.0, 100.0, 80.0, 63.0, 50.0)
_COMPACT_BEAMS = 25  # the largest area of a source that is given the small box
_FADE_STEPS = 9  # of the small box, over which it gives way to the large one
_RMS_SCATTER = 1.1  # times what sampling predicts, above which the variation is taken as real
_MEAN_SCATTER = 5.0
_LEAST_NOISE = 1e-10  # of the peak; below it there are only the wings of a model


@dataclass(frozen=True, slots=True)
class Bright:
    """Compact sources that may be ringed by artefacts, and the small box to use near them."""

    xy: Floats
    box: Box


@dataclass(frozen=True, slots=True)
class Background:
    """Maps in Jy/beam. A constant one is a broadcast view, and neither is blanked."""

    mean: Floats
    rms: Floats
    box: Box
    bright: Bright | None = None

    def under(self, segments: Segments) -> Floats:
        """(n, 2) the average of the mean and of the rms map over each segment."""
        return np.column_stack([segments.means(segments.values(m)) for m in (self.mean, self.rms)])

    def snr(self, plane: Floats, cores: int = 1) -> Floats:
        """``plane`` above the mean, in units of the rms."""
        result = np.empty_like(plane)

        def band(first: int, last: int) -> None:
            np.subtract(plane[first:last], self.mean[first:last], out=result[first:last])
            result[first:last] /= self.rms[first:last]

        in_slices(band, len(plane), cores, step=128)
        return result


@dataclass(frozen=True)
class NoiseGauge:
    """Measures the noise of one plane, each statistic once and only if it is asked for."""

    image: RadioImage
    kappa: float | None
    cores: int

    @property
    def side_px(self) -> int:
        """The shorter side of the measured area."""
        return min(span.stop - span.start for span in self.image.measured)

    def mesh(self, box: Box, **what: Any) -> Mesh:
        beam_area = self.image.geometry.beam_area_px
        area = math.prod(min(box[0], span.stop - span.start) for span in self.image.measured)
        area = min(area, self.image.measured_pixels)
        # By default, clip where noise alone would put one beam in two boxes.
        kappa = self.kappa or max(3.0, -NormalDist().inv_cdf(min(0.25 * beam_area / area, 0.5)))
        least = max(area / 20, min(5 * beam_area, area / 4))
        plane, window = self.image.pixels, self.image.frame
        return clipped_mesh(
            plane, window, box, kappa=kappa, least_pixels=least, cores=self.cores, **what
        )

    @cached_property
    def overall(self) -> tuple[float, float]:
        """Clipped mean and rms of the whole plane. Without noise they are 0 and NaN."""
        mesh = self.mesh((2**30, 2**30))
        return float(np.nan_to_num(mesh.mean[0, 0])), float(mesh.rms[0, 0])

    def peaks(self, level: float, edge: float) -> tuple[Ints, Ints, Ints, Ints]:
        """Islands of the plain image above ``level`` sigma: x, y, width and area in pixels."""
        mean, rms = self.overall
        islands = connected(self.image.pixels, edge=mean + edge * rms, peak=mean + level * rms)
        top = islands.peaks(islands.values(self.image.pixels))
        widths = (islands.boxes[:, 2:] - islands.boxes[:, :2]).max(axis=1)
        return islands.x[top], islands.y[top], widths, islands.areas


def _box_of(size: float, gauge: NoiseGauge) -> Box:
    size = int(max(size, _LEAST_BOX_BEAMS * gauge.image.geometry.beam_major_px) + 1e-6)
    return size, max(1, size // 3)


def _automatic_box(gauge: NoiseGauge) -> Box:
    widths = gauge.peaks(10, 10)[2]
    return _box_of(max(gauge.side_px / 10, 5 * widths.max(initial=0)), gauge)


def _bright_sources(gauge: NoiseGauge, options: BackgroundOptions) -> Bright | None:
    for level in [max(options.adaptive_thresh, 10)] if options.adaptive_thresh else _BRIGHT_LEVELS:
        x, y, widths, areas = gauge.peaks(level, 0.8 * level)
        compact = areas < _COMPACT_BEAMS * gauge.image.geometry.beam_area_px
        if compact.sum() >= 5:
            break
    box = options.rms_box_bright or _box_of(2 * widths[compact].max(initial=0), gauge)
    return Bright(np.column_stack([x, y])[compact].astype(float), box) if compact.any() else None


def _nearness(x: Floats, y: Floats, sources: Floats, reach: float) -> Floats:
    """On the grid ``y`` by ``x``: 1 at a source, falling to 0 at ``reach`` from every one."""
    remoteness = np.ones((len(y), len(x)))
    for u, v in sources:
        rows = slice(*np.searchsorted(y, [v - reach, v + reach]))
        columns = slice(*np.searchsorted(x, [u - reach, u + reach]))
        remoteness[rows, columns] *= np.minimum(
            np.hypot(x[columns] - u, y[rows, None] - v) / reach, 1
        )
    return 1 - remoteness


def _adapted(gauge: NoiseGauge, wide: Mesh, bright: Bright) -> Mesh:
    """An rms mesh that uses the small box near bright sources.

    The mean never uses it: so small a box would take part of the source for background.
    """
    reach = max(_FADE_STEPS * bright.box[1], bright.box[0])
    nearness = partial(_nearness, sources=bright.xy, reach=reach)
    narrow = gauge.mesh(bright.box, with_mean=False, wanted=lambda u, v: nearness(u, v) > 0)
    rms = wide.sampled(wide.rms, narrow.x, narrow.y)
    return replace(narrow, rms=rms + nearness(narrow.x, narrow.y) * np.nan_to_num(narrow.rms - rms))


def _sampling_error(gauge: NoiseGauge, mesh: Mesh, box: Box) -> float:
    """Of the mean in one box, whose independent samples are beams."""
    return float(np.median(mesh.rms)) * math.sqrt(gauge.image.geometry.beam_area_px) / box[0]


def _as_map(gauge: NoiseGauge, mesh: Mesh, values: Floats) -> Floats:
    rows, columns = gauge.image.pixels.shape
    return mesh.sampled(values, np.arange(columns), np.arange(rows), gauge.cores)


def estimate_background(
    gauge: NoiseGauge, options: BackgroundOptions, bright: Bright | None = None
) -> Background:
    """Maps for ``gauge.image``. A box above a quarter of its shorter side makes them constant.

    ``bright`` stands for sources that have been subtracted from this plane.
    """
    box, shape = options.rms_box or _automatic_box(gauge), gauge.image.pixels.shape
    constant_rms = options.rms_map is False or (options.rms_value and not options.rms_map)
    may_slope = options.mean_map in ("default", "map")
    wanted = box[0] <= gauge.side_px / 4 and (may_slope or not constant_rms)
    mesh = gauge.mesh(box, with_mean=may_slope) if wanted else None
    error = _sampling_error(gauge, mesh, box) if mesh else np.nan

    if (
        mesh
        and may_slope
        and (options.mean_map == "map" or mesh.mean.std() > _MEAN_SCATTER * error)
    ):
        # Over a slope, the spread of the whole image is not its noise.
        mean, level = _as_map(gauge, mesh, mesh.mean), float(np.median(mesh.rms))
    else:
        level = None
        mean = np.broadcast_to(
            np.float32(0 if options.mean_map == "zero" else gauge.overall[0]), shape
        )

    if mesh and options.adaptive_rms_box and not constant_rms:
        bright = _bright_sources(gauge, options)
    if mesh and bright and bright.box[0] <= gauge.side_px / 4 and not constant_rms:
        mesh = _adapted(gauge, mesh, bright)
    varies = mesh and (options.rms_map or bright or mesh.rms.std() > _RMS_SCATTER * error / 2**0.5)
    if mesh and varies and not constant_rms:
        level, rms = float(np.median(mesh.rms)), _as_map(gauge, mesh, mesh.rms)
    else:
        level = options.rms_value or level or gauge.overall[1]
        rms = np.broadcast_to(np.float32(level), shape)
    if level != options.rms_value and not level > _LEAST_NOISE * np.fmax.reduce(
        gauge.image.pixels, None
    ):
        raise InputError(
            "The image has no noise to measure (its clipped rms is zero), so there is no "
            "threshold. Give one with rms_value= in Jy/beam."
        )
    return Background(mean, rms, box, bright)
