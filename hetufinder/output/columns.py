"""The columns of the Gaussian list (gaul) and the source list (srl), in PyBDSF's order."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.findings import Findings
from hetufinder.image.gaussians import PEAK, X, Y
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import Fluxes
from hetufinder.measure.polarisation import Polarisation
from hetufinder.measure.sources import like_gaussians
from hetufinder.measure.spectra import Spectra
from hetufinder.output.on_sky import OnSky
from hetufinder.output.options import ContentOptions
from hetufinder.output.table import Table

OWN_COLUMNS = ("Hetu_id", "Label", "Score", "Resolved", "Point_flux", "E_Point_flux")


def _add_place_and_flux(table: Table, sky: OnSky) -> None:
    for name, values, error in zip(("RA", "DEC"), sky.position, sky.position_errors, strict=True):
        table.add(name, values, "deg", error)
    table.add("Total_flux", sky.rows.flux, "Jy", sky.rows.flux_error)
    table.add("Peak_flux", sky.rows.peak, "Jy/beam", np.sqrt(sky.rows.covariance[:, PEAK, PEAK]))


def _add_shapes(table: Table, sky: OnSky) -> None:
    views = {"": sky, "_img_plane": replace(sky, on_grid=True)}
    for prefix in ("", "DC_"):
        for suffix, view in views.items():
            ellipses = view.deconvolved if prefix else view.ellipses
            errors = view.deconvolved_errors if prefix else view.ellipse_errors
            for name, values, error in zip(("Maj", "Min", "PA"), ellipses, errors, strict=True):
                table.add(prefix + name + suffix, values, "deg", error)


def _add_island(table: Table, findings: Findings, island: Ints) -> None:
    fluxes = findings.island_fluxes
    table.add("Isl_Total_flux", fluxes.value[island], "Jy", fluxes.error[island])
    for prefix, noise in (("Isl", findings.island_noise), ("Resid_Isl", findings.island_residuals)):
        table.add(f"{prefix}_rms", noise[island, 1], "Jy/beam")
        table.add(f"{prefix}_mean", noise[island, 0], "Jy/beam")


def _add_spectra(table: Table, spectra: Spectra, *, channels: bool) -> None:
    table.add("Spec_Indx", spectra.index, "", spectra.index_error)
    frequency = np.where(np.isnan(spectra.flux), np.nan, spectra.frequency_hz)
    kinds = (
        ("Total_flux", spectra.flux, "Jy"),
        ("E_Total_flux", spectra.flux_error, "Jy"),
        ("Freq", frequency, "Hz"),
    )
    for name, values, unit in kinds if channels else ():
        for channel, column in enumerate(values.T, start=1):
            table.add(f"{name}_ch{channel}", column, unit)


def _add_polarisation(table: Table, found: Polarisation) -> None:
    for name, flux in (("Q", found.q), ("U", found.u), ("V", found.v)):
        table.add(f"Total_{name}", flux.value, "Jy", flux.error)
    for name, parts in (
        ("Linear_Pol_frac", (found.q, found.u)),
        ("Circ_Pol_Frac", (found.v,)),
        ("Total_Pol_Frac", (found.q, found.u, found.v)),
    ):
        fraction: Fluxes = found.fraction(*parts)
        table.add(name, fraction.value)
        table.add(f"Elow_{name}", np.minimum(fraction.error, fraction.value))
        table.add(f"Ehigh_{name}", fraction.error)
    table.add("Linear_Pol_Ang", found.angle_deg.value, "deg", found.angle_deg.error)


def _add_modules(table: Table, findings: Findings, kind: str, options: ContentOptions) -> None:
    found = findings.measurement
    if found.spectra:
        _add_spectra(table, found.spectra[kind], channels=options.incl_chan)
    if found.polarisation:
        _add_polarisation(table, found.polarisation[kind])


def _add_own(table: Table, findings: Findings, rows: Components, hetu_id: Ints) -> None:
    physical = findings.measurement.physical
    table.add("Hetu_id", hetu_id + 1)
    table.add("Label", physical.label[hetu_id])
    table.add("Score", physical.score[hetu_id])
    table.add("Resolved", rows.resolved)
    table.add("Point_flux", rows.point_flux, "Jy", rows.point_flux_error)


def gaussian_table(findings: Findings, options: ContentOptions) -> Table:
    found, table = findings.measurement, Table()
    rows, source = found.gaussians, found.sources.of_gaussian
    sky = OnSky(rows, findings.image.geometry)
    table.add("Gaus_id", np.arange(len(rows)))
    table.add("Isl_id", rows.island)
    table.add("Source_id", source)
    table.add("Wave_id", rows.wave)
    _add_place_and_flux(table, sky)
    table.add("Xposn", rows.x, "pix", np.sqrt(rows.covariance[:, X, X]))
    table.add("Yposn", rows.y, "pix", np.sqrt(rows.covariance[:, Y, Y]))
    _add_shapes(table, sky)
    _add_island(table, findings, rows.island)
    table.add("Wave_Isl_rms", rows.noise[:, 1], "Jy/beam")
    table.add("Wave_Isl_mean", rows.noise[:, 0], "Jy/beam")
    table.add("S_Code", found.sources.code[source])
    _add_modules(table, findings, "gaul", options)
    _add_own(table, findings, rows, found.physical.of_source[source])
    return table


def _source_columns(
    findings: Findings,
    ids: Ints,
    rows: Components,
    peak_xy: Floats,
    peak_xy_covariance: Floats,
    apertures: Fluxes | None,
) -> Table:
    table, sky = Table(), OnSky(rows, findings.image.geometry)
    table.add("Source_id", ids)
    table.add("Isl_id", rows.island)
    _add_place_and_flux(table, sky)
    if apertures:
        table.add("Aperture_flux", apertures.value, "Jy", apertures.error)
    peak = sky.geometry.to_sky(*peak_xy.T)
    errors = sky.errors_on_sky(peak_xy_covariance)
    for name, values, error in zip(("RA_max", "DEC_max"), peak, errors, strict=True):
        table.add(name, values, "deg", error)
    _add_shapes(table, sky)
    _add_island(table, findings, rows.island)
    return table


def empty_island_table(findings: Findings) -> Table:
    """Islands without a fit, as sources -1, -2 ...: a point at the peak, with the island's flux."""
    found, islands, image = findings.measurement, findings.detection.islands, findings.image
    empty = np.setdiff1d(np.arange(len(islands)), found.gaussians.island)
    values = islands.values(image.pixels)
    top, noise = islands.peaks(values)[empty], findings.island_noise[empty]
    xy = np.column_stack([islands.x[top], islands.y[top]]).astype(float)
    beam, fluxes = image.geometry.beam_at(*xy.T), findings.island_fluxes
    points = np.column_stack([values[top] - noise[:, 0], xy, beam])
    rows = like_gaussians(points, fluxes.value[empty], fluxes.error[empty], beam, empty, noise)
    table = _source_columns(
        findings, -1 - np.arange(len(empty)), rows, xy, rows.covariance[:, 1:3, 1:3], None
    )
    table.add("S_Code", np.full(len(empty), "S"))
    _add_own(table, findings, rows, found.physical.of_island[empty])
    return table


def source_table(findings: Findings, options: ContentOptions) -> Table:
    found = findings.measurement
    rows, ids = found.sources.components, np.arange(len(found.sources))
    table = _source_columns(
        findings,
        ids,
        rows,
        found.sources.peak_xy,
        found.sources.peak_xy_covariance,
        found.apertures,
    )
    table.add("S_Code", found.sources.code)
    _add_modules(table, findings, "srl", options)
    _add_own(table, findings, rows, found.physical.of_source)
    return Table.joined([table, empty_island_table(findings)]) if options.incl_empty else table
