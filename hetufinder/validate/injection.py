"""The artificial sources: where they go, how bright and wide they are, and how they look.

They are dealt into rounds. Those of one round lie far apart, so none affects how another is found.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincinv

from hetufinder.core.arrays import Floats, Ints
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, area_of, shape_of
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.psf import PsfMap
from hetufinder.validate.area import SurveyArea, is_searched, pixel_areas_sr
from hetufinder.validate.search import MappedImage
from hetufinder.validate.settings import LEAST_INJECTIONS, USUAL_INJECTIONS, InjectionSettings

_POINT_SHARE = 0.4  # of the injections, if there are resolved ones too
_LEAST_AXIS_RATIO = 0.3  # of a disc that is seen edge on
_LEAST_GAP_BEAMS = 12.0  # between the sources of a round
_GAP_PER_SIZE = 3.0
_MOST_USUAL_ROUNDS = 100
# Fluxes in units of the threshold. Most lie between the first two, where sources go missing.
_FAINTEST = 0.4  # in the deepest part of the image
_KNEE = 4.0  # in its shallow parts
_BRIGHTEST = 120.0
_SHARE_BELOW_KNEE = 0.75

# An exponential disc of scale length h is exactly a sum of Gaussians whose variances, in units of
# 2 h^2, follow a gamma distribution of order 3/2. Each of these shares of it becomes one Gaussian.
_DISC_SHARES = np.array([0.04, 0.11, 0.25, 0.3, 0.22, 0.08])
_DISC_EDGES = gammaincinv(1.5, np.append(0, np.cumsum(_DISC_SHARES)).round(9))
_DISC_VARIANCES = 2 * 1.5 * np.diff(gammainc(2.5, _DISC_EDGES)) / _DISC_SHARES  # in h^2
_HALF_LIGHT_DIAMETER = 2 * gammaincinv(2, 0.5)  # in h


@dataclass(frozen=True)
class Injections:
    """One row an artificial source: a point, or an exponential disc seen at some inclination."""

    round: Ints
    x: Floats  # pixels
    y: Floats
    flux: Floats  # Jy
    size: Floats  # the half-light diameter along the major axis, in beams; 0 for a point
    disc: Floats  # (n, 3) the scale lengths as a covariance, in pixels
    beam: Floats  # (n, 3) the beam at the source
    # The range of ln(flux), times the solid angle in sr, that the source stands for among those of
    # its size.
    volume: Floats
    psf: Floats  # (n, 3) the shape of a point there; smearing makes it wider than the beam

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: Any) -> Injections:
        return Injections(*(getattr(self, field.name)[rows] for field in fields(self)))

    def parts(self) -> Floats:
        """Return the (n, k, 6) Gaussians that add up to each source, as the PSF shows it."""
        shapes = self.psf[:, None] + _DISC_VARIANCES[:, None] * self.disc[:, None]
        peaks = np.outer(self.flux * area_of(self.beam), _DISC_SHARES) / area_of(shapes)
        x, y, _ = np.broadcast_arrays(self.x[:, None], self.y[:, None], peaks)
        return np.dstack([peaks, x, y, shapes])


def plan_injections(
    images: list[MappedImage],
    area: SurveyArea,
    thresh_pix: float,
    settings: InjectionSettings,
    psf: PsfMap | None = None,
) -> Injections:
    """Return sources that are spread evenly over the area, with fluxes about its threshold."""
    rng = np.random.default_rng(settings.seed)
    geometry = images[0].image.geometry
    sizes = np.unique([0.0, *settings.injection_sizes])
    gap_px = max(_LEAST_GAP_BEAMS * geometry.beam_major_px, _disc_gap_px(sizes[-1], geometry))
    most_usual = max(int(_MOST_USUAL_ROUNDS * area.pixels / gap_px**2), LEAST_INJECTIONS)
    count = settings.injections or min(USUAL_INJECTIONS, most_usual)
    rounds, x, y = _places(images, count, gap_px, rng)

    size = rng.permutation(_deal_sizes(sizes, count))
    beam = geometry.beam_at(x, y)
    scale_px = size * _mean_fwhm(beam) / _HALF_LIGHT_DIAMETER
    axis_ratio = rng.uniform(_LEAST_AXIS_RATIO, 1, count)
    fwhm_px = FWHM_PER_SIGMA * scale_px
    disc = shape_of(fwhm_px, axis_ratio * fwhm_px, rng.uniform(0, 180, count))

    flux = np.empty(count)
    volume = pixel_areas_sr(geometry, x, y) * area.pixels
    for one_size in sizes:
        rows = rng.permutation(np.flatnonzero(size == one_size))
        flux[rows], log_widths = _fluxes(len(rows), one_size, thresh_pix * area.rms, rng)
        volume[rows] *= log_widths
    return Injections(rounds, x, y, flux, size, disc, beam, volume, psf.at(x, y) if psf else beam)


def _mean_fwhm(beam: Floats) -> Floats:
    """Return the geometric mean of a beam's two FWHMs."""
    return FWHM_PER_SIGMA * np.sqrt(area_of(beam) / (2 * np.pi))


def _disc_gap_px(size_beams: float, geometry: Geometry) -> float:
    return float(_GAP_PER_SIZE * size_beams * _mean_fwhm(geometry.beam_px))


def _deal_sizes(sizes: Floats, count: int) -> Floats:
    """Return ``count`` sizes. ``sizes`` starts with the points, which get a share of their own."""
    if len(sizes) == 1:
        return np.zeros(count)
    points = round(_POINT_SHARE * count)
    return np.concatenate([np.zeros(points), np.resize(sizes[1:], count - points)])


def _places(
    images: list[MappedImage], count: int, gap_px: float, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Return each source's round, x and y. A round is a grid that is shifted at random."""
    rows, columns = images[0].image.valid_box
    grid_y, grid_x = np.mgrid[
        rows.start - 0.5 - gap_px : rows.stop : gap_px,
        columns.start - 0.5 - gap_px : columns.stop : gap_px,
    ].reshape(2, -1)
    grids: list[Floats] = []
    placed = 0
    while placed < count:
        shift_x, shift_y = rng.uniform(0, gap_px, 2)
        # A further shift of each source varies where in its pixel it lies.
        x = grid_x + shift_x + rng.uniform(-0.5, 0.5, len(grid_x))
        y = grid_y + shift_y + rng.uniform(-0.5, 0.5, len(grid_y))
        usable = np.flatnonzero(is_searched(images, x, y))
        chosen = rng.permutation(usable)[: count - placed]
        if len(chosen):
            grids.append(np.array([x[chosen], y[chosen]]))
            placed += len(chosen)
    rounds = np.repeat(np.arange(len(grids)), [grid.shape[1] for grid in grids])
    x, y = np.concatenate(grids, axis=1)
    return rounds, x, y


def _fluxes(
    count: int, size_beams: float, thresholds_jy: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return fluxes in Jy, in rising order, and the range of ln(flux) that each stands for."""
    deep, shallow = np.quantile(thresholds_jy, [0.01, 0.95])
    # A wider source needs more flux: at least in proportion to its diameter, if the image is
    # smoothed to suit it.
    widening = math.hypot(1, size_beams / 2)
    nodes = np.log(widening * np.array([_FAINTEST * deep, _KNEE * shallow, _BRIGHTEST * shallow]))
    edges = np.interp(np.linspace(0, 1, count + 1), [0, _SHARE_BELOW_KNEE, 1], nodes)
    return np.exp(rng.uniform(edges[:-1], edges[1:])), np.diff(edges)
