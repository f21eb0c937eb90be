"""Stokes Q, U and V of the Gaussians and sources, and sources that show only in polarisation."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.core.planes import map_planes, zeros_like
from hetufinder.detect.background import Background
from hetufinder.detect.islands import threshold_islands
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.forced import PATCH_FWHM, forced_fluxes
from hetufinder.measure.island_fits import fit_islands
from hetufinder.measure.photometry import Fluxes
from hetufinder.measure.settings import PolarisationSettings
from hetufinder.sky.cube import Cube
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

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


def check_stokes(cube: Cube) -> None:
    if not {"Q", "U"} <= set(cube.stokes):
        held = ", ".join(cube.stokes)
        raise InputError(f"polarisation_do needs Stokes Q and U, but the image has only {held}.")


def stokes_planes(image: RadioImage, background: Background) -> StokesPlanes:
    """Q, U and, if it is there, V, averaged over channels as I was."""
    planes = {}
    for name in "QUV":
        if name in image.cube.stokes:
            plane = image.changed(pixels=image.cube.average(name))
            if name != "V" or plane.measured_pixels:
                planes[name] = plane, background.of_plane(plane)
    return planes


def polarised_intensity(planes: StokesPlanes) -> Floats:
    return map_planes(np.hypot, planes["Q"][0].pixels, planes["U"][0].pixels)


def _rayleigh(sigmas: float) -> float:
    """The level of polarised intensity, in the rms of Q and U, that noise passes as rarely."""
    return math.sqrt(-2 * math.log(max(math.erfc(sigmas / math.sqrt(2)) / 2, 1e-300)))


def with_polarised_sources(
    image: RadioImage,
    background: Background,
    planes: StokesPlanes,
    fit: FitResult,
    settings: PolarisationSettings,
) -> FitResult:
    """Add the islands of polarised intensity that touch none in I, each with one Gaussian.

    Its position and shape are fitted in polarised intensity, and its flux is measured in I.
    """
    islands = fit.islands.pixels
    pixels = polarised_intensity(planes)
    map_planes(lambda polarised, total: polarised + 0 * total, pixels, image.pixels, out=pixels)
    intensity = image.changed(pixels=pixels)
    rms = map_planes(
        lambda q, u: np.hypot(q, u) / np.float32(math.sqrt(2)),
        planes["Q"][1].rms,
        planes["U"][1].rms,
        out=zeros_like(pixels),
    )
    noise = replace(background, mean=np.broadcast_to(np.float32(0), rms.shape), rms=rms)
    thresholds = fit.islands.settings
    edge = _rayleigh(settings.pi_thresh_isl or thresholds.thresh_isl)
    peak = _rayleigh(settings.pi_thresh_pix or thresholds.thresh_pix)
    thresholds = replace(thresholds, thresh_isl=edge)
    new = threshold_islands(noise.snr(pixels), image.geometry.beam_area_px, peak, thresholds)
    new = new.select(new.reduce(np.maximum, islands.id_at(new.x, new.y)) < 0)
    rows = fit_islands(intensity, noise, new, fit.limits).components
    fitted, brightest = np.unique(rows.island, return_index=True)
    new, rows = new.select(np.isin(np.arange(len(new)), fitted)), rows[brightest]
    rows = replace(rows, island=np.arange(len(rows)))

    patches, _ = new.dilate(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    total = forced_fluxes(image, background, patches, rows, rows.island).fluxes
    error_ratio = total.error / rows.flux_error
    scaled = rows.rescaled(total.value / rows.flux, total.value / rows.flux)
    rows = replace(
        rows.rescaled(error_ratio, error_ratio),
        gaussians=scaled.gaussians,
        flux=scaled.flux,
        point_flux=scaled.point_flux,
        island=rows.island + len(islands),
        noise=background.average_over(new),
    )
    more_islands = replace(fit.islands, pixels=islands.followed_by(new))
    return replace(fit, islands=more_islands, components=Components.stacked([fit.components, rows]))


def measure_polarisation(
    image: RadioImage,
    background: Background,
    planes: StokesPlanes,
    islands: PixelSets,
    gaussians: Components,
    unit: Ints,
) -> Polarisation:
    """All four are measured with the same shapes, so an error in those cancels in the fractions."""
    patches, _ = islands.dilate(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    every = {"I": (image, background)} | planes
    fluxes = {
        name: forced_fluxes(*plane, patches, gaussians, unit).fluxes
        for name, plane in every.items()
    }
    missing = Fluxes(fluxes["I"].value * np.nan, fluxes["I"].value * np.nan)
    return Polarisation(*(fluxes.get(name, missing) for name in "IQUV"))
