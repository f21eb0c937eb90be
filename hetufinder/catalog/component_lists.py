"""The columns of the Gaussian list (gaul) and the source list (srl), in PyBDSF's order."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from astropy.table import QTable

from hetufinder.associate.physical import PhysicalSources
from hetufinder.catalog.columns import Columns
from hetufinder.catalog.flags import flags_of_empty_islands
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.on_sky import POSITION, OnSky
from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats, Ints
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.moments import components_from_moments
from hetufinder.measure.photometry import Fluxes
from hetufinder.measure.polarisation import Polarisation
from hetufinder.measure.sources import Sources
from hetufinder.measure.spectra import Spectra
from hetufinder.sky.gaussians import PEAK, X, Y, ellipse_of
from hetufinder.sky.image import RadioImage

PIXEL_SHAPES = ("Maj_pix", "Min_pix", "PA_pix")
PIXEL_COLUMNS = ("Xposn", "E_Xposn", "Yposn", "E_Yposn", *PIXEL_SHAPES)


def pybdsf_columns(table: Columns) -> list[str]:
    """Return the names of the columns that PyBDSF has too. Our own follow, from Hetu_id on."""
    names = list(table.columns)
    return names[: names.index("Hetu_id")]


def add_pixel_columns(table: Columns, rows: Components) -> None:
    """Add places and shapes in pixels, for an image that has no sky coordinates."""
    table.add("Xposn", rows.x, "pix", np.sqrt(rows.covariance[:, X, X]))
    table.add("Yposn", rows.y, "pix", np.sqrt(rows.covariance[:, Y, Y]))
    ellipses = ellipse_of(rows.shape)
    for name, values, unit in zip(PIXEL_SHAPES, ellipses, ("pix", "pix", "deg"), strict=True):
        table.add(name, values, unit)


def add_flags(table: Columns, measurement: Measurement, flags: Ints, island: Ints) -> None:
    """Add ``Flags`` and, with ``src_ra_dec``, the place of each row's position in that list."""
    table.add("Flags", flags)
    if measurement.forced:
        table.add("Position_id", measurement.forced.number[island])


def _add_position_and_flux(table: Columns, sky: OnSky) -> None:
    for name, values, error in zip(("RA", "DEC"), sky.position, sky.position_errors, strict=True):
        table.add(name, values, "deg", error)
    table.add("Total_flux", sky.rows.flux, "Jy", sky.rows.flux_error)
    table.add("Peak_flux", sky.rows.peak, "Jy/beam", np.sqrt(sky.rows.covariance[:, PEAK, PEAK]))


def _add_shapes(table: Columns, sky: OnSky) -> None:
    """Add the fitted and then the deconvolved ellipses, each on the sky and on the pixel grid."""
    grid = replace(sky, on_grid=True)
    for pattern, ellipses, errors in (
        ("{}", sky.ellipses, sky.ellipse_errors),
        ("{}_img_plane", grid.ellipses, grid.ellipse_errors),
        ("DC_{}", sky.deconvolved, sky.deconvolved_errors),
        ("DC_{}_img_plane", grid.deconvolved, grid.deconvolved_errors),
    ):
        for name, values, error in zip(("Maj", "Min", "PA"), ellipses, errors, strict=True):
            table.add(pattern.format(name), values, "deg", error)


def _add_island(table: Columns, measurement: Measurement, island: Ints) -> None:
    """Add the flux, noise and residual of each row's ``island``."""
    fluxes = measurement.islands.fluxes
    table.add("Isl_Total_flux", fluxes.value[island], "Jy", fluxes.error[island])
    for prefix, noise in (
        ("Isl", measurement.islands.noise),
        ("Resid_Isl", measurement.island_residuals),
    ):
        table.add(f"{prefix}_rms", noise.rms[island], "Jy/beam")
        table.add(f"{prefix}_mean", noise.mean[island], "Jy/beam")


def _add_spectra(table: Columns, spectra: Spectra, *, channels: bool) -> None:
    table.add("Spec_Indx", spectra.index, "", spectra.index_error)
    if not channels:
        return
    frequency = np.where(np.isnan(spectra.flux), np.nan, spectra.frequency_hz)
    kinds = (
        ("Total_flux", spectra.flux, "Jy"),
        ("E_Total_flux", spectra.flux_error, "Jy"),
        ("Freq", frequency, "Hz"),
    )
    for name, values, unit in kinds:
        for channel, column in enumerate(values.T, start=1):
            table.add(f"{name}_ch{channel}", column, unit)


def _add_polarisation(table: Columns, found: Polarisation) -> None:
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


def _add_spectra_and_polarisation(
    table: Columns, measurement: Measurement, kind: str, incl_chan: bool
) -> None:
    if measurement.spectra:
        _add_spectra(table, measurement.spectra[kind], channels=incl_chan)
    if measurement.polarisation:
        _add_polarisation(table, measurement.polarisation[kind])


def _add_hetufinder_columns(
    table: Columns, measurement: Measurement, rows: Components, hetu_id: Ints
) -> None:
    """Add the columns that PyBDSF lacks. ``hetu_id`` counts from 0, and its column from 1."""
    physical = measurement.physical
    table.add("Hetu_id", hetu_id + 1)
    table.add("Label", physical.label[hetu_id])
    table.add("Score", physical.score[hetu_id])
    table.add("Resolved", rows.resolved)
    table.add("Point_flux", rows.point_flux, "Jy", rows.point_flux_error)
    if measurement.image.geometry.wcs is None:
        add_pixel_columns(table, rows)


def _add_fit(table: Columns, sky: OnSky) -> None:
    """Add the place, flux and shape of Gaussians."""
    rows = sky.rows
    _add_position_and_flux(table, sky)
    table.add("Xposn", rows.x, "pix", np.sqrt(rows.covariance[:, X, X]))
    table.add("Yposn", rows.y, "pix", np.sqrt(rows.covariance[:, Y, Y]))
    _add_shapes(table, sky)


@checks_arguments
def component_table(components: FitResult | Sources | PhysicalSources, image: RadioImage) -> QTable:
    """Make a table of one stage's Gaussians or sources.

    Parameters
    ----------
    components : FitResult, Sources or PhysicalSources
    image : RadioImage
        The image in which they were measured.

    Returns
    -------
    astropy.table.QTable
        The columns of the Gaussian list that describe a place, a flux or a shape, with their units
        and errors. Axes are FWHMs.

    Examples
    --------
    >>> table = hf.component_table(fit, image)
    >>> print(table["Total_flux"].max().to("mJy").round(-1))
    80.0 mJy
    """
    rows = (
        components.pieces.components if isinstance(components, FitResult) else components.components
    )
    table = Columns()
    table.add("Isl_id", rows.island)
    table.add("Wave_id", rows.wave)
    _add_fit(table, OnSky(rows, image.geometry))
    table.add("Resolved", rows.resolved)
    table.add("Point_flux", rows.point_flux, "Jy", rows.point_flux_error)
    if image.geometry.wcs is None:
        add_pixel_columns(table, rows)
    return table.calibrated(image).to_qtable()


def gaussian_table(measurement: Measurement, incl_chan: bool = False) -> Columns:
    """Return the Gaussian list; ``incl_chan`` adds the flux in each channel."""
    table = Columns()
    rows = measurement.gaussians
    source = measurement.sources.of_gaussian
    sky = OnSky(rows, measurement.image.geometry)
    table.add("Gaus_id", np.arange(len(rows)))
    table.add("Isl_id", rows.island)
    table.add("Source_id", source)
    table.add("Wave_id", rows.wave)
    _add_fit(table, sky)
    _add_island(table, measurement, rows.island)
    table.add("Wave_Isl_rms", rows.noise.rms, "Jy/beam")
    table.add("Wave_Isl_mean", rows.noise.mean, "Jy/beam")
    table.add("S_Code", measurement.sources.code[source])
    _add_spectra_and_polarisation(table, measurement, "gaul", incl_chan)
    _add_hetufinder_columns(table, measurement, rows, measurement.physical.of_source[source])
    add_flags(table, measurement, measurement.flags.gaussians, rows.island)
    return table


def _source_columns(
    measurement: Measurement,
    ids: Ints,
    rows: Components,
    peak_xy: Floats,
    peak_xy_covariance: Floats,
) -> Columns:
    """Return the columns of the source list that come before ``S_Code``."""
    table = Columns()
    sky = OnSky(rows, measurement.image.geometry)
    table.add("Source_id", ids)
    table.add("Isl_id", rows.island)
    _add_position_and_flux(table, sky)
    apertures = measurement.apertures(rows, peak_xy)
    if apertures:
        table.add("Aperture_flux", apertures.value, "Jy", apertures.error)
    peak = sky.geometry.to_sky(*peak_xy.T)
    errors = sky.errors_on_sky(peak_xy_covariance)
    for name, values, error in zip(("RA_max", "DEC_max"), peak, errors, strict=True):
        table.add(name, values, "deg", error)
    _add_shapes(table, sky)
    _add_island(table, measurement, rows.island)
    return table


def empty_island_table(measurement: Measurement) -> Columns:
    """Return the islands that have no Gaussian, as rows of the source list.

    They are numbered -1, -2 and so on. Each is a point at the island's peak, with the island's
    flux.
    """
    islands = measurement.islands.pixels
    image = measurement.image
    empty = np.setdiff1d(np.arange(len(islands)), measurement.gaussians.island)
    values = islands.values(image.pixels)
    peaks = islands.peaks(values)[empty]
    noise = measurement.islands.noise[empty]
    xy = np.column_stack([islands.x[peaks], islands.y[peaks]]).astype(float)
    beam = image.geometry.beam_at(*xy.T)
    fluxes = measurement.islands.fluxes
    points = np.column_stack([values[peaks] - noise.mean, xy, beam])
    rows = components_from_moments(
        points, fluxes.value[empty], fluxes.error[empty], beam, empty, noise
    )
    ids = -1 - np.arange(len(empty))
    xy_covariance = rows.covariance[:, POSITION, POSITION]
    table = _source_columns(measurement, ids, rows, xy, xy_covariance)
    table.add("S_Code", np.full(len(empty), "S"))
    _add_hetufinder_columns(table, measurement, rows, measurement.physical.of_island[empty])
    add_flags(table, measurement, flags_of_empty_islands(measurement, rows), empty)
    return table


def source_table(
    measurement: Measurement, incl_chan: bool = False, incl_empty: bool = False
) -> Columns:
    """Return the source list; ``incl_empty`` adds the islands that have no Gaussian."""
    rows = measurement.sources.components
    ids = np.arange(len(measurement.sources))
    table = _source_columns(
        measurement,
        ids,
        rows,
        measurement.sources.peak_xy,
        measurement.sources.peak_xy_covariance,
    )
    table.add("S_Code", measurement.sources.code)
    _add_spectra_and_polarisation(table, measurement, "srl", incl_chan)
    _add_hetufinder_columns(table, measurement, rows, measurement.physical.of_source)
    add_flags(table, measurement, measurement.flags.sources, rows.island)
    return Columns.joined([table, empty_island_table(measurement)]) if incl_empty else table
