"""What a run found. Costly products are worked out when they are first asked for.

A run that stops early has a ``Reading`` or a ``Detection``. Each extends the one before.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hetufinder.catalog.measurement import IslandStatistics, Measurement
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Array, Floats
from hetufinder.core.errors import Unavailable
from hetufinder.core.planes import LazyPlane, Plane, map_planes
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.sources import Sources
from hetufinder.pipeline.settings import Settings
from hetufinder.sky.gaussians import add_gaussians, render
from hetufinder.sky.image import RadioImage
from hetufinder.sky.psf import PsfMap

if TYPE_CHECKING:
    from astropy.nddata import NDData
    from astropy.table import QTable
    from regions import Regions

    from hetufinder.diffuse.sources import DiffuseSources
    from hetufinder.skymodel.model import SkyModel

# The planes that are not in Jy/beam.
PLANE_UNITS = {
    "island_mask": "",
    "source_mask": "",
    "snr": "",
    "island_number": "",
    "sky_model": "Jy/pixel",
    "psf_major": "arcsec",
    "psf_minor": "arcsec",
    "psf_pa": "deg",
    "psf_ratio": "beam-1",
    "psf_ratio_aper": "beam-1",
}


@dataclass(frozen=True, repr=False)
class Reading:
    """An image, and the settings of the run on it."""

    image: RadioImage
    settings: Settings

    PLANES: ClassVar[dict[str, Callable[[Any], Plane]]] = {"ch0": lambda self: self.image.pixels}

    @property
    def cores(self) -> int:
        return cores_for(self.settings.run.ncores)

    @property
    def warnings(self) -> list[str]:
        """Defects of the input, and results that could not be made right."""
        warnings = list(self.image.warnings)
        if self.image.cut_level is not None:
            warnings.append(
                f"The image was blanked below {self.image.cut_level:.3g} Jy/beam, so it has no "
                "empty sky. Its noise is uncertain and faint flux is missing. Use the image from "
                "before it was blanked, or give rms_value."
            )
        return warnings

    @property
    def input_files(self) -> list[Path]:
        return [*self.image.origin.files, *self.settings.input_files(self.image.origin.path)]

    def plane_to_write(self, kind: str) -> Plane:
        """Return a plane for a writer, which takes a few rows at a time."""
        if kind not in self.PLANES:
            raise Unavailable(f"This run has no image {kind!r}, only {', '.join(self.PLANES)}.")
        return self.PLANES[kind](self)

    def plane_values(self, kind: str) -> Array:
        """Return a plane as an array that the caller must not change."""
        plane = self.plane_to_write(kind)
        if not isinstance(plane, LazyPlane):
            return plane
        return map_planes(lambda _, band: band, self.image.pixels, plane, cores=self.cores)

    def plane(self, kind: str) -> NDData:
        """Return a copy of a plane, such as 'rms' or 'gaus_resid', with its unit and WCS."""
        from astropy.nddata import NDData

        unit = None if self.image.is_picture else PLANE_UNITS.get(kind, "Jy/beam")
        return NDData(np.array(self.plane_values(kind)), wcs=self.image.geometry.wcs, unit=unit)

    def _blanked(self, plane: Floats) -> Plane:
        """Return a plane that is blank where the image is."""
        if self.image.measured_pixels == plane.size:
            return plane
        return LazyPlane(plane.shape, lambda rows: plane[rows] + 0 * self.image.pixels[rows])


@dataclass(frozen=True, repr=False)
class Detection(Reading):
    """The maps and islands of an image."""

    background: Background
    detection_background: Background  # of the detection image, or the same
    islands: IslandStatistics
    thresh_pix: float  # as used
    island_warnings: tuple[str, ...]  # about the positions of src_ra_dec

    PLANES = Reading.PLANES | {
        "rms": lambda self: self._blanked(self.background.rms),
        "mean": lambda self: self._blanked(self.background.mean),
        "island_mask": lambda self: self.islands.pixels.covered(self.image.pixels),
        "island_number": lambda self: self.islands.pixels.labels(self.image.pixels),
        "snr": lambda self: self.background.snr(self.image.pixels),
        "detection_rms": lambda self: self._blanked(self.detection_background.rms),
        "detection_mean": lambda self: self._blanked(self.detection_background.mean),
    }

    @property
    def warnings(self) -> list[str]:
        return [*super().warnings, *self.background.warnings, *self.island_warnings]


@dataclass(frozen=True, repr=False)
class Findings(Detection):
    """All that `find_sources` found in one image.

    Attributes
    ----------
    gaussians, sources, physical_sources : astropy.table.QTable
        The catalogues gaul, srl and hetu, with the columns of their FITS files.
    links : astropy.table.QTable
        Every pair of parts that might be one source, with its probability.
    psf : PsfMap or None
        With ``psf_vary_do`` or ``psf_map``, the shape of a point source across the image.
    warnings : list of str
        Defects of the input, and islands whose Gaussians lack much of their flux.

    Examples
    --------
    >>> findings.plane("rms").unit
    Unit("Jy / beam")
    >>> [region.meta["Hetu_id"] for region in findings.regions("hetu")]
    [1, 2, 3, 4]
    """

    measurement: Measurement
    fit: FitResult
    grouped: Sources  # the sources of ``fit``, before any Gaussian is cut up
    polarised_intensity: Floats | None
    diffuse: DiffuseSources | None
    psf: PsfMap | None

    PLANES = Detection.PLANES | {
        "gaus_model": lambda self: self._gaussian_model(),
        "gaus_resid": lambda self: self._gaussian_residual(),
        "source_mask": lambda self: self.measurement.physical.masks.labels(self.image.pixels, 1),
        "sky_model": lambda self: self.sky_model.plane(self.image.pixels),
        "sky_resid": lambda self: self._sky_residual(),
        "pi": lambda self: self._polarised_intensity(),
        "psf_major": lambda self: self._psf_plane("psf_major"),
        "psf_minor": lambda self: self._psf_plane("psf_minor"),
        "psf_pa": lambda self: self._psf_plane("psf_pa"),
        "psf_ratio": lambda self: self._psf_plane("psf_ratio"),
        "psf_ratio_aper": lambda self: self._psf_ratio_in_aperture(),
    }

    @cached_property
    def gaussians(self) -> QTable:
        return catalogue_columns(self.measurement, "gaul").to_qtable()

    @cached_property
    def sources(self) -> QTable:
        return catalogue_columns(self.measurement, "srl").to_qtable()

    @cached_property
    def physical_sources(self) -> QTable:
        return catalogue_columns(self.measurement, "hetu").to_qtable()

    @cached_property
    def links(self) -> QTable:
        return catalogue_columns(self.measurement, "links").to_qtable()

    @property
    def warnings(self) -> list[str]:
        of_psf = self.psf.warnings if self.psf else ()
        of_links = self.measurement.physical.links.warnings
        return [*super().warnings, *self.fit.warnings, *of_psf, *of_links]

    @cached_property
    def sky_model(self) -> SkyModel:
        from hetufinder.skymodel.build import build_sky_model

        stages = self.background, self.fit, self.grouped, self.measurement.physical
        return build_sky_model(self.image, *stages, ncores=self.cores)

    def regions(self, kind: str = "hetu") -> Regions:
        """Return the outlines of 'hetu', or the FWHM ellipses of 'gaul' or 'srl', on the sky."""
        from hetufinder.catalog.region_objects import regions_of

        return regions_of(self.measurement, kind)

    def _gaussian_model(self) -> Plane:
        pixels = self.image.pixels
        gaussians = self.measurement.gaussians.gaussians
        return self._blanked(render(gaussians, pixels.shape, like=pixels, cores=self.cores))

    def _gaussian_residual(self) -> Plane:
        negative = np.ascontiguousarray(self.measurement.gaussians.gaussians * [-1, 1, 1, 1, 1, 1])

        def residual_rows(rows: slice) -> Floats:
            band = self.image.pixels[rows].copy()
            add_gaussians(band, negative, 0, rows.start)
            return band

        return LazyPlane(self.image.pixels.shape, residual_rows)

    def _sky_residual(self) -> Floats:
        from hetufinder.skymodel.model import subtract_restored_model

        plane = self.plane_values("sky_model")
        return subtract_restored_model(self.image, plane, self.psf, self.cores)

    def _psf_plane(self, kind: str, aperture_px: float = np.inf) -> Plane:
        if self.psf is None:
            raise Unavailable("There is no image of the PSF without psf_vary_do=True.")
        if self.image.geometry.wcs is None and kind != "psf_ratio":
            raise Unavailable(f"{kind} is an angle on the sky, which a picture lacks.")
        return self._blanked(self.psf.plane(kind, self.image.pixels, aperture_px))

    def _psf_ratio_in_aperture(self) -> Plane:
        if not self.settings.grouping.aperture:
            raise Unavailable("There is no image psf_ratio_aper without an aperture.")
        return self._psf_plane("psf_ratio", self.settings.grouping.aperture)

    def _polarised_intensity(self) -> Floats:
        if self.polarised_intensity is None:
            raise Unavailable(
                "There is no image of polarised intensity without polarisation_do=True."
            )
        return self.polarised_intensity

    def __repr__(self) -> str:
        found = self.measurement
        return (
            f"<Findings of {self.image.name}: {len(found.gaussians)} Gaussians, "
            f"{len(found.sources)} sources, {len(found.physical)} physical sources>"
        )
