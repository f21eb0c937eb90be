"""An image too large for memory.

Its planes are kept in scratch files, and the usual stages go through them a part at a time. So
every automatic choice is made once for the whole image, and the results are those of a run in
memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hetufinder.core.arrays import Array, Floats
from hetufinder.core.errors import InputError
from hetufinder.core.fields import or_default
from hetufinder.core.planes import Scratch
from hetufinder.pipeline.findings import Findings
from hetufinder.pipeline.run import Progress, run_stages
from hetufinder.pipeline.settings import Settings
from hetufinder.read.images import image_from_raw
from hetufinder.read.planes import PlaneReader
from hetufinder.read.raw import RawImage
from hetufinder.read.readers import read_raw
from hetufinder.read.settings import ReadSettings
from hetufinder.segment.backends import Backend, load_backend
from hetufinder.segment.settings import NetworkSettings
from hetufinder.sky.image import RadioImage
from hetufinder.survey.pools import ClusterPool, PoolLost
from hetufinder.survey.settings import AUTOMATIC_TILES_PX, SpreadSettings


def find_in_tiles(
    path: str | Path,
    settings: Settings | None = None,
    *,
    scratch: str | Path = ".",
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Findings:
    """Do what `find_sources` does on an image that is too large for memory, with the same results.

    Parameters
    ----------
    path : path
        The image. A gzipped file is unpacked in memory, so unpack a large one first.
    settings : Settings, optional
    scratch : path
        A folder with room for about six times the image's plane, or ten with wavelets. Nothing is
        left in it. A local disk is the fastest.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the network's tiles.
    progress : callable, optional
    **options
        As for `find_sources`.

    Returns
    -------
    Findings

    Examples
    --------
    >>> hf.find_in_tiles("field.fits")
    <Findings of field.fits: 4 Gaussians, 4 sources, 4 physical sources>
    """
    settings = or_default(settings, Settings).with_options(options | {"filename": path})
    image = image_from_raw(read_raw(settings.read.path), settings.read, Scratch(Path(scratch)))
    with network_on(scheduler, settings.network) as backend:
        return cast(Findings, run_stages(image, settings, progress, backend=backend))


def _is_large(raw: RawImage, settings: ReadSettings) -> bool:
    if math.prod(raw.data.shape) <= AUTOMATIC_TILES_PX:
        return False
    rows, columns = PlaneReader(raw, settings).window
    return (rows.stop - rows.start) * (columns.stop - columns.start) > AUTOMATIC_TILES_PX


def read_whole_or_tiled(settings: ReadSettings, spread: SpreadSettings, folder: Path) -> RadioImage:
    """Return an image, whose planes are kept in ``folder`` if it is to be worked on in tiles."""
    raw = read_raw(settings.path)
    if spread.tile_size or (spread.tile_size is None and _is_large(raw, settings)):
        folder.mkdir(parents=True, exist_ok=True)
        return image_from_raw(raw, settings, Scratch(folder))
    if spread.scheduler:
        raise InputError("One image goes to a scheduler only in tiles. Give tile_size=.")
    return image_from_raw(raw, settings)


@contextmanager
def network_on(scheduler: str | None, settings: NetworkSettings) -> Iterator[Backend | None]:
    """Yield a model that runs on a cluster's workers, or None if there is no cluster."""
    if not scheduler:
        yield None
        return
    if not settings.hetu_do:
        raise InputError(
            "A scheduler runs one image's network, so it is of no use with hetu_do=False."
        )
    model = settings.hetu_model and str(Path(settings.hetu_model).expanduser().absolute())
    with closing(ClusterPool(scheduler)) as pool:

        def predict(inputs: Sequence[Array]) -> Sequence[Floats]:
            try:
                return pool.client.submit(
                    _predict, model, settings.hetu_device, inputs, pure=False
                ).result()
            except CancelledError:
                raise PoolLost(f"The Dask scheduler at {scheduler} was lost.") from None

        # Twice as many calls keep each worker busy while its next tile is sent.
        calls = 2 * len(pool.workers())
        yield replace(load_backend(model), predict=predict, parallel_calls=calls)


def _predict(model: str | None, device: str, inputs: Sequence[Array]) -> Sequence[Floats]:
    return load_backend(model, device).predict(inputs)
