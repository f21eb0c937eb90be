"""The restoring beam."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import astropy.units as u
import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.sky.gaussians import ellipse_of, shape_of


@dataclass(frozen=True, slots=True, init=False)
class Beam:
    """A restoring beam.

    Parameters
    ----------
    major, minor : Quantity or float
        The FWHMs, as angles. Plain numbers are degrees. For an image without a WCS they are
        in pixels. A beam without ``minor`` is round.
    pa : Quantity or float
        The angle of the major axis, from north through east. A plain number is in degrees.

    Examples
    --------
    >>> round(hf.Beam(6 * u.arcsec, 4.5 * u.arcsec, 30 * u.deg).minor_deg, 5)
    0.00125
    """

    major_deg: float
    minor_deg: float
    pa_deg: float
    # What the caller's Quantities were, "deg" or "pix"; empty for plain numbers.
    given_unit: str = field(repr=False, compare=False)

    def __init__(self, major: Any, minor: Any = None, pa: Any = 0.0) -> None:
        unit = ""
        if isinstance(major, u.Quantity):
            unit = "pix" if major.unit == u.pix else "deg"
        if minor is None:
            minor = major
        try:
            major = float(u.Quantity(major, unit or "deg").value)
            minor = float(u.Quantity(minor, unit or "deg").value)
            pa = float(u.Quantity(pa, u.deg).value)
        except (ValueError, TypeError):
            raise InputError("A beam's axes must be angles, or both be in pixels.") from None
        if not (major > 0 and minor > 0):
            raise InputError(f"A beam needs positive axes, not {major} and {minor}.")
        for name, value in zip(self.__slots__, (major, minor, pa, unit), strict=True):
            object.__setattr__(self, name, value)

    @property
    def shape(self) -> Floats:
        """Covariance in square degrees, on axes that point west and north."""
        return shape_of(self.major_deg, self.minor_deg, self.pa_deg)

    @property
    def area_deg2(self) -> float:
        return math.pi / math.log(16) * self.major_deg * self.minor_deg

    @property
    def area_sr(self) -> float:
        return self.area_deg2 * math.radians(1) ** 2

    def scaled(self, factor: float) -> Beam:
        return Beam(self.major_deg * factor, self.minor_deg * factor, self.pa_deg)


def mean_beam(beams: Sequence[Beam], weights: Floats) -> Beam:
    """Return the beam of a weighted mean of planes. Its area is the mean, to keep fluxes right."""
    if len(set(beams)) == 1:
        return beams[0]
    shape = np.average([beam.shape for beam in beams], axis=0, weights=weights)
    beam = Beam(*map(float, ellipse_of(shape)))
    mean_area_sr = np.average([one.area_sr for one in beams], weights=weights)
    return beam.scaled(math.sqrt(mean_area_sr / beam.area_sr))


def as_beam(beam: Any, *, in_pixels: bool) -> Beam:
    """Return a caller's beam, which may be radio_beam's, if its unit suits the image."""
    if hasattr(beam, "major"):
        beam = Beam(beam.major, beam.minor, beam.pa)
    if not isinstance(beam, Beam):
        raise InputError("The image needs its beam. Give beam=hetufinder.Beam(major, minor, pa).")
    if in_pixels and beam.given_unit == "deg":
        raise InputError("Without a WCS the beam must be in pixels, as Beam(4 * u.pix).")
    if not in_pixels and beam.given_unit == "pix":
        raise InputError("With a WCS the beam must be an angle, as Beam(6 * u.arcsec).")
    return beam
