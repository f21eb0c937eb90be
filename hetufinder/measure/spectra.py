"""Channel fluxes and spectral indices from a cube."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.forced import PATCH_FWHM, Forced, forced_fluxes
from hetufinder.measure.settings import SpectrumSettings
from hetufinder.sky.cube import Cube, quick_rms
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_NOISY_CHANNEL = 3.0  # times the median rms
_MAX_INDEX = 20.0


@dataclass(frozen=True, slots=True)
class Spectra:
    """Flux is proportional to frequency ** index. Channels that were dropped are NaN."""

    index: Floats
    index_error: Floats
    flux: Floats  # (n, channels)
    flux_error: Floats
    frequency_hz: Floats  # (channels,)

    def shared_out(self, rows: Ints, share: Floats) -> Spectra:
        """Return the spectra of pieces that each have ``share`` of the flux of one of ``rows``."""
        flux = self.flux[rows] * share[:, None]
        flux_error = self.flux_error[rows] * share[:, None]
        return Spectra(
            self.index[rows], self.index_error[rows], flux, flux_error, self.frequency_hz
        )


def channel_frequencies_of(cube: Cube, settings: SpectrumSettings) -> Floats:
    """Checks that the cube can give spectra, before any work is done."""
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
    """Index and its error for each row, by least squares in flux, so faint channels add no bias."""
    weight, flux = np.nan_to_num(error**-2.0), np.nan_to_num(flux)
    log = np.log(frequency_hz / np.median(frequency_hz))
    index = np.full(len(flux), -0.7)
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(30):
            shape = np.exp(index[:, None] * log)
            norm = np.sum(weight * shape**2, axis=1, keepdims=True)
            model = shape * np.sum(weight * shape * flux, axis=1, keepdims=True) / norm
            slope = model * (log - np.sum(weight * shape**2 * log, axis=1, keepdims=True) / norm)
            information = np.sum(weight * slope**2, axis=1)
            step = np.sum(weight * slope * (flux - model), axis=1) / information
            index = np.clip(index + step.clip(-1, 1), -_MAX_INDEX, _MAX_INDEX)
        return index, information**-0.5


def _significant(flux: Floats, error: Floats, settings: SpectrumSettings) -> tuple[Flags, Ints]:
    """Channels that pass ``specind_snr`` once averaged in runs, and how many runs pass.

    Each row takes the shortest run at which its typical channel would pass.
    """
    weight, channels = np.nan_to_num(error**-2.0), flux.shape[1]
    signal = weight * np.nan_to_num(flux)
    with np.errstate(divide="ignore", invalid="ignore"):
        typical = signal.sum(axis=1) / np.sqrt(weight.sum(axis=1) * (weight > 0).sum(axis=1))
        needed = np.nan_to_num(np.ceil((settings.specind_snr / typical) ** 2), nan=1)
        length = needed.clip(1, max(min(settings.specind_maxchan or channels, channels // 2), 1))
        run = (
            np.arange(channels) // length[:, None].astype(int)
            + channels * np.arange(len(flux))[:, None]
        )
        sums = (np.bincount(run.ravel(), values.ravel(), flux.size) for values in (signal, weight))
        passes = next(sums) / np.sqrt(next(sums)) >= settings.specind_snr
    return passes[run], passes.reshape(flux.shape).sum(axis=1)


def _spectra(
    frequency_hz: Floats, flux: Floats, error: Floats, settings: SpectrumSettings
) -> Spectra:
    shown, runs = _significant(flux, error, settings)
    if not settings.flagchan_snr:
        shown, runs = np.isfinite(flux), np.isfinite(flux).sum(axis=1)
    index, index_error = np.where(runs >= 2, power_laws(frequency_hz, flux, error), np.nan)
    flux, error = np.where(shown, [flux, error], np.nan)
    return Spectra(index, index_error, flux, error, frequency_hz)


def measure_spectra(
    image: RadioImage,
    islands: PixelSets,
    gaussians: Components,
    source_of: Ints,
    background: Background,
    settings: SpectrumSettings,
) -> tuple[Spectra, Spectra]:
    """Spectra of the Gaussians and of the sources.

    A header with one beam does not say whether the channels share it or scale it as 1/frequency,
    and the wrong guess shifts every index. With ``beam_sp_derive`` the better fit decides.
    """
    cube = image.cube
    frequency_hz = channel_frequencies_of(cube, settings)
    patches, _ = islands.dilate(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    units = np.arange(len(gaussians)), source_of
    unsure = settings.beam_sp_derive and not cube.lists_beams and cube.channels > 1
    shrink = frequency_hz[0] / frequency_hz
    under_mean_beam = replace(
        gaussians, beam=gaussians.beam * np.mean(shrink[list(cube.weights)] ** 2)
    )
    fits: dict[int, list[list[Forced]]] = {}
    noise = {}
    for channel in sorted(set(range(cube.channels)) - set(settings.flagchan_list)):
        plane, beam = cube.read_plane(channel, "I"), cube.beams[channel]
        noise[channel] = quick_rms(plane)
        if beam is None or not noise[channel] > 0:
            continue
        view = image.changed(pixels=plane, geometry=replace(image.geometry, beam=beam))
        guesses = [(view, gaussians)]
        own_background = background.of_plane(view)
        if unsure:
            shrunk = replace(view.geometry, beam=beam.scaled(shrink[channel]))
            guesses.append((view.changed(geometry=shrunk), under_mean_beam))
        fits[channel] = [
            [forced_fluxes(seen, own_background, patches, rows, unit) for unit in units]
            for seen, rows in guesses
        ]
    if settings.flagchan_rms and fits:
        usual = np.median([noise[channel] for channel in fits])
        fits = {n: fit for n, fit in fits.items() if noise[n] <= _NOISY_CHANNEL * usual}
    guess = int(unsure and sum(f[1][1].misfit - f[0][1].misfit for f in fits.values()) < 0)

    def spectra(kind: int) -> Spectra:
        flux, error = np.full((2, units[kind].max(initial=-1) + 1, cube.channels), np.nan)
        for channel, fit in fits.items():
            flux[:, channel], error[:, channel] = (
                fit[guess][kind].fluxes.value,
                fit[guess][kind].fluxes.error,
            )
        return _spectra(frequency_hz, flux, error, settings)

    return spectra(0), spectra(1)
