"""Footprints: the pixels of one source of the source list, or of an island without a fit.

Physical sources are built from whole footprints. So the edge of a network mask cuts no flux, and
emission that no mask covers is not lost.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from hetufinder.associate.counts import brighter_per_beam
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.jit import kernel
from hetufinder.detect.background import Background
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.sources import Sources
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.beam import Beam
from hetufinder.sky.gaussians import PEAK, XX, YY, X, Y, distance2, ellipse_of
from hetufinder.sky.image import RadioImage
from hetufinder.sky.neighbours import bisect_left
from hetufinder.sky.pixel_sets import PixelSets

_NEAR_SIGMA = 5.0  # half the side of the box of pixels that are near a Gaussian
_USUAL_BEAM_ARCSEC = 5.4  # FIRST's, for an image without sky coordinates


@dataclass(frozen=True)
class Footprints:
    """The islands, divided among their sources. Each array has one element a footprint."""

    pixels: PixelSets
    source: Ints  # the row in the source list; -1 for an island without a fit
    island: Ints
    brightness: Floats  # the sum of the pixels, in sigma
    peak_snr: Floats  # the brightest pixel, in sigma
    peak_xy: Floats  # (n, 2) in the image
    position: Array  # of the peak in the network's pixels, as x + iy
    flux: Floats  # in Jy
    size_beams: Floats  # the deconvolved major FWHM
    density: Floats  # of the image's islands that are at least as bright, per beam
    beam_arcsec: float  # one number for the image

    def __len__(self) -> int:
        return len(self.source)

    @property
    def beam_deg2(self) -> float:
        return Beam(self.beam_arcsec / 3600).area_deg2

    def pixels_of(self, members: Ints) -> tuple[Ints, Ints]:
        """Return the x and y of all the pixels of some footprints."""
        index = np.concatenate([self.pixels.index[self.pixels.span(n)] for n in members])
        y, x = np.divmod(index, self.pixels.size[1])
        return x, y


def split_islands_by_source(
    image: RadioImage,
    background: Background,
    fit: FitResult,
    sources: Sources,
    network_input: NetworkInput,
) -> Footprints:
    """Return footprints in which each pixel goes to the source of the brightest Gaussian there."""
    islands = fit.islands.pixels
    gaussians = fit.components
    gaussian_starts = np.searchsorted(gaussians.island, np.arange(len(islands) + 1))
    gaussian = _brightest_gaussian(
        islands.index, islands.starts, islands.size[1], gaussians.gaussians, gaussian_starts
    )
    # Islands without a fit are numbered after the sources. The extra 0 is for a Gaussian of -1.
    source_of_pixel = np.append(sources.of_gaussian, 0)[gaussian]
    owner_of_pixel = np.where(gaussian < 0, len(sources) + islands.ids, source_of_pixel)
    owners, first_pixel, ids = np.unique(owner_of_pixel, return_index=True, return_inverse=True)
    source = np.where(owners < len(sources), owners, -1)
    pixels = PixelSets.from_labels(islands.size, islands.index, ids)

    snr = np.fmax(pixels.values(network_input.snr), 1e-3)
    brightest = pixels.peaks(snr)
    peak_xy = np.column_stack([pixels.x[brightest], pixels.y[brightest]]).astype(float)
    is_fitted = source >= 0
    peak_xy[is_fitted] = sources.peak_xy[source[is_fitted]]

    brightness = pixels.sums(snr)
    island = islands.ids[first_pixel]
    rms = background.rms[pixels.y[brightest], pixels.x[brightest]]
    beam_area_px = image.geometry.beam_area_px
    flux = brightness * rms / beam_area_px
    size_beams = np.sqrt(np.maximum(brightness / snr[brightest] / beam_area_px - 1, 0))
    fitted = sources.components[source[is_fitted]]
    flux[is_fitted] = np.abs(fitted.flux)
    major_px, _, _ = ellipse_of(fitted.shape - fitted.beam)
    size_beams[is_fitted] = major_px * np.sqrt(np.linalg.det(network_input.matrix)) / BEAM_PX
    return Footprints(
        pixels=pixels,
        source=source,
        island=island,
        brightness=brightness,
        peak_snr=snr[brightest],
        peak_xy=peak_xy,
        position=network_input.positions(*peak_xy.T),
        flux=flux,
        size_beams=size_beams,
        density=brighter_per_beam(image, background, flux, snr[brightest] * rms, island),
        beam_arcsec=_beam_arcsec(image),
    )


def _beam_arcsec(image: RadioImage) -> float:
    if image.geometry.wcs is None:
        return _USUAL_BEAM_ARCSEC
    beam = image.geometry.beam
    return 3600 * math.sqrt(beam.major_deg * beam.minor_deg)


@kernel
def _brightest_gaussian(
    index: Ints, pixel_starts: Ints, columns: int, gaussians: Floats, gaussian_starts: Ints
) -> Ints:
    """Return, for each pixel, the Gaussian of its island that is brightest there, or -1.

    Each Gaussian visits only the pixels near it. The few pixels that are near no Gaussian are then
    compared with all the Gaussians of their island.
    """
    best = np.empty(len(index), np.int64)
    best.fill(-1)
    best_log_height = np.empty(len(index))
    best_log_height.fill(-np.inf)
    for island in range(len(gaussian_starts) - 1):
        stop = pixel_starts[island + 1]
        for k in range(gaussian_starts[island], gaussian_starts[island + 1]):
            gaussian = gaussians[k]
            log_peak = math.log(abs(gaussian[PEAK]))
            half_width = _NEAR_SIGMA * math.sqrt(gaussian[XX])
            half_height = _NEAR_SIGMA * math.sqrt(gaussian[YY])
            left = int(max(gaussian[X] - half_width, 0))
            right = int(min(gaussian[X] + half_width + 1, columns))
            n = pixel_starts[island]
            for y in range(
                int(max(gaussian[Y] - half_height, 0)), int(gaussian[Y] + half_height + 1)
            ):
                n = bisect_left(index, n, stop, y * columns + left)
                while n < stop and index[n] < y * columns + right:
                    log_height = log_peak - 0.5 * distance2(
                        gaussian, float(index[n] - y * columns), float(y)
                    )
                    if log_height > best_log_height[n]:
                        best[n] = k
                        best_log_height[n] = log_height
                    n += 1
        for n in range(pixel_starts[island], stop):
            if best[n] >= 0:
                continue
            y, x = divmod(index[n], columns)
            for k in range(gaussian_starts[island], gaussian_starts[island + 1]):
                gaussian = gaussians[k]
                log_height = math.log(abs(gaussian[PEAK])) - 0.5 * distance2(
                    gaussian, float(x), float(y)
                )
                if log_height > best_log_height[n]:
                    best[n] = k
                    best_log_height[n] = log_height
    return best
