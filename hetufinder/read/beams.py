"""The places where headers keep the beam."""

from __future__ import annotations

import re

from astropy.io import fits

from hetufinder.read.header import header_number
from hetufinder.sky.beam import Beam

_NUMBER = r"\s*=\s*([-+]?\d*\.?\d+(?:[ED][-+]?\d+)?)"
_AIPS_BEAM = re.compile(rf"BMAJ{_NUMBER}\s*BMIN{_NUMBER}(?:\s*BPA{_NUMBER})?")


def beam_or_none(major: float | None, minor: float | None, pa: float | None) -> Beam | None:
    """Imagers write zeros or NaN for a plane that has no beam."""
    minor = major if minor is None else minor
    if major is None or minor is None or not (0 < major < 180 and 0 < minor < 180):
        return None
    return Beam(float(major), float(minor), float(pa or 0.0))


def beam_in_cards(header: fits.Header, suffix: str = "") -> Beam | None:
    """Return the beam in the usual cards or in Obit's. A ``suffix`` is the number of a channel."""
    for keys in (("BMAJ", "BMIN", "BPA"), ("CLEANBMJ", "CLEANBMN", "CLEANBPA")):
        beam = beam_or_none(*(header_number(header, key + suffix) for key in keys))
        if beam:
            return beam
    return None


def beam_in_history(header: fits.Header) -> Beam | None:
    """Return the last beam that an AIPS task recorded: CLEAN writes degrees, CONVL arcseconds."""
    for line in map(str, reversed(header.get("HISTORY", []))):
        match = _AIPS_BEAM.search(line.upper())
        if match:
            major, minor, pa = (float(part.replace("D", "E")) for part in match.groups("0"))
            words = line.upper().split()
            if "CLEAN" in words and "AIPS" in words:
                return beam_or_none(major, minor, pa)
            convolved = beam_or_none(major / 3600, minor / 3600, pa)
            if words[0] == "CONVL" and convolved:
                return convolved
    return None
