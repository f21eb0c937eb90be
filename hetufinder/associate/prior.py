"""How often a pair of sources is physical on the real sky, before the network has looked at it.

FIRST's catalogue gives the odds by separation, flux ratio and whether the parts are resolved. They
are scaled to the image's own density of sources, since chance pairs are commoner in a deep field.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.network.calibration import Terms, Weights, weighted_sum
from hetufinder.network.interface import BEAM_PX
from hetufinder.sky.classes import COMPACT_BEAMS

# FIRST's catalogue, and the table of its pairs:
FIRST_DENSITY_DEG2 = 90.0
TYPICAL_DENSITY_DEG2 = FIRST_DENSITY_DEG2 / 2  # of sources brighter than a pair's fainter part
_POINT_BEAMS = 2.5 / 5.4  # a smaller part is a point
_RESOLVED_BEAMS = 5.0 / 5.4
_CLOSEST_ARCSEC = 6.0
_PART_ARCSEC = 12.0  # the median size of a resolved component
_MAX_FLUX_RATIO = 30.0
_TYPICAL_ARCSEC = 20.0  # only the zero point of a logarithm


@dataclass(frozen=True)
class PairGeometry:
    """What a catalogue says of each pair, without the image."""

    separation_beams: Floats
    separation_arcsec: Floats
    flux_ratio: Floats  # of the brighter part over the fainter
    smaller_beams: Floats  # the deconvolved size of the smaller part
    larger_beams: Floats
    fainter_snr: Floats  # the peak of the fainter part
    density_deg2: Floats  # of the image's sources that are at least as bright as the fainter part

    @property
    def are_points(self) -> Flags:
        return self.larger_beams < _POINT_BEAMS

    @property
    def are_resolved(self) -> Flags:
        return self.smaller_beams > _RESOLVED_BEAMS

    @property
    def are_compact(self) -> Flags:
        return self.larger_beams < COMPACT_BEAMS


def pair_geometry(footprints: Footprints, pairs: Ints) -> PairGeometry:
    """Return the separation, flux ratio and sizes of (n, 2) pairs of footprints."""
    flux = footprints.flux[pairs]
    fainter = np.where(flux[:, 0] < flux[:, 1], pairs[:, 0], pairs[:, 1])
    separation_px = np.abs(np.subtract(*footprints.position[pairs.T]))
    separation_beams = np.maximum(separation_px / BEAM_PX, 0.5)
    return PairGeometry(
        separation_beams=separation_beams,
        separation_arcsec=separation_beams * footprints.beam_arcsec,
        flux_ratio=flux.max(axis=1) / flux.min(axis=1),
        smaller_beams=footprints.size_beams[pairs].min(axis=1),
        larger_beams=footprints.size_beams[pairs].max(axis=1),
        fainter_snr=footprints.peak_snr[fainter],
        density_deg2=footprints.density[fainter] / footprints.beam_deg2,
    )


def pair_terms(
    relative_separation: Floats, flux_ratio: Floats, points: Flags, resolved: Flags
) -> Terms:
    """Return the terms in which the log odds of a pair are smooth."""
    log_separation = np.log(relative_separation)
    log_ratio = np.log(np.minimum(flux_ratio, _MAX_FLUX_RATIO))
    return {
        "constant": 1.0,
        "separation": log_separation,
        "separation_squared": log_separation**2,
        "ratio": log_ratio,
        "ratio_by_separation": log_ratio * log_separation.clip(max=2),
        "points": points,
        "points_by_ratio": points * log_ratio,
        "resolved": resolved,
        "resolved_by_ratio": resolved * log_ratio,
    }


def real_pair_terms(
    separation_arcsec: Floats,
    flux_ratio: Floats,
    points: Flags,
    resolved: Flags,
    density_deg2: Floats,
) -> Terms:
    """Return the terms that ``Calibration.real_pairs`` weighs."""
    terms = pair_terms(separation_arcsec / _TYPICAL_ARCSEC, flux_ratio, points, resolved)
    return {**terms, "density": np.log(density_deg2 / TYPICAL_DENSITY_DEG2)}


def prior_log_odds(geometry: PairGeometry, weights: Weights) -> Floats:
    """Return the log odds that each pair is physical.

    FIRST shows neither giant lobes nor very close pairs. Such a pair is judged as if its sky were
    seen from the distance at which FIRST would show it.
    """
    beam_arcsec = geometry.separation_arcsec / geometry.separation_beams
    part_arcsec = (geometry.smaller_beams - 1) * beam_arcsec  # what is surely not the beam's
    zoom = _PART_ARCSEC / np.maximum(part_arcsec, _PART_ARCSEC)
    zoom = np.maximum(zoom, _CLOSEST_ARCSEC / geometry.separation_arcsec)
    terms = real_pair_terms(
        zoom * geometry.separation_arcsec,
        geometry.flux_ratio,
        geometry.are_points,
        geometry.are_resolved,
        geometry.density_deg2 / zoom**2,
    )
    return weighted_sum(weights, terms)
