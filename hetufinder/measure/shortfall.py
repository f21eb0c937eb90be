"""How much of each island's flux its Gaussians hold, and the warning when that is too little."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.sky.gaussians import sampled
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

SHORT_SHARE = 0.7  # of an island's summed pixels, below which its model is short
_SHORT_SIGMA = 5.0  # the least significance of the missing part


def modelled_share(
    image: RadioImage, background: Background, islands: PixelSets, components: Components
) -> Floats:
    """Return the share of each island's summed pixels that the Gaussians hold.

    It is 1 where what they lack could be noise.
    """
    rms = background.average_over(islands).rms
    total = islands.sums(
        np.nan_to_num(islands.values(image.pixels) - islands.values(background.mean))
    )
    modelled = islands.sums(sampled(components.gaussians, islands.x, islands.y))
    noise = rms * np.sqrt(islands.areas * np.minimum(islands.areas, image.geometry.beam_area_px))
    # The pixels of a faint island were picked for being high, by up to about one sigma each.
    is_significant = total - modelled > _SHORT_SIGMA * noise + rms * islands.areas
    return np.divide(modelled, total, out=np.ones(len(islands)), where=is_significant)


def shortfall_warnings(
    image: RadioImage, background: Background, islands: PixelSets, components: Components
) -> tuple[str, ...]:
    """Return a warning that names the islands whose Gaussians lack much of their flux, if any."""
    share = modelled_share(image, background, islands, components)
    short: Ints = np.flatnonzero(share < SHORT_SHARE)
    if not len(short):
        return ()
    missing = islands.sums(np.nan_to_num(islands.values(image.pixels)))[short] * (1 - share[short])
    worst = short[np.argsort(-missing, kind="stable")][:5]
    listed = ", ".join(f"{n} ({share[n]:.0%})" for n in worst)
    more = f" and {len(short) - len(worst)} more" if len(short) > len(worst) else ""
    return (
        f"The Gaussians hold under {SHORT_SHARE:.0%} of the flux of Isl_id {listed}{more}. "
        "Isl_Total_flux and the hetu catalogue have all of it.",
    )
