"""A simulated survey: its beam, its depth, and how common each kind of source is in it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from hetufinder.core.arrays import Floats
from hetufinder.network.interface import BEAM_PX, MAX_BEAM_RATIO
from hetufinder.sky import gaussians as gauss
from hetufinder.sky.beam import Beam
from hetufinder.training.morphology import log_uniform, sometimes

DETECTION_SIGMA = 5.0
# Radio galaxies, in rough accord with FIRST and with the LOFAR surveys. In FIRST about one source
# in eight has several parts. A deeper survey adds mostly star-forming galaxies, so the share falls
# as the counts rise, but it also shows the faint lobes of longer galaxies.
_FIRST_DENSITY_DEG2 = 45.0  # of the sources brighter than FIRST's median one
_GALAXY_SHARE = 0.10
_GALAXY_SHARE_SLOPE = -0.3
_GALAXY_ARCSEC = 24.0  # the median length
_GALAXY_LENGTH_SLOPE = 0.1
_LENGTH_SCATTER = 0.85  # in its natural log
_LEAST_GALAXY_SHARE = 0.005
_MOST_GALAXY_SHARE = 0.4


@dataclass(frozen=True, slots=True)
class Survey:
    """What a telescope and a length of observation make of the sky."""

    beam: Floats  # its shape in pixels
    beam_arcsec: float
    beams_per_source: float  # of the sources above DETECTION_SIGMA
    slope: float  # the number of sources above a flux falls as this power of the flux
    resolved_share: float  # of the compact sources
    resolved_beams: float  # the typical FWHM of those
    disc_share: float
    disc_beams: float
    smearing_beams: float  # the length of the smear at the sky's rim
    artefact_share: float  # the peak of a bright source's artefacts, over its own
    is_clipped: bool  # some images are published with their noise cut away

    def density_above(self, snr: Floats | float) -> Floats:
        """Return the number per beam of the sources that are brighter than ``snr``."""
        return np.power(snr / DETECTION_SIGMA, -self.slope) / self.beams_per_source

    def _depth(self, snr: Floats | float) -> Floats:
        """Return the density on the sky of the sources above ``snr``, over FIRST's."""
        beam_deg2 = Beam(self.beam_arcsec / 3600).area_deg2
        return self.density_above(snr) / beam_deg2 / _FIRST_DENSITY_DEG2

    def galaxy_share(self, snr: Floats) -> Floats:
        """Return the share of the real sky's sources at each ``snr`` that are radio galaxies."""
        share = _GALAXY_SHARE * self._depth(snr) ** _GALAXY_SHARE_SLOPE
        return share.clip(_LEAST_GALAXY_SHARE, _MOST_GALAXY_SHARE)

    def galaxy_length_beams(self, rng: Generator, snr: float) -> float:
        """Return a length that is drawn from those of the real sky's radio galaxies."""
        median_arcsec = _GALAXY_ARCSEC * max(float(self._depth(snr)), 1) ** _GALAXY_LENGTH_SLOPE
        return median_arcsec * rng.lognormal(0, _LENGTH_SCATTER) / self.beam_arcsec


def random_survey(rng: Generator, *, for_training: bool = False) -> Survey:
    """Return a survey between FIRST's depth and the confusion limit.

    For training some surveys are clipped, and more are deep, since those are the hardest.
    """
    is_clipped = for_training and rng.random() < 0.15
    if is_clipped:
        beams_per_source = log_uniform(rng, 300, 5000)
    else:
        is_deep = for_training and rng.random() < 0.3
        beams_per_source = log_uniform(rng, 11, 100 if is_deep else 5000)
    width = BEAM_PX * rng.uniform(0.93, 1.1)
    stretch = np.sqrt(1 + sometimes(rng, 0.6, rng.uniform(0, MAX_BEAM_RATIO - 0.95)))
    return Survey(
        beam=gauss.shape_of(width * stretch, width / stretch, rng.uniform(0, 180)),
        beam_arcsec=float(np.clip(rng.lognormal(math.log(7), 0.55), 1.5, 45)),
        beams_per_source=beams_per_source,
        slope=rng.uniform(0.7, 1.15),
        resolved_share=rng.uniform(0.15, 0.6),
        resolved_beams=log_uniform(rng, 0.2, 0.6),
        disc_share=log_uniform(rng, 0.02, 0.14),
        disc_beams=log_uniform(rng, 0.7, 1.8),
        smearing_beams=sometimes(rng, 0.5, rng.uniform(0, 1)),
        artefact_share=sometimes(rng, 0.6, log_uniform(rng, 0.002, 0.04)),
        is_clipped=is_clipped,
    )
