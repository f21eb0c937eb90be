"""The beams of a cube's channels, which must be known and matched before spectra are measured.

A header with one beam does not say whether the channels share it or scale it as 1/frequency, and
the wrong guess shifts every flux and every index. The widths of the bright compact sources tell.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.measure.settings import SpectrumSettings
from hetufinder.sky.beam import mean_beam
from hetufinder.sky.common_beam import at_common_beam
from hetufinder.sky.cube import quick_rms
from hetufinder.sky.flood import connected
from hetufinder.sky.gaussians import area_of, heights_at
from hetufinder.sky.image import RadioImage
from hetufinder.sky.medians import weighted_median

_LEAST_PEAK_SIGMA = 6.0
_MAX_PEAKS = 200
_MAX_USEFUL_SNR = 100.0  # brighter sources differ more from each other than by their noise
_MAX_COMPACT_BEAMS = 4.0
_NARROW, _WIDE = 0.5, 2.0  # the variances of two weights, in units of the beam's
_REACH_SIGMA = 5.0  # of the beam
_SIGNIFICANT_SIGMA = 3.0


def _bright_peaks(image: RadioImage) -> tuple[Ints, Ints, Floats]:
    """Return the x, y and signal-to-noise ratio of the image's brightest peaks."""
    rms = max(quick_rms(image.pixels), float(np.finfo(np.float32).tiny))
    level = _LEAST_PEAK_SIGMA * rms
    islands = connected(image.pixels, edge=level, peak=level)
    values = islands.values(image.pixels)
    peaks = islands.peaks(values)
    peaks = peaks[np.argsort(-values[peaks], kind="stable")[:_MAX_PEAKS]]
    return islands.x[peaks], islands.y[peaks], values[peaks] / rms


def _areas_in_beams(image: RadioImage, channels: Ints, x: Ints, y: Ints) -> Floats:
    """Return the area of the source at each peak, in the mean of some channels.

    It follows from the ratio of two sums, with a narrow and a wide Gaussian as their weights.
    """
    beam = image.geometry.beam_px
    reach = math.ceil(_REACH_SIGMA * math.sqrt(max(beam[0], beam[2])))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    rows = (y[:, None] + dy).clip(0, image.pixels.shape[0] - 1)
    columns = (x[:, None] + dx).clip(0, image.pixels.shape[1] - 1)
    patches = sum(np.nan_to_num(image.cube.read_plane(n, "I")[rows, columns]) for n in channels)
    narrow, wide = (
        patches @ heights_at(np.array([1 / area_of(size * beam), 0, 0, *size * beam]), dx, dy)
        for size in (_NARROW, _WIDE)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return (_WIDE * wide - _NARROW * narrow) / (narrow - wide)


def _beam_shrinks(image: RadioImage, channels: Ints, beam_areas: Floats) -> bool:
    """Return whether sources shrink across ``channels`` by most of what ``beam_areas`` predict."""
    x, y, snr = _bright_peaks(image)
    small_beams, large_beams = np.array_split(channels[np.argsort(beam_areas[channels])], 2)
    expected = beam_areas[large_beams].mean() - beam_areas[small_beams].mean()
    large = _areas_in_beams(image, large_beams, x, y)
    small = _areas_in_beams(image, small_beams, x, y)
    area = (large + small) / 2
    is_compact = (area > 0) & (area < _MAX_COMPACT_BEAMS * beam_areas[channels].mean())
    if not is_compact.any():
        return False
    error = (area + _WIDE) ** 2 / (2 * np.minimum(snr, _MAX_USEFUL_SNR))
    weights = error[is_compact] ** -2
    change = weighted_median((large - small)[is_compact], weights)
    return change > max(expected / 2, _SIGNIFICANT_SIGMA / math.sqrt(weights.sum()))


def _with_derived_beams(image: RadioImage, settings: SpectrumSettings) -> RadioImage:
    """Return the image with its beam scaled from the first channel's, if the sources show that."""
    cube = image.cube
    channels = np.setdiff1d(np.arange(cube.channels), settings.flagchan_list)
    is_unknown = settings.beam_sp_derive and not cube.lists_beams
    if not is_unknown or len(channels) < 2 or cube.frequencies_hz is None:
        return image
    scale = cube.frequencies_hz[0] / cube.frequencies_hz
    if not _beam_shrinks(image, channels, scale**2):
        return image
    beams = tuple(image.geometry.beam.scaled(factor) for factor in scale)
    beam = mean_beam([beams[n] for n in cube.weights], np.array(list(cube.weights.values())))
    return image.changed(
        geometry=replace(image.geometry, beam=beam),
        cube=replace(cube, beams=beams, lists_beams=True),
    )


def with_matched_channels(
    image: RadioImage, settings: SpectrumSettings, collapse_mode: str
) -> RadioImage:
    """Return the image with each channel's true beam. A mean of channels is made at one beam."""
    image = _with_derived_beams(image, settings)
    return at_common_beam(image) if collapse_mode == "average" else image
