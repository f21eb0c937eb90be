"""The attributes of PyBDSF's Image, read from the findings."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hetufinder.catalog.measurement import Measurement
from hetufinder.compat.opts import Opts
from hetufinder.compat.views import Views
from hetufinder.core.arrays import Floats
from hetufinder.core.errors import Unavailable
from hetufinder.pipeline.findings import Detection, Findings
from hetufinder.sky.image import RadioImage


def _of_image(read: Callable[[RadioImage], Any]) -> Any:
    return property(lambda self: read(self.views.results.image))


def _detected(read: Callable[[Detection], Any]) -> Any:
    return property(lambda self: read(self.views.detection))


def _measured(read: Callable[[Measurement], Any]) -> Any:
    return property(lambda self: read(self.findings.measurement))


def _plane(kind: str) -> Any:
    return property(lambda self: self.views.plane(kind))


def _listed(name: str) -> Any:
    return property(lambda self: getattr(self.views, name))


class Attributes:
    """One whose stage has not run raises ``Unavailable``, so ``hasattr`` is False."""

    opts: Opts
    _views: Views | None = None

    @property
    def views(self) -> Views:
        if self._views is None:
            raise Unavailable("The image has not been processed. Call process() first.")
        return self._views

    @property
    def findings(self) -> Findings:
        """The results in hetufinder's own types."""
        return self.views.findings

    @property
    def filename(self) -> str:
        return self.opts["filename"]

    @property
    def warnings(self) -> list[str]:
        return self.views.results.warnings

    @property
    def _clipped_statistics(self) -> tuple[float, float]:
        return self.views.estimator.clipped_statistics

    header = _of_image(lambda image: image.origin.header)
    beam = _of_image(
        lambda image: attrgetter("major_deg", "minor_deg", "pa_deg")(image.geometry.beam)
    )
    frequency = _of_image(lambda image: image.frequency_hz)
    equinox = _of_image(lambda image: image.geometry.equinox)
    shape = _of_image(
        lambda image: (len(image.cube.stokes), image.cube.channels, *image.pixels.T.shape)
    )
    _telescope = _of_image(lambda image: image.origin.header.get("TELESCOP"))

    clipped_mean = property(lambda self: self._clipped_statistics[0])
    clipped_rms = property(lambda self: self._clipped_statistics[1])
    rms_box = _detected(lambda found: found.background.box)
    rms_box_bright = _detected(lambda found: getattr(found.background.bright, "box", None))
    thresh_pix = _detected(lambda found: found.thresh_pix)

    nisl = _detected(lambda found: len(found.islands.pixels))
    ngaus = _measured(lambda found: len(found.gaussians))
    nsrc = _measured(lambda found: len(found.sources))
    total_flux_gaus = _measured(
        lambda found: np.nan if found.image.is_picture else float(found.gaussians.flux.sum())
    )

    islands, gaussians = _listed("islands"), _listed("gaussians")
    sources, dsources = _listed("sources"), _listed("dsources")

    ch0_arr, rms_arr, mean_arr = _plane("ch0"), _plane("rms"), _plane("mean")
    model_gaus_arr, resid_gaus_arr = _plane("gaus_model"), _plane("gaus_resid")
    pyrank = _plane("island_number")

    def pix2sky(self, xy: ArrayLike) -> Floats:
        """(RA, Dec) in degrees of the pixel (x, y)."""
        return np.array(self.views.results.image.geometry.to_sky(*np.asarray(xy, float)))

    def sky2pix(self, ra_dec: ArrayLike) -> Floats:
        return np.array(self.views.results.image.geometry.to_pixels(*np.asarray(ra_dec, float)))
