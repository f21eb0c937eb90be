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


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _nested(tokens: Iterator[str], closer: str | None, depth: int) -> list[Any]:
    items: list[Any] = []
    for token in tokens:
        if token == closer:
            return items
        if token in _CLOSERS.values() or depth > _MAX_DEPTH:
            break
        items.append(_nested(tokens, _CLOSERS[token], depth + 1) if token in _CLOSERS else token)
    else:
        if closer is None:
            return items
    raise ValueError("a list whose brackets match")


def _items(value: Any) -> list[Any]:
    """The items of a sequence, or of text such as ``(40, 10)``, ``40,10`` or ``[(1,2), (3,4)]``."""
    if isinstance(value, str):
        items = _nested(iter(_TOKEN.findall(value)), None, 0)
        return items[0] if len(items) == 1 and isinstance(items[0], list) else items
    if isinstance(value, Iterable) and not isinstance(value, bytes | Mapping):
        return list(value)
    return [value]


def boolean(value: Any) -> bool:
    word = unquoted(str(value)).lower()
    if word == "on" or word[:1] in ("t", "y", "1"):
        return True
    if word == "off" or word[:1] in ("f", "n", "0"):
        return False
    raise ValueError("True or False")


def number(low: float = -math.inf, high: float = math.inf, *, above: float = -math.inf) -> Parser:
    """A finite number from ``low`` to ``high``, and over ``above``."""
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
    """A whole number; a fraction is cut off, as PyBDSF's callers expect."""
    as_number = number(low, high)
    return lambda value: int(as_number(value))


def text(value: Any) -> str:
    if not isinstance(value, str | int | os.PathLike) or "\0" in str(value):
        raise ValueError("text")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def choice(*allowed: str) -> Parser:
    def parse(value: Any) -> str:
        if (word := unquoted(str(value)).lower()) not in allowed:
            raise ValueError(f"one of {', '.join(allowed)}")
        return word

    return parse


def fixed(*parts: Parser) -> Parser:
    """A tuple of numbers, one for each parser. Spaces may stand for the commas."""

    def parse(value: Any) -> tuple[Any, ...]:
        items = _items(value)
        if len(items) == 1 and isinstance(items[0], str):
            items = items[0].split()
        if len(items) != len(parts):
            raise ValueError(f"{len(parts)} numbers")
        return tuple(part(item) for part, item in zip(parts, items, strict=True))

    return parse


def many(part: Parser) -> Parser:
    """A tuple of any length. The items of a Python list are not text to be unquoted."""
    return lambda value: tuple(
        part(unquoted(item) if isinstance(value, str) and isinstance(item, str) else item)
        for item in _items(value)
    )


def patterns(value: Any) -> tuple[str, ...]:
    """Like ``many(text)``, but one name or pattern may itself hold brackets."""
    single = (
        isinstance(value, str) and "," not in value and not value.strip().startswith(("[", "("))
    )
    return (text(unquoted(value)),) if single else many(text)(value)


def rows(*parts: Parser) -> Parser:
    """A list of ``fixed`` tuples. One tuple alone is a list of one."""
    row = fixed(*parts)

    def parse(value: Any) -> tuple[Any, ...]:
        items = _items(value)
        flat = items and (isinstance(items[0], str) or not isinstance(items[0], Iterable))
        return (row(items),) if flat else tuple(map(row, items))

    return parse


def anything(value: Any) -> Any:
    return value
