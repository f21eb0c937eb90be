"""The options of work that is spread over processes or machines."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.fields import Checked, option, options_of
from hetufinder.core.parsers import integer, text
from hetufinder.output.settings import ProductSettings
from hetufinder.pipeline.settings import FINDING_OPTIONS, StopSettings
from hetufinder.read.settings import INPUTS

AUTOMATIC_TILES_PX = 10_000**2


@dataclass(frozen=True)
class BatchSettings(Checked):
    """The images of a batch"""

    inputs: tuple[str, ...] = option(*INPUTS, input_file="here")


@dataclass(frozen=True)
class SpreadSettings(Checked):
    """Tiles and clusters"""

    scheduler: str | None = option(
        None, text, "The address of a running Dask scheduler. Its workers must see the same files."
    )
    tile_size: int | None = option(
        None,
        integer(0),
        "Any value above 0 keeps the image and its maps on disk, which saves memory and gives the "
        "same results. 0 keeps them in memory. None uses the disk for images of more than 10,000 "
        "x 10,000 pixels.",
        "px",
    )


IMAGE_OPTIONS = FINDING_OPTIONS | options_of(StopSettings, ProductSettings, SpreadSettings)
BATCH_OPTIONS = options_of(BatchSettings) | {
    name: one for name, one in IMAGE_OPTIONS.items() if name not in ("filename", "indir", "stop_at")
}
