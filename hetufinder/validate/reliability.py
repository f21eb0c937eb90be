"""Reliability against signal-to-noise, from the inverted image.

Noise and artefacts have both signs, and sources have one. So a search of the inverted image gives
about as many rows as the source list has false ones.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from astropy.stats import poisson_conf_interval
from astropy.table import QTable
from scipy.spatial import KDTree

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.planes import copy_plane, map_planes, zeros_like
from hetufinder.detect.background import Background, estimate_background
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.flood import connected
from hetufinder.sky.gaussians import subtract
from hetufinder.validate.search import (
    MappedImage,
    SourceRows,
    check_can_validate,
    nearest_pixels,
    repeat_settings,
    search_again,
    searched_images,
)
from hetufinder.validate.tables import column

_SNR_EDGES = np.array([0, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 10, 15, 30, 100, np.inf])
_LEAST_DIP = 0.75  # of the threshold; a shallower dip would not pass it with any rms
_MOST_REAL_SHARE = 0.25  # of a false row's peak, that real sources give
_BLOCK_BEAMS = 4.0  # the width of the smallest patch in which the rms can be raised


@dataclass(frozen=True, repr=False)
class Reliability:
    """The source lists of an image and of the inverted image."""

    real: SourceRows
    inverted: SourceRows

    @property
    def false_fraction(self) -> float:
        """The estimated share of the source list's rows that are false; NaN if it has none."""
        return min(len(self.inverted) / len(self.real), 1.0) if len(self.real) else math.nan

    @property
    def false_fraction_interval(self) -> tuple[float, float]:
        """The 68% interval of ``false_fraction``."""
        low, high = _false_share_interval(np.array(len(self.inverted)), np.array(len(self.real)))
        return float(low), float(high)

    @cached_property
    def table(self) -> QTable:
        """One row for each bin of signal-to-noise that either list has a source in."""
        rows = np.histogram(self.real.snr, _SNR_EDGES)[0]
        inverted = np.histogram(self.inverted.snr, _SNR_EDGES)[0]
        least_false, most_false = _false_share_interval(inverted, rows)
        rows_above = np.cumsum(rows[::-1])[::-1]
        inverted_above = np.cumsum(inverted[::-1])[::-1]
        above = 1 - _share(inverted_above, rows_above)
        table = QTable(
            [
                column("SNR_low", _SNR_EDGES[:-1], "", "Lower edge of Peak_flux / Isl_rms"),
                column("SNR_high", _SNR_EDGES[1:], "", "Upper edge"),
                column("Rows", rows, "", "Rows of the source list"),
                column("Inverted_rows", inverted, "", "Rows from the inverted image"),
                column("Reliability", 1 - _share(inverted, rows), "", "1 - Inverted_rows / Rows"),
                column("Reliability_low", 1 - most_false, "", "Lower end of its 68% interval"),
                column("Reliability_high", 1 - least_false, "", "Upper end of its 68% interval"),
                column("Reliability_above", above, "", "Of all rows above SNR_low"),
            ]
        )
        return table[rows + inverted > 0]

    def __repr__(self) -> str:
        return f"<Reliability: about {len(self.inverted)} of {len(self.real)} rows false>"


def _share(part: Floats, whole: Floats) -> Floats:
    """Return ``part / whole``, which is at most 1, and NaN where ``whole`` is 0."""
    return np.minimum(part / np.where(whole > 0, whole, np.nan), 1)


def _false_share_interval(inverted: Floats, rows: Floats) -> tuple[Floats, Floats]:
    low, high = poisson_conf_interval(inverted, "frequentist-confidence")
    return _share(low, rows), _share(high, rows)


@checks_arguments
def measure_reliability(findings: Findings) -> Reliability:
    """Search the inverted image of a run, with the run's settings and noise.

    Artefacts that are only positive, such as the pieces of a split source, are not counted. Real
    negative emission, such as absorption or a bowl, is counted as false.

    Parameters
    ----------
    findings : Findings

    Returns
    -------
    Reliability
        ``false_fraction`` is the estimated share of false rows in the source list. ``table`` has
        the reliability for each bin of signal-to-noise.

    Examples
    --------
    >>> hf.measure_reliability(findings)
    <Reliability: about 0 of 4 rows false>
    """
    check_can_validate(findings.image, findings.settings)
    own, *detection = searched_images(findings)
    # A false source gains from the wings of real ones, so its mirror image must not lose by them.
    residual = findings.image.changed(pixels=findings.plane_values("gaus_resid"))
    inverted = [_inverted(MappedImage(residual, own.background), findings.cores)]
    inverted += [_inverted(one, findings.cores) for one in detection]

    searched = [own, *detection][-1]
    if searched.background.emission is not None and not findings.settings.background.given_rms:
        maps = _maps_without_each_dip(searched, inverted[-1].image.pixels, findings)
        inverted[-1] = MappedImage(inverted[-1].image, maps)
    rows = search_again(inverted, repeat_settings(findings))
    if not detection:
        rows = rows.followed_by(_rows_beside_sources(inverted[0], rows, findings))
    return Reliability(SourceRows.of(findings.grouped), rows)


def _rows_beside_sources(
    inverted: MappedImage, known: SourceRows, findings: Findings
) -> SourceRows:
    """Return the rows that peaks under the threshold get because they touch a real source's island.

    The inverted residual has no such islands, so the real sources are put back into it.
    """
    image, maps = inverted
    model = findings.plane_values("gaus_model")
    pixels = map_planes(np.add, image.pixels, model, cores=findings.cores)
    rows = search_again(
        [MappedImage(image.changed(pixels=pixels), maps)], repeat_settings(findings)
    )
    peaks = nearest_pixels(rows.x, rows.y, pixels.shape)
    is_false = model[peaks] < _MOST_REAL_SHARE * rows.peak
    is_faint = image.pixels[peaks] - maps.mean[peaks] < findings.thresh_pix * maps.rms[peaks]
    is_new = KDTree(known.xy).query(rows.xy)[0] > image.geometry.beam_major_px
    return rows[is_false & is_faint & is_new]


def _inverted(mapped: MappedImage, cores: int) -> MappedImage:
    """Return an image mirrored about its mean map, so that its maps still hold."""
    image, maps = mapped
    pixels = map_planes(
        lambda pixels, mean: 2 * mean - pixels, image.pixels, maps.mean, cores=cores
    )
    return MappedImage(image.changed(pixels=pixels), maps)


def _maps_without_each_dip(mapped: MappedImage, inverted: Floats, findings: Findings) -> Background:
    """Return the maps, with the rms at each deep negative peak measured without that peak.

    Without ``rms_box``, the rms is raised where there are negative peaks. Each would thus hide
    itself from the inverted search, which a false positive peak cannot do. The peaks are filled in
    by the colours of a four-colour chequerboard, so that most of their neighbours still count.
    """
    image, maps = mapped
    cores = findings.cores
    least_sigma = _LEAST_DIP * findings.thresh_pix
    edge_sigma = min(findings.settings.islands.thresh_isl, least_sigma)
    snr = maps.snr(inverted, cores)
    dips = connected(snr, edge=_LEAST_DIP * edge_sigma, peak=least_sigma)
    deepest = dips.peaks(dips.values(snr))
    x = dips.x[deepest]
    y = dips.y[deepest]
    gaussians = np.column_stack([-snr[y, x] * maps.rms[y, x], x, y, image.geometry.beam_at(x, y)])
    block_px = _BLOCK_BEAMS * image.geometry.beam_major_px
    colour = 2 * (y // block_px % 2) + x // block_px % 2

    rms = map_planes(lambda own: own, maps.rms, out=zeros_like(image.pixels), cores=cores)
    for one in np.unique(colour):
        filled = subtract(gaussians[colour == one], copy_plane(image.pixels, cores), cores=cores)
        without = estimate_background(image.changed(pixels=filled), maps.settings, ncores=cores)
        chosen = dips.select(colour == one)
        rms[chosen.y, chosen.x] = chosen.values(without.rms)
    return replace(maps, rms=rms)
