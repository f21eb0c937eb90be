"""Adding components where the residual is significant, and taking away those that are not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.threads import in_threads
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, SHAPE, X, Y
from hetufinder.sky.pixel_sets import PixelSets
from hetufinder.skymodel.mixture import SIGNIFICANT, Demand, Mixture
from hetufinder.skymodel.refit import COLUMNS, SUM
from hetufinder.skymodel.scales import ROUND, Peaks, Scale

_TRIAL_SHARE = 0.6  # a round trial component is fitted if it has this share of the needed sigmas
_MAX_GAP_BEAMS = 25  # between a component and its source
_MAX_GAP_WIDTHS = 4  # the same, in the component's own restored widths
_LEAST_WIDTH_BY_A_POINT = 2  # beams; anything narrower is the catalogue's to find or to reject
_LEAST_THRESH_PIX = 5.0  # a lower thresh_pix does not lower the need far from extended sources
_MAX_ROUNDS = 60


@dataclass(frozen=True)
class Search:
    """Where components may be added, and what each must gain."""

    residual: Floats
    rms: Floats
    scales: Sequence[Scale]
    masks: PixelSets  # of the physical sources
    is_extended: Flags
    thresh_pix: float  # the catalogue's threshold, which holds far from extended sources
    beam_px: float  # FWHM
    cores: int
    demand: Demand = SIGNIFICANT

    @cached_property
    def _extended_masks(self) -> PixelSets:
        return self.masks.select(self.is_extended)

    def _reach_px(self, scale: Scale) -> float:
        return self.beam_px * min(_MAX_GAP_WIDTHS * np.hypot(scale.width_beams, 1), _MAX_GAP_BEAMS)

    def first_tiles(self, scale: Scale) -> Ints:
        is_wide = scale.width_beams >= _LEAST_WIDTH_BY_A_POINT
        boxes = self.masks.boxes[self.is_extended | is_wide]
        return scale.tiles_under(boxes, self.masks.size, self._reach_px(scale))

    def tiles_near(self, scale: Scale, boxes: Floats) -> Ints:
        margin_px = self.beam_px + FWHM_PER_SIGMA * np.sqrt(scale.filter_variance)
        return scale.tiles_under(boxes, self.masks.size, margin_px)

    def _needs(self, scale: Scale, peaks: Peaks) -> tuple[Floats, Ints]:
        """Return the chi-squared that a component at each peak must gain, and its source.

        The need rises with the distance from an extended source, as the number of places does at
        which noise could have made such a peak. It is infinite for a peak that is out of reach.
        """
        x = peaks.x
        y = peaks.y
        reach_px = self._reach_px(scale)
        area_beams = 1 + scale.width_beams**2
        hoped_chi2 = (peaks.sigmas / _TRIAL_SHARE) ** 2
        on_source = self.demand.needed_chi2(area_beams, scale.excess)
        blind = replace(SIGNIFICANT, component=max(self.thresh_pix, _LEAST_THRESH_PIX) ** 2)
        anywhere = blind.needed_chi2(area_beams, scale.excess) + blind.shape
        needed = np.full(len(x), np.inf)
        owner = np.zeros(len(x), int)
        if scale.width_beams >= _LEAST_WIDTH_BY_A_POINT:
            high = np.flatnonzero(hoped_chi2 > anywhere)
            owner[high], gap_px = self.masks.nearest(x[high], y[high])
            needed[high[gap_px < reach_px]] = anywhere
        if self.is_extended.any():
            high = np.flatnonzero(hoped_chi2 > on_source)
            extended, gap_px = self._extended_masks.nearest(x[high], y[high])
            log_places = np.log1p((gap_px / self.beam_px) ** 2 / area_beams)
            nearby = on_source + self.demand.rarity * log_places
            is_less = (gap_px < reach_px) & (nearby < needed[high])
            needed[high[is_less]] = nearby[is_less]
            owner[high[is_less]] = np.flatnonzero(self.is_extended)[extended[is_less]]
        return np.where(hoped_chi2 > needed, needed, np.inf), owner

    def trials(self, scale: Scale, tiles: Ints) -> tuple[Floats, Floats, Floats, Ints]:
        """Return trial components at the peaks, their sigmas, needed chi-squared and sources."""
        if not len(tiles):
            return np.empty((0, COLUMNS)), np.empty(0), np.empty(0), np.empty(0, int)
        peaks = scale.peaks(self.residual, self.rms, tiles)
        needed, owner = self._needs(scale, peaks)
        rows = np.zeros((len(needed), COLUMNS))
        rows[:, SUM] = peaks.flux_sum
        rows[:, X] = peaks.x
        rows[:, Y] = peaks.y
        rows[:, SHAPE] = scale.variance * ROUND
        high = np.isfinite(needed)
        return rows[high], peaks.sigmas[high], needed[high], owner[high]


def grow(mixture: Mixture, search: Search) -> None:
    """Add components, the most significant first, until no peak of the residual gains enough.

    The first origins of the mixture must be the physical sources. The mixture keeps the search's
    demand.
    """
    mixture.demand = search.demand
    mixture.take_changed_boxes()  # the first round searches everywhere
    tiles = [search.first_tiles(scale) for scale in search.scales]
    refused: dict[tuple[float, ...], float] = {}  # the sigmas at which a trial failed
    for _ in range(_MAX_ROUNDS):
        pairs = zip(search.scales, tiles, strict=True)
        found = in_threads(lambda pair: search.trials(*pair), pairs, search.cores)
        rows, sigmas, needed, owner = map(np.concatenate, zip(*found, strict=True))
        has_grown = False
        for n in np.argsort(-sigmas, kind="stable").tolist():
            place = tuple(rows[n, X:].tolist())
            if sigmas[n] < 1.1 * refused.get(place, 0):
                continue
            if mixture.add(rows[n], owner[n], _TRIAL_SHARE * sigmas[n], needed[n]):
                has_grown = True
            else:
                refused[place] = sigmas[n]
        if not has_grown:
            return
        boxes = mixture.take_changed_boxes()
        tiles = [search.tiles_near(scale, boxes) for scale in search.scales]


def prune(mixture: Mixture, wanted: Ints, source_of_origin: Ints) -> None:
    """Simplify some components, the faintest first. A source never loses its last component."""
    source = source_of_origin[mixture.origin]
    counts = np.bincount(source, mixture.rows[:, SUM] > 0)
    for n in wanted[np.argsort(mixture.rows[wanted, SUM], kind="stable")].tolist():
        if mixture.rows[n, SUM]:
            mixture.simplify(n, may_remove=counts[source[n]] > 1)
            counts[source[n]] -= mixture.rows[n, SUM] == 0
