"""Masks for labelled sources, from a threshold: the paper's automatic annotation."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from photutils.segmentation import detect_sources
from scipy import ndimage

from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.pipeline.classify import cutout_input, read_cutout
from hetufinder.read.settings import Ellipse
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.image import RadioImage
from hetufinder.training.datasets import Annotation, Example
from hetufinder.training.labels import Label

_NEAR_PX = 25.0  # FIRST has a stranger this close to one source in twenty
_FAR_PX = 75.0
_REAL_PEAK, _REAL_SUM = 5.0, 45.0  # sigma; a segment below both may be noise


@dataclass(frozen=True)
class _Segments:
    image: Ints
    peak: Floats
    total: Floats
    centre: Array  # complex: x + iy

    @property
    def ids(self) -> Ints:
        return np.arange(1, len(self.peak) + 1)

    @property
    def real(self) -> Flags:
        return (self.peak >= _REAL_PEAK) | (self.total >= _REAL_SUM)

    def mask(self, members: Flags) -> Flags:
        return np.append(False, members)[self.image]

    def least(self, values: Floats) -> Floats:
        found = np.full(len(self.peak) + 1, np.inf)
        np.minimum.at(found, self.image[self.image > 0], values[self.image > 0])
        return found[1:]


def _segments(snr: Floats, threshold: float, least_px: int) -> _Segments | None:
    with warnings.catch_warnings(action="ignore"):  # that nothing was found
        found = detect_sources(snr, threshold, least_px)
    if found is None:
        return None
    y, x = np.nonzero(found.data)
    ids, values = found.data[y, x] - 1, snr[y, x]
    peak, total = np.zeros(ids.max() + 1), np.bincount(ids, values).astype(float)
    np.maximum.at(peak, ids, values)
    centre = (np.bincount(ids, values * x) + 1j * np.bincount(ids, values * y)) / total
    return _Segments(found.data, peak, total, centre)


def _about_position(found: _Segments, at: complex, radius_px: float | None, compact: bool) -> Flags:
    """Without a radius, a far segment counts if it has a counterpart across the position."""
    y, x = np.indices(found.image.shape)
    nearest, real, total = found.least(np.abs(x + 1j * y - at)), found.real, found.total
    if compact:
        return real & (nearest <= BEAM_PX) & (nearest == nearest.min())
    members = real & (nearest <= (radius_px or _NEAR_PX))
    if radius_px is None:
        offset = found.centre - at
        mirrored = np.abs(offset[:, None] + offset) < 0.45 * np.abs(offset[:, None])
        matched = mirrored & real & (total > total[:, None] / 6) & (total < total[:, None] * 6)
        members |= (
            real & (total > 0.3 * total[members].sum()) & (nearest < _FAR_PX) & matched.any(axis=1)
        )
    for _ in range(2 * members.any()):  # and so does one that continues the source
        gap = found.least(ndimage.distance_transform_edt(~found.mask(members)))
        members |= (gap < 2 * BEAM_PX) & (real | (total >= _REAL_SUM / 2))
    return members


def _members(found: _Segments, label: Label, image: RadioImage, view: NetworkInput) -> Flags:
    if label.box:
        back = view.inverse @ [found.centre.real, found.centre.imag, np.ones(len(found.peak))]
        return np.all(
            (np.subtract(label.box[:2], 0.5) <= back.T)
            & (np.subtract(label.box[2:], 0.5) > back.T),
            axis=1,
        )
    rows, columns = image.pixels.shape
    x, y = label.xy or ((columns - 1) / 2, (rows - 1) / 2)
    if label.ra_dec and not label.xy and not image.is_picture:
        x, y = map(float, image.geometry.to_pixels(*label.ra_dec))
    radius_px = None
    if label.extent_arcsec and not image.is_picture:
        pixel_arcsec = 3600 * np.sqrt(image.geometry.pixel_deg.prod() / np.linalg.det(view.matrix))
        radius_px = 0.65 * label.extent_arcsec / pixel_arcsec + BEAM_PX
    at = complex(*map(float, view.from_image(np.array(x), np.array(y))))
    return _about_position(found, at, radius_px, label.name == "cs")


def _shows_its_class(name: str, snr: Floats, mask: Flags, threshold: float) -> bool:
    """A source that is labelled extended must be wider than a point of its brightness."""
    peak = float(snr[mask].max(initial=0))
    return peak >= _REAL_PEAK and (
        name == "cs" or mask.sum() >= 1.5 * np.pi * BEAM_PX**2 / 4 * np.log2(peak / threshold)
    )


def annotated(
    path: Path,
    name: str,
    labels: Sequence[Label],
    *,
    threshold: float,
    least_px: int,
    beam: Ellipse | None,
) -> Example:
    """The segments of each labelled source, merged. Those of its neighbours stay unlabelled."""
    image = read_cutout(path, labels[0].beam or beam)
    view = cutout_input(image)
    snr = view.tile(0, 0, *view.size[::-1])
    if (found := _segments(snr, threshold, least_px)) is None:
        return Example(name, snr, ())
    free, annotations = np.ones(len(found.peak), bool), []
    for label in labels:
        members = _members(found, label, image, view) & free
        if _shows_its_class(label.name, snr, mask := found.mask(members), threshold):
            annotations.append(Annotation(label.name, mask, label.weight))
            free &= ~members
    annotations += [Annotation("", found.image == n) for n in found.ids[free & found.real]]
    return Example(name, snr, tuple(annotations))
