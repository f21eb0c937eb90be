"""Channel fluxes and spectral indices from a cube."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.forced import PATCH_FWHM, forced_fluxes
from hetufinder.measure.settings import SpectrumSettings
from hetufinder.sky.cube import Cube, quick_rms
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_MAX_RMS_OVER_MEDIAN = 3.0  # a noisier channel is dropped under flagchan_rms
_MAX_INDEX = 20.0


@dataclass(frozen=True, slots=True)
class Spectra:
    """The channel fluxes in Jy and the spectral index of each Gaussian or source.

    Flux is proportional to frequency ** index. Channels that were dropped are NaN.
    """

    index: Floats
    index_error: Floats
    flux: Floats  # (n, channels)
    flux_error: Floats
    frequency_hz: Floats  # (channels,)
    reference_flux: Floats  # of the power law, at the image's frequency

    def shared_out(self, rows: Ints, share: Floats) -> Spectra:
        """Return the spectra of pieces that each have ``share`` of the flux of one of ``rows``."""
        flux = self.flux[rows] * share[:, None]
        flux_error = self.flux_error[rows] * share[:, None]
        reference_flux = self.reference_flux[rows] * share
        index = self.index[rows]
        index_error = self.index_error[rows]
        return Spectra(index, index_error, flux, flux_error, self.frequency_hz, reference_flux)


def channel_frequencies_of(cube: Cube, settings: SpectrumSettings) -> Floats:
    """Return each channel's frequency in Hz. Raise `InputError` if the cube can give no spectra."""
    if cube.channels > 1 and cube.frequencies_hz is None:
        raise InputError(
            "spectralindex_do needs the channels' frequencies. Give frequency_sp in Hz."
        )
    if max(settings.flagchan_list, default=0) >= cube.channels:
        raise InputError(
            f"flagchan_list counts from 0, and the image has {cube.channels} channels."
        )
    return np.full(1, np.nan) if cube.frequencies_hz is None else cube.frequencies_hz


def power_laws(frequency_hz: Floats, flux: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Return the spectral index of each row of fluxes, and its error.

    The fit is by least squares in flux, not in its logarithm, so faint channels add no bias.
    """
    weight = np.nan_to_num(error**-2.0)
    flux = np.nan_to_num(flux)
    log_frequency = np.log(frequency_hz / np.median(frequency_hz))
    index = np.full(len(flux), -0.7)
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(30):
            power_law = np.exp(index[:, None] * log_frequency)
            norm = np.sum(weight * power_law**2, axis=1, keepdims=True)
            model = power_law * np.sum(weight * power_law * flux, axis=1, keepdims=True) / norm
            moment = np.sum(weight * power_law**2 * log_frequency, axis=1, keepdims=True)
            derivative = model * (log_frequency - moment / norm)
            information = np.sum(weight * derivative**2, axis=1)
            step = np.sum(weight * derivative * (flux - model), axis=1) / information
            index = np.clip(index + step.clip(-1, 1), -_MAX_INDEX, _MAX_INDEX)
        return index, information**-0.5


def _significant_channels(
    flux: Floats, error: Floats, settings: SpectrumSettings
) -> tuple[Flags, Ints]:
    """Return which channels pass ``specind_snr`` when averaged in runs, and how many runs pass.

    Each row is averaged over the shortest run of channels at which its typical channel would pass.
    """
    weight = np.nan_to_num(error**-2.0)
    channels = flux.shape[1]
    signal = weight * np.nan_to_num(flux)
    with np.errstate(divide="ignore", invalid="ignore"):
        measured_channels = (weight > 0).sum(axis=1)
        typical_snr = signal.sum(axis=1) / np.sqrt(weight.sum(axis=1) * measured_channels)
        needed_length = np.nan_to_num(np.ceil((settings.specind_snr / typical_snr) ** 2), nan=1)
        max_length = max(min(settings.specind_maxchan or channels, channels // 2), 1)
        run_length = needed_length.clip(1, max_length).astype(int)
        run_in_row = np.arange(channels) // run_length[:, None]
        run = run_in_row + channels * np.arange(len(flux))[:, None]
        run_signal = np.bincount(run.ravel(), signal.ravel(), flux.size)
        run_weight = np.bincount(run.ravel(), weight.ravel(), flux.size)
        passes = run_signal / np.sqrt(run_weight) >= settings.specind_snr
    return passes[run], passes.reshape(flux.shape).sum(axis=1)


def _fit_spectra(
    frequency_hz: Floats,
    reference_hz: float,
    flux: Floats,
    error: Floats,
    settings: SpectrumSettings,
) -> Spectra:
    """Return the spectra for these channel fluxes. An index needs two runs of usable channels."""
    is_reported, usable_runs = _significant_channels(flux, error, settings)
    if not settings.flagchan_snr:
        is_reported = np.isfinite(flux)
        usable_runs = np.isfinite(flux).sum(axis=1)
    index, index_error = np.where(usable_runs >= 2, power_laws(frequency_hz, flux, error), np.nan)
    power_law = (frequency_hz / reference_hz) ** index[:, None]
    weighted_law = np.nan_to_num(error**-2.0) * power_law
    reference_flux = np.sum(weighted_law * np.nan_to_num(flux), axis=1)
    reference_flux /= np.sum(weighted_law * power_law, axis=1)
    flux, error = np.where(is_reported, [flux, error], np.nan)
    return Spectra(index, index_error, flux, error, frequency_hz, reference_flux)


def quiet_channels(rms: dict[int, float], settings: SpectrumSettings) -> list[int]:
    """Return the channels that ``flagchan_rms`` keeps, given the noise of each."""
    if not settings.flagchan_rms or not rms:
        return list(rms)
    limit = _MAX_RMS_OVER_MEDIAN * np.median(list(rms.values()))
    return [channel for channel in rms if rms[channel] <= limit]


def measure_spectra(
    image: RadioImage,
    islands: PixelSets,
    gaussians: Components,
    source_of: Ints,
    background: Background,
    settings: SpectrumSettings,
) -> tuple[Spectra, Spectra]:
    """Return the spectra of the Gaussians, and those of the sources.

    The image should have been through `with_matched_channels` before the Gaussians were fitted.
    """
    cube = image.cube
    frequency_hz = channel_frequencies_of(cube, settings)
    patches, _ = islands.dilate(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    units = np.arange(len(gaussians)), source_of
    tables = [np.full((2, unit.max(initial=-1) + 1, cube.channels), np.nan) for unit in units]
    rms = {}
    for channel in sorted(set(range(cube.channels)) - set(settings.flagchan_list)):
        pixels = cube.read_plane(channel, "I")
        beam = cube.beams[channel]
        level = quick_rms(pixels)
        if beam is None or not level > 0:
            continue
        rms[channel] = level
        plane = image.changed(pixels=pixels, geometry=replace(image.geometry, beam=beam))
        noise = background.of_plane(plane)
        for unit, table in zip(units, tables, strict=True):
            fluxes = forced_fluxes(plane, noise, patches, gaussians, unit)
            table[:, :, channel] = fluxes.value, fluxes.error

    is_kept = np.isin(np.arange(cube.channels), quiet_channels(rms, settings))
    reference_hz = image.frequency_hz or frequency_hz[0]
    of_gaussians, of_sources = (
        _fit_spectra(frequency_hz, reference_hz, flux, error, settings)
        for flux, error in (np.where(is_kept, table, np.nan) for table in tables)
    )
    return of_gaussians, of_sources
