"""The options of work that is spread over processes or machines."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.definitions import option
from hetufinder.options import INPUTS
from hetufinder.values import integer, text

AUTOMATIC_TILES_PX = 10_000**2


@dataclass(frozen=True)
class BatchOptions:
    inputs: tuple[str, ...] = option(*INPUTS)


@dataclass(frozen=True)
class SpreadOptions:
    scheduler: str | None = option(
        None, text, "Address of a running Dask scheduler, whose workers see the same files."
    )
    tile_size: int | None = option(
        None,
        integer(0),
        "Work in overlapping tiles of this side; 0 never does. None uses 4096 for images over "
        "10,000 px a side.",
        "px",
    )
