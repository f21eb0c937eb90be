"""Islands: 8-connected pixels above one threshold, with a peak above another."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Floats
from hetufinder.core.fields import or_default
from hetufinder.core.planes import count_pixels, for_bands
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.detect.positions import Positions, circular_islands, place_positions
from hetufinder.detect.settings import IslandSettings
from hetufinder.sky.flood import connected
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_LEAST_FDR_SIGMA = 1.0  # no rate of false detections is so lax as to pass a fainter pixel


@dataclass(frozen=True, repr=False)
class Islands:
    """The islands of an image, and the thresholds that made them."""

    pixels: PixelSets
    snr: Floats  # the image in which they were found, above its mean and in units of its rms
    thresh_pix: float  # as used, which with thresh='fdr' is not the option's
    settings: IslandSettings
    positions: Positions | None = None  # those of src_ra_dec, each with a circle as its island

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def are_forced(self) -> bool:
        """Whether the islands are circles at the user's positions, and come from no threshold."""
        return self.positions is not None

    def above_threshold(self, beam_area_px: float) -> Islands:
        """Return the islands that a blind search of the same image finds."""
        pixels = threshold_islands(self.snr, beam_area_px, self.thresh_pix, self.settings)
        return replace(self, pixels=pixels, positions=None)

    def __repr__(self) -> str:
        return f"<Islands: {len(self)} above {self.thresh_pix:.3g} sigma>"


@checks_arguments
def find_islands(
    image: RadioImage,
    background: Background,
    settings: IslandSettings | None = None,
    *,
    ncores: int | None = None,
) -> Islands:
    """Find the connected regions above ``thresh_isl`` that have a peak above ``thresh_pix``.

    Emission that is below ``thresh_pix`` in every pixel is missed, however wide it is. That is for
    `search_wavelet_scales` and `find_diffuse_sources`.

    Parameters
    ----------
    image : RadioImage
    background : Background
        From `estimate_background`.
    settings : IslandSettings, optional
        The thresholds are in sigma above the mean map.
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    Islands
        ``pixels.labels()`` is an image of each pixel's island, and -1 outside.

    Examples
    --------
    >>> hf.find_islands(image, background, hf.IslandSettings(thresh_pix=50))
    <Islands: 3 above 50 sigma>
    """
    settings = or_default(settings, IslandSettings)
    image.check_grid(background.rms.shape, "maps")
    snr = background.snr(image.pixels, cores_for(ncores))
    beam_area_px = image.geometry.beam_area_px
    thresh_pix = peak_threshold(snr, beam_area_px, settings)
    if settings.src_ra_dec is None:
        pixels = threshold_islands(snr, beam_area_px, thresh_pix, settings)
        return Islands(pixels, snr, thresh_pix, settings)
    positions = place_positions(snr, image.geometry, settings.src_ra_dec, settings.src_radius_pix)
    return Islands(circular_islands(snr, positions), snr, thresh_pix, settings, positions)


def threshold_islands(
    snr: Floats, beam_area_px: float, thresh_pix: float, settings: IslandSettings
) -> PixelSets:
    """Return the islands of a plane in units of its rms that have an allowed size."""
    islands = connected(snr, edge=settings.thresh_isl, peak=thresh_pix)
    least_px = int(beam_area_px / 3) if settings.minpix_isl is None else settings.minpix_isl
    most_px = settings.maxpix_isl or np.inf
    return islands.select((islands.areas >= least_px) & (islands.areas <= most_px))


def peak_threshold(snr: Floats, beam_area_px: float, settings: IslandSettings) -> float:
    """Return the least peak of an island, in sigma.

    That is ``thresh_pix``, or with thresh='fdr' the Benjamini-Hochberg threshold for pixels that
    are correlated over a beam.
    """
    if settings.thresh != "fdr":
        return settings.thresh_pix
    from scipy.special import ndtr

    bands = for_bands(lambda rows: snr[rows][snr[rows] > _LEAST_FDR_SIGMA], snr.shape)
    values = np.sort(np.concatenate(bands))[::-1]
    dependence = np.sum(1 / np.arange(1, math.ceil(beam_area_px) + 1))
    rank = np.arange(1, len(values) + 1)
    max_p_value = rank * settings.fdr_alpha / dependence / count_pixels(np.isfinite, snr)
    passing = values[ndtr(-values) < max_p_value]
    if not len(passing):
        return max(float(values.max(initial=0)), settings.thresh_pix)
    return float(np.nextafter(passing[-1], 0))
