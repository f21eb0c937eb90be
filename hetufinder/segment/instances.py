"""The stage that runs HeTu-v2 on an image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.fields import or_default
from hetufinder.core.threads import cores_for
from hetufinder.detect.islands import Islands
from hetufinder.segment.backends import Backend, load_backend
from hetufinder.segment.resampling import resample_for_network
from hetufinder.segment.settings import NetworkSettings
from hetufinder.segment.sheets import detect_in_windows, windows_around
from hetufinder.segment.tiling import Instance, detect_instances, find_large_instances
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

_POINT_AREAS = 1.6
_NOISE_BEAMS = 1.0  # the area that noise can add to an island


@dataclass(frozen=True, repr=False)
class Instances:
    """The network's detections, before they are matched to fitted sources."""

    found: list[Instance]
    backend: Backend

    def __len__(self) -> int:
        return len(self.found)

    def __repr__(self) -> str:
        return f"<Instances: {len(self)}>"


def _larger_than_points(islands: Islands, beam_area_px: float) -> PixelSets:
    """Return the islands that are clearly larger than a point of their peak would make."""
    pixels = islands.pixels
    peak_snr = pixels.reduce(np.fmax, pixels.values(islands.snr))
    point_beams = np.log(np.maximum(peak_snr / islands.settings.thresh_isl, 1))
    return pixels.select(pixels.areas > beam_area_px * (_POINT_AREAS * point_beams + _NOISE_BEAMS))


@checks_arguments
def find_instances(
    image: RadioImage,
    islands: Islands,
    settings: NetworkSettings | None = None,
    *,
    ncores: int | None = None,
    backend: Backend | None = None,
) -> Instances:
    """Run the HeTu-v2 network on the sky around the islands that are larger than a point.

    The network sees the image in units of its rms, resampled to 3 pixels a beam. It runs whatever
    ``hetu_do`` is. Its instances may overlap, and `associate_sources` decides between them.

    Parameters
    ----------
    image : RadioImage
    islands : Islands
    settings : NetworkSettings, optional
    ncores : int, optional
        The most threads to use. The default is one for each core.
    backend : Backend, optional
        A model that is already loaded, in place of the one that ``settings`` name.

    Returns
    -------
    Instances
        Each of ``found`` has a box and a mask in the network's pixels, and class probabilities.

    Examples
    --------
    >>> hf.find_instances(image, islands).backend.core_px
    1152
    """
    settings = or_default(settings, NetworkSettings)
    image.check_grid(islands.pixels.size, "islands")
    backend = backend or load_backend(settings.hetu_model, settings.hetu_device)
    calls = backend.parallel_calls or cores_for(ncores)
    network_input = resample_for_network(image, islands.snr)
    extended = _larger_than_points(islands, image.geometry.beam_area_px)
    x, y = network_input.from_image(extended.x, extended.y)
    windows = windows_around(x, y)
    is_small = windows.sides.max(axis=1) <= backend.core_px // 4
    emission = np.column_stack([x, y])
    found = detect_in_windows(network_input, emission, windows, is_small, backend, calls)
    in_tiles = ~is_small[windows.of_pixel]
    found += detect_instances(network_input, x[in_tiles], y[in_tiles], backend, cores=calls)
    found += find_large_instances(network_input, islands.pixels, backend, cores=calls)
    return Instances(found, backend)
