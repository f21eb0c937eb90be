"""All that one run found. Costly products are worked out when first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.detect.background import Background
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.detect.segments import Segments
from hetufinder.errors import Unavailable
from hetufinder.image.gaussians import render, sampled, subtract
from hetufinder.image.radio_image import RadioImage
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import Fluxes, PhysicalSources, island_fluxes
from hetufinder.measure.polarisation import Polarisation
from hetufinder.measure.sources import Sources
from hetufinder.measure.spectra import Spectra
from hetufinder.options import Options
from hetufinder.skymodel.model import SkyModel, without_model

if TYPE_CHECKING:
    from hetufinder.diffuse.sources import Diffuse

Result = TypeVar("Result")


@dataclass(frozen=True)
class Detection:
    background: Background
    detection_background: Background  # of the detection image, or the same
    thresh_pix: float  # as used
    islands: Segments


@dataclass(frozen=True)
class Measurement:
    gaussians: Components
    rejected: Floats  # as in measure.fitting.Fits
    sources: Sources
    physical: PhysicalSources
    apertures: Fluxes | None
    spectra: dict[str, Spectra]  # by "gaul" and "srl"; empty if not measured
    polarisation: dict[str, Polarisation]
    polarised_intensity: Floats | None
    diffuse: Diffuse | None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Findings:
    options: Options
    gauge: NoiseGauge
    detected: Detection | None = None
    measured: Measurement | None = None

    def _reached(self, result: Result | None) -> Result:
        if result is None:
            raise Unavailable(f"The run ended before that, at stop_at={self.options.stop_at!r}.")
        return result

    @property
    def image(self) -> RadioImage:
        return self.gauge.image

    @property
    def detection(self) -> Detection:
        return self._reached(self.detected)

    @property
    def measurement(self) -> Measurement:
        return self._reached(self.measured)

    @property
    def diffuse(self) -> Diffuse:
        if self.measurement.diffuse is None:
            raise Unavailable("Diffuse sources need diffuse_do=True.")
        return self.measurement.diffuse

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
        if self.detected is not None:
            warnings.extend(self.detected.background.warnings)
        if self.measured is not None:
            warnings.extend(self.measured.warnings)
        return warnings

    @property
    def jansky(self) -> float:
        """What to multiply a flux by before showing it: a picture has no flux scale."""
        return np.nan if self.image.is_picture else 1.0

    @cached_property
    def typical_rms(self) -> float:
        """The median of the rms map where the image is not blank, from a sample of its pixels."""
        step = max(1, self.gauge.side_px // 200)
        rms, pixels = (
            plane[self.image.measured][::step, ::step]
            for plane in (self.detection.background.rms, self.image.pixels)
        )
        sample = rms[~np.isnan(pixels + rms)]
        return float(
            np.median(sample) if len(sample) else np.nanmean(self.detection.background.rms)
        )

    @cached_property
    def island_noise(self) -> Floats:
        """(n, 2) mean and rms."""
        return self.detection.background.under(self.detection.islands)

    @cached_property
    def island_fluxes(self) -> Fluxes:
        return island_fluxes(self.image, self.detection.islands, self.island_noise)

    @cached_property
    def island_residuals(self) -> Floats:
        """(n, 2) mean and standard deviation of the residual."""
        islands = self.detection.islands
        model = sampled(self.measurement.gaussians.gaussians, islands.x, islands.y)
        values = np.nan_to_num(islands.values(self.image.pixels) - model)
        mean = islands.means(values)
        return np.column_stack([mean, np.sqrt(islands.means((values - mean[islands.ids]) ** 2))])

    def blanked(self, plane: Floats) -> Floats:
        if self.image.measured_pixels == plane.size:
            return plane
        return np.where(np.isnan(self.image.pixels), np.float32(np.nan), plane)

    def gaussian_model(self) -> Floats:
        gaussians = self.measurement.gaussians.gaussians
        return self.blanked(render(gaussians, self.image.pixels.shape, cores=self.gauge.cores))

    def gaussian_residual(self) -> Floats:
        gaussians = self.measurement.gaussians.gaussians
        return subtract(gaussians, self.image.pixels.copy(), cores=self.gauge.cores)

    @cached_property
    def sky_model(self) -> SkyModel:
        from hetufinder.skymodel.build import build_model

        found, background = self.measurement, self.detection.background
        return build_model(
            self.image, background, found.gaussians, found.sources, found.physical, self.gauge.cores
        )

    def sky_residual(self) -> Floats:
        return without_model(self.image, self.sky_model.plane(), self.gauge.cores)
