"""Which axis of a stored array is which, and its world coordinates."""

from __future__ import annotations

import re
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.wcs import WCS, WCSSUB_LATITUDE, WCSSUB_LONGITUDE, WcsError

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.read.header import header_number, header_text
from hetufinder.read.quiet import caught_warnings

_WCS_NUMBER = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV)\d_\d+|LONPOLE|LATPOLE")
_OLD_MATRIX = re.compile(r"(PC|CD)0+(\d)_?0+(\d)")
_EQUINOX = re.compile(r"[JB]?([12]\d{3}(\.\d*)?)")
_SYSTEM_OF_PREFIX = {"J": "FK5", "B": "FK4"}
_SKY_AXIS = re.compile(r"(RA|DEC|.LON|.LAT)(-.*)?")
_SPECTRAL = {
    "FREQ": "Hz", "WAVE": "m", "AWAV": "m",
    "VRAD": "m/s", "VOPT": "m/s", "VELO": "m/s", "FELO": "m/s",
}  # fmt: skip
_UNIT_SPELLINGS = {
    "hz": "Hz", "khz": "kHz", "mhz": "MHz", "ghz": "GHz", "degree": "deg", "degrees": "deg",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Axes:
    """Axis numbers count from 1, as in the header, and may exceed the array's dimensions."""

    x: int
    y: int
    spectral: int | None
    stokes: int | None
    wcs: WCS | None  # two axes: x, y


def _kinds(header: fits.Header) -> dict[int, str]:
    return {
        n: header_text(header, f"CTYPE{n}").upper() for n in range(1, 10) if f"CTYPE{n}" in header
    }


def _unit(header: fits.Header, axis: int) -> str:
    spelled = header_text(header, f"CUNIT{axis}").lower()
    return _UNIT_SPELLINGS.get(spelled, spelled)


def _frame_cards(header: fits.Header) -> dict[str, str | float]:
    """Return RADESYS and EQUINOX. Some programs give an equinox, like J2000, as the system."""
    cards: dict[str, str | float] = {}
    system = (header_text(header, "RADESYS") or header_text(header, "RADECSYS")).upper()
    equinox = (header_text(header, "EQUINOX") or header_text(header, "EPOCH")).upper()
    if system[:1] in _SYSTEM_OF_PREFIX and _EQUINOX.fullmatch(system):
        equinox = system
        system = _SYSTEM_OF_PREFIX[system[0]]
    if system:
        cards["RADESYS"] = system
    year = _EQUINOX.fullmatch(equinox)
    if year:
        cards["EQUINOX"] = float(year[1])
    return cards


def _sky_cards(header: fits.Header, sky: dict[int, str]) -> fits.Header:
    """Return the celestial cards alone, so that an odd third axis cannot spoil them."""
    cards = fits.Header({"WCSAXES": max(sky)})
    for key in header:
        name = _OLD_MATRIX.sub(r"\1\2_\3", key)
        if _WCS_NUMBER.fullmatch(name):
            axes = re.findall(r"\d", name)[: 1 if name.startswith("PV") else 2]
            if all(int(axis) in sky for axis in axes):
                value = header_number(header, key)
                if value is None:
                    raise InputError(f"The WCS card {key} is not a number. Mend the header.")
                cards[name] = value
        elif re.fullmatch(r"(A|B|AP|BP)_(ORDER|\d+_\d+)|DATE-OBS|MJD-OBS", key):
            cards[key] = header[key]
    for axis, kind in sky.items():
        steps = [f"CDELT{axis}", *(f"{m}{axis}_{other}" for m in ("CD", "PC") for other in sky)]
        if f"CRVAL{axis}" not in cards or not any(cards.get(key) for key in steps):
            raise InputError(
                f"The WCS of axis {axis} lacks CRVAL or a pixel size. Mend the header."
            )
        cards[f"CTYPE{axis}"] = kind
        cards[f"CUNIT{axis}"] = _unit(header, axis) or "deg"
    cards.update(_frame_cards(header))
    return cards


def find_axes(header: fits.Header, dimensions: int) -> Axes:
    """Longitude becomes x and latitude y, in whichever order they are stored."""
    kinds = _kinds(header)
    sky = {n: kind for n, kind in kinds.items() if _SKY_AXIS.fullmatch(kind) and n <= dimensions}
    if len(sky) != 2:
        raise InputError(
            "The header has no celestial WCS: it needs two sky coordinate axes, "
            "such as CTYPE1 = 'RA---SIN' and CTYPE2 = 'DEC--SIN'."
        )
    try:
        with caught_warnings():
            full = WCS(_sky_cards(header, sky))
            wcs = full.sub([WCSSUB_LONGITUDE, WCSSUB_LATITUDE])
            wcs.wcs.set()
    except (WcsError, ValueError, MemoryError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"The header's celestial WCS is invalid ({cause}). Mend it.") from None
    spectral = next((n for n, kind in kinds.items() if kind[:4] in _SPECTRAL), None)
    stokes = next((n for n, kind in kinds.items() if kind.startswith("STOKES")), None)
    return Axes(full.wcs.lng + 1, full.wcs.lat + 1, spectral, stokes, wcs)


def axis_values(header: fits.Header, axis: int, count: int) -> Floats:
    """Return the world coordinates along an axis that is linear and separate from the others."""
    reference_pixel = header_number(header, f"CRPIX{axis}")
    if reference_pixel is None:
        reference_pixel = 1
    reference_value = header_number(header, f"CRVAL{axis}") or 0.0
    step = header_number(header, f"CD{axis}_{axis}")
    if step is None:
        step = header_number(header, f"CDELT{axis}") or 1
        step *= header_number(header, f"PC{axis}_{axis}") or 1
    return reference_value + step * (np.arange(1, count + 1) - reference_pixel)


def channel_frequencies(header: fits.Header, axis: int | None, count: int) -> Floats | None:
    """Return each channel's frequency in Hz, from the spectral axis or from a card like FREQ."""
    rest = header_number(header, "RESTFRQ") or header_number(header, "RESTFREQ")
    if axis is not None:
        kind = header_text(header, f"CTYPE{axis}").upper()
        unit = u.Unit(_unit(header, axis) or _SPECTRAL[kind[:4]], parse_strict="silent")
        rules = u.spectral()
        if rest and kind[0] in "VF":
            optical = kind.startswith(("VOPT", "FELO"))
            rules = rules + (u.doppler_optical if optical else u.doppler_radio)(rest * u.Hz)
        if unit.is_equivalent(u.Hz, rules):
            with np.errstate(divide="ignore"):
                hertz = unit.to(u.Hz, axis_values(header, axis, count), rules)
            if np.all(np.isfinite(hertz) & (hertz > 1)):
                return hertz
    named = rest or header_number(header, "FREQ", "OBSFREQ", "REFFREQ", "FREQ0")
    return np.array([named]) if count == 1 and named and named > 0 else None
