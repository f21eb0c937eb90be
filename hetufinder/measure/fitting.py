"""The stage that fits Gaussians, and its result."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.fields import or_default
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.detect.islands import Islands
from hetufinder.measure.components import Components
from hetufinder.measure.flags import FitLimits
from hetufinder.measure.island_fits import fit_image
from hetufinder.measure.joining import source_leaders
from hetufinder.measure.positions import ForcedFit, fit_positions
from hetufinder.measure.settings import FitSettings, GroupingSettings
from hetufinder.measure.shortfall import shortfall_warnings
from hetufinder.measure.size_limit import Pieces, split_large_gaussians
from hetufinder.sky.image import RadioImage


@dataclass(frozen=True, repr=False)
class FitResult:
    """The Gaussians of an image, by island and then brightest first."""

    islands: Islands  # with the fragments of wide emission joined to their source's island
    components: Components  # as fitted, before any is cut up to meet flag_maxsize_bm
    rejected: Floats  # (n, 7) flagged Gaussians, each followed by its flag
    limits: FitLimits
    max_beams: float | None
    warnings: tuple[str, ...]

    @cached_property
    def pieces(self) -> Pieces:
        """The rows of the Gaussian list."""
        return split_large_gaussians(self.components, self.max_beams or math.inf)

    def at_positions(self, circles: Islands, forced: ForcedFit) -> FitResult:
        """Return this blind search with only the Gaussians at the user's positions."""
        return replace(
            self, islands=circles, components=forced.components, warnings=forced.warnings
        )

    def __len__(self) -> int:
        return len(self.pieces.components)

    def __repr__(self) -> str:
        return f"<FitResult: {len(self)} Gaussians in {len(self.islands)} islands>"


@checks_arguments
def fit_gaussians(
    image: RadioImage,
    background: Background,
    islands: Islands,
    settings: FitSettings | None = None,
    *,
    ncores: int | None = None,
) -> FitResult:
    """Decompose each island into elliptical Gaussians.

    Wide emission is fitted with its wings, from coarse to fine. The errors are for noise that is
    correlated over the beam, and leave out calibration. The Gaussians of a complex source are a
    model of it, and have no meaning one by one.

    Parameters
    ----------
    image : RadioImage
    background : Background
    islands : Islands
        From `find_islands`, on this image or on a detection image of the same grid. With
        ``src_ra_dec``, each position gets the source that it lies on, or else a point held there.
    settings : FitSettings, optional
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    FitResult
        `component_table` makes a table of it. Its ``warnings`` name the islands whose Gaussians
        lack much of their flux.

    Examples
    --------
    >>> hf.fit_gaussians(image, background, islands)
    <FitResult: 4 Gaussians in 4 islands>
    """
    settings = or_default(settings, FitSettings)
    image.check_grid(background.rms.shape, "maps")
    image.check_grid(islands.pixels.size, "islands")
    cores = cores_for(ncores)
    if islands.are_forced:
        blind = islands.above_threshold(image.geometry.beam_area_px)
        fit = fit_gaussians(image, background, blind, settings, ncores=ncores)
        noise = background.average_over(fit.islands.pixels)
        leader = source_leaders(fit.components, fit.islands, noise, GroupingSettings())
        forced = fit_positions(image, background, islands, fit.components, leader, cores=cores)
        return fit.at_positions(islands, forced)
    limits = limits_from(settings, islands.thresh_pix)
    pixels = islands.pixels
    estimator = background.estimator
    if estimator.image is not image or estimator.cores != cores:
        estimator = replace(estimator, image=image, cores=cores)
    peak_sigma = pixels.reduce(np.maximum, pixels.values(islands.snr))
    fits = fit_image(estimator, background, pixels, peak_sigma, islands.thresh_pix, limits)
    warnings = shortfall_warnings(image, background, fits.islands, fits.components)
    joined = replace(islands, pixels=fits.islands)
    max_beams = settings.flag_maxsize_bm
    return FitResult(joined, fits.components, fits.rejected, limits, max_beams, warnings)


def limits_from(settings: FitSettings, thresh_pix: float) -> FitLimits:
    """Return the limits of the fit. A limit on area is met afterwards, in ``size_limit``."""
    limit = settings.flag_maxsize_bm
    return FitLimits(
        least_peak=float(settings.flag_minsnr * thresh_pix),
        max_over_image=float(settings.flag_maxsnr),
        border_px=float(settings.flag_bordersize),
        max_over_island=float(settings.flag_maxsize_isl),
        max_beams=float(limit) if limit is not None and limit < 1 else math.inf,
        min_beams=float(settings.flag_minsize_bm * settings.flag_smallsrc),
        overhang_fwhm=float(settings.flag_maxsize_fwhm),
        hold_shapes=settings.fix_to_beam,
        unseen_px=0.0,
    )
