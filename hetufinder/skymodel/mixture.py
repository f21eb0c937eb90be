"""The components that are being fitted, and the changes that may be made to them.

Every change is tried together with a refit of the neighbours, and is kept only if the fall or rise
of chi-squared justifies it. Chi-squared is in units of the noise on the component's own scale.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.jit import kernel, shared_kernel, subkernel
from hetufinder.sky.gaussians import SHAPE, XX, XY, YY, X, Y, add_gaussians, area_of
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.overlaps import weight_blur, weighted_sum_derivatives
from hetufinder.skymodel.refit import COLUMNS, IS_POINT, SUM, refit
from hetufinder.skymodel.scales import Scale

_MAX_NEIGHBOURS = 8
_LEAST_CORRELATION = 0.05  # of two components' weights, for them to be fitted together
_MAX_AREA_RATIO = 50.0  # a much wider neighbour is costly to refit, and would hardly change
_TOLERANCE_CHI2 = 0.1
_MAX_POINT_BEAMS = 1.0  # a component of more variance than this is not tried as a point
_FIDELITY = 2e-3  # no image is right to a smaller share of its local brightness


@dataclass(frozen=True)
class Demand:
    """What a change of the model must gain, in chi-squared."""

    component: float  # a point, on its source
    shape: float  # a Gaussian, over a point
    rarity: float  # per unit of the logarithm of the odds against a component

    def needed_chi2(self, area_beams: float, excess: float) -> float:
        """Return what a component must gain, given its restored area and its scale's excess noise.

        The need rises with the flux that noise can imitate, since brighter emission is rarer, and
        more harmful if it is false.
        """
        return self.component + self.rarity * math.log(area_beams * excess**2)


SIGNIFICANT = Demand(component=3.0**2, shape=6.0, rarity=2.0)  # a shape has Akaike's 2 a parameter


class Mixture:
    """Positive Gaussians, and the residual that they leave, which is changed in place.

    Each component descends from a catalogue Gaussian or a source, its ``origin``, and is seen
    through that origin's row of ``beams``. A removed component keeps its row, with a sum of zero.
    """

    def __init__(
        self,
        image: RadioImage,
        residual: Floats,
        rms: Floats,
        scales: Sequence[Scale],
        beams: Floats,
        rows: Floats,
    ) -> None:
        self.demand = SIGNIFICANT
        self._pixels = image.pixels
        self.residual = residual
        self._rms = rms
        self._scale_variances = np.array([scale.variance for scale in scales])
        self._scale_excesses = np.array([scale.excess for scale in scales])
        self.beams = beams
        self._blurs = weight_blur(beams)
        self._beam_areas = area_of(beams)
        self._rows = rows
        self._origin = np.arange(len(rows))
        self._count = len(rows)
        self._changed: list[Floats] = []
        self._grown: set[int] = set()

    @property
    def rows(self) -> Floats:
        return self._rows[: self._count]

    @property
    def origin(self) -> Ints:
        return self._origin[: self._count]

    @property
    def grown(self) -> Ints:
        """The components that were added, and those that were refitted beside them."""
        return np.array(sorted(self._grown), int)

    def of_sources(self, is_wanted: Flags, source_of_origin: Ints) -> Ints:
        """Return the components that the wanted sources still have."""
        return np.flatnonzero(is_wanted[source_of_origin[self.origin]] & (self.rows[:, SUM] > 0))

    def excess(self, rows: Floats) -> Floats:
        """Return the excess noise on the scale of each of some rows."""
        determinant = rows[..., XX] * rows[..., YY] - rows[..., XY] ** 2
        return np.interp(np.sqrt(np.abs(determinant)), self._scale_variances, self._scale_excesses)

    def sigmas(self, wanted: Ints) -> Floats:
        """Return the significance that some components would have if each stood alone."""
        rows = self._rows[wanted]
        origin = self._origin[wanted]
        units = np.array(list(map(self._chi2_unit, rows, origin)))
        areas = area_of(2 * rows[:, SHAPE] + self.beams[origin] + self._blurs[origin])
        return rows[:, SUM] / np.sqrt(areas * units)

    def take_changed_boxes(self) -> Floats:
        """Return boxes x0, y0, x1, y1 about the components that changed since the last call."""
        rows = np.concatenate([np.empty((0, COLUMNS)), *self._changed])
        self._changed.clear()
        half_sides = 2 * np.sqrt(rows[:, [XX, YY]])
        return np.hstack([rows[:, [X, Y]] - half_sides, rows[:, [X, Y]] + half_sides])

    def add(self, row: Floats, origin: int, least_sigmas: float, needed: float) -> bool:
        """Add a component if it gains the ``needed`` chi-squared, and return whether it did.

        It is not tried if earlier changes have left less than ``least_sigmas`` of its peak.
        """
        unit = self._chi2_unit(row, origin)
        beam = self.beams[origin]
        blur = self._blurs[origin]
        if _lone_gain(self.residual, row, beam, blur) < least_sigmas**2 * unit:
            return False
        members = _neighbours(self.rows, row, beam)
        fitted, gain = self._refit(members, np.vstack([self._rows[members], row]), origin, unit)
        # A trial that grew in the fit is judged on the scale that it grew to.
        needed += max(self._needed_chi2(fitted[-1], origin) - self._needed_chi2(row, origin), 0)
        needed_gain = needed * max(unit, self._chi2_unit(fitted[-1], origin))
        if gain < needed_gain:
            return False
        if len(members):  # what the neighbours can gain by themselves is not the newcomer's merit
            alone, gain_alone = self._refit(members, self._rows[members], origin, unit)
            if gain - gain_alone < needed_gain:
                self._replace(members, alone)
                return False
        members = np.append(members, self._new_row(origin))
        self._replace(members, fitted)
        self._grown.update(members.tolist())
        return True

    def simplify(self, n: int, *, may_remove: bool) -> None:
        """Refit a component, and remove it or make it a point if that loses little."""
        origin = self._origin[n]
        beam = self.beams[origin]
        unit = self._chi2_unit(self._rows[n], origin)
        members = _neighbours(self.rows, self._rows[n], beam)
        members = np.append(members[members != n], n)
        best, gain = self._refit(members, self._rows[members], origin, unit)
        if may_remove:
            without, gain_without = self._refit(members, best[:-1], origin, unit)
            if gain - gain_without < self._needed_chi2(best[-1], origin) * unit:
                best[:-1] = without
                best[-1, SUM] = 0
                self._replace(members, best)
                return
        is_small = best[-1, XX] + best[-1, YY] < _MAX_POINT_BEAMS * (beam[0] + beam[2])
        if is_small or best[-1, IS_POINT]:
            other = best.copy()
            other[-1, SHAPE] = 0
            other[-1, IS_POINT] = not best[-1, IS_POINT]
            other, other_gain = self._refit(members, other, origin, unit)
            penalty = self.demand.shape * unit * (1 if best[-1, IS_POINT] else -1)
            if other_gain - penalty > gain:
                best = other
        self._replace(members, best)

    def _refit(
        self, members: Ints, start: Floats, origin: int, unit: float
    ) -> tuple[Floats, float]:
        weighting = self.beams[origin], self._blurs[origin]
        return refit(self.residual, self._rows[members], start, *weighting, _TOLERANCE_CHI2 * unit)

    def _excess(self, row: Floats) -> float:
        """Return the excess noise on a component's scale."""
        variance = math.sqrt(max(row[XX] * row[YY] - row[XY] ** 2, 0))
        return float(np.interp(variance, self._scale_variances, self._scale_excesses))

    def _needed_chi2(self, row: Floats, origin: int) -> float:
        xx, xy, yy = row[SHAPE] + self.beams[origin]
        area_beams = 2 * math.pi * math.sqrt(xx * yy - xy**2) / self._beam_areas[origin]
        return self.demand.needed_chi2(area_beams, self._excess(row))

    def _chi2_unit(self, row: Floats, origin: int) -> float:
        """Return the weighted square of the residual that is one unit of chi-squared here."""
        x = round(row[X])
        y = round(row[Y])
        noise = math.hypot(self._excess(row) * self._rms[y, x], _FIDELITY * self._pixels[y, x])
        return noise**2 * self._beam_areas[origin]

    def _new_row(self, origin: int) -> int:
        if self._count == len(self._rows):
            self._rows = np.vstack([self._rows, np.zeros((self._count + 1, COLUMNS))])
            self._origin = np.append(self._origin, np.zeros(self._count + 1, int))
        self._origin[self._count] = origin
        self._count += 1
        return self._count - 1

    def _replace(self, members: Ints, rows: Floats) -> None:
        beams = self.beams[self._origin[members]]
        add_gaussians(self.residual, restored(self._rows[members], beams, 1.0), 0, 0)
        add_gaussians(self.residual, restored(rows, beams, -1.0), 0, 0)
        self._rows[members] = rows
        self._changed.append(rows)


@shared_kernel
def restored(rows: Floats, beams: Floats, sign: float) -> Floats:
    """Return components as the Gaussians that an image shows, with their peaks times ``sign``."""
    gaussians = np.empty((len(rows), 6))
    for n in range(len(rows)):
        for i in range(3):
            gaussians[n, XX + i] = rows[n, XX + i] + beams[n, i]
        det = gaussians[n, XX] * gaussians[n, YY] - gaussians[n, XY] ** 2
        gaussians[n, SUM] = sign * rows[n, SUM] / (2 * math.pi * math.sqrt(det))
        gaussians[n, X] = rows[n, X]
        gaussians[n, Y] = rows[n, Y]
    return gaussians


@subkernel
def _summed_shape(one: Floats, other: Floats, beam: Floats) -> tuple[float, float, float, float]:
    """Return xx, xy, yy and the determinant of the sum of two components' shapes and a beam."""
    xx = one[XX] + other[XX] + beam[0]
    xy = one[XY] + other[XY] + beam[1]
    yy = one[YY] + other[YY] + beam[2]
    return xx, xy, yy, xx * yy - xy * xy


@kernel
def _lone_gain(residual: Floats, row: Floats, beam: Floats, blur: Floats) -> float:
    """Return what a component would gain if only its flux were fitted; negative if the flux is."""
    sums = np.empty(6)
    weighted_sum_derivatives(
        residual, row[X], row[Y], row[XX] + blur[0], row[XY] + blur[1], row[YY] + blur[2], sums
    )
    return sums[0] * abs(sums[0]) * 2 * math.pi * math.sqrt(_summed_shape(row, row, beam + blur)[3])


@kernel
def _neighbours(rows: Floats, row: Floats, beam: Floats) -> Ints:
    """Return the components whose fluxes are most correlated with that of ``row``."""
    found = np.full(_MAX_NEIGHBOURS, -1)
    correlations = np.full(_MAX_NEIGHBOURS, _LEAST_CORRELATION)
    widening = 2 * beam
    own_det = _summed_shape(row, row, widening)[3]
    for n in range(len(rows)):
        dy = rows[n, Y] - row[Y]
        if dy * dy > 9 * (rows[n, YY] + row[YY] + widening[2]) or rows[n, SUM] == 0:
            continue
        dx = rows[n, X] - row[X]
        xx, xy, yy, det = _summed_shape(row, rows[n], widening)
        other_det = _summed_shape(rows[n], rows[n], widening)[3]
        distance2 = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / det
        correlation = math.exp(-distance2 / 2) * math.sqrt(math.sqrt(own_det * other_det) / det)
        weakest = 0  # a kernel that calls np.argmin makes numba import SciPy in every run
        for k in range(_MAX_NEIGHBOURS):
            if correlations[k] < correlations[weakest]:
                weakest = k
        if correlation > correlations[weakest] and other_det < _MAX_AREA_RATIO**2 * own_det:
            correlations[weakest] = correlation
            found[weakest] = n
    return found[found >= 0]
