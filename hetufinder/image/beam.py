"""The restoring beam, and the places where headers keep it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.io import fits

from hetufinder.arrays import Floats
from hetufinder.image.gaussians import ellipse_of, shape_of
from hetufinder.image.header import header_number

_NUMBER = r"\s*=\s*([-+]?\d*\.?\d+(?:[ED][-+]?\d+)?)"
_AIPS_BEAM = re.compile(rf"BMAJ{_NUMBER}\s*BMIN{_NUMBER}(?:\s*BPA{_NUMBER})?")


@dataclass(frozen=True, slots=True)
class Beam:
    """Axes are FWHM; the angle runs from north through east."""

    major_deg: float
    minor_deg: float
    pa_deg: float = 0.0

    def __post_init__(self) -> None:
        if not (self.major_deg > 0 and self.minor_deg > 0):
            raise ValueError(f"a beam needs positive axes, got {self}")

    @property
    def shape(self) -> Floats:
        """Covariance in square degrees, on axes that point west and north."""
        return shape_of(self.major_deg, self.minor_deg, self.pa_deg)

    @property
    def area_sr(self) -> float:
        return math.pi / math.log(16) * math.radians(self.major_deg) * math.radians(self.minor_deg)

    def scaled(self, factor: float) -> Beam:
        return Beam(self.major_deg * factor, self.minor_deg * factor, self.pa_deg)


def mean_beam(beams: Sequence[Beam], weights: Floats) -> Beam:
    """The beam of a weighted mean of planes. It has their mean area, which keeps fluxes right."""
    if len(set(beams)) == 1:
        return beams[0]
    shape = np.average([beam.shape for beam in beams], axis=0, weights=weights)
    beam = Beam(*map(float, ellipse_of(shape)))
    return beam.scaled(
        math.sqrt(np.average([b.area_sr for b in beams], weights=weights) / beam.area_sr)
    )


def beam_or_none(major: float | None, minor: float | None, pa: float | None) -> Beam | None:
    """Imagers write zeros or NaN for a plane that has no beam."""
    minor = major if minor is None else minor
    if major is None or minor is None or not (0 < major < 180 and 0 < minor < 180):
        return None
    return Beam(float(major), float(minor), float(pa or 0.0))


def beam_in_cards(header: fits.Header, suffix: str = "") -> Beam | None:
    return beam_or_none(*(header_number(header, key + suffix) for key in ("BMAJ", "BMIN", "BPA")))


def beam_in_history(header: fits.Header) -> Beam | None:
    """The last beam that an AIPS task recorded: CLEAN writes degrees, CONVL arcseconds."""
    for line in map(str, reversed(header.get("HISTORY", []))):
        if match := _AIPS_BEAM.search(line.upper()):
            major, minor, pa = (float(part.replace("D", "E")) for part in match.groups("0"))
            words = line.upper().split()
            if "CLEAN" in words and "AIPS" in words:
                return beam_or_none(major, minor, pa)
            if words[0] == "CONVL" and (beam := beam_or_none(major / 3600, minor / 3600, pa)):
                return beam
    return None
