"""Stokes Q, U and V of the Gaussians and sources, and sources that show only in polarisation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.detect.background import Background
from hetufinder.detect.islands import find_islands
from hetufinder.detect.segments import Segments
from hetufinder.errors import InputError
from hetufinder.image.radio_image import RadioImage, collapse
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import fit_gaussians
from hetufinder.measure.flags import Rules
from hetufinder.measure.forced import PATCH_FWHM, forced_fluxes
from hetufinder.measure.photometry import Fluxes
from hetufinder.options import Options

StokesPlanes = dict[str, tuple[RadioImage, Background]]


@dataclass(frozen=True, slots=True)
class Polarisation:
    """Fluxes in Jy. V is NaN if the image has none."""

    i: Fluxes
    q: Fluxes
    u: Fluxes
    v: Fluxes

    def shared_out(self, rows: Ints, share: Floats) -> Polarisation:
        """Return the fluxes of pieces that each have ``share`` of one of ``rows``."""
        stokes = self.i, self.q, self.u, self.v
        return Polarisation(*(Fluxes(s.value[rows] * share, s.error[rows] * share) for s in stokes))

    def fraction(self, *parts: Fluxes) -> Fluxes:
        """The length of ``parts`` over I. With several, the bias from noise is removed."""
        power = sum(part.value**2 for part in parts)
        variance = sum((part.value * part.error) ** 2 for part in parts) / power
        length = np.sqrt(np.maximum(power - (len(parts) - 1) * variance, 0))
        value = length / np.abs(self.i.value)
        return Fluxes(value, np.sqrt(variance + (value * self.i.error) ** 2) / np.abs(self.i.value))

    @property
    def angle_deg(self) -> Fluxes:
        """Of the electric vector, from north through east, -90 to 90."""
        q, u = self.q, self.u
        error = np.hypot(q.value * u.error, u.value * q.error) / (q.value**2 + u.value**2)
        return Fluxes(
            np.rad2deg(np.arctan2(u.value, q.value)) / 2, np.rad2deg(error / 2).clip(max=90)
        )


def stokes_planes(
    image: RadioImage, background_of: Callable[[RadioImage], Background]
) -> StokesPlanes:
    """Q, U and, if it is there, V, averaged over channels as I was."""
    if not {"Q", "U"} <= set(image.cube.stokes):
        held = ", ".join(image.cube.stokes)
        raise InputError(f"polarisation_do needs Stokes Q and U, but the image has only {held}.")
    planes = {}
    for name in "QUV":
        if name in image.cube.stokes:
            plane = replace(image, pixels=collapse(image.cube, name, image.weights)[0])
            if name != "V" or not np.isnan(plane.pixels).all():
                planes[name] = plane, background_of(plane)
    return planes


def polarised_intensity(planes: StokesPlanes) -> Floats:
    return np.hypot(planes["Q"][0].pixels, planes["U"][0].pixels)


def _rayleigh(sigmas: float) -> float:
    """The level of polarised intensity, in the rms of Q and U, that noise passes as rarely."""
    return math.sqrt(-2 * math.log(max(math.erfc(sigmas / math.sqrt(2)) / 2, 1e-300)))


def with_polarised_sources(
    image: RadioImage,
    background: Background,
    planes: StokesPlanes,
    islands: Segments,
    gaussians: Components,
    rules: Rules,
    options: Options,
) -> tuple[Segments, Components]:
    """Adds the islands of polarised intensity that touch none in I, each with one Gaussian.

    Its position and shape are fitted in polarised intensity, and its flux is measured in I.
    """
    intensity = replace(
        image, pixels=np.where(np.isnan(image.pixels), np.nan, polarised_intensity(planes))
    )
    rms = np.hypot(planes["Q"][1].rms, planes["U"][1].rms) / np.float32(math.sqrt(2))
    noise = replace(background, mean=np.zeros_like(rms), rms=rms)
    edge = _rayleigh(options.pi_thresh_isl or options.thresh_isl)
    peak = _rayleigh(options.pi_thresh_pix or options.thresh_pix)
    new = find_islands(
        noise.snr(intensity.pixels),
        image.geometry.beam_area_px,
        peak,
        replace(options, thresh_isl=edge),
    )
    new = new.only(new.reduce(np.maximum, islands.id_at(new.x, new.y)) < 0)
    rows = fit_gaussians(intensity, noise, new, rules).components
    fitted, brightest = np.unique(rows.island, return_index=True)
    new, rows = new.only(np.isin(np.arange(len(new)), fitted)), rows[brightest]
    rows = replace(rows, island=np.arange(len(rows)))

    patches, _ = new.grown(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    total = forced_fluxes(image, background, patches, rows, rows.island).fluxes
    error_ratio = total.error / rows.flux_error
    scaled = rows.rescaled(total.value / rows.flux, total.value / rows.flux)
    rows = replace(
        rows.rescaled(error_ratio, error_ratio),
        gaussians=scaled.gaussians,
        flux=scaled.flux,
        point_flux=scaled.point_flux,
        island=rows.island + len(islands),
        noise=background.under(new),
    )
    return islands.followed_by(new), Components.stacked([gaussians, rows])


def measure_polarisation(
    image: RadioImage,
    background: Background,
    planes: StokesPlanes,
    islands: Segments,
    gaussians: Components,
    unit: Ints,
) -> Polarisation:
    """All four are measured with the same shapes, so an error in those cancels in the fractions."""
    patches, _ = islands.grown(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    every = {"I": (image, background)} | planes
    fluxes = {
        name: forced_fluxes(*plane, patches, gaussians, unit).fluxes
        for name, plane in every.items()
    }
    missing = Fluxes(fluxes["I"].value * np.nan, fluxes["I"].value * np.nan)
    return Polarisation(*(fluxes.get(name, missing) for name in "IQUV"))
