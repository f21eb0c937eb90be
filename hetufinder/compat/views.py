"""PyBDSF's Gaussian, Source and Island: rows of the catalogues under its attribute names."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.component_lists import empty_island_table
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Array, Flags
from hetufinder.core.errors import Unavailable
from hetufinder.detect.estimator import NoiseEstimator
from hetufinder.measure.photometry import BOX_MARGIN_PX
from hetufinder.pipeline.findings import Detection, Findings, Reading
from hetufinder.sky.gaussians import ellipse_of

ColumnNames = str | tuple[str, ...]

_SHARED: dict[str, ColumnNames] = {
    "island_id": "Isl_id",
    "source_id": "Source_id",
    "code": "S_Code",
    "total_flux": "Total_flux",
    "total_flux_isl": "Isl_Total_flux",
    "size_sky": ("Maj", "Min", "PA"),
    "size_sky_uncorr": ("Maj_img_plane", "Min_img_plane", "PA_img_plane"),
    "deconv_size_sky": ("DC_Maj", "DC_Min", "DC_PA"),
    "deconv_size_sky_uncorr": ("DC_Maj_img_plane", "DC_Min_img_plane", "DC_PA_img_plane"),
    "gresid_rms": "Resid_Isl_rms",
    "gresid_mean": "Resid_Isl_mean",
    "spec_indx": "Spec_Indx",
    "e_spec_indx": "E_Spec_Indx",
    "hetu_id": "Hetu_id",
    "label": "Label",
    "score": "Score",
}


class _Row:
    """An attribute that ends in E is the error of the one that does not."""

    _columns: ClassVar[dict[str, ColumnNames]]

    def __init__(self, table: Columns, row: int) -> None:
        self._table, self._row = table, row

    def __getattr__(self, name: str) -> Any:
        columns, prefix = self._columns.get(name.removesuffix("E")), "E_" * name.endswith("E")
        names = [
            prefix + column for column in ([columns] if isinstance(columns, str) else columns or ())
        ]
        if not names or names[0] not in self._table.columns:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        values = [self._table[column][self._row].item() for column in names]
        return values[0] if isinstance(columns, str) else values

    def __dir__(self) -> list[str]:
        names = (name + twin for name in self._columns for twin in ("", "E"))
        return [*super().__dir__(), *(name for name in names if hasattr(self, name))]


class Gaussian(_Row):
    flag = 0  # flagged Gaussians are in no list
    _columns: ClassVar = _SHARED | {
        "gaus_num": "Gaus_id",
        "jlevel": "Wave_id",
        "centre_sky": ("RA", "DEC"),
        "centre_pix": ("Xposn", "Yposn"),
        "peak_flux": "Peak_flux",
        "size_pix": ("Maj_pix", "Min_pix", "PA_pix"),
        "rms": "Isl_rms",
        "mean": "Isl_mean",
    }


class Source(_Row):
    _columns: ClassVar = _SHARED | {
        "posn_sky_centroid": ("RA", "DEC"),
        "posn_sky_max": ("RA_max", "DEC_max"),
        "peak_flux_centroid": "Peak_flux",
        "peak_flux_max": "Peak_flux",
        "aperture_flux": "Aperture_flux",
        "rms_isl": "Isl_rms",
        "mean_isl": "Isl_mean",
    }

    def __init__(self, table: Columns, row: int) -> None:
        super().__init__(table, row)
        self.gaussians: list[Gaussian] = []

    @property
    def ngaus(self) -> int:
        return len(self.gaussians)


class Island(_Row):
    _columns: ClassVar = {
        name: name
        for name in ("island_id", "size_active", "max_value", "total_flux", "rms", "mean")
    }

    def __init__(self, table: Columns, row: int, findings: Detection) -> None:
        super().__init__(table, row)
        self._segments = findings.islands.pixels
        self.gaul: list[Gaussian] = []
        self.sources: list[Source] = []

    @property
    def bbox(self) -> list[slice]:
        box, (rows, columns) = self._segments.boxes[self._row], self._segments.size
        x0, y0 = np.maximum(box[:2] - BOX_MARGIN_PX, 0).tolist()
        x1, y1 = np.minimum(box[2:] + BOX_MARGIN_PX, [columns, rows]).tolist()
        return [slice(x0, x1), slice(y0, y1)]

    @property
    def mask_active(self) -> Flags:
        """Within ``bbox``, as [x, y]; True outside the island."""
        return self._segments.id_at(*np.mgrid[tuple(self.bbox)]) != self._row


class Views:
    """The lists of one run, each built when it is first asked for."""

    def __init__(self, results: Reading) -> None:
        self.results = results
        self._planes: dict[str, Array] = {}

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
        """As [x, y]. A copy, since callers write to it, and kept, since they index it in loops."""
        if kind not in self._planes:
            self._planes[kind] = np.array(self.results.plane_values(kind)).T
        return self._planes[kind]

    @cached_property
    def gaussians(self) -> list[Gaussian]:
        table = catalogue_columns(self.findings.measurement, "gaul")
        major, minor, angle = ellipse_of(self.findings.measurement.gaussians.shape)
        for name, values in (("Maj", major), ("Min", minor)):
            table.add(
                f"{name}_pix",
                values,
                "pix",
                values * table[f"E_{name}_img_plane"] / table[f"{name}_img_plane"],
            )
        table.add("PA_pix", angle, "deg", table["E_PA_img_plane"])
        return [Gaussian(table, row) for row in range(len(table))]

    @cached_property
    def sources(self) -> list[Source]:
        table = catalogue_columns(self.findings.measurement, "srl")
        sources = [Source(table, row) for row in range(len(table))]
        for gaussian, source in zip(
            self.gaussians, self.findings.measurement.sources.of_gaussian, strict=True
        ):
            sources[source].gaussians.append(gaussian)
        return sources

    @cached_property
    def dsources(self) -> list[Source]:
        table = empty_island_table(self.findings.measurement).calibrated(self.findings.image)
        return [Source(table, row) for row in range(len(table))]

    @cached_property
    def islands(self) -> list[Island]:
        findings = self.detection
        table = Columns()
        segments = findings.islands.pixels
        table.add("island_id", np.arange(len(segments)))
        table.add("size_active", segments.areas)
        table.add("max_value", segments.reduce(np.fmax, segments.values(findings.image.pixels)))
        table.add("total_flux", findings.islands.fluxes.value, "Jy", findings.islands.fluxes.error)
        table.add("mean", findings.islands.noise.mean)
        table.add("rms", findings.islands.noise.rms)
        table = table.calibrated(findings.image)
        islands = [Island(table, row, findings) for row in range(len(segments))]
        for source in self.sources if isinstance(findings, Findings) else ():
            islands[source.island_id].sources.append(source)
            islands[source.island_id].gaul.extend(source.gaussians)
        return islands
