"""Reading values from headers that are less tidy than the FITS standard asks."""

from __future__ import annotations

import math
import re
from contextlib import suppress

from astropy.io import fits

from hetufinder.read.quiet import caught_warnings

_NO_UNIT = re.compile(r"(?i)uncal\w*|unknown|undef\w*|none|null|n/?a|arbitrary( units)?|[-?]+")
_UNPRINTABLE = re.compile(r"[^ -~]")


def _text_of(card: fits.Card) -> str:
    """astropy will not show a card that holds a tab, and dropping it might drop the unit."""
    try:
        return card.image
    except (ValueError, fits.VerifyError):
        return card._image


def tidied(header: fits.Header) -> fits.Header:
    """Return a copy that astropy will write. The last of repeated keywords stands."""
    tidy = fits.Header()
    with caught_warnings():
        for card in header.cards:
            with suppress(ValueError, fits.VerifyError):
                card = fits.Card.fromstring(_UNPRINTABLE.sub(" ", _text_of(card)))
                card.verify("silentfix+exception")
                if card.keyword in ("HISTORY", "COMMENT", ""):
                    tidy.append(card, end=True)
                elif not isinstance(card.value, fits.card.Undefined):
                    tidy[card.keyword] = card.value
    return tidy


def header_number(header: fits.Header, *keys: str) -> float | None:
    """Return the value of the first of ``keys`` that holds a finite number, quoted or not."""
    for key in keys:
        with suppress(KeyError, TypeError, ValueError):
            value = float(str(header[key]).upper().replace("D", "E"))  # Fortran writes 1D-3
            if math.isfinite(value):
                return value
    return None


def header_text(header: fits.Header, key: str) -> str:
    return str(header.get(key, "")).strip()


def header_unit(header: fits.Header) -> str:
    """Return BUNIT, or nothing if it is a placeholder such as UNCALIB."""
    named = header_text(header, "BUNIT")
    return "" if _NO_UNIT.fullmatch(named) else named
