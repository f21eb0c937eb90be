"""The mean and rms maps: from PyBDSF's boxes if ``rms_box`` is given, and else from empty sky."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.detect.adaptive import Bright, adapt_mesh, box_of, find_bright_sources
from hetufinder.detect.artefacts import artefact_factor
from hetufinder.detect.cells import CellMask
from hetufinder.detect.cut_edges import rms_from_cut_edges
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.detect.masked import LITTLE_EMPTY_SKY, estimate_cell_maps
from hetufinder.detect.mesh import Mesh
from hetufinder.detect.segments import Segments
from hetufinder.errors import InputError
from hetufinder.options import BackgroundOptions, Box
from hetufinder.parallel import in_slices

_RMS_SCATTER = 1.1  # times what sampling predicts, above which the variation is taken as real
_MEAN_SCATTER = 5.0
_LEAST_NOISE = 1e-10  # of the peak; below it there are only the wings of a model
_SAMPLE_STEP = 16
_LEAST_RANGE = 1e-3  # of the rms; a map that varies by less is a constant


@dataclass(frozen=True, slots=True)
class Background:
    """Maps in Jy/beam. A constant one is a broadcast view, and neither is blanked."""

    mean: Floats
    rms: Floats
    box: Box  # the one given, or one as wide as the scale on which the rms was found to vary
    bright: Bright | None = None
    emission: CellMask | None = None  # the cells that were left out, if no box was given
    warnings: tuple[str, ...] = ()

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


def estimate_background(
    gauge: NoiseGauge,
    options: BackgroundOptions,
    bright: Bright | None = None,
    emission: CellMask | None = None,
) -> Background:
    """Return the maps of ``gauge.image``.

    ``bright`` stands for sources that have been subtracted from this plane. ``emission`` marks the
    cells that hold emission in Stokes I, when this plane is a channel or another Stokes parameter.
    """
    if options.rms_box:
        background = _from_boxes(gauge, options, options.rms_box, bright)
    elif gauge.image.cut_level is not None:
        background = _from_cut_edges(gauge, options, gauge.image.cut_level)
    else:
        background = _from_empty_sky(gauge, options, emission)
    if options.rms_value and not options.rms_map:
        return replace(background, rms=_constant(gauge, options.rms_value))
    typical_rms = np.median(background.rms[::_SAMPLE_STEP, ::_SAMPLE_STEP])
    if not typical_rms > _LEAST_NOISE * np.fmax.reduce(gauge.image.pixels, None):
        raise InputError(
            "The image has no noise to measure (its clipped rms is zero), so there is no "
            "threshold. Give one with rms_value= in Jy/beam."
        )
    return background


def _wants_constant_rms(options: BackgroundOptions) -> bool:
    return options.rms_map is False or bool(options.rms_value and not options.rms_map)


def _constant(gauge: NoiseGauge, level: float) -> Floats:
    return np.broadcast_to(np.float32(level), gauge.image.pixels.shape)


def _as_map(gauge: NoiseGauge, mesh: Mesh, values: Floats) -> Floats:
    if np.ptp(values) < _LEAST_RANGE * mesh.rms.min():
        return _constant(gauge, values[0, 0])
    rows, columns = gauge.image.pixels.shape
    return mesh.sampled(values, np.arange(columns), np.arange(rows), gauge.cores)


def _from_boxes(
    gauge: NoiseGauge, options: BackgroundOptions, box: Box, bright: Bright | None
) -> Background:
    """Return PyBDSF's maps. A box above a quarter of the shorter side makes both constant."""
    constant_rms = _wants_constant_rms(options)
    may_slope = options.mean_map in ("default", "map")
    if box[0] > gauge.side_px / 4 or (constant_rms and not may_slope):
        mean, rms = gauge.overall
        mean = 0.0 if options.mean_map == "zero" else mean
        return Background(_constant(gauge, mean), _constant(gauge, rms), box)

    mesh = gauge.mesh(box, with_mean=may_slope)
    typical_rms = float(np.median(mesh.rms))
    # The sampling error of the mean in one box, whose independent samples are beams.
    error = typical_rms * math.sqrt(gauge.image.geometry.beam_area_px) / box[0]
    slopes = may_slope and (options.mean_map == "map" or mesh.mean.std() > _MEAN_SCATTER * error)
    if slopes:
        mean_map = _as_map(gauge, mesh, mesh.mean)
    else:
        mean_map = _constant(gauge, 0 if options.mean_map == "zero" else gauge.overall[0])

    if options.adaptive_rms_box and not constant_rms:
        bright = find_bright_sources(gauge, options)
    if bright and bright.box[0] <= gauge.side_px / 4 and not constant_rms:
        mesh = adapt_mesh(gauge, mesh, bright)
    varies = options.rms_map or bright or mesh.rms.std() > _RMS_SCATTER * error / math.sqrt(2)
    if varies and not constant_rms:
        rms_map = _as_map(gauge, mesh, mesh.rms)
    else:  # over a slope, the spread of the whole image is not its noise
        rms_map = _constant(gauge, typical_rms if slopes else gauge.overall[1])
    return Background(mean_map, rms_map, box, bright)


def _from_cut_edges(gauge: NoiseGauge, options: BackgroundOptions, cut_level: float) -> Background:
    """Return constants for an image that was blanked below its noise, and has no empty sky."""
    rms = rms_from_cut_edges(gauge.image.pixels, gauge.image.geometry.beam_px, cut_level)
    return Background(_constant(gauge, 0), _constant(gauge, rms), box_of(gauge.side_px, gauge))


def _from_empty_sky(
    gauge: NoiseGauge, options: BackgroundOptions, emission: CellMask | None
) -> Background:
    """Return maps that follow the noise alone, on whatever scales it varies."""
    cells = gauge.cells
    forced = {"mean": options.mean_map == "map", "rms": options.rms_map}
    maps = estimate_cell_maps(
        cells,
        kappa=options.kappa_clip,
        emission=emission.on(cells.grid) if emission else None,
        forced_maps=tuple(name for name, wanted in forced.items() if wanted),
    )
    if maps is None:  # the image is too small, or has no noise
        return _from_boxes(gauge, options, box_of(gauge.side_px, gauge), None)

    mesh = Mesh(cells.grid.x, cells.grid.y, maps.mean, maps.rms)
    if options.mean_map in ("default", "map"):
        mean_map = _as_map(gauge, mesh, mesh.mean)
    else:
        mean_map = _constant(gauge, 0 if options.mean_map == "zero" else maps.constant_mean)

    bright = None
    if _wants_constant_rms(options):
        rms_map = _constant(gauge, maps.constant_rms)
    else:
        if emission is None:  # in Q, U and V a negative pixel may be a source
            mesh = replace(mesh, rms=maps.rms * artefact_factor(cells, maps))
        if options.adaptive_rms_box:
            bright = find_bright_sources(gauge, options)
        if bright and bright.box[0] <= gauge.side_px / 4:
            mesh = adapt_mesh(gauge, mesh, bright)
        rms_map = _as_map(gauge, mesh, mesh.rms)

    scale_px = (maps.finest_scale or np.inf) * math.sqrt(cells.grid.area_px)
    box = box_of(min(1.5 * scale_px, gauge.side_px / 4), gauge)
    warnings = []
    if maps.empty_share < LITTLE_EMPTY_SKY:
        warnings.append(
            f"Emission fills the image: only {maps.empty_share:.0%} of it is empty sky."
        )
    return Background(
        mean_map, rms_map, box, bright, CellMask(cells.grid, ~maps.empty), tuple(warnings)
    )
