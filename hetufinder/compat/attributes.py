"""The attributes of PyBDSF's Image, read from the findings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hetufinder.arrays import Floats
from hetufinder.compat.opts import Opts
from hetufinder.compat.views import Views
from hetufinder.errors import Unavailable
from hetufinder.findings import Findings


def _found(read: Callable[[Findings], Any]) -> Any:
    return property(lambda self: read(self.findings))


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

    header = _found(lambda f: f.image.cube.stored.header)
    beam = _found(lambda f: astuple(f.image.geometry.beam))
    frequency = _found(lambda f: f.image.frequency_hz)
    equinox = _found(lambda f: f.image.geometry.equinox)
    shape = _found(
        lambda f: (len(f.image.cube.stokes), f.image.cube.channels, *f.image.pixels.T.shape)
    )
    _telescope = _found(lambda f: f.image.cube.stored.header.get("TELESCOP"))

    clipped_mean = _found(lambda f: f.gauge.overall[0])
    clipped_rms = _found(lambda f: f.gauge.overall[1])
    rms_box = _found(lambda f: f.detection.background.box)
    rms_box_bright = _found(lambda f: getattr(f.detection.background.bright, "box", None))
    thresh_pix = _found(lambda f: f.detection.thresh_pix)

    warnings = _found(lambda f: f.warnings)

    nisl = _found(lambda f: len(f.detection.islands))
    ngaus = _found(lambda f: len(f.measurement.gaussians))
    nsrc = _found(lambda f: len(f.measurement.sources))
    total_flux_gaus = _found(lambda f: f.jansky * float(f.measurement.gaussians.flux.sum()))

    islands, gaussians = _listed("islands"), _listed("gaussians")
    sources, dsources = _listed("sources"), _listed("dsources")

    ch0_arr, rms_arr, mean_arr = _plane("ch0"), _plane("rms"), _plane("mean")
    model_gaus_arr, resid_gaus_arr = _plane("gaus_model"), _plane("gaus_resid")
    pyrank = _plane("island_number")

    def pix2sky(self, xy: ArrayLike) -> Floats:
        """(RA, Dec) in degrees of the pixel (x, y)."""
        return np.array(self.findings.image.geometry.to_sky(*np.asarray(xy, float)))

    def sky2pix(self, ra_dec: ArrayLike) -> Floats:
        return np.array(self.findings.image.geometry.to_pixels(*np.asarray(ra_dec, float)))
