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

_NEAR_PX = 25.0  # in FIRST, one source in twenty has an unrelated neighbour this close
_FAR_PX = 75.0
# A segment may be noise if its peak and its sum, in sigma, are both below these.
_REAL_PEAK = 5.0
_REAL_SUM = 45.0


@dataclass(frozen=True)
class _Segments:
    """Connected pixels above the threshold. In ``image``, 0 is sky and n is segment n - 1."""

    image: Ints
    peak: Floats
    total: Floats
    centre: Array  # complex: x + iy

    @property
    def ids(self) -> Ints:
        return np.arange(1, len(self.peak) + 1)

    @property
    def real(self) -> Flags:
        """Return which segments are too bright to be noise."""
        return (self.peak >= _REAL_PEAK) | (self.total >= _REAL_SUM)

    def mask(self, members: Flags) -> Flags:
        """Return the pixels of the segments that are ``members``."""
        return np.append(False, members)[self.image]

    def minimum_of(self, values: Floats) -> Floats:
        """Return the minimum of the image ``values`` within each segment."""
        found = np.full(len(self.peak) + 1, np.inf)
        np.minimum.at(found, self.image[self.image > 0], values[self.image > 0])
        return found[1:]


def _find_segments(snr: Floats, threshold: float, least_px: int) -> _Segments | None:
    """Return the segments of at least ``least_px`` pixels, or None if there are none."""
    with warnings.catch_warnings(action="ignore"):  # photutils warns if it finds nothing
        found = detect_sources(snr, threshold, least_px)
    if found is None:
        return None
    y, x = np.nonzero(found.data)
    ids = found.data[y, x] - 1
    values = snr[y, x]
    total = np.bincount(ids, values).astype(float)
    peak = np.zeros(ids.max() + 1)
    np.maximum.at(peak, ids, values)
    centre = (np.bincount(ids, values * x) + 1j * np.bincount(ids, values * y)) / total
    return _Segments(found.data, peak, total, centre)


def _have_counterparts(segments: _Segments, position: complex) -> Flags:
    """Return which segments have a real one of similar flux opposite them, across ``position``."""
    offset = segments.centre - position
    total = segments.total
    is_opposite = np.abs(offset[:, None] + offset) < 0.45 * np.abs(offset[:, None])
    is_similar = (total > total[:, None] / 6) & (total < total[:, None] * 6)
    return np.asarray((is_opposite & is_similar & segments.real).any(axis=1))


def _segments_near(
    segments: _Segments, position: complex, radius_px: float | None, compact: bool
) -> Flags:
    """Return which segments belong to the source at ``position`` (x + iy).

    A compact source is the nearest segment. An extended one is the segments within the radius, and
    those that continue them. Without a radius, a bright far segment also counts if it has a
    counterpart on the other side.
    """
    y, x = np.indices(segments.image.shape)
    distance_px = segments.minimum_of(np.abs(x + 1j * y - position))
    real = segments.real
    if compact:
        return real & (distance_px <= BEAM_PX) & (distance_px == distance_px.min())
    members = real & (distance_px <= (radius_px or _NEAR_PX))
    if radius_px is None:
        is_bright = real & (segments.total > 0.3 * segments.total[members].sum())
        members |= is_bright & (distance_px < _FAR_PX) & _have_counterparts(segments, position)
    if members.any():
        for _ in range(2):
            gap_px = segments.minimum_of(ndimage.distance_transform_edt(~segments.mask(members)))
            members |= (gap_px < 2 * BEAM_PX) & (real | (segments.total >= _REAL_SUM / 2))
    return members


def _segments_of_label(
    found: _Segments, label: Label, image: RadioImage, view: NetworkInput
) -> Flags:
    """Return which segments belong to a labelled source, from its box or its position."""
    if label.box:
        x, y = view.inverse @ [found.centre.real, found.centre.imag, np.ones(len(found.peak))]
        x0, y0, x1, y1 = np.subtract(label.box, 0.5)
        return (x0 <= x) & (x < x1) & (y0 <= y) & (y < y1)
    rows, columns = image.pixels.shape
    x, y = label.xy or ((columns - 1) / 2, (rows - 1) / 2)
    if label.ra_dec and not label.xy and not image.is_picture:
        x, y = map(float, image.geometry.to_pixels(*label.ra_dec))
    radius_px = None
    if label.extent_arcsec and not image.is_picture:
        pixel_arcsec = 3600 * np.sqrt(image.geometry.pixel_deg.prod() / np.linalg.det(view.matrix))
        radius_px = 0.65 * label.extent_arcsec / pixel_arcsec + BEAM_PX
    position = complex(*map(float, view.from_image(np.array(x), np.array(y))))
    return _segments_near(found, position, radius_px, label.name == "cs")


def _shows_its_class(name: str, snr: Floats, mask: Flags, threshold: float) -> bool:
    """Return whether a source is real and, if labelled extended, wider than a point as bright."""
    peak = float(snr[mask].max(initial=0))
    if peak < _REAL_PEAK:
        return False
    if name == "cs":
        return True
    point_area_px = np.pi * BEAM_PX**2 / 4 * np.log2(peak / threshold)
    return mask.sum() >= 1.5 * point_area_px


def annotated(
    path: Path,
    name: str,
    labels: Sequence[Label],
    *,
    threshold: float,
    least_px: int,
    beam: Ellipse | None,
) -> Example:
    """Return an image with one mask for each label, made by merging the source's segments.

    Every other real segment is marked as unlabelled.
    """
    image = read_cutout(path, labels[0].beam or beam)
    view = cutout_input(image)
    snr = view.tile(0, 0, *view.size[::-1])
    found = _find_segments(snr, threshold, least_px)
    if found is None:
        return Example(name, snr, ())
    free = np.ones(len(found.peak), bool)
    annotations = []
    for label in labels:
        members = _segments_of_label(found, label, image, view) & free
        mask = found.mask(members)
        if _shows_its_class(label.name, snr, mask, threshold):
            annotations.append(Annotation(label.name, mask, label.weight))
            free &= ~members
    annotations += [Annotation("", found.image == n) for n in found.ids[free & found.real]]
    return Example(name, snr, tuple(annotations))
