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


def _full_size_mask(instance: Instance, size: tuple[int, int]) -> Flags:
    """Return an instance's mask, resampled from its box onto an image of this size."""
    x0, y0, x1, y1 = instance.box
    y, x = np.indices(size)
    inside = (x > x0) & (x < x1) & (y > y0) & (y < y1)
    box_fractions = np.array([(y[inside] - y0) / (y1 - y0), (x[inside] - x0) / (x1 - x0)])
    cells = box_fractions * len(instance.mask) - 0.5
    mask = np.zeros(size, bool)
    mask[inside] = map_coordinates(instance.mask, cells, order=1, mode="nearest") > 0.5
    return mask


def without_refinement(backend: Backend) -> Backend:
    """Return a back end that gives the coarse masks in place of the refined ones."""

    def predict(inputs: Sequence[Array]) -> list[Floats]:
        boxes, classes, coarse, _, *closeups = backend.predict(inputs)
        return [boxes, classes, coarse, coarse[classes.argmax(axis=1) != COMPACT], *closeups]

    return replace(backend, predict=predict)


def detected(backend: Backend, snr: Floats) -> Found:
    """Yield the class, mask and score of each of the detector's instances."""
    y, x = np.nonzero(snr > 2)
    for instance in detect_instances(NetworkInput.of_plane(snr), x, y, backend, all_masks=True):
        mask = _full_size_mask(instance, snr.shape)
        yield int(instance.classes.argmax()), mask, float(instance.classes.max())


def catalogued(network: NetworkSettings, snr: Floats) -> Found:
    """Yield the class, mask and score of each classified source, at 5 and 3 sigma."""
    settings = replace(Settings.from_options(rms_value=1.0, mean_map="zero"), network=network)
    picture = RawImage(snr, fits.Header(), is_picture=True)  # which has the network's beam
    rows = find_sources(image_from_raw(picture, ReadSettings()), settings).measurement.physical
    owners = rows.masks.labels()
    for n in np.flatnonzero(np.isin(rows.label, CLASSES)):
        yield CLASSES.index(rows.label[n]), owners == n, float(rows.score[n])
