"""The mean and rms maps: which boxes to use, and whether a map or a constant is called for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from hetufinder.arrays import Floats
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
_RMS_SCATTER = 1.1  # times what sampling predicts, above which the variation is taken as real
_MEAN_SCATTER = 5.0
_LEAST_NOISE = 1e-10  # of the peak; below it there are only the wings of a model


@dataclass(frozen=True, slots=True)
class Background:
    """Maps in Jy/beam. A constant one is a broadcast view, and neither is blanked."""

    mean: Floats
    rms: Floats
    box: Box
    bright_box: Box | None = None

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

    def mesh(self, box: Box) -> Mesh:
        beam_area = self.image.geometry.beam_area_px
        area = math.prod(min(box[0], span.stop - span.start) for span in self.image.measured)
        # By default, clip where noise alone would put one beam in two boxes.
        kappa = self.kappa or max(3.0, -NormalDist().inv_cdf(min(0.25 * beam_area / area, 0.5)))
        least = max(area / 20, min(5 * beam_area, area / 4))
        plane, window = self.image.pixels, self.image.measured
        return clipped_mesh(plane, window, box, kappa=kappa, least_pixels=least, cores=self.cores)

    @cached_property
    def overall(self) -> tuple[float, float]:
        """Clipped mean and rms of the whole plane. Without noise they are 0 and NaN."""
        mesh = self.mesh((max(self.image.pixels.shape),) * 2)
        return float(np.nan_to_num(mesh.mean[0, 0])), float(mesh.rms[0, 0])

    def peaks(self, level: float, edge: float) -> tuple[Floats, Floats, Floats, Floats]:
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


def _bright_sources(gauge: NoiseGauge, threshold: float | None) -> tuple[Floats, Floats, Floats]:
    """x, y and width of the compact sources that may be ringed by artefacts."""
    for level in [max(threshold, 10)] if threshold else _BRIGHT_LEVELS:
        x, y, widths, areas = gauge.peaks(level, 0.8 * level)
        compact = areas < _COMPACT_BEAMS * gauge.image.geometry.beam_area_px
        if compact.sum() >= 5:
            break
    return x[compact], y[compact], widths[compact]


def _adapted(wide: Mesh, narrow: Mesh, x: Floats, y: Floats, near: float, far: float) -> Mesh:
    """``narrow`` within ``near`` pixels of the sources, fading into ``wide`` at ``far``."""
    share = np.zeros(narrow.rms.shape)
    for u, v in zip(x, y, strict=True):
        rows, columns = (
            slice(*np.searchsorted(at, [c - far, c + far]))
            for at, c in ((narrow.y, v), (narrow.x, u))
        )
        distance = np.hypot(narrow.x[columns] - u, narrow.y[rows, None] - v)
        share[rows, columns] = np.maximum(
            share[rows, columns], np.interp(distance, [near, far], [1, 0])
        )
    mean, rms = (wide.sampled(values, narrow.x, narrow.y) for values in (wide.mean, wide.rms))
    return replace(
        narrow, mean=mean + share * (narrow.mean - mean), rms=rms + share * (narrow.rms - rms)
    )


def _constant(value: float, image: RadioImage) -> Floats:
    return np.broadcast_to(np.float32(value), image.pixels.shape)


def estimate_background(gauge: NoiseGauge, options: BackgroundOptions) -> Background:
    """Maps for ``gauge.image``. A box above a quarter of its shorter side makes them constant."""
    image = gauge.image
    box = options.rms_box or _automatic_box(gauge)
    rms_map = False if options.rms_value and options.rms_map is None else options.rms_map
    bright_box, mesh = None, None
    if rms_map is not False or options.mean_map in ("default", "map"):
        mesh = gauge.mesh(box) if box[0] <= gauge.side_px / 4 else None
        if options.adaptive_rms_box:
            mesh, bright_box = _with_bright_box(gauge, mesh, box, options)

    mean_map = options.mean_map == "map"
    if mesh is not None:
        sampling = np.median(mesh.rms) * math.sqrt(image.geometry.beam_area_px) / box[0]
        if rms_map is None:
            rms_map = bool(bright_box) or mesh.rms.std() > _RMS_SCATTER * sampling / math.sqrt(2)
        mean_map |= options.mean_map == "default" and mesh.mean.std() > _MEAN_SCATTER * sampling

    x, y = np.arange(image.pixels.shape[1]), np.arange(image.pixels.shape[0])
    if mesh is not None and mean_map:
        mean = mesh.sampled(mesh.mean, x, y, gauge.cores)
    else:
        mean = _constant(0.0 if options.mean_map == "zero" else gauge.overall[0], image)
    if mesh is not None and rms_map:
        level, rms = float(np.median(mesh.rms)), mesh.sampled(mesh.rms, x, y, gauge.cores)
    else:
        # Over a slope, the spread of the whole image is not its noise.
        sloped = mesh is not None and mean_map
        level = options.rms_value or (
            float(np.median(mesh.rms)) if mesh and sloped else gauge.overall[1]
        )
        rms = _constant(level, image)
    if not options.rms_value and not level > _LEAST_NOISE * np.fmax.reduce(image.pixels, None):
        raise InputError(
            "The image has no noise to measure (its clipped rms is zero), so there is no "
            "threshold. Give one with rms_value= in Jy/beam."
        )
    return Background(mean, rms, box, bright_box)


def _with_bright_box(
    gauge: NoiseGauge, wide: Mesh | None, box: Box, options: BackgroundOptions
) -> tuple[Mesh | None, Box | None]:
    x, y, widths = _bright_sources(gauge, options.adaptive_thresh)
    bright_box = options.rms_box_bright or _box_of(2 * widths.max(initial=0), gauge)
    if not len(x) or bright_box[0] > gauge.side_px / 4:
        return wide, None
    if wide is None:
        wide = Mesh(np.zeros(1), np.zeros(1), *np.reshape(gauge.overall, (2, 1, 1)))
    near = bright_box[0] / 2
    far = near + max(bright_box[0], min(box[0], gauge.side_px / 4) / 2)
    return _adapted(wide, gauge.mesh(bright_box), x, y, near, far), bright_box
