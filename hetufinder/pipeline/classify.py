"""A cutout as the network sees it, and the class of the source at its centre."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from hetufinder.associate.labels import geometric_mean, normalise
from hetufinder.associate.matching import masked_pixels, preference
from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError, NoBeam
from hetufinder.core.fields import or_default
from hetufinder.core.files import as_file_cell
from hetufinder.core.threads import cores_for, in_threads
from hetufinder.detect.background import estimate_background
from hetufinder.detect.settings import BackgroundSettings
from hetufinder.network.interface import BEAM_PX, EDGE_SIGMA, SEARCH_CELL_PX, STRIDE
from hetufinder.read.images import read_image
from hetufinder.read.settings import Ellipse
from hetufinder.segment.backends import Backend, load_backend
from hetufinder.segment.closeups import source_closeups
from hetufinder.segment.resampling import NetworkInput, resample_for_network
from hetufinder.segment.settings import NetworkSettings
from hetufinder.segment.tiling import instances_in
from hetufinder.sky.classes import CLASSES
from hetufinder.sky.image import RadioImage

_REACH_PX = 112  # about the centre; the network is trained on no larger source
_DECISIVE = 0.8
_SLANT = np.array([[1, -1], [1, 1]]) / math.sqrt(2)


@dataclass(frozen=True, repr=False)
class CutoutClass:
    """The class of the source at the centre of a cutout."""

    label: str  # "none" if there is no source
    score: float
    probabilities: dict[str, float]  # of each class, given that there is a source

    def __repr__(self) -> str:
        return f"<CutoutClass: {self.label}, {self.score:.2f}>"


@checks_arguments
def classify_cutout(
    image: RadioImage, settings: NetworkSettings | None = None, *, classes: Sequence[str] = CLASSES
) -> CutoutClass:
    """Classify the source at the centre of a cutout, whose noise is taken as constant.

    Parameters
    ----------
    image : RadioImage
        The source should be under 75 beams long, and have empty sky around it.
    settings : NetworkSettings, optional
    classes : sequence of str
        The classes to choose from: 'cs', 'fr1', 'fr2', 'ht' and 'cj', or some of them.

    Returns
    -------
    CutoutClass

    Examples
    --------
    >>> cutout = hf.read_image("field.fits", trim_box=(10, 91, 10, 91))
    >>> hf.classify_cutout(cutout).label
    'cs'
    """
    settings = or_default(settings, NetworkSettings)
    if not classes or set(classes) - set(CLASSES):
        raise InputError(f"classes must be some of {', '.join(CLASSES)}, not {classes!r}.")
    backend = load_backend(settings.hetu_model, settings.hetu_device)
    found = central_classes(image, cutout_input(image), backend)
    if found is None:
        return CutoutClass("none", math.nan, dict.fromkeys(CLASSES, math.nan))
    found = found * np.isin(CLASSES, classes)
    probabilities = dict(zip(CLASSES, (found / found.sum()).tolist(), strict=True))
    label = CLASSES[found.argmax()]
    return CutoutClass(label, probabilities[label], probabilities)


def read_cutout(path: Path, missing_beam: Ellipse | None = None) -> RadioImage:
    """Return an image, for which ``missing_beam`` serves only if its header has no beam."""
    try:
        return read_image(path)
    except NoBeam:
        return read_image(path, beam=missing_beam)


def cutout_input(image: RadioImage) -> NetworkInput:
    """Return a cutout as the network sees it, with one rms for all of it."""
    constant = BackgroundSettings(rms_map=False, mean_map="zero", rms_box=(2**30, 2**30))
    snr = estimate_background(image, constant, ncores=1).snr(image.pixels)
    return resample_for_network(image, snr)


def _central(tile: Floats, backend: Backend) -> tuple[Floats, Floats] | None:
    """Return the classes and close-up of the best instance whose box holds the centre."""
    centre = len(tile) / 2
    search_mask = np.zeros(tile[::SEARCH_CELL_PX, ::SEARCH_CELL_PX].shape, bool)
    middle = slice(len(search_mask) // 2 - 3, len(search_mask) // 2 + 3)
    search_mask[middle, middle] = True
    low, high = centre - 0.5 - BEAM_PX / 2, centre - 0.5 + BEAM_PX / 2
    found = instances_in(tile, search_mask, backend)
    found = [one for one in found if max(one.box[:2]) < high and min(one.box[2:]) > low]
    if not found:
        return None
    best = found[preference(np.array([one.classes for one in found])).argmax()]
    network_input = NetworkInput.of_plane(tile)
    y, x = np.divmod(masked_pixels([best], network_input, EDGE_SIGMA)[0], len(tile))
    return (best.classes, source_closeups(network_input, [(x, y)])[0]) if len(x) else None


def _opinions(
    image: RadioImage, network_input: NetworkInput, side: int, backend: Backend
) -> list[Floats]:
    """The detector's and the close-up's, for each turn and flip that shows a central source."""
    rows, columns = image.pixels.shape
    x, y = network_input.from_image(np.array((columns - 1) / 2), np.array((rows - 1) / 2))
    tile = network_input.tile(
        round(float(x) - (side - 1) / 2), round(float(y) - (side - 1) / 2), side, side
    )
    turns = (np.rot90(plane, n).copy() for plane in (tile, tile.T) for n in range(4))
    answers = [_central(turn, backend) for turn in turns]
    found = [answer for answer in answers if answer]
    if not found:
        return []
    classes, closeups = map(np.array, zip(*found, strict=True))
    return list(np.stack([classes, backend.labels(closeups)[:, :-1]], axis=1))


def central_classes(
    image: RadioImage, network_input: NetworkInput, backend: Backend
) -> Floats | None:
    """The probability of each class, averaged over the turns and flips of the cutout.

    If they leave a doubt, those of the cutout turned by 45 degrees join them: a thin source along
    an axis fits no anchor. Every class is taken as equally likely beforehand. None if over two
    thirds show no source at the centre.
    """
    side = STRIDE * math.ceil(min(max(network_input.size), 2 * _REACH_PX) / STRIDE)
    found = _opinions(image, network_input, side, backend)
    if len(found) < 8 or geometric_mean(*np.sum(found, axis=0)).max() < _DECISIVE:
        found += _opinions(
            image, replace(network_input, matrix=_SLANT @ network_input.matrix), side, backend
        )
    if len(found) <= 5:
        return None
    training_shares = [backend.calibration.training_shares[label] for label in CLASSES]
    return normalise(geometric_mean(*np.sum(found, axis=0)) / training_shares)


def classify_files(
    paths: Sequence[Path],
    settings: NetworkSettings,
    classes: Sequence[str],
    beam: Ellipse | None,
    ncores: int | None,
) -> tuple[Table, list[str]]:
    """Return a row for each cutout, and a message for each that could not be read."""
    load_backend(settings.hetu_model, settings.hetu_device)  # a bad model is no cutout's fault
    failures: list[str] = []
    reading = threading.Lock()  # astropy's readers are not for threads

    def row(path: Path) -> tuple[Any, ...]:
        try:
            with reading:
                image = read_cutout(path, beam)
            found = classify_cutout(image, settings, classes=classes)
        except InputError as error:
            failures.append(f"{path}: {error}")
            found = CutoutClass("error", math.nan, dict.fromkeys(CLASSES, math.nan))
        numbers = np.round([found.score, *found.probabilities.values()], 5)
        return as_file_cell(str(path)), found.label, *numbers

    rows = in_threads(row, paths, cores_for(ncores))
    return Table(rows=rows, names=["file", "label", "score", *CLASSES]), failures
