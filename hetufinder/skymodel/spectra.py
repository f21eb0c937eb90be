"""The spectrum of each component of a sky model, from the channels of a cube.

Overlapping components cannot be told apart in one channel, so all channels and all components are
fitted at once. Each index is drawn towards that of its source, and each source's towards the
default, so a component has an index of its own just as far as the data show one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.planes import map_planes
from hetufinder.detect.background import Background
from hetufinder.measure.settings import SpectrumSettings
from hetufinder.measure.spectra import channel_frequencies_of, quiet_channels
from hetufinder.sky.common_beam import enclosing_beam, sharp_beams
from hetufinder.sky.cube import quick_rms
from hetufinder.sky.gaussians import area_of, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.sky.neighbours import distinct
from hetufinder.skymodel.model import ComponentSpectra, SkyComponents
from hetufinder.skymodel.overlaps import overlaps, weight_blur, weighted_sums

# What is expected before the data are seen, as standard deviations.
_SOURCE_INDEX_SPREAD = 1.0  # about the default
_OWN_INDEX_SPREAD = 0.5  # about the source's
_SOURCE_CURVATURE_SPREAD = 2.0
_OWN_CURVATURE_SPREAD = 0.5
_LOG_FLUX_SPREAD = 0.2  # about the flux that the averaged image gave

_CURVED_SIGMA = 4.0
_LEAST_NOISE = 1e-6  # of the brightest component, as in a cube without noise
_REACH_SIGMA = 5.0
_MAX_STEPS = 30
_CONVERGED = 1e-4


@dataclass(frozen=True)
class _Channels:
    """All that the fit needs of the cube. Arrays are (channels, components)."""

    log_frequency: Floats  # (channels, 1) ln(frequency / reference frequency)
    band_weights: Floats  # of each channel in the image, at each component; they sum to one
    weights: Floats  # of each channel in chi-squared; 0 where it is blank
    excess: Floats  # weighted sums of what the channel has beyond the mean model, in Jy
    overlaps: sparse.csr_array  # of the components' weights with the restored components
    local_variance: Floats  # (components,) of the noise, over the image's typical variance


def _overlap_matrix(components: SkyComponents, widening: Floats) -> sparse.csr_array:
    places = np.column_stack([components.x, components.y])
    # The wider of two components finds their pair.
    variance = (2 * components.shape + widening)[:, [0, 2]].sum(axis=1)
    near = KDTree(places).query_ball_point(places, _REACH_SIGMA * np.sqrt(variance))
    pairs = distinct(np.repeat(np.arange(len(places)), list(map(len, near))), np.concatenate(near))
    one = components.select(pairs[:, 0])
    other = components.select(pairs[:, 1])
    values = overlaps(one.x - other.x, one.y - other.y, one.shape + other.shape + widening)
    upper = sparse.csr_array((values, tuple(pairs.T)), (len(places), len(places)))
    return upper + sparse.triu(upper, 1).T


def _measure_channels(
    image: RadioImage, background: Background, components: SkyComponents, settings: SpectrumSettings
) -> _Channels:
    """Weight each channel by each component, more widely the sharper the channel is.

    All channels are then seen at one resolution, so an error in a shape does not tilt a spectrum.
    """
    cube = image.cube
    x = components.x
    y = components.y
    at = components.nearest_pixels(image.pixels.shape)
    beams = sharp_beams(cube, range(cube.channels))
    common = replace(image.geometry, beam=enclosing_beam(list(beams.values())))
    blur = weight_blur(common.beam_px)
    seen_shape = components.shape + common.beam_at(x, y) + blur
    least_rms = _LEAST_NOISE * np.abs(components.flux).max()

    band_weights, weights, excess = np.zeros((3, cube.channels, len(components)))
    rms = {}
    for channel, beam in beams.items():
        plane = cube.read_plane(channel, "I")
        is_measured = ~np.isnan(plane[at])
        band_weights[channel] = cube.weights.get(channel, 0.0) * is_measured
        if channel in settings.flagchan_list or not is_measured.any():
            continue
        beam_px = replace(common, beam=beam).beam_at(x, y)
        shape = components.shape + beam_px
        peak = components.flux * area_of(beam_px) / area_of(shape)
        map_planes(np.subtract, plane, background.mean, out=plane)
        subtract(np.column_stack([peak, x, y, shape]), plane)
        rms[channel] = max(quick_rms(plane), least_rms)
        excess[channel] = weighted_sums(plane, x, y, seen_shape - beam_px) / area_of(beam_px)
        weights[channel] = is_measured * area_of(beam_px) / rms[channel] ** 2
    weights[np.setdiff1d(np.arange(cube.channels), quiet_channels(rms, settings))] = 0

    is_blank = ~band_weights.any(axis=0)  # a component may be centred on a blank pixel
    band_weights[:, is_blank] = cube.band_weights[:, None]
    assert image.frequency_hz is not None
    log_frequency = np.log(channel_frequencies_of(cube, settings) / image.frequency_hz)
    return _Channels(
        log_frequency=log_frequency[:, None],
        band_weights=band_weights / band_weights.sum(axis=0),
        weights=weights,
        excess=excess,
        overlaps=_overlap_matrix(components, common.beam_px + blur),
        local_variance=np.nan_to_num(background.rms[at] / background.typical_rms, nan=1) ** 2,
    )


def _band_mean(channels: _Channels, index: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """Return the spectra, as 1 at the reference frequency, and their means over the band."""
    spectra = np.exp(channels.log_frequency * (index + curvature * channels.log_frequency))
    return spectra, np.sum(channels.band_weights * spectra, axis=0)


def _normal_equations(
    channels: _Channels, mean_flux: Floats, terms: Floats
) -> tuple[sparse.csr_array, Floats]:
    """Return the equations for a step in ``terms``: ln(flux / mean_flux), index and curvature."""
    spectra, band_mean = _band_mean(channels, terms[1], terms[2])
    spectra /= band_mean
    flux = mean_flux * np.exp(terms[0]) * spectra
    slopes = [flux]
    for power in (channels.log_frequency, channels.log_frequency**2):
        slopes.append(flux * (power - np.sum(channels.band_weights * spectra * power, axis=0)))
    root_weights = np.sqrt(channels.weights)
    derivatives = root_weights * np.array(slopes)
    change = (channels.weights > 0) * (flux - mean_flux)
    misfit = root_weights * (channels.excess - change @ channels.overlaps)

    pairs = channels.overlaps.tocoo()
    blocks = [[None] * 3 for _ in range(3)]
    for i, j in np.ndindex(3, 3):
        products = sum(
            a[pairs.row] * b[pairs.col] for a, b in zip(*derivatives[[i, j]], strict=True)
        )
        blocks[i][j] = sparse.coo_array(
            (pairs.data * products, (pairs.row, pairs.col)), pairs.shape
        )
    return sparse.block_array(blocks, format="csr"), np.sum(derivatives * misfit, axis=1).ravel()


def _fit_terms(
    channels: _Channels, mean_flux: Floats, source: Ints, default_index: float, is_curved: Flags
) -> Floats:
    """Return the three terms (3, n) that are most probable. ``is_curved`` is by source."""
    count = len(source)
    own = sparse.eye_array(count, format="csc")
    shared = sparse.csc_array((np.ones(count), (np.arange(count), source)))
    source_variance = np.bincount(source, channels.local_variance) / np.bincount(source)
    curved_own = is_curved[source]
    # Each term is a sum of independent parts: the component's own, and its source's.
    to_terms = sparse.block_diag(
        [
            own,
            sparse.hstack([own, shared]),
            sparse.hstack([own[:, curved_own], shared[:, is_curved]]),
        ],
        format="csr",
    )
    precision = np.concatenate(
        [
            channels.local_variance / _LOG_FLUX_SPREAD**2,
            channels.local_variance / _OWN_INDEX_SPREAD**2,
            source_variance / _SOURCE_INDEX_SPREAD**2,
            channels.local_variance[curved_own] / _OWN_CURVATURE_SPREAD**2,
            source_variance[is_curved] / _SOURCE_CURVATURE_SPREAD**2,
        ]
    )
    parts = np.zeros(len(precision))
    terms = np.repeat([[0.0], [default_index], [0.0]], count, axis=1)
    for _ in range(_MAX_STEPS):
        normal, pull = _normal_equations(channels, mean_flux, terms)
        normal = to_terms.T @ normal @ to_terms + sparse.diags_array(precision)
        step = spsolve(normal.tocsc(), to_terms.T @ pull - precision * parts).clip(-0.5, 0.5)
        parts += step
        terms += (to_terms @ step).reshape(3, count)
        if np.abs(step).max() < _CONVERGED:
            break
    return terms


def _curved_sources(channels: _Channels, mean_flux: Floats, source: Ints, terms: Floats) -> Flags:
    """Return which sources need curvature, as a whole or in one of their components."""
    normal, pull = _normal_equations(channels, mean_flux, terms)
    count = len(source)
    is_curved = np.zeros(source.max() + 1, bool)
    for group in (source, np.arange(count)):
        to_groups = sparse.block_diag(
            [sparse.csr_array((np.ones(count), (group, np.arange(count))))] * 3
        )
        summed = sparse.csr_array(to_groups @ normal @ to_groups.T)
        rows = np.arange(summed.shape[0]).reshape(3, -1)
        information = np.transpose([[summed[one, other] for one in rows] for other in rows])
        covariance = np.linalg.pinv(information, rcond=1e-12, hermitian=True)
        step = np.einsum("ni,in->n", covariance[:, 2], (to_groups @ pull).reshape(3, -1))
        variance = covariance[group, 2, 2] * channels.local_variance
        is_curved[source[step[group] ** 2 > _CURVED_SIGMA**2 * variance]] = True
    return is_curved


def fit_spectra(
    image: RadioImage,
    background: Background,
    components: SkyComponents,
    default_index: float,
    settings: SpectrumSettings,
) -> ComponentSpectra:
    """Return the spectra of components whose fluxes are the mean over the image's channels."""
    channels = _measure_channels(image, background, components, settings)
    _, source = np.unique(components.owner, return_inverse=True)
    problem = channels, components.flux, source
    terms = _fit_terms(*problem, default_index, np.zeros(source.max() + 1, bool))
    is_curved = _curved_sources(*problem, terms)
    is_curved[source[np.count_nonzero(channels.weights, axis=0) < 3]] = False
    if is_curved.any():
        terms = _fit_terms(*problem, default_index, is_curved)
    _, index, curvature = terms
    _, band_mean = _band_mean(channels, index, curvature)
    return ComponentSpectra(components.flux / band_mean, index, curvature)
