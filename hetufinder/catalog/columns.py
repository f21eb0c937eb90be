"""The columns of a catalogue, as plain arrays with their units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hetufinder.catalog.descriptions import describe_columns
from hetufinder.core.arrays import Array, Floats
from hetufinder.sky.image import RadioImage

if TYPE_CHECKING:
    from astropy.table import QTable


@dataclass
class Columns:
    """A catalogue: arrays of one length and their units, by name and in order."""

    columns: dict[str, Array] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def add(self, name: str, values: Array, unit: str = "", error: Floats | None = None) -> None:
        """Add a column and, with ``error``, a second one named ``E_name``."""
        self.columns[name] = values
        self.units[name] = unit
        if error is not None:
            self.add(f"E_{name}", error, unit)

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Return each row's values in the named columns, as a tuple of Python scalars."""
        return zip(*(self.columns[name].tolist() for name in names), strict=True)

    def select(self, rows: Array) -> Columns:
        return Columns(
            {name: values[rows] for name, values in self.columns.items()}, dict(self.units)
        )

    @staticmethod
    def joined(tables: Sequence[Columns]) -> Columns:
        """Return the tables stacked, with the first one's columns; NaN where another lacks one."""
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
        """Return a copy as the table that users get, with units, descriptions and UCDs."""
        from astropy.table import QTable

        units = {name: unit for name, unit in self.units.items() if unit}
        return describe_columns(QTable(self.columns, units=units))


def sexagesimal(
    value: float, decimals: int, *, wrap: int | None = None
) -> tuple[str, int, int, float]:
    """Return the sign, the degrees or hours, the minutes and the seconds of ``value``.

    The value is rounded as a whole, so that no part reads 60. ``wrap=24`` turns 24 hours into 0.
    """
    ticks = round(abs(value) * 3600 * 10**decimals)
    minutes, rest = divmod(ticks, 60 * 10**decimals)
    units, minutes = divmod(minutes, 60)
    if wrap:
        units %= wrap
    sign = "-" if value < 0 else "+"
    return sign, units, minutes, rest / 10**decimals
