"""Astrometry and the flux scale, against a reference catalogue."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import QTable, Table
from scipy.spatial import KDTree

from hetufinder.catalog.foreign import component_fluxes_jy, component_positions
from hetufinder.catalog.on_sky import OnSky
from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.core.fields import or_default
from hetufinder.pipeline.findings import Findings
from hetufinder.read.tables import read_table
from hetufinder.sky.geometry import unit_vectors
from hetufinder.sky.image import RadioImage
from hetufinder.validate.averages import LEAST_VALUES, Average, robust_average
from hetufinder.validate.settings import USUAL_SPECTRAL_INDEX, ReferenceSettings
from hetufinder.validate.tables import column

_MATCH_BEAMS = 0.5
_ISOLATION_BEAMS = 2.0
_MOST_NEIGHBOUR = 0.1  # of an isolated source's flux
_MOST_EXTENT = 2.0  # total over peak flux of a compact source, which may be smeared
_CHANCE_SHIFT_BEAMS = 8.0
_CHANCE_DIRECTIONS = 12
_DOUBTFUL_CHANCE = 0.3
# No measurement is trusted beyond these, however bright its source.
_LEAST_POSITION_ERROR_BEAMS = 0.005
_LEAST_FLUX_ERROR = 0.01
_ENOUGH_FOR_SCALE = 10


@dataclass(frozen=True)
class ListedSources:
    """The sources of a catalogue, in the frame and at the frequency of the image."""

    positions: SkyCoord
    flux: Floats  # Jy; 0 where it is not known

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(_directions(self.positions))

    def isolated_near(self, places: SkyCoord, radius_deg: float, isolation_deg: float) -> Ints:
        """Return the source within ``radius_deg`` of each place, or -1.

        It is -1 too if another source within ``isolation_deg`` has a fair share of its flux.
        """
        pairs = KDTree(_directions(places)).sparse_distance_matrix(
            self._tree, math.radians(isolation_deg), output_type="ndarray"
        )
        pairs = pairs[np.lexsort([-self.flux[pairs["j"]], pairs["i"]])]
        place, first, count = np.unique(pairs["i"], return_index=True, return_counts=True)
        brightest = pairs[first]
        second = pairs[first + np.where(count > 1, 1, 0)]
        neighbour_jy = np.where(count > 1, self.flux[second["j"]], 0)
        is_isolated = neighbour_jy < _MOST_NEIGHBOUR * self.flux[brightest["j"]]
        is_match = is_isolated & (brightest["v"] <= math.radians(radius_deg))
        matches = np.full(len(places), -1)
        matches[place[is_match]] = brightest["j"][is_match]
        return matches


@dataclass(frozen=True)
class Reference:
    """The part of a reference catalogue that lies on an image."""

    sources: ListedSources
    rows: Ints  # of the table, from 0
    settings: ReferenceSettings
    path: Path | None


@dataclass(frozen=True, repr=False)
class CrossCheck:
    """The image's isolated, compact sources beside their counterparts in a reference."""

    table: QTable  # one row a match
    ra_offset_arcsec: Average  # image minus reference, on the sky
    dec_offset_arcsec: Average
    flux_scale: Average  # image over reference
    candidates: int  # the image's sources that were fit to match
    chance_fraction: float  # matches at shifted positions, over those at the true ones
    path: Path | None  # of the reference

    @property
    def warnings(self) -> list[str]:
        advice = "Check the reference's positions, and reference_beam and match_snr."
        if len(self.table) < LEAST_VALUES:
            return [f"Only {len(self.table)} sources match the reference: too few. {advice}"]
        if self.chance_fraction > _DOUBTFUL_CHANCE:
            return [f"Up to {self.chance_fraction:.0%} of the matches are chance. {advice}"]
        return []

    def __repr__(self) -> str:
        return f"<CrossCheck: {len(self.table)} matches, flux scale {self.flux_scale.value:.2f}>"


def read_reference(
    reference: Table | str | Path, image: RadioImage, settings: ReferenceSettings
) -> Reference:
    """Return a reference's sources on an image. Every mistake in the table is found here."""
    if image.geometry.wcs is None or image.is_picture:
        raise InputError("A reference needs an image with fluxes and sky coordinates.")
    if not isinstance(reference, Table | str | Path):
        raise InputError(
            f"The reference must be a table or a path, not {type(reference).__name__}."
        )
    path = None if isinstance(reference, Table) else Path(reference).expanduser()
    table = read_table(path, keep_text=True) if path else Table(reference)
    positions = component_positions(table, settings.columns)
    flux = component_fluxes_jy(table, settings.columns) * _to_image_frequency(image, settings)

    x, y = image.geometry.wcs.world_to_pixel(positions)
    height, width = image.pixels.shape
    margin_px = _CHANCE_SHIFT_BEAMS * _beam_deg(image, settings) / image.geometry.pixel_deg.min()
    beyond_edge_px = np.maximum(abs(x - width / 2) - width / 2, abs(y - height / 2) - height / 2)
    if not np.any(beyond_edge_px <= 0):
        raise InputError(
            f"No source of the reference lies on {image.name}. Check its columns of RA and Dec."
        )
    rows = np.flatnonzero(beyond_edge_px < margin_px)
    positions = positions[rows].transform_to(image.geometry.frame, merge_attributes=False)
    known_flux = np.where(np.isfinite(flux) & (flux > 0), flux, 0)
    return Reference(ListedSources(positions, known_flux[rows]), rows, settings, path)


def _to_image_frequency(image: RadioImage, settings: ReferenceSettings) -> float:
    """Return the factor that brings the reference's fluxes to the image's frequency."""
    if settings.reference_frequency is None:
        return 1.0
    if not image.frequency_hz:
        raise InputError("reference_frequency needs the image's too. Give frequency=, in Hz.")
    index = USUAL_SPECTRAL_INDEX if settings.reference_index is None else settings.reference_index
    return (image.frequency_hz / settings.reference_frequency) ** index


def _beam_deg(image: RadioImage, settings: ReferenceSettings) -> float:
    return max(image.geometry.beam.major_deg, (settings.reference_beam or 0) / 3600)


def _directions(positions: SkyCoord) -> Floats:
    return unit_vectors(positions.ra.deg, positions.dec.deg)


def compare_with_reference(
    findings: Findings, reference: Table | str | Path, settings: ReferenceSettings | None = None
) -> CrossCheck:
    """Measure the offsets and the flux scale of a run's source list against a reference.

    Only bright, compact sources count, and only those that are isolated in both catalogues. An
    offset of up to two beams is found. Sources that vary, or whose spectra differ from the assumed
    one, add to the scatter.

    Parameters
    ----------
    findings : Findings
    reference : astropy.table.Table or path
        Positions and total fluxes, in any table that the task associate reads.
    settings : ReferenceSettings, optional
        The reference's frequency, beam and columns.

    Returns
    -------
    CrossCheck
        ``ra_offset_arcsec`` and ``dec_offset_arcsec`` are image minus reference, on the sky.
        ``flux_scale`` is image over reference. Each has a ``value``, an ``error`` and a
        ``scatter``, which are NaN with fewer than three matches. ``table`` lists the matches.

    Examples
    --------
    >>> reference = findings.sources["RA", "DEC", "Total_flux"]
    >>> reference["Total_flux"] /= 1.25
    >>> hf.compare_with_reference(findings, reference)
    <CrossCheck: 3 matches, flux scale 1.25>
    """
    if not isinstance(findings, Findings):
        raise InputError("compare_with_reference takes what find_sources returns.")
    settings = or_default(settings, ReferenceSettings)
    return cross_check(findings, read_reference(reference, findings.image, settings))


def cross_check(findings: Findings, reference: Reference) -> CrossCheck:
    """Return the comparison of a run with a reference that has been read."""
    geometry = findings.image.geometry
    rows = findings.grouped.components
    beam_deg = _beam_deg(findings.image, reference.settings)
    radii_deg = _MATCH_BEAMS * beam_deg, _ISOLATION_BEAMS * beam_deg
    positions = SkyCoord(*geometry.to_sky(rows.x, rows.y), unit="deg", frame=geometry.frame)
    is_placed = np.isfinite(positions.ra.deg)
    own = ListedSources(positions[is_placed], rows.flux[is_placed])
    is_isolated = is_placed.copy()
    is_isolated[is_placed] = own.isolated_near(own.positions, *radii_deg) == np.arange(
        len(own.flux)
    )
    is_bright = rows.peak > reference.settings.match_snr * rows.noise.rms
    candidates = np.flatnonzero(is_isolated & is_bright & (rows.flux < _MOST_EXTENT * rows.peak))

    listed = reference.sources
    places = _without_common_offset(positions[candidates], listed, _ISOLATION_BEAMS * beam_deg)
    matches = listed.isolated_near(places, *radii_deg)
    table = _match_table(findings, candidates[matches >= 0], reference, matches[matches >= 0])
    by_chance = [
        np.sum(listed.isolated_near(shifted, *radii_deg) >= 0)
        for angle in np.linspace(0, 360, _CHANCE_DIRECTIONS, endpoint=False) * u.deg
        for shifted in [places.directional_offset_by(angle, _CHANCE_SHIFT_BEAMS * beam_deg * u.deg)]
    ]
    least_error_arcsec = 3600 * _LEAST_POSITION_ERROR_BEAMS * geometry.beam.major_deg
    ra_offset, dec_offset = (
        robust_average(table[name].value, np.hypot(table[f"E_{name}"].value, least_error_arcsec))
        for name in ("RA_offset", "DEC_offset")
    )
    return CrossCheck(
        table=table,
        ra_offset_arcsec=ra_offset,
        dec_offset_arcsec=dec_offset,
        flux_scale=_flux_scale(table, listed.flux),
        candidates=len(candidates),
        chance_fraction=min(float(np.mean(by_chance)) / len(table), 1) if len(table) else math.nan,
        path=reference.path,
    )


def _without_common_offset(places: SkyCoord, listed: ListedSources, reach_deg: float) -> SkyCoord:
    """Return ``places`` moved by their median offset, so that a large offset loses no match."""
    matches = listed.isolated_near(places, reach_deg, reach_deg)
    is_matched = matches >= 0
    if is_matched.sum() < LEAST_VALUES:
        return places
    east, north = places[is_matched].spherical_offsets_to(listed.positions[matches[is_matched]])
    return places.spherical_offsets_by(np.median(east), np.median(north))


def _match_table(findings: Findings, ids: Ints, reference: Reference, matches: Ints) -> QTable:
    geometry = findings.image.geometry
    rows = findings.grouped.components[ids]
    sky = OnSky(rows, geometry)
    ra, dec = sky.position
    ra_error, dec_error = sky.position_errors
    positions = SkyCoord(ra, dec, unit="deg", frame=geometry.frame)
    east, north = reference.sources.positions[matches].spherical_offsets_to(positions)
    reference_jy = reference.sources.flux[matches]
    return QTable(
        [
            column("Source_id", ids, "", "Row of the source list"),
            column("Reference_row", reference.rows[matches], "", "Row of the reference, from 0"),
            column("RA", ra, "deg", "Right ascension in the image"),
            column("DEC", dec, "deg", "Declination in the image"),
            column("RA_offset", east.arcsec, "arcsec", "Image minus reference, on the sky"),
            column("E_RA_offset", 3600 * ra_error, "arcsec", "The image's part of its error"),
            column("DEC_offset", north.arcsec, "arcsec", "Image minus reference"),
            column("E_DEC_offset", 3600 * dec_error, "arcsec", "The image's part of its error"),
            column("Total_flux", rows.flux, "Jy", "Total flux in the image"),
            column("E_Total_flux", rows.flux_error, "Jy", "Its error"),
            column("Reference_flux", reference_jy, "Jy", "At the image's frequency"),
            column("Flux_ratio", rows.flux / reference_jy, "", "Total_flux / Reference_flux"),
        ]
    )


def _flux_scale(table: QTable, reference_jy: Floats) -> Average:
    """Return the average ratio of the fluxes, which is taken in their logarithms."""
    if len(table) < LEAST_VALUES:
        return Average()
    flux = table["Total_flux"].value
    log_ratio = np.log(np.asarray(table["Flux_ratio"]))
    errors = np.hypot(table["E_Total_flux"].value / flux, _LEAST_FLUX_ERROR)
    # Near its limit, a shallow reference holds only the sources that its noise has raised.
    limit_jy = np.quantile(reference_jy[reference_jy > 0], 0.05)
    is_clear = flux / np.exp(np.median(log_ratio)) > 2 * limit_jy
    used = is_clear if is_clear.sum() >= _ENOUGH_FOR_SCALE else np.ones(len(table), bool)
    average = robust_average(log_ratio[used], errors[used])
    scale = math.exp(average.value)
    return Average(scale, scale * average.error, scale * average.scatter)
