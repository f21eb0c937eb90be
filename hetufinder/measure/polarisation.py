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
    """The Stokes fluxes of each Gaussian or source, in Jy. V is NaN if the image has none."""

    i: Fluxes
    q: Fluxes
    u: Fluxes
    v: Fluxes

    def shared_out(self, rows: Ints, share: Floats) -> Polarisation:
        """Return the fluxes of pieces that each have ``share`` of one of ``rows``."""
        stokes = self.i, self.q, self.u, self.v
        return Polarisation(*(Fluxes(s.value[rows] * share, s.error[rows] * share) for s in stokes))

    def fraction(self, *parts: Fluxes) -> Fluxes:
        """Return the polarised fraction: the quadrature sum of ``parts``, divided by Stokes I.

        For more than one part, the positive bias that noise gives such a sum is removed.
        """
        power = sum(part.value**2 for part in parts)
        variance = sum((part.value * part.error) ** 2 for part in parts) / power
        polarised_flux = np.sqrt(np.maximum(power - (len(parts) - 1) * variance, 0))
        value = polarised_flux / np.abs(self.i.value)
        return Fluxes(value, np.sqrt(variance + (value * self.i.error) ** 2) / np.abs(self.i.value))

    @property
    def angle_deg(self) -> Fluxes:
        """The position angle of the electric vector, from north through east, -90 to 90."""
        q = self.q
        u = self.u
        error = np.hypot(q.value * u.error, u.value * q.error) / (q.value**2 + u.value**2)
        return Fluxes(
            np.rad2deg(np.arctan2(u.value, q.value)) / 2, np.rad2deg(error / 2).clip(max=90)
        )


def check_stokes(cube: Cube) -> None:
    """Raise `InputError` unless the cube has Stokes Q and U."""
    if not {"Q", "U"} <= set(cube.stokes):
        held = ", ".join(cube.stokes)
        raise InputError(f"polarisation_do needs Stokes Q and U, but the image has only {held}.")


def stokes_planes(image: RadioImage, background: Background) -> StokesPlanes:
    """Return Q, U and any V, each averaged over channels as I was, and with its background."""
    planes = {}
    for name in "QUV":
        if name in image.cube.stokes:
            plane = image.changed(pixels=image.cube.average(name))
            if name != "V" or plane.measured_pixels:
                planes[name] = plane, background.of_plane(plane)
    return planes


def polarised_intensity(planes: StokesPlanes) -> Floats:
    """Return sqrt(Q**2 + U**2) in Jy/beam, with no correction for bias."""
    q_image, _ = planes["Q"]
    u_image, _ = planes["U"]
    return map_planes(np.hypot, q_image.pixels, u_image.pixels)


def _rayleigh_threshold(sigmas: float) -> float:
    """Return the polarised intensity that noise exceeds as rarely as it does ``sigmas`` in I.

    The unit is the rms of Q and U.
    """
    return math.sqrt(-2 * math.log(max(math.erfc(sigmas / math.sqrt(2)) / 2, 1e-300)))


def with_polarised_sources(
    image: RadioImage,
    background: Background,
    planes: StokesPlanes,
    fit: FitResult,
    settings: PolarisationSettings,
) -> FitResult:
    """Return ``fit`` with the islands of polarised intensity that touch no island in Stokes I.

    Each new island gets one Gaussian. The Gaussian's position and shape are fitted in polarised
    intensity, and its flux is measured in I.
    """
    islands = fit.islands.pixels
    pixels = polarised_intensity(planes)
    # Adding 0 * total blanks the pixels that are blank in I.
    map_planes(lambda polarised, total: polarised + 0 * total, pixels, image.pixels, out=pixels)
    intensity = image.changed(pixels=pixels)
    _, q_background = planes["Q"]
    _, u_background = planes["U"]
    rms = map_planes(
        lambda q, u: np.hypot(q, u) / np.float32(math.sqrt(2)),
        q_background.rms,
        u_background.rms,
        out=zeros_like(pixels),
    )
    noise = replace(background, mean=np.broadcast_to(np.float32(0), rms.shape), rms=rms)
    thresholds = fit.islands.settings
    edge_sigma = _rayleigh_threshold(settings.pi_thresh_isl or thresholds.thresh_isl)
    peak_sigma = _rayleigh_threshold(settings.pi_thresh_pix or thresholds.thresh_pix)
    thresholds = replace(thresholds, thresh_isl=edge_sigma)
    snr = noise.snr(pixels)
    candidates = threshold_islands(snr, image.geometry.beam_area_px, peak_sigma, thresholds)
    island_in_i = candidates.reduce(np.maximum, islands.id_at(candidates.x, candidates.y))
    new_islands = candidates.select(island_in_i < 0)
    gaussians = fit_islands(intensity, noise, new_islands, fit.limits).components
    fitted, brightest = np.unique(gaussians.island, return_index=True)
    new_islands = new_islands.select(np.isin(np.arange(len(new_islands)), fitted))
    gaussians = gaussians[brightest]
    gaussians = replace(gaussians, island=np.arange(len(gaussians)))

    patches, _ = new_islands.dilate(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    stokes_i = forced_fluxes(image, background, patches, gaussians, gaussians.island)
    # Values and errors go over from polarised intensity to I by different factors.
    error_ratio = stokes_i.error / gaussians.flux_error
    flux_ratio = stokes_i.value / gaussians.flux
    scaled = gaussians.rescaled(flux_ratio, flux_ratio)
    gaussians = replace(
        gaussians.rescaled(error_ratio, error_ratio),
        gaussians=scaled.gaussians,
        flux=scaled.flux,
        point_flux=scaled.point_flux,
        island=gaussians.island + len(islands),
        noise=background.average_over(new_islands),
    )
    more_islands = replace(fit.islands, pixels=islands.followed_by(new_islands))
    components = Components.stacked([fit.components, gaussians])
    return replace(fit, islands=more_islands, components=components)


def measure_polarisation(
    image: RadioImage,
    background: Background,
    planes: StokesPlanes,
    islands: PixelSets,
    gaussians: Components,
    unit: Ints,
) -> Polarisation:
    """Return the Stokes fluxes of each set of Gaussians; ``unit`` is each Gaussian's set.

    All four are measured with the same shapes, so an error in a shape cancels in the fractions.
    """
    patches, _ = islands.dilate(image.pixels, image.geometry.beam_px, PATCH_FWHM)
    all_planes = {"I": (image, background)} | planes
    fluxes = {
        name: forced_fluxes(*plane, patches, gaussians, unit) for name, plane in all_planes.items()
    }
    missing = Fluxes(*np.full((2, len(fluxes["I"].value)), np.nan))
    return Polarisation(*(fluxes.get(name, missing) for name in "IQUV"))
