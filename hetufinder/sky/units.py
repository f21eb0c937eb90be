"""From a header's brightness unit, however it is spelled, to Jy/beam."""

from __future__ import annotations

import re

import astropy.units as u

from hetufinder.core.errors import InputError
from hetufinder.sky.beam import Beam

_PREFIXES = {"": "", "m": "m", "milli": "m", "u": "u", "mu": "u", "micro": "u", "n": "n", "k": "k"}
_WORDS = {
    r"jy|janskys?|janskies": "Jy",
    r"k|kelvins?|k_?rj|k_?tb": "K",
    r"beams?|bm|b": "beam",
    r"pix|pixels?|px": "pix",
    r"sr|ster|steradians?": "sr",
    r"arcsec": "arcsec",
    r"arcmin": "arcmin",
    r"deg": "deg",
    r"per": "/",
}


def _standard_spelling(word: str, bunit: str) -> str:
    """Return one word of the unit ``bunit`` as astropy writes it."""
    for pattern, standard in _WORDS.items():
        match = re.fullmatch(rf"({'|'.join(_PREFIXES)})({pattern})", word, re.IGNORECASE)
        if match is None:
            continue
        prefix = match[1]
        if prefix != "M":
            return _PREFIXES[prefix.lower()] + standard
        if re.search(r"sr|ster", bunit, re.IGNORECASE):  # MJy/sr is always mega
            return "M" + standard
        raise InputError(
            f"The unit {bunit!r} (BUNIT) could start with milli or mega. "
            "Say which, as in bunit='mJy/beam'."
        )
    return word


def jy_per_beam(bunit: str, beam: Beam, beam_area_px: float, frequency_hz: float | None) -> float:
    """Return the factor from pixel values to Jy/beam. An empty unit is taken as Jy/beam."""
    plain = re.sub(r"\((tb|t_b|brightness)\)|[\[\]]", "", bunit, flags=re.IGNORECASE)
    plain = plain.replace("\u00b5", "u").replace("\u03bc", "u")  # the micro sign and Greek mu
    plain = re.sub(r"(?i)\b(milli|micro)[- ]", r"\1", plain)
    spelled = re.sub(r"[A-Za-z_]+", lambda word: _standard_spelling(word[0], bunit), plain).strip()
    if spelled in ("", "Jy/beam"):  # the usual unit, for which astropy need not build its parser
        return 1.0
    unit = u.Unit(spelled, parse_strict="silent")
    for target, factor in (
        (u.Jy / u.beam, 1.0),
        (u.Jy, 1.0),
        (u.Jy / u.pix, beam_area_px),
        (u.Jy / u.sr, beam.area_sr),
    ):
        if unit.is_equivalent(target):
            return float(unit.to(target)) * factor
    if not unit.is_equivalent(u.K):
        raise InputError(
            f"The unit {bunit!r} (BUNIT) is not a brightness that converts to Jy/beam. "
            "If the header is wrong, give the real unit, as in bunit='Jy/beam'."
        )
    if frequency_hz is None:
        raise InputError(f"The unit {bunit!r} (BUNIT) needs a frequency. Give frequency= in Hz.")
    temperature = u.brightness_temperature(frequency_hz * u.Hz)
    return float(unit.to(u.Jy / u.sr, equivalencies=temperature)) * beam.area_sr
