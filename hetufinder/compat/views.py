"""PyBDSF's Gaussian, Source and Island: rows of the catalogues under its attribute names."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.component_lists import empty_island_table
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Array, Flags, Floats, Ints
from hetufinder.core.errors import Unavailable
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.measure.photometry import BOX_MARGIN_PX
from hetufinder.measure.spectra import Spectra
from hetufinder.pipeline.findings import Detection, Findings, Reading
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, ellipse_of

# The column that an attribute reads, or the several that it gives as a list.
ColumnNames = str | tuple[str, ...]


def _with_errors(attributes: dict[str, ColumnNames]) -> dict[str, ColumnNames]:
    """Return ``attributes`` and their errors. The error of ``total_flux`` is ``total_fluxE``."""
    errors: dict[str, ColumnNames] = {}
    for name, columns in attributes.items():
        if isinstance(columns, str):
            errors[f"{name}E"] = f"E_{columns}"
        else:
            errors[f"{name}E"] = tuple(f"E_{column}" for column in columns)
    return attributes | errors


_POLARISATION: dict[str, ColumnNames] = {
    "total_flux_Q": "Total_Q",
    "total_flux_U": "Total_U",
    "total_flux_V": "Total_V",
    "total_fluxE_Q": "E_Total_Q",
    "total_fluxE_U": "E_Total_U",
    "total_fluxE_V": "E_Total_V",
    "lpol_fraction": "Linear_Pol_frac",
    "lpol_fraction_loerr": "Elow_Linear_Pol_frac",
    "lpol_fraction_hierr": "Ehigh_Linear_Pol_frac",
    "cpol_fraction": "Circ_Pol_Frac",
    "cpol_fraction_loerr": "Elow_Circ_Pol_Frac",
    "cpol_fraction_hierr": "Ehigh_Circ_Pol_Frac",
    "tpol_fraction": "Total_Pol_Frac",
    "tpol_fraction_loerr": "Elow_Total_Pol_Frac",
    "tpol_fraction_hierr": "Ehigh_Total_Pol_Frac",
    "lpol_angle": "Linear_Pol_Ang",
    "lpol_angle_err": "E_Linear_Pol_Ang",
}
_GAUSSIAN_AND_SOURCE: dict[str, ColumnNames] = _POLARISATION | {
    "island_id": "Isl_id",
    "source_id": "Source_id",
    "code": "S_Code",
    "total_flux": "Total_flux",
    "total_flux_isl": "Isl_Total_flux",
    "size_sky": ("Maj", "Min", "PA"),
    "size_sky_uncorr": ("Maj_img_plane", "Min_img_plane", "PA_img_plane"),
    "size_skyE_uncorr": ("E_Maj_img_plane", "E_Min_img_plane", "E_PA_img_plane"),
    "deconv_size_sky": ("DC_Maj", "DC_Min", "DC_PA"),
    "deconv_size_sky_uncorr": ("DC_Maj_img_plane", "DC_Min_img_plane", "DC_PA_img_plane"),
    "deconv_size_skyE_uncorr": ("E_DC_Maj_img_plane", "E_DC_Min_img_plane", "E_DC_PA_img_plane"),
    "gresid_rms": "Resid_Isl_rms",
    "gresid_mean": "Resid_Isl_mean",
    "spec_indx": "Spec_Indx",
    "e_spec_indx": "E_Spec_Indx",
    "hetu_id": "Hetu_id",
    "label": "Label",
    "score": "Score",
    "flags": "Flags",
}


class _Row:
    """One row of a table. An attribute is missing if the run did not make its column."""

    _columns: ClassVar[dict[str, ColumnNames]]

    def __init__(self, table: Columns, row: int) -> None:
        self._table = table
        self._row = row

    def __getattr__(self, name: str) -> Any:
        columns = self._columns.get(name, ())
        names = [columns] if isinstance(columns, str) else columns
        if not names or names[0] not in self._table.columns:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        values = [self._table[column][self._row].item() for column in names]
        return values[0] if isinstance(columns, str) else values

    def __dir__(self) -> list[str]:
        return [name for name in (*super().__dir__(), *self._columns) if hasattr(self, name)]


class _RowWithSpectrum(_Row):
    """With ``spectralindex_do``, it has the fluxes of the channels that were kept for it."""

    def __init__(self, table: Columns, row: int, spectra: Spectra | None = None) -> None:
        super().__init__(table, row)
        self._spectra = spectra

    def _in_kept_channels(self, field: str) -> list[float]:
        if self._spectra is None:
            raise Unavailable("There is no spectrum without spectralindex_do=True.")
        flux = self._spectra.flux
        values = np.broadcast_to(getattr(self._spectra, field), flux.shape)
        return values[self._row, ~np.isnan(flux[self._row])].tolist()

    @property
    def specin_flux(self) -> list[float]:
        return self._in_kept_channels("flux")

    @property
    def specin_fluxE(self) -> list[float]:
        return self._in_kept_channels("flux_error")

    @property
    def specin_freq(self) -> list[float]:
        return self._in_kept_channels("frequency_hz")


class Gaussian(_RowWithSpectrum):
    flag = 0  # flagged Gaussians are in no list
    _columns: ClassVar = _with_errors(
        _GAUSSIAN_AND_SOURCE
        | {
            "gaus_num": "Gaus_id",
            "jlevel": "Wave_id",
            "centre_sky": ("RA", "DEC"),
            "centre_pix": ("Xposn", "Yposn"),
            "peak_flux": "Peak_flux",
            "size_pix": ("Maj_pix", "Min_pix", "PA_pix"),
            "rms": "Isl_rms",
            "mean": "Isl_mean",
            "wave_rms": "Wave_Isl_rms",
            "wave_mean": "Wave_Isl_mean",
        }
    )

    @property
    def gaussian_idx(self) -> int:
        """The number of this Gaussian among those of its island, from 0."""
        return int(np.sum(self._table["Isl_id"][: self._row] == self.island_id))

    @property
    def parameters(self) -> list[float]:
        """The peak in Jy/beam, x, y and both sigmas in pixels, and the angle from +x in degrees."""
        major, minor, angle_from_y = self.size_pix
        sigmas = [major / FWHM_PER_SIGMA, minor / FWHM_PER_SIGMA]
        return [self.peak_flux, *self.centre_pix, *sigmas, (angle_from_y + 90) % 180]


class Source(_RowWithSpectrum):
    _columns: ClassVar = _with_errors(
        _GAUSSIAN_AND_SOURCE
        | {
            "posn_sky_centroid": ("RA", "DEC"),
            "posn_sky_max": ("RA_max", "DEC_max"),
            "peak_flux_centroid": "Peak_flux",
            "peak_flux_max": "Peak_flux",
            "aperture_flux": "Aperture_flux",
            "rms_isl": "Isl_rms",
            "mean_isl": "Isl_mean",
        }
    )

    def __init__(
        self, table: Columns, row: int, detection: Detection, spectra: Spectra | None = None
    ) -> None:
        super().__init__(table, row, spectra)
        self._detection = detection
        self.gaussians: list[Gaussian] = []

    @property
    def ngaus(self) -> int:
        return len(self.gaussians)

    @property
    def jlevel(self) -> int:
        """The lowest wavelet scale among the source's Gaussians; 0 is the image itself."""
        return min((gaussian.jlevel for gaussian in self.gaussians), default=0)

    @property
    def bbox(self) -> list[slice]:
        """The box of the source's island."""
        return _island_box(self._detection, self.island_id)


def _island_box(detection: Detection, island: int) -> list[slice]:
    """Return the slices in x and y that hold an island and a margin around it."""
    islands = detection.islands.pixels
    rows, columns = islands.size
    xmin, ymin, xmax, ymax = islands.boxes[island].tolist()
    return [
        slice(max(xmin - BOX_MARGIN_PX, 0), min(xmax + BOX_MARGIN_PX, columns)),
        slice(max(ymin - BOX_MARGIN_PX, 0), min(ymax + BOX_MARGIN_PX, rows)),
    ]


class Island(_Row):
    """Its arrays cover ``bbox``, and are indexed ``[x, y]``."""

    _columns: ClassVar = {
        "island_id": "island_id",
        "size_active": "size_active",
        "max_value": "max_value",
        "total_flux": "total_flux",
        "total_fluxE": "E_total_flux",
        "rms": "rms",
        "mean": "mean",
        "islmean": "mean",
        "gresid_rms": "gresid_rms",
        "gresid_mean": "gresid_mean",
    }

    def __init__(self, table: Columns, row: int, detection: Detection) -> None:
        super().__init__(table, row)
        self._detection = detection
        self.gaul: list[Gaussian] = []
        self.sources: list[Source] = []
        self.dsources: list[Source] = []

    @property
    def ngaus(self) -> int:
        return len(self.gaul)

    @property
    def bbox(self) -> list[slice]:
        return _island_box(self._detection, self._row)

    @property
    def origin(self) -> list[int]:
        return [side.start for side in self.bbox]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.stop - side.start for side in self.bbox)

    @property
    def image(self) -> Floats:
        """A copy of the pixels, in Jy/beam."""
        columns, rows = self.bbox
        return np.array(self._detection.image.pixels[rows, columns]).T

    @property
    def _island_numbers(self) -> Ints:
        return self._detection.islands.pixels.id_at(*np.mgrid[tuple(self.bbox)])

    @property
    def mask_active(self) -> Flags:
        """True outside this island."""
        return self._island_numbers != self._row

    @property
    def mask_noisy(self) -> Flags:
        """True on other islands."""
        numbers = self._island_numbers
        return (numbers >= 0) & (numbers != self._row)

    @property
    def border(self) -> Ints:
        """(2, n) x and y in the whole image of the island's pixels that have a side on its edge."""
        inside = np.pad(~self.mask_active, 1)
        is_enclosed = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
        return (np.argwhere(inside[1:-1, 1:-1] & ~is_enclosed) + self.origin).T


class Views:
    """The lists and arrays of one run, each built when it is first asked for.

    Arrays are copies, because callers write to them, and are kept, because callers index them in
    loops.
    """

    def __init__(self, results: Reading) -> None:
        self.results = results
        self._planes: dict[str, Array] = {}
        self._stokes_planes: dict[str, dict[str, Floats]] = {}

    @property
    def detection(self) -> Detection:
        if not isinstance(self.results, Detection):
            raise Unavailable("The run ended before that, at stop_at='read'.")
        return self.results

    @property
    def findings(self) -> Findings:
        if not isinstance(self.detection, Findings):
            raise Unavailable("The run ended before that, at stop_at='isl'.")
        return self.detection

    @cached_property
    def estimator(self) -> NoiseEstimator:
        results = self.results
        if isinstance(results, Detection):
            return results.background.estimator
        return NoiseEstimator(results.image, results.settings.background.kappa_clip, results.cores)

    def plane(self, kind: str) -> Array:
        """Return a plane of the results, such as 'rms', as [x, y]."""
        if kind not in self._planes:
            self._planes[kind] = np.array(self.results.plane_values(kind)).T
        return self._planes[kind]

    @cached_property
    def blank_mask(self) -> Flags | None:
        is_blank = np.isnan(self.results.image.pixels).T
        return is_blank if is_blank.any() else None

    @property
    def _stokes_in_use(self) -> list[str]:
        wanted = "IQUV" if self.results.settings.polarisation.polarisation_do else "I"
        return [stokes for stokes in wanted if stokes in self.results.image.cube.stokes]

    @cached_property
    def cube(self) -> Floats:
        """The input as [Stokes, channel, x, y], with only Stokes I unless ``polarisation_do``."""
        image = self.results.image
        in_use = self._stokes_in_use
        cube = np.empty((len(in_use), image.cube.channels, *image.pixels.shape), np.float32)
        for position, stokes in enumerate(in_use):
            for channel in range(image.cube.channels):
                cube[position, channel] = image.cube.read_plane(channel, stokes)
        return cube.swapaxes(2, 3)

    def stokes_plane(self, kind: str, stokes: str) -> Floats | None:
        """Return 'ch0', 'rms' or 'mean' of Q, U or V as [x, y]; None without polarisation_do."""
        if stokes not in self._stokes_in_use:
            return None
        if stokes not in self._stokes_planes:
            image = self.results.image
            pixels = image.cube.average(stokes)
            background = self.detection.background.of_plane(image.changed(pixels=pixels))
            self._stokes_planes[stokes] = {
                "ch0": np.array(pixels).T,
                "rms": np.array(background.rms).T,
                "mean": np.array(background.mean).T,
            }
        return self._stokes_planes[stokes][kind]

    @cached_property
    def clipped_statistics_quv(self) -> list[tuple[float, float]]:
        """The clipped mean and rms of Stokes Q, U and V, in Jy/beam."""
        if len(self._stokes_in_use) == 1:
            raise Unavailable("Stokes Q, U and V are read only with polarisation_do=True.")
        image = self.results.image
        kappa_clip = self.results.settings.background.kappa_clip
        statistics = []
        for stokes in self._stokes_in_use[1:]:
            plane = image.changed(pixels=image.cube.average(stokes))
            estimator = NoiseEstimator(plane, kappa_clip, self.results.cores)
            statistics.append(estimator.clipped_statistics)
        return statistics

    def _spectra(self, kind: str) -> Spectra | None:
        spectra = self.findings.measurement.spectra
        return spectra[kind] if spectra else None

    @cached_property
    def gaussians(self) -> list[Gaussian]:
        table = catalogue_columns(self.findings.measurement, "gaul")
        major, minor, angle_deg = ellipse_of(self.findings.measurement.gaussians.shape)
        for axis, fwhm_px in (("Maj", major), ("Min", minor)):
            error_px = fwhm_px * table[f"E_{axis}_img_plane"] / table[f"{axis}_img_plane"]
            table.add(f"{axis}_pix", fwhm_px, "pix", error_px)
        table.add("PA_pix", angle_deg, "deg", table["E_PA_img_plane"])
        spectra = self._spectra("gaul")
        return [Gaussian(table, row, spectra) for row in range(len(table))]

    @cached_property
    def sources(self) -> list[Source]:
        measurement = self.findings.measurement
        table = catalogue_columns(measurement, "srl")
        spectra = self._spectra("srl")
        sources = [Source(table, row, self.findings, spectra) for row in range(len(table))]
        for gaussian, source in zip(self.gaussians, measurement.sources.of_gaussian, strict=True):
            sources[source].gaussians.append(gaussian)
        return sources

    @cached_property
    def dsources(self) -> list[Source]:
        """One stand-in source for each island that has no Gaussian."""
        table = empty_island_table(self.findings.measurement).calibrated(self.findings.image)
        return [Source(table, row, self.findings) for row in range(len(table))]

    @cached_property
    def islands(self) -> list[Island]:
        table = _island_table(self.detection)
        islands = [Island(table, row, self.detection) for row in range(len(table))]
        if isinstance(self.results, Findings):
            for source in self.sources:
                islands[source.island_id].sources.append(source)
                islands[source.island_id].gaul.extend(source.gaussians)
            for source in self.dsources:
                islands[source.island_id].dsources.append(source)
        return islands


def _island_table(detection: Detection) -> Columns:
    islands = detection.islands
    pixels = islands.pixels
    table = Columns()
    table.add("island_id", np.arange(len(pixels)))
    table.add("size_active", pixels.areas)
    table.add("max_value", pixels.reduce(np.fmax, pixels.values(detection.image.pixels)))
    table.add("total_flux", islands.fluxes.value, "Jy", islands.fluxes.error)
    table.add("mean", islands.noise.mean)
    table.add("rms", islands.noise.rms)
    if isinstance(detection, Findings):
        table.add("gresid_mean", detection.measurement.island_residuals.mean)
        table.add("gresid_rms", detection.measurement.island_residuals.rms)
    return table.calibrated(detection.image)
