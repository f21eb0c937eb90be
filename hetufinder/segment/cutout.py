"""A cutout as the network sees it, and the class of the source at its centre."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table

from hetufinder.arrays import Floats
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.detect.maps import background_for
from hetufinder.errors import InputError, NoBeam
from hetufinder.image.radio_image import RadioImage, read_image
from hetufinder.options import Ellipse, Options
from hetufinder.parallel import cores_for, in_threads
from hetufinder.segment.backends import Backend
from hetufinder.segment.classes import BEAM_PX, CLASSES, EDGE_SIGMA, SOUGHT_PX, STRIDE
from hetufinder.segment.closeups import source_closeup
from hetufinder.segment.labels import pooled, shares
from hetufinder.segment.snapping import masked_pixels, preference
from hetufinder.segment.tiling import instances_in
from hetufinder.segment.view import View, view_of
from hetufinder.user_tables import as_file_cell

_REACH_PX = 112  # about the centre; the network is trained on no larger source
_DECISIVE = 0.8
# Training shows twice as many doubles as galaxies of another class; a cutout is given no such odds.
_EVEN_ODDS = np.where(np.array(CLASSES) == "fr2", 0.5, 1.0)
_SLANT = np.array([[1, -1], [1, 1]]) / math.sqrt(2)


def read_cutout(path: Path, missing_beam: Ellipse | None = None) -> tuple[RadioImage, View]:
    """Its noise is taken as constant. ``missing_beam`` serves only if the header has none."""
    options = Options(filename=str(path), rms_map=False, mean_map="zero", rms_box=(2**30, 2**30))
    try:
        image = read_image(options)
    except NoBeam:
        image = read_image(replace(options, beam=missing_beam))
    snr = background_for(NoiseGauge(image, None, 1), options).snr(image.pixels)
    return image, view_of(image, snr)


def _central(tile: Floats, backend: Backend) -> tuple[Floats, Floats] | None:
    """The classes and the close-up of the best instance whose box holds the centre."""
    centre, sought = len(tile) / 2, np.zeros(tile[::SOUGHT_PX, ::SOUGHT_PX].shape, bool)
    middle = slice(len(sought) // 2 - 3, len(sought) // 2 + 3)
    sought[middle, middle] = True
    low, high = centre - 0.5 - BEAM_PX / 2, centre - 0.5 + BEAM_PX / 2
    found = instances_in(tile, sought, backend)
    found = [one for one in found if max(one.box[:2]) < high and min(one.box[2:]) > low]
    if not found:
        return None
    best = found[preference(np.array([one.classes for one in found])).argmax()]
    view = View.of_plane(tile)
    y, x = np.divmod(masked_pixels([best], view, EDGE_SIGMA)[0], len(tile))
    return (best.classes, source_closeup(view, x, y)) if len(x) else None


def _opinions(image: RadioImage, view: View, side: int, backend: Backend) -> list[Floats]:
    """The detector's and the close-up's, for each turn and flip that shows a central source."""
    rows, columns = image.pixels.shape
    x, y = view.from_image(np.array((columns - 1) / 2), np.array((rows - 1) / 2))
    tile = view.tile(round(float(x) - (side - 1) / 2), round(float(y) - (side - 1) / 2), side, side)
    turns = (np.rot90(plane, n).copy() for plane in (tile, tile.T) for n in range(4))
    found = [one for turn in turns if (one := _central(turn, backend))]
    if not found:
        return []
    classes, closeups = map(np.array, zip(*found, strict=True))
    return list(np.stack([classes, backend.labels(closeups)[:, :-1]], axis=1))


def central_classes(image: RadioImage, view: View, backend: Backend) -> Floats | None:
    """The probability of each class, averaged over the turns and flips of the cutout.

    If they leave a doubt, those of the cutout turned by 45 degrees join them: a thin source along
    an axis fits no anchor. None if over two thirds show no source at the centre.
    """
    side = STRIDE * math.ceil(min(max(view.size), 2 * _REACH_PX) / STRIDE)
    found = _opinions(image, view, side, backend)
    if len(found) < 8 or pooled(*np.sum(found, axis=0)).max() < _DECISIVE:
        found += _opinions(image, replace(view, matrix=_SLANT @ view.matrix), side, backend)
    return shares(_EVEN_ODDS * pooled(*np.sum(found, axis=0))) if len(found) > 5 else None


def classified(
    paths: Sequence[Path],
    backend: Backend,
    classes: Sequence[str],
    beam: Ellipse | None,
    ncores: int | None,
) -> tuple[Table, list[str]]:
    """A row for each cutout, and a message for each that could not be read."""
    allowed, failures = np.isin(CLASSES, classes), list[str]()

    def row(path: Path) -> tuple[str, ...]:
        label, chances = "none", np.full(len(CLASSES), np.nan)
        try:
            with reading:
                cutout = read_cutout(path, beam)
            found = central_classes(*cutout, backend)
        except InputError as error:
            failures.append(f"{path}: {error}")
            label, found = "error", None
        if found is not None:
            chances = found * allowed / np.sum(found * allowed)
            label = CLASSES[chances.argmax()]
        return as_file_cell(str(path)), label, *np.round([chances.max(), *chances], 5)

    reading = threading.Lock()  # astropy's readers and the warning filters are not for threads
    rows = in_threads(row, paths, cores_for(ncores))
    return Table(rows=rows, names=["file", "label", "score", *CLASSES]), failures
