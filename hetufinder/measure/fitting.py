"""Gaussians for all islands at once, on threads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.arrays import Flags, Floats, Ints
from hetufinder.detect.background import Background
from hetufinder.detect.segments import Segments
from hetufinder.image.gaussians import PEAK, SHAPE, area_of
from hetufinder.image.radio_image import RadioImage
from hetufinder.kernels import kernel
from hetufinder.measure.components import Components, log_area_gradient, spread
from hetufinder.measure.deblend import decompose, polish
from hetufinder.measure.flags import Island, Rules
from hetufinder.options import FitOptions
from hetufinder.parallel import in_threads

MAX_GAUSSIANS = 1500  # in one island
_MAX_PIXEL_STEPS = 5e8  # Gaussians times pixels in one island
# An island's edge pixels were picked for being high and those just outside for being low. With this
# margin the two balance; a wider one adds noise and neighbours.
_MARGIN_FWHM = 0.3
_BATCH_PIXELS = 4000


@dataclass(frozen=True, slots=True)
class Fits:
    components: Components
    rejected: Floats  # (n, 7) flagged Gaussians, at most one an island, each followed by its flag


def rules_from(options: FitOptions, thresh_pix: float) -> Rules:
    return Rules(
        least_peak=float(options.flag_minsnr * thresh_pix),
        max_over_image=float(options.flag_maxsnr),
        border_px=float(options.flag_bordersize),
        max_over_island=float(options.flag_maxsize_isl),
        max_beams=float(options.flag_maxsize_bm),
        min_beams=float(options.flag_minsize_bm * options.flag_smallsrc),
        overhang_fwhm=float(options.flag_maxsize_fwhm),
        hold_shapes=options.fix_to_beam,
    )


def fit_gaussians(
    image: RadioImage, background: Background, islands: Segments, rules: Rules, cores: int = 1
) -> Fits:
    """Fit unclipped pixels in and around each island. Rows are by island, brightest first.

    Errors are for noise whose autocorrelation is the beam; they leave out calibration.
    """
    patches, inner = islands.grown(image.pixels, image.geometry.beam_px, _MARGIN_FWHM)
    noise = background.under(islands)
    rms = noise[:, 1]
    values = (patches.values(image.pixels) - patches.values(background.mean)) / rms[patches.ids]
    beams = image.geometry.beam_at(*islands.centres)
    room = np.minimum(2 + 2 * islands.areas / area_of(beams), _MAX_PIXEL_STEPS / patches.areas)
    slots = np.concatenate([[0], np.cumsum(room.clip(2, MAX_GAUSSIANS).astype(int))])

    gaussians, points = np.zeros((slots[-1], 6)), np.zeros(slots[-1])
    covariances, rejected = np.zeros((slots[-1], 8, 8)), np.zeros((len(islands), 7))
    pixels = patches.x.astype(float), patches.y.astype(float), values, inner
    results = gaussians, points, covariances, rejected
    largest_first = np.argsort(-patches.areas, kind="stable")
    cuts = np.flatnonzero(np.diff(np.cumsum(patches.areas[largest_first]) // _BATCH_PIXELS)) + 1
    in_threads(
        lambda batch: _fit_batch(
            batch, pixels, patches.starts, islands.boxes, beams, slots, rules, results
        ),
        np.split(largest_first, cuts) if len(islands) else [],
        cores,
    )

    island = np.repeat(np.arange(len(islands)), np.diff(slots))
    rows = np.lexsort([-gaussians[:, PEAK], island])
    rows = rows[gaussians[rows, PEAK] > 0]
    island = island[rows]
    components = _components(
        gaussians[rows], points[rows], covariances[rows], beams[island], island, noise[island]
    )
    rejected[:, PEAK] *= rms
    return Fits(components, rejected[rejected[:, 6] > 0])


def _components(
    gaussians: Floats,
    points: Floats,
    covariances: Floats,
    beams: Floats,
    island: Ints,
    noise: Floats,
) -> Components:
    """From units of the noise to Jy."""
    rms = noise[:, 1]
    scale = np.ones((len(rms), 8))
    scale[:, PEAK], scale[:, 6], scale[:, 7] = rms, rms, rms / area_of(beams)
    gaussians, covariances = (
        gaussians * scale[:, :6],
        covariances * scale[:, None] * scale[..., None],
    )
    beams_covered = area_of(gaussians[:, SHAPE]) / area_of(beams)
    flux = gaussians[:, PEAK] * beams_covered
    gradient = np.zeros((len(rms), 6))
    gradient[:, PEAK] = beams_covered
    gradient[:, SHAPE] = flux[:, None] * log_area_gradient(gaussians[:, SHAPE])
    return Components(
        gaussians=gaussians,
        covariance=covariances[:, :6, :6],
        beam=beams,
        flux=flux,
        flux_error=spread(gradient, covariances[:, :6, :6]),
        flux_covariance=np.sum(gradient * covariances[:, :6, 7], axis=1),
        point_flux=points * rms,
        point_flux_error=np.sqrt(covariances[:, 6, 6]),
        island=island,
        wave=np.zeros_like(island),
        noise=noise,
    )


@kernel
def _fit_batch(
    batch: Ints,
    pixels: tuple[Floats, Floats, Floats, Flags],
    starts: Ints,
    boxes: Ints,
    beams: Floats,
    slots: Ints,
    rules: Rules,
    results: tuple[Floats, Floats, Floats, Floats],
) -> None:
    x, y, values, inner = pixels
    gaussians, points, covariances, rejected = results
    for n in batch:
        a, b = starts[n], starts[n + 1]
        island = Island(x[a:b], y[a:b], values[a:b], inner[a:b], boxes[n], beams[n])
        own, modes = gaussians[slots[n] : slots[n + 1]], np.zeros(slots[n + 1] - slots[n], np.int64)
        count = decompose(island, rules, own, modes, rejected[n])
        own[count:].fill(0.0)
        polish(island, rules, own[:count], modes, points[slots[n] :], covariances[slots[n] :])
