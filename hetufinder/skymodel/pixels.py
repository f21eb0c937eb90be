"""The sky model in Jy/pixel, and what is left of the image without it."""

from __future__ import annotations

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.detect.background import Background
from hetufinder.detect.islands import merged
from hetufinder.image.gaussians import deconvolved, subtract
from hetufinder.image.radio_image import RadioImage
from hetufinder.measure.components import Components
from hetufinder.measure.photometry import PhysicalSources
from hetufinder.measure.sources import Sources
from hetufinder.parallel import in_threads
from hetufinder.skymodel.components import deposit
from hetufinder.skymodel.deconvolve import deconvolve


def sky_model(
    image: RadioImage,
    background: Background,
    gaussians: Components,
    sources: Sources,
    physical: PhysicalSources,
    cores: int = 1,
) -> Floats:
    """Compact sources as points or deconvolved Gaussians, the rest as deconvolved pixels."""
    is_fit = physical.is_fit[physical.of_source[sources.of_gaussian]]
    compact = gaussians[is_fit]
    point = ~compact.resolved & (sources.code[sources.of_gaussian[is_fit]] != "M")
    shape = deconvolved(compact.shape, compact.beam) * ~point[:, None]
    model = np.zeros(image.pixels.shape, np.float32)
    deposit(model, np.where(point, compact.point_flux, compact.flux), compact.x, compact.y, shape)

    rest = subtract(compact.gaussians, image.pixels - background.mean, cores=cores)
    patches = merged([physical.apertures.only(~physical.is_fit)])  # neighbours are solved together
    beams, rms = image.geometry.beam_at(*patches.centres), background.under(patches)[:, 1]

    def solve(n: int) -> None:
        x0, y0, x1, y1 = patches.boxes[n]
        mask = patches.mask(n) & ~np.isnan(rest[y0:y1, x0:x1])
        model[y0:y1, x0:x1][mask] += deconvolve(rest[y0:y1, x0:x1], mask, beams[n], rms[n])[mask]

    in_threads(solve, range(len(patches)), cores)
    return model


def without_model(image: RadioImage, model: Floats, cores: int = 1) -> Floats:
    """The image minus the Jy/pixel ``model`` restored with the local beam."""
    y, x = np.nonzero(model)
    restored = np.column_stack([model[y, x], x, y, image.geometry.beam_at(x, y)]).astype(float)
    return subtract(restored, image.pixels.copy(), cores=cores)
