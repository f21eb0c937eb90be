"""The statistics of one plane that its mean and rms maps are made from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from hetufinder.core.arrays import Ints
from hetufinder.detect.cells import CellGrid, Cells, measure_cells
from hetufinder.detect.mesh import Mesh, clipped_mesh
from hetufinder.detect.settings import Box
from hetufinder.sky.flood import connected
from hetufinder.sky.image import RadioImage


@dataclass(frozen=True)
class NoiseEstimator:
    """Measures the noise of one plane, each statistic once and only if it is asked for."""

    image: RadioImage
    kappa: float | None
    cores: int

    @property
    def side_px(self) -> int:
        """The shorter side of the measured area."""
        return min(span.stop - span.start for span in self.image.valid_box)

    def mesh(self, box: Box, **options: Any) -> Mesh:
        """Return the clipped mean and rms in boxes. ``options`` are those of `clipped_mesh`."""
        beam_area = self.image.geometry.beam_area_px
        area = math.prod(min(box[0], span.stop - span.start) for span in self.image.valid_box)
        area = min(area, self.image.measured_pixels)
        # By default, clip where noise alone would put one beam in two boxes.
        kappa = self.kappa or max(3.0, -NormalDist().inv_cdf(min(0.25 * beam_area / area, 0.5)))
        least_pixels = max(area / 20, min(5 * beam_area, area / 4))
        plane = self.image.pixels
        window = self.image.valid_box
        return clipped_mesh(
            plane, window, box, kappa=kappa, least_pixels=least_pixels, cores=self.cores, **options
        )

    @cached_property
    def clipped_statistics(self) -> tuple[float, float]:
        """Clipped mean and rms of the whole plane. Without noise they are 0 and NaN."""
        mesh = self.mesh((2**30, 2**30))
        return float(np.nan_to_num(mesh.mean[0, 0])), float(mesh.rms[0, 0])

    @cached_property
    def cells(self) -> Cells:
        grid = CellGrid.over(self.image.valid_box, self.image.geometry.beam_area_px)
        return measure_cells(self.image.pixels, grid, self.cores)

    def peaks(self, level: float, edge: float) -> tuple[Ints, Ints, Ints, Ints]:
        """Return the peak x, peak y, width and area in pixels of islands on a constant background.

        An island extends down to ``edge`` sigma, and its peak is above ``level`` sigma.
        """
        mean, rms = self.clipped_statistics
        islands = connected(self.image.pixels, edge=mean + edge * rms, peak=mean + level * rms)
        top = islands.peaks(islands.values(self.image.pixels))
        widths = (islands.boxes[:, 2:] - islands.boxes[:, :2]).max(axis=1)
        return islands.x[top], islands.y[top], widths, islands.areas
