"""What a model finds in an image of a set: its detector's instances, or the catalogue's sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from astropy.io import fits
from scipy.ndimage import map_coordinates

from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.pipeline.run import find_sources
from hetufinder.pipeline.settings import Settings
from hetufinder.read.images import image_from_raw
from hetufinder.read.raw import RawImage
from hetufinder.read.settings import ReadSettings
from hetufinder.segment.backends import Backend
from hetufinder.segment.resampling import NetworkInput
from hetufinder.segment.settings import NetworkSettings
from hetufinder.segment.tiling import Instance, detect_instances
from hetufinder.sky.classes import CLASSES, COMPACT

Found = Iterator[tuple[int, Flags, float]]  # class, mask, score
Finder = Callable[[Floats], Found]


def _pasted(instance: Instance, size: tuple[int, int]) -> Flags:
    x0, y0, x1, y1 = instance.box
    y, x = np.indices(size)
    inside, mask = (x > x0) & (x < x1) & (y > y0) & (y < y1), np.zeros(size, bool)
    cells = np.array([(y[inside] - y0) / (y1 - y0), (x[inside] - x0) / (x1 - x0)])
    mask[inside] = (
        map_coordinates(instance.mask, cells * len(instance.mask) - 0.5, order=1, mode="nearest")
        > 0.5
    )
    return mask


def without_refinement(backend: Backend) -> Backend:
    def predict(inputs: Sequence[Array]) -> list[Floats]:
        boxes, classes, coarse, _, *closeups = backend.predict(inputs)
        return [boxes, classes, coarse, coarse[classes.argmax(axis=1) != COMPACT], *closeups]

    return replace(backend, predict=predict)


def detected(backend: Backend, snr: Floats) -> Found:
    y, x = np.nonzero(snr > 2)
    for one in detect_instances(NetworkInput.of_plane(snr), x, y, backend, all_masks=True):
        yield int(one.classes.argmax()), _pasted(one, snr.shape), float(one.classes.max())


def catalogued(network: NetworkSettings, snr: Floats) -> Found:
    """The labelled rows of ``process_image``, at 5 and 3 times the set's noise."""
    settings = replace(Settings.from_options(rms_value=1.0, mean_map="zero"), network=network)
    picture = RawImage(snr, fits.Header(), is_picture=True)  # which has the network's beam
    rows = find_sources(image_from_raw(picture, ReadSettings()), settings).measurement.physical
    owners = rows.masks.labels()
    for n in np.flatnonzero(np.isin(rows.label, CLASSES)):
        yield CLASSES.index(rows.label[n]), owners == n, float(rows.score[n])
