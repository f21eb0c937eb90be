"""Reading values from headers that are less tidy than the FITS standard asks."""

from __future__ import annotations

import math
import re
import warnings
from contextlib import suppress

from astropy.io import fits

_UNPRINTABLE = re.compile(r"[^ -~]")


def _text_of(card: fits.Card) -> str:
    """astropy will not show a card that holds a tab, and dropping it might drop the unit."""
    try:
        return card.image
    except (ValueError, fits.VerifyError):
        return card._image


def tidied(header: fits.Header) -> fits.Header:
    """A copy that astropy will write. Of repeated keywords the last stands, as in WCSLIB."""
    tidy = fits.Header()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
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
    """The first of ``keys`` that holds a finite number, quoted or not."""
    for key in keys:
        with suppress(KeyError, TypeError, ValueError):
            if math.isfinite(value := float(str(header[key]).upper().replace("D", "E"))):
                return value
    return None


def header_text(header: fits.Header, key: str) -> str:
    return str(header.get(key, "")).strip()
