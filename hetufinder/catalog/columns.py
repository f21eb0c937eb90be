"""The columns of a catalogue, as plain arrays with their units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hetufinder.core.arrays import Array, Floats
from hetufinder.sky.image import RadioImage

if TYPE_CHECKING:
    from astropy.table import QTable


@dataclass
class Columns:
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

    def select(self, rows: Array) -> Columns:
        return Columns(
            {name: values[rows] for name, values in self.columns.items()}, dict(self.units)
        )

    @staticmethod
    def joined(tables: Sequence[Columns]) -> Columns:
        """One below another. Columns of the first that another lacks are NaN there."""
        columns = {
            name: np.concatenate(
                [t.columns[name] if name in t.columns else np.full(len(t), np.nan) for t in tables]
            )
            for name in tables[0].columns
        }
        return Columns(columns, tables[0].units)

    def calibrated(self, image: RadioImage) -> Columns:
        """Return the columns, with NaN for every flux and brightness if the image is a picture."""
        if not image.is_picture:
            return self
        columns = {
            name: values * np.nan if self.units[name].startswith("Jy") else values
            for name, values in self.columns.items()
        }
        return Columns(columns, self.units)

    def to_qtable(self) -> QTable:
        """Return a copy as the table that users get, with units on its columns."""
        from astropy.table import QTable

        return QTable(self.columns, units={name: unit for name, unit in self.units.items() if unit})


def sexagesimal(
    value: float, decimals: int, *, wrap: int | None = None
) -> tuple[str, int, int, float]:
    """Sign, units, minutes and seconds, rounded as a whole so that no part reads 60."""
    ticks = round(abs(value) * 3600 * 10**decimals)
    minutes, rest = divmod(ticks, 60 * 10**decimals)
    units, minutes = divmod(minutes, 60)
    return "-" if value < 0 else "+", units % wrap if wrap else units, minutes, rest / 10**decimals
