"""Gaussians under a PSF that is not the beam: their fluxes as points, and their true sizes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hetufinder.core.arrays import Flags
from hetufinder.core.planes import map_planes
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.point_fits import Model, Points, fit_points
from hetufinder.sky.gaussians import area_of, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.sky.psf import PsfMap


def with_psf_point_fluxes(
    image: RadioImage, background: Background, rows: Components, psf: PsfMap, cores: int
) -> Components:
    """Return the Gaussians, with ``point_flux`` fitted again with the shape held at the PSF."""
    residual = map_planes(np.subtract, image.pixels, background.mean, cores=cores)
    subtract(rows.gaussians, residual, cores=cores)
    model = Model(rows.gaussians, np.zeros(len(rows), int), residual)
    shapes = psf.at(rows.x, rows.y)
    row, column = np.rint([rows.y, rows.x]).astype(int)
    rms = background.rms[row.clip(0, len(residual) - 1), column.clip(0, residual.shape[1] - 1)]
    rms = np.where(rms > 0, rms, rows.noise.rms)
    peaks = fit_points(model, Points(np.arange(len(rows)), shapes, rows.beam, rms), 0, cores)
    beams_covered = area_of(shapes) / area_of(rows.beam)
    is_fitted = peaks.error > 0  # not so if the Gaussian's centre is far from any measured pixel
    return replace(
        rows,
        point_flux=np.where(is_fitted, peaks.value, rows.point_flux) * beams_covered,
        point_flux_error=np.where(is_fitted, peaks.error, rows.point_flux_error) * beams_covered,
    )


def seen_through(psf: PsfMap, rows: Components, is_summed: Flags | bool = False) -> Components:
    """Return the rows with the PSF as their beam, so that sizes are deconvolved from it.

    The ``point_flux`` of a row that ``is_summed`` from several Gaussians is its peak, and becomes
    the flux of a point of that peak.
    """
    shapes = psf.at(rows.x, rows.y)
    factor = np.where(is_summed, area_of(shapes) / area_of(rows.beam), 1.0)
    return replace(
        rows,
        beam=shapes,
        point_flux=rows.point_flux * factor,
        point_flux_error=rows.point_flux_error * factor,
    )
