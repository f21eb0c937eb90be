"""The mean and rms maps: from PyBDSF's boxes if ``rms_box`` is given, and else from empty sky."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.core.fields import or_default
from hetufinder.core.planes import for_bands, map_planes
from hetufinder.core.threads import cores_for
from hetufinder.detect.adaptive import Bright, adapt_mesh, box_of, find_bright_sources
from hetufinder.detect.artefacts import artefact_factor
from hetufinder.detect.cells import CellMask
from hetufinder.detect.cut_edges import rms_from_cut_edges
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.detect.masked import LITTLE_EMPTY_SKY, estimate_cell_maps
from hetufinder.detect.mesh import Mesh
from hetufinder.detect.settings import BackgroundSettings, Box
from hetufinder.sky.blanks import is_clipped
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_RMS_SCATTER = 1.1  # times what sampling predicts, above which the variation is taken as real
_MEAN_SCATTER = 5.0  # the same for the mean
_LEAST_NOISE = 1e-10  # of the peak; below it there are only the wings of a model
_LEAST_RANGE = 1e-3  # of the rms; a map that varies by less is a constant


@dataclass(frozen=True, slots=True)
class Noise:
    """The mean and rms under each of some sources, in Jy/beam."""

    mean: Floats
    rms: Floats

    def __getitem__(self, rows: Any) -> Noise:
        return Noise(self.mean[rows], self.rms[rows])


@dataclass(frozen=True, repr=False)
class Background:
    """The mean and rms maps of an image, in Jy/beam.

    A constant map is a broadcast view. The maps are not blanked where the image is.
    """

    mean: Floats
    rms: Floats
    box: Box  # the one given, or one as wide as the scale on which the rms was found to vary
    estimator: NoiseEstimator
    bright: Bright | None = None
    emission: CellMask | None = None  # the cells that were left out, if no box was given
    warnings: tuple[str, ...] = ()
    settings: BackgroundSettings = field(default_factory=BackgroundSettings)
    is_supplied: bool = False  # by the user, in files

    @cached_property
    def typical_rms(self) -> float:
        """The median of the rms map where the image is not blank, from a sample of its pixels."""
        image = self.estimator.image
        step = max(1, self.estimator.side_px // 200)
        rms = self.rms[image.valid_box][::step, ::step]
        sample = rms[~np.isnan(image.pixels[image.valid_box][::step, ::step] + rms)]
        return float(np.median(sample) if len(sample) else np.fmax.reduce(self.rms, axis=None))

    def average_over(self, pixels: PixelSets) -> Noise:
        """Return the average of the mean and of the rms map over each set of pixels."""
        return Noise(pixels.means(pixels.values(self.mean)), pixels.means(pixels.values(self.rms)))

    def snr(self, plane: Floats, cores: int = 1) -> Floats:
        """Return ``plane`` above the mean, in units of the rms."""
        return map_planes(
            lambda pixels, mean, rms: (pixels - mean) / rms, plane, self.mean, self.rms, cores=cores
        )

    def of_plane(self, other: RadioImage) -> Background:
        """Return the maps of a channel or a Stokes plane of this image, measured alike."""
        estimator = replace(self.estimator, image=other)
        return measure_background(estimator, self.settings, emission=self.emission)

    def __repr__(self) -> str:
        return f"<Background: median rms {self.typical_rms:.3g} Jy/beam>"


@checks_arguments
def estimate_background(
    image: RadioImage, settings: BackgroundSettings | None = None, *, ncores: int | None = None
) -> Background:
    """Measure the mean and rms maps of an image.

    Without ``rms_box`` the emission is masked, and each map varies only on the scales on which the
    data demand it. The rms is raised where bright sources have artefacts. With ``rms_box`` the maps
    are PyBDSF's, and emission that is wider than the box becomes background.

    Parameters
    ----------
    image : RadioImage
    settings : BackgroundSettings, optional
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    Background
        Its ``mean`` and ``rms`` are arrays in Jy/beam, of the image's shape.

    Examples
    --------
    >>> background = hf.estimate_background(image, hf.BackgroundSettings(rms_box=(40, 10)))
    >>> round(float(background.rms.mean()), 5)
    0.0001
    """
    settings = or_default(settings, BackgroundSettings)
    if image.is_picture and not settings.rms_value and is_clipped(image.pixels):
        # Such a picture was scaled to the noise that it had before it was clipped.
        settings = replace(settings, rms_value=1.0, rms_map=False, mean_map="zero")
    estimator = NoiseEstimator(image, settings.kappa_clip, cores_for(ncores))
    return measure_background(estimator, settings)


def supplied_background(
    image: RadioImage, mean: Floats, rms: Floats, settings: BackgroundSettings, cores: int
) -> Background:
    """Return the user's maps as a background. No source is found where either is unusable."""

    def blank_unusable(rows: slice) -> None:
        unusable = ~((rms[rows] > 0) & np.isfinite(rms[rows]) & np.isfinite(mean[rows]))
        mean[rows][unusable] = 0
        rms[rows][unusable] = np.nan

    for_bands(blank_unusable, rms.shape)
    estimator = NoiseEstimator(image, settings.kappa_clip, cores)
    side = max(estimator.side_px // 10, 2)
    box = settings.rms_box or (side, max(side // 3, 1))
    return Background(mean, rms, box, estimator, settings=settings, is_supplied=True)


def measure_background(
    estimator: NoiseEstimator,
    settings: BackgroundSettings,
    bright: Bright | None = None,
    emission: CellMask | None = None,
) -> Background:
    """Return the maps of ``estimator.image``.

    ``bright`` stands for sources that have been subtracted from this plane. ``emission`` marks the
    cells that hold emission in Stokes I, when this plane is a channel or another Stokes parameter.
    """
    if settings.rms_box:
        background = _from_boxes(estimator, settings, settings.rms_box, bright)
    elif estimator.image.cut_level is not None:
        background = _from_cut_edges(estimator, estimator.image.cut_level)
    else:
        background = _from_empty_sky(estimator, settings, emission)
    if settings.given_rms:
        return replace(background, rms=_constant(estimator, settings.given_rms), settings=settings)
    if not background.typical_rms > _LEAST_NOISE * np.fmax.reduce(estimator.image.pixels, None):
        raise InputError(
            "The image has no noise to measure (its clipped rms is zero), so there is no "
            "threshold. Give one with rms_value= in Jy/beam."
        )
    return replace(background, settings=settings)


def _constant(estimator: NoiseEstimator, level: float) -> Floats:
    return np.broadcast_to(np.float32(level), estimator.image.pixels.shape)


def _as_map(estimator: NoiseEstimator, mesh: Mesh, values: Floats) -> Floats:
    """Return a mesh's ``values`` at every pixel, or a constant map if they hardly vary."""
    if np.ptp(values) < _LEAST_RANGE * mesh.rms.min():
        return _constant(estimator, values[0, 0])
    rows, columns = estimator.image.pixels.shape
    return mesh.sampled(
        values, np.arange(columns), np.arange(rows), estimator.cores, estimator.image.pixels
    )


def _from_boxes(
    estimator: NoiseEstimator, settings: BackgroundSettings, box: Box, bright: Bright | None
) -> Background:
    """Return PyBDSF's maps. A box above a quarter of the shorter side makes both constant."""
    is_rms_constant = settings.wants_constant_rms
    mean_may_vary = settings.mean_map in ("default", "map")
    if box[0] > estimator.side_px / 4 or (is_rms_constant and not mean_may_vary):
        mean, rms = estimator.clipped_statistics
        mean = 0.0 if settings.mean_map == "zero" else mean
        return Background(_constant(estimator, mean), _constant(estimator, rms), box, estimator)

    mesh = estimator.mesh(box, with_mean=mean_may_vary)
    typical_rms = float(np.median(mesh.rms))
    # The sampling error of the mean in one box, whose independent samples are beams.
    error = typical_rms * math.sqrt(estimator.image.geometry.beam_area_px) / box[0]
    mean_varies = mean_may_vary and (
        settings.mean_map == "map" or mesh.mean.std() > _MEAN_SCATTER * error
    )
    if mean_varies:
        mean_map = _as_map(estimator, mesh, mesh.mean)
    elif settings.mean_map == "zero":
        mean_map = _constant(estimator, 0)
    else:
        clipped_mean, _ = estimator.clipped_statistics
        mean_map = _constant(estimator, clipped_mean)

    if settings.adaptive_rms_box and not is_rms_constant:
        bright = find_bright_sources(estimator, settings)
    if bright and bright.box[0] <= estimator.side_px / 4 and not is_rms_constant:
        mesh = adapt_mesh(estimator, mesh, bright)
    rms_varies = settings.rms_map or bright or mesh.rms.std() > _RMS_SCATTER * error / math.sqrt(2)
    if rms_varies and not is_rms_constant:
        rms_map = _as_map(estimator, mesh, mesh.rms)
    elif mean_varies:  # over a slope, the spread of the whole image is not its noise
        rms_map = _constant(estimator, typical_rms)
    else:
        _, clipped_rms = estimator.clipped_statistics
        rms_map = _constant(estimator, clipped_rms)
    return Background(mean_map, rms_map, box, estimator, bright)


def _from_cut_edges(estimator: NoiseEstimator, cut_level: float) -> Background:
    """Return constants for an image that was blanked below its noise, and has no empty sky."""
    rms = rms_from_cut_edges(estimator.image.pixels, estimator.image.geometry.beam_px, cut_level)
    return Background(
        _constant(estimator, 0),
        _constant(estimator, rms),
        box_of(estimator.side_px, estimator),
        estimator,
    )


def _from_empty_sky(
    estimator: NoiseEstimator, settings: BackgroundSettings, emission: CellMask | None
) -> Background:
    """Return maps that follow the noise alone, on whatever scales it varies."""
    cells = estimator.cells
    forced = {"mean": settings.mean_map == "map", "rms": settings.rms_map}
    maps = estimate_cell_maps(
        cells,
        kappa=settings.kappa_clip,
        emission=emission.on(cells.grid) if emission else None,
        forced_maps=tuple(name for name, wanted in forced.items() if wanted),
    )
    if maps is None:  # the image is too small, or has no noise
        return _from_boxes(estimator, settings, box_of(estimator.side_px, estimator), None)

    mesh = Mesh(cells.grid.x, cells.grid.y, maps.mean, maps.rms)
    if settings.mean_map in ("default", "map"):
        mean_map = _as_map(estimator, mesh, mesh.mean)
    else:
        mean_map = _constant(estimator, 0 if settings.mean_map == "zero" else maps.constant_mean)

    bright = None
    if settings.wants_constant_rms:
        rms_map = _constant(estimator, maps.constant_rms)
    else:
        if emission is None:  # in Q, U and V a negative pixel may be a source
            mesh = replace(mesh, rms=maps.rms * artefact_factor(cells, maps))
        if settings.adaptive_rms_box:
            bright = find_bright_sources(estimator, settings)
        if bright and bright.box[0] <= estimator.side_px / 4:
            mesh = adapt_mesh(estimator, mesh, bright)
        rms_map = _as_map(estimator, mesh, mesh.rms)

    scale_px = (maps.finest_scale or np.inf) * math.sqrt(cells.grid.area_px)
    box = box_of(min(1.5 * scale_px, estimator.side_px / 4), estimator)
    warnings = []
    if maps.empty_share < LITTLE_EMPTY_SKY:
        warnings.append(
            f"Emission fills the image: only {maps.empty_share:.0%} of it is empty sky."
        )
    return Background(
        mean_map,
        rms_map,
        box,
        estimator,
        bright,
        CellMask(cells.grid, ~maps.empty),
        tuple(warnings),
    )
