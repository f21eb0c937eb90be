"""Option values as people type them: each parser takes text or a Python value.

A parser raises ValueError with what it expected, to follow the words "must be".
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Parser = Callable[[Any], Any]

_TOKEN = re.compile(r"""[()\[\]]|'[^']*'|"[^"]*"|[^,()\[\]\s][^,()\[\]]*""")
_CLOSERS = {"(": ")", "[": "]"}
_MAX_DEPTH = 3
_TRUE_WORDS = ("true", "t", "yes", "y", "on", "1", "1.0")
_FALSE_WORDS = ("false", "f", "no", "n", "off", "0", "0.0")


def unquoted(text: str) -> str:
    """Return text without the spaces, and the one pair of quotation marks, around it."""
    text = text.strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def _nested(tokens: Iterator[str], closer: str | None, depth: int) -> list[Any]:
    """Return the items up to the bracket ``closer``, or up to the end if that is None."""
    unmatched = ValueError("a list whose brackets match")
    items: list[Any] = []
    for token in tokens:
        if token == closer:
            return items
        if token in _CLOSERS.values() or depth > _MAX_DEPTH:
            raise unmatched
        if token in _CLOSERS:
            items.append(_nested(tokens, _CLOSERS[token], depth + 1))
        else:
            items.append(token)
    if closer is not None:
        raise unmatched
    return items


def _items(value: Any) -> list[Any]:
    """Return the items of a sequence, or of text such as ``40,10`` or ``[(1,2), (3,4)]``."""
    if isinstance(value, str):
        items = _nested(iter(_TOKEN.findall(value)), None, 0)
        return items[0] if len(items) == 1 and isinstance(items[0], list) else items
    if isinstance(value, Iterable) and not isinstance(value, bytes | Mapping):
        return list(value)
    return [value]


def boolean(value: Any) -> bool:
    """Return the state of a switch. Only whole words count, so ``0.0003`` is not False."""
    word = unquoted(str(value).partition("#")[0].rstrip(",; ")).lower()
    if word in _TRUE_WORDS:
        return True
    if word in _FALSE_WORDS:
        return False
    raise ValueError("True or False")


def number(low: float = -math.inf, high: float = math.inf, *, above: float = -math.inf) -> Parser:
    """Return a parser of a finite number from ``low`` to ``high``, and over ``above``."""
    bounds = {"at least": low, "over": above, "at most": high}
    limits = " and ".join(f"{word} {at:g}" for word, at in bounds.items() if math.isfinite(at))
    expected = f"a number, {limits}" if limits else "a number"

    def parse(value: Any) -> float:
        if hasattr(value, "unit"):
            raise ValueError(f"{expected}, without an astropy unit")
        try:
            result = float(unquoted(value) if isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(expected) from None
        if not (math.isfinite(result) and low <= result <= high and result > above):
            raise ValueError(expected)
        return result

    return parse


POSITIVE = number(above=0)


def integer(low: int = -(2**31), high: int = 2**31 - 1) -> Parser:
    """Return a parser of a whole number. A fraction is cut off, as PyBDSF's callers expect."""
    as_number = number(low, high)
    return lambda value: int(as_number(value))


def text(value: Any) -> str:
    if not isinstance(value, str | int | os.PathLike) or "\0" in str(value):
        raise ValueError("text")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def choice(*allowed: str) -> Parser:
    """Return a parser of one of the words ``allowed``, in any case."""

    def parse(value: Any) -> str:
        word = unquoted(str(value)).lower()
        if word not in allowed:
            raise ValueError(f"one of {', '.join(allowed)}")
        return word

    return parse


def fixed(*parts: Parser) -> Parser:
    """Return a parser of a tuple with one number for each part. Spaces may stand for the commas."""

    def parse(value: Any) -> tuple[Any, ...]:
        items = _items(value)
        if len(items) == 1 and isinstance(items[0], str):
            items = items[0].split()
        if len(items) != len(parts):
            raise ValueError(f"{len(parts)} numbers")
        return tuple(part(item) for part, item in zip(parts, items, strict=True))

    return parse


def many(part: Parser) -> Parser:
    """Return a parser of a tuple of any length."""

    def parse(value: Any) -> tuple[Any, ...]:
        items = _items(value)
        if isinstance(value, str):  # quotation marks in a Python list's items are their own
            items = [unquoted(item) if isinstance(item, str) else item for item in items]
        return tuple(map(part, items))

    return parse


def patterns(value: Any) -> tuple[str, ...]:
    """Return file names or patterns. Unlike in ``many(text)``, a lone one may hold brackets."""
    if isinstance(value, str) and "," not in value and not value.strip().startswith(("[", "(")):
        return (text(unquoted(value)),)
    return many(text)(value)


def rows(*parts: Parser) -> Parser:
    """Return a parser of a list of ``fixed`` tuples. One tuple alone is a list of one."""
    row = fixed(*parts)

    def parse(value: Any) -> tuple[Any, ...]:
        items = _items(value)
        is_one_row = items and (isinstance(items[0], str) or not isinstance(items[0], Iterable))
        return (row(items),) if is_one_row else tuple(map(row, items))

    return parse


def anything(value: Any) -> Any:
    return value
