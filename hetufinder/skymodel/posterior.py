"""The mean of all the skies that the data allow, given the components that are significant.

Those components are a maximum of the likelihood. They follow the noise where they are faint, and
lack whatever is too faint to be significant, though a real galaxy always has more: knots, bends and
tails. So each is partly blurred, and is given rings of Gaussians, its details, whose fluxes have a
normal prior about zero. The fluxes are then found as Wiener's filter would find them.

That mean has too many Gaussians for a calibrator, and some are negative. It has little noise,
so a few positive components are fitted to it, far more closely than the image could be fitted.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.core.planes import map_planes
from hetufinder.sky.gaussians import SHAPE, XX, XY, YY, X, Y, add_gaussians, subtract
from hetufinder.skymodel.growth import Search, grow, prune
from hetufinder.skymodel.mixture import Demand, Mixture, restored
from hetufinder.skymodel.overlaps import weight_blur, weighted_sum_derivatives
from hetufinder.skymodel.refit import SUM

_RING_COUNTS = (1, 6, 8, 6, 8)  # of details
_SWEEPS = 3
_BLURRING = 3.0  # extents that are added to a shape, which doubles its width; more would lose flux
_TYPICAL_SIGMAS = 10.0
# Fitting a component to the image would add a chi-squared of 3 to 6 to the model's error. One that
# brings the model nearer to the mean by a tenth of that is still worth its cost in a solve.
_CLOSE_TO_MEAN = Demand(component=0.5, shape=0.3, rarity=0.0)


@dataclass(frozen=True)
class Prior:
    """What galaxies have beside their significant components.

    The values are fitted to FIRST's galaxies by tests/benchmarks/sky_prior.py. Tuples have a value
    for each ring. Lengths and shapes are in units of the component's extent.
    """

    extent_beams: float = 0.67  # the extent is the component's shape plus this much of the beam's
    blurred_sigmas: float = 7.57  # a component this significant has half its flux blurred
    radii: tuple[float, ...] = (0.86, 1.54, 2.19, 5.14)  # of all rings but the central detail
    variances: tuple[float, ...] = (0.02, 0.01, 0.05, 0.46, 3.47)
    # The variance of a detail's flux over that of its noise, beside a component of ten sigma, and
    # the power of the component's significance with which that rises.
    strengths: tuple[float, ...] = (0.66, 0.91, 0.39, 0.57, 0.1)
    slopes: tuple[float, ...] = (2.41, 2.41, 1.9, 0.14, 0.03)


def _details(rows: Floats, extent: Floats, prior: Prior) -> Floats:
    """Return (components, details, columns) rows without flux, in rings about each component."""
    turns = np.concatenate([(np.arange(n) + ring / 2) / n for ring, n in enumerate(_RING_COUNTS)])
    radii = np.repeat([0.0, *prior.radii], _RING_COUNTS)
    on_circles = radii * np.array([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
    variances, axes = np.linalg.eigh(extent[:, [[0, 1], [1, 2]]])
    offsets = (axes * np.sqrt(variances)[:, None]) @ on_circles
    details = np.zeros((len(rows), len(turns), rows.shape[1]))
    details[..., X] = rows[:, [X]] + offsets[:, 0]
    details[..., Y] = rows[:, [Y]] + offsets[:, 1]
    details[..., SHAPE] = np.repeat(prior.variances, _RING_COUNTS)[:, None] * extent[:, None]
    return details


def change_to_mean(mixture: Mixture, wanted: Ints, prior: Prior) -> Floats:
    """Return the Gaussians, as the image shows them, that turn a mixture into the mean sky.

    Only the ``wanted`` components are changed. The Gaussians are subtracted from the residual.
    """
    rows = mixture.rows[wanted]
    beams = mixture.beams[mixture.origin[wanted]]
    sigmas = mixture.sigmas(wanted)
    extent = rows[:, SHAPE] + prior.extent_beams * beams

    sharp = rows.copy()
    sharp[:, SUM] /= 1 + (sigmas / prior.blurred_sigmas) ** 2
    blurred = sharp.copy()
    blurred[:, SHAPE] += _BLURRING * extent
    blurring = np.vstack([restored(blurred, beams, 1.0), restored(sharp, beams, -1.0)])
    subtract(blurring, mixture.residual)

    details = _details(rows, extent, prior)
    strengths = prior.strengths * (sigmas[:, None] / _TYPICAL_SIGMAS) ** np.array(prior.slopes)
    strengths = np.repeat(strengths, _RING_COUNTS, axis=1)
    strengths *= (mixture.excess(rows)[:, None] / mixture.excess(details)) ** 2
    gains = (strengths / (1 + strengths)).ravel()
    details = details.reshape(len(gains), -1)
    beams = np.repeat(beams, sum(_RING_COUNTS), axis=0)
    _fit_fluxes(mixture.residual, details, beams, weight_blur(beams), gains)
    return np.vstack([blurring, restored(details, beams, 1.0)])


def follow_mean(mixture: Mixture, search: Search, source_of_origin: Ints) -> None:
    """Fit the extended sources of a search to their mean, which replaces the image."""
    wanted = mixture.of_sources(search.is_extended, source_of_origin)
    if not len(wanted):
        return
    change = change_to_mean(mixture, wanted, Prior())
    map_planes(lambda values: 0 * values, mixture.residual, out=mixture.residual)  # blanks stay
    add_gaussians(mixture.residual, change, 0, 0)
    grow(mixture, replace(search, demand=_CLOSE_TO_MEAN))
    prune(mixture, mixture.of_sources(search.is_extended, source_of_origin), source_of_origin)


@kernel
def _fit_fluxes(
    residual: Floats, details: Floats, beams: Floats, blurs: Floats, gains: Floats
) -> None:
    """Set each detail's sum in turn to its gain times that which would fit the residual best.

    A detail that is centred where nothing was measured keeps a sum of zero.
    """
    height, width = residual.shape
    sums = np.empty(6)
    for _ in range(_SWEEPS):
        for n in range(len(details)):
            row = details[n]
            is_inside = -0.5 < row[X] < width - 0.5 and -0.5 < row[Y] < height - 0.5
            if not is_inside or math.isnan(residual[round(row[Y]), round(row[X])]):
                continue
            xx = row[XX] + blurs[n, 0]
            xy = row[XY] + blurs[n, 1]
            yy = row[YY] + blurs[n, 2]
            weighted_sum_derivatives(residual, row[X], row[Y], xx, xy, yy, sums)
            xx += row[XX] + beams[n, 0]
            xy += row[XY] + beams[n, 1]
            yy += row[YY] + beams[n, 2]
            old_sum = row[SUM]
            new_sum = gains[n] * (old_sum + sums[0] * 2 * math.pi * math.sqrt(xx * yy - xy * xy))
            row[SUM] = new_sum - old_sum
            add_gaussians(residual, restored(details[n : n + 1], beams[n : n + 1], -1.0), 0, 0)
            row[SUM] = new_sum
