"""Bringing the channels of a cube to one beam.

The plain mean of channels with different beams has no beam of its own. A point's profile in it is
not Gaussian, and depends on the point's spectrum.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.planes import for_bands, map_planes, zeros_like
from hetufinder.sky.beam import Beam
from hetufinder.sky.cube import Cube
from hetufinder.sky.gaussians import area_of
from hetufinder.sky.image import RadioImage

_MAX_AREA_OVER_USUAL = 2.0  # a channel with a larger beam has lost most of its baselines
_SAME_AREA = 1.005  # beams that differ by less are one beam
_REACH_SIGMA = 5.0
_LEAST_MARGIN_PX = 8


def sharp_beams(cube: Cube, channels: Iterable[int]) -> dict[int, Beam]:
    """Return the beams of those ``channels`` that are no coarser than their frequency explains."""
    beams = {n: beam for n in channels if (beam := cube.beams[n])}
    if not beams:
        return {}
    areas = np.array([beam.area_sr for beam in beams.values()])
    usual = np.full(len(areas), np.median(areas))
    if cube.frequencies_hz is not None:
        frequency_hz = cube.frequencies_hz[list(beams)]
        usual *= np.maximum(np.median(frequency_hz) / frequency_hz, 1) ** 2
    is_sharp = areas < _MAX_AREA_OVER_USUAL * usual
    return {n: beams[n] for n, keep in zip(beams, is_sharp, strict=True) if keep}


def enclosing_beam(beams: Sequence[Beam]) -> Beam:
    """Return the largest of the beams, scaled up until every other can be convolved to it."""
    largest = max(beams, key=lambda beam: beam.area_sr)
    as_matrix = [[0, 1], [1, 2]]
    matrices = np.array([beam.shape[as_matrix] for beam in beams])
    ratios = np.linalg.eigvals(np.linalg.inv(largest.shape[as_matrix]) @ matrices).real
    return largest.scaled(math.sqrt(ratios.max()))


def _convolved(plane: Floats, shape: Floats, gain: float) -> Floats:
    """Return ``plane`` times ``gain``, convolved with a Gaussian. Blank pixels stay blank."""
    from scipy import fft

    xx, xy, yy = shape
    margin = max(math.ceil(_REACH_SIGMA * math.sqrt(max(xx, yy, 0))), _LEAST_MARGIN_PX)
    result = zeros_like(plane)

    def convolve(rows: slice) -> None:
        first = max(rows.start - margin, 0)
        band = np.nan_to_num(plane[first : rows.stop + margin])
        size = [fft.next_fast_len(length + margin, real=True) for length in band.shape]
        v = 2 * np.pi * fft.fftfreq(size[0])[:, None]
        u = 2 * np.pi * fft.rfftfreq(size[1])
        taper = gain * np.exp(-(xx * u**2 + 2 * xy * u * v + yy * v**2) / 2, dtype=np.float32)
        band = fft.irfft2(fft.rfft2(band, size) * taper, size)
        result[rows] = band[rows.start - first : rows.stop - first, : plane.shape[1]]

    for_bands(convolve, plane.shape)
    return map_planes(lambda new, old: new + 0 * old, result, plane, out=result)


def at_common_beam(image: RadioImage) -> RadioImage:
    """Return the image averaged again, from channels that were first convolved to one beam."""
    cube = image.cube
    beams = sharp_beams(cube, cube.weights)
    geometry = replace(image.geometry, beam=enclosing_beam(list(beams.values())))
    is_one_beam = geometry.beam.area_sr < _SAME_AREA * min(one.area_sr for one in beams.values())
    if is_one_beam and len(beams) == len(cube.weights):
        return image

    def read_plane(channel: int, stokes: str) -> Floats:
        plane = cube.read_plane(channel, stokes)
        if channel not in beams:
            return plane
        own_px = replace(geometry, beam=beams[channel]).beam_px
        gain = geometry.beam_area_px / float(area_of(own_px))
        return _convolved(plane, geometry.beam_px - own_px, gain)

    matched = replace(
        cube,
        read_plane=read_plane,
        beams=tuple(geometry.beam if n in beams else beam for n, beam in enumerate(cube.beams)),
        weights={channel: cube.weights[channel] for channel in beams},
    )
    pixels = matched.average("I")
    map_planes(lambda new, old: new + 0 * old, pixels, image.pixels, out=pixels)
    note = f"{len(beams)} of the {cube.channels} channels were convolved to one beam and averaged."
    origin = replace(image.origin, notes=(*image.origin.notes, note))
    return image.changed(pixels=pixels, geometry=geometry, cube=matched, origin=origin)
