"""Figures by which a run is judged: its noise, its residual and its inverted image."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.planes import for_bands
from hetufinder.detect.islands import threshold_islands
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.blanks import is_clipped


class ResidualFigures(NamedTuple):
    """The image without its Gaussians and its mean map."""

    rms: float  # in Jy/beam
    rms_sigma: float  # the same, with each pixel in units of the rms map
    peak: float  # the value that is farthest from zero, in Jy/beam
    peak_sigma: float  # that pixel, in units of the rms map


class InvertedSearch(NamedTuple):
    """The peaks of the islands of an image and of its negative, in sigma."""

    real_sigma: Floats
    inverted_sigma: Floats
    inverted_xy: Floats  # (n, 2)


def residual_figures(findings: Findings, residual: Floats) -> ResidualFigures:
    background = findings.background

    def measure(rows: slice) -> tuple[float, ...]:
        values = (residual[rows] - background.mean[rows]).ravel()
        sigma = values / background.rms[rows].ravel()
        is_blank = np.isnan(sigma)
        values[is_blank] = 0
        sigma[is_blank] = 0
        peak = np.abs(values).argmax()
        count = len(values) - int(is_blank.sum())
        squares = (np.square(one, dtype=float).sum() for one in (values, sigma))
        return count, *squares, values[peak], sigma[peak]

    bands = np.array(for_bands(measure, residual.shape, findings.cores))
    counts, squares, squares_sigma, peaks, peaks_sigma = bands.T
    count = max(counts.sum(), 1)
    highest = np.abs(peaks).argmax()
    return ResidualFigures(
        rms=math.sqrt(squares.sum() / count),
        rms_sigma=math.sqrt(squares_sigma.sum() / count),
        peak=peaks[highest],
        peak_sigma=peaks_sigma[highest],
    )


def rms_range(findings: Findings) -> tuple[float, float]:
    """Return the least and the greatest rms in Jy/beam, where the image is not blank."""
    pixels = findings.image.pixels

    def measure(rows: slice) -> tuple[float, float]:
        rms = findings.background.rms[rows] + 0 * pixels[rows]
        return np.fmin.reduce(rms, axis=None), np.fmax.reduce(rms, axis=None)

    lows, highs = np.array(for_bands(measure, pixels.shape, findings.cores)).T
    return float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))


def why_no_inverted_search(findings: Findings) -> str:
    """Return why the negative image says nothing of this run's false sources, if it does not."""
    image = findings.image
    if findings.settings.islands.src_ra_dec is not None:
        return "The sources are at given positions."
    if findings.settings.companions.detection_image:
        return "The sources were found in another image."
    if image.cut_level is not None or (image.is_picture and is_clipped(image.pixels)):
        return "The image's noise was cut away, so it has no negative peaks to count."
    return ""


def search_inverted(findings: Findings) -> InvertedSearch:
    """Return the peaks of the run's islands, and of those that the negative image gives."""
    snr = findings.background.snr(findings.image.pixels, findings.cores)
    real = findings.islands.pixels
    real_sigma = real.reduce(np.fmax, real.values(snr))
    np.negative(snr, out=snr)
    beam_area_px = findings.image.geometry.beam_area_px
    islands = threshold_islands(snr, beam_area_px, findings.thresh_pix, findings.settings.islands)
    values = islands.values(snr)
    peaks = islands.peaks(values)
    xy = np.column_stack([islands.x[peaks], islands.y[peaks]]).astype(float)
    return InvertedSearch(real_sigma, values[peaks], xy)
