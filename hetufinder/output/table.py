"""A catalogue between its columns' definitions and its file."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hetufinder.arrays import Array, Floats


@dataclass
class Table:
    columns: dict[str, Array] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def add(self, name: str, values: Array, unit: str = "", error: Floats | None = None) -> None:
        """A column and, with ``error``, its twin ``E_name``."""
        self.columns[name], self.units[name] = values, unit
        if error is not None:
            self.add(f"E_{name}", error, unit)

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(self.columns[name].tolist() for name in names), strict=True)

    def only(self, rows: Array) -> Table:
        return Table(
            {name: values[rows] for name, values in self.columns.items()}, dict(self.units)
        )

    @staticmethod
    def joined(tables: Sequence[Table]) -> Table:
        """One below another. Columns of the first that another lacks are NaN there."""
        columns = {
            name: np.concatenate(
                [t.columns[name] if name in t.columns else np.full(len(t), np.nan) for t in tables]
            )
            for name in tables[0].columns
        }
        return Table(columns, tables[0].units)

    def calibrated(self, jansky: float) -> Table:
        """With every flux and brightness multiplied by ``jansky``."""
        columns = {
            n: v * jansky if self.units[n].startswith("Jy") else v for n, v in self.columns.items()
        }
        return Table(columns, self.units)


def as_token(name: str) -> str:
    """A user's text as one word that no reader of sky models or regions takes for syntax."""
    return re.sub(r"[^A-Za-z0-9_.+-]", "_", name)


def as_line(text: str) -> str:
    """A user's text as printable ASCII on one line, with Python's escapes for all else."""
    return text.encode("unicode_escape").decode().replace("\\\\", "\\")


def sexagesimal(
    value: float, decimals: int, *, wrap: int | None = None
) -> tuple[str, int, int, float]:
    """Sign, units, minutes and seconds, rounded as a whole so that no part reads 60."""
    ticks = round(abs(value) * 3600 * 10**decimals)
    minutes, rest = divmod(ticks, 60 * 10**decimals)
    units, minutes = divmod(minutes, 60)
    return "-" if value < 0 else "+", units % wrap if wrap else units, minutes, rest / 10**decimals


def unique_names(paths: Iterable[Path], base_of: Callable[[str], str]) -> dict[Path, str]:
    """A name for each file's products. Files of one name are told apart by their folders."""
    bases = {path: base_of(path.name) for path in paths}
    counts = Counter(base.lower() for base in bases.values())
    return {
        path: base
        if counts[base.lower()] == 1
        else f"{base}-{zlib.crc32(bytes(path.resolve())):08x}"
        for path, base in bases.items()
    }
