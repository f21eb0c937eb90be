"""The stages' values from which the catalogues are made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hetufinder.associate.physical import PhysicalSources
from hetufinder.catalog.flags import RowFlags, flags_of_fits
from hetufinder.core.arrays import Floats
from hetufinder.detect.background import Background, Noise
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import Fluxes, aperture_fluxes, island_fluxes
from hetufinder.measure.polarisation import Polarisation
from hetufinder.measure.positions import ForcedFit
from hetufinder.measure.settings import GroupingSettings
from hetufinder.measure.size_limit import Pieces
from hetufinder.measure.sources import Sources
from hetufinder.measure.spectra import Spectra
from hetufinder.sky.gaussians import sampled
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets


@dataclass(frozen=True)
class IslandStatistics:
    """The noise and flux of each island, measured when they are first asked for."""

    image: RadioImage
    background: Background
    pixels: PixelSets

    @cached_property
    def noise(self) -> Noise:
        return self.background.average_over(self.pixels)

    @cached_property
    def fluxes(self) -> Fluxes:
        return island_fluxes(self.image, self.pixels, self.noise)

    def residuals(self, gaussians: Components) -> Noise:
        """Return the mean and standard deviation of what ``gaussians`` leave of each island."""
        pixels = self.pixels
        model = sampled(gaussians.gaussians, pixels.x, pixels.y)
        values = np.nan_to_num(pixels.values(self.image.pixels) - model)
        mean = pixels.means(values)
        return Noise(mean, np.sqrt(pixels.means((values - mean[pixels.ids]) ** 2)))


@dataclass(frozen=True)
class Measurement:
    """Everything that was measured in one image, in pixel coordinates."""

    image: RadioImage
    islands: IslandStatistics
    gaussians: Components
    sources: Sources
    physical: PhysicalSources
    grouping: GroupingSettings
    spectra: dict[str, Spectra]  # by "gaul" and "srl"; empty if they were not measured
    polarisation: dict[str, Polarisation]
    forced: ForcedFit | None = None  # with src_ra_dec

    @property
    def model(self) -> Components:
        """Every Gaussian of the image, with those that are at none of the user's positions."""
        return self.forced.model if self.forced else self.gaussians

    @cached_property
    def island_residuals(self) -> Noise:
        return self.islands.residuals(self.model)

    @cached_property
    def flags(self) -> RowFlags:
        return flags_of_fits(self)

    def apertures(self, rows: Components, peak_xy: Floats) -> Fluxes | None:
        """Return the flux within the option ``aperture`` of each source, if that is given."""
        if not self.grouping.aperture:
            return None
        is_at_peak = self.grouping.aperture_posn == "peak"
        xy = peak_xy if is_at_peak else np.column_stack([rows.x, rows.y])
        noise = self.islands.noise[rows.island]
        return aperture_fluxes(self.image, xy, self.grouping.aperture, noise)

    def in_pieces(self, pieces: Pieces) -> Measurement:
        """Return the measurement with its large Gaussians cut up. Sources keep their values."""
        if pieces.components is self.gaussians:
            return self
        of_gaussian = self.sources.of_gaussian[pieces.parent]
        code = np.where(np.bincount(of_gaussian) > 1, "M", self.sources.code)
        spectra = dict(self.spectra)
        polarisation = dict(self.polarisation)
        if spectra:
            spectra["gaul"] = spectra["gaul"].shared_out(pieces.parent, pieces.share)
        if polarisation:
            polarisation["gaul"] = polarisation["gaul"].shared_out(pieces.parent, pieces.share)
        sources = replace(self.sources, of_gaussian=of_gaussian, code=code)
        return replace(
            self,
            gaussians=pieces.components,
            sources=sources,
            spectra=spectra,
            polarisation=polarisation,
        )

    def in_frame_of(self, geometry: Geometry) -> Measurement:
        """Return the same measurement, to be catalogued in the frame of ``geometry``."""
        if geometry.frame.is_equivalent_frame(self.image.geometry.frame):
            return self
        moved = replace(self, image=self.image.changed(geometry=geometry))
        for name in ("island_residuals", "flags"):  # they are costly, and the same in any frame
            if name in vars(self):
                vars(moved)[name] = vars(self)[name]
        return moved
