"""The attributes of PyBDSF's Image, read from the findings.

As in PyBDSF, planes are indexed ``[x, y]`` from the corner of ``trim_box``. They are in Jy/beam.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.wcs import WCS
from numpy.typing import ArrayLike

from hetufinder.catalog.measurement import Measurement
from hetufinder.compat.archive import archive_name
from hetufinder.compat.opts import Opts
from hetufinder.compat.views import Views
from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.core.errors import Unavailable
from hetufinder.pipeline.findings import Detection, Findings
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, ellipse_of, shape_of, transformed
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage

Ellipse = tuple[float, float, float]  # major axis, minor axis, and angle in degrees


def _from_image(read: Callable[[RadioImage], Any]) -> Any:
    return property(lambda self: read(self.views.results.image))


def _from_detection(read: Callable[[Detection], Any]) -> Any:
    return property(lambda self: read(self.views.detection))


def _from_measurement(read: Callable[[Measurement], Any]) -> Any:
    return property(lambda self: read(self.findings.measurement))


def _from_views(name: str) -> Any:
    return property(lambda self: getattr(self.views, name))


def _plane(kind: str) -> Any:
    return property(lambda self: self.views.plane(kind))


def _stokes_plane(kind: str, stokes: str) -> Any:
    return property(lambda self: self.views.stokes_plane(kind, stokes))


def _as_ellipse(shape: Floats) -> Ellipse:
    major, minor, angle_deg = ellipse_of(shape)
    return float(major), float(minor), float(angle_deg)


def _xy_of(flat_index: Any, image: RadioImage) -> tuple[int, int]:
    y, x = divmod(int(flat_index), image.pixels.shape[1])
    return x, y


def _is_constant(plane: Floats) -> bool:
    return bool(np.nanmin(plane) == np.nanmax(plane))


class Attributes:
    """An attribute whose stage has not run raises ``Unavailable``, so ``hasattr`` is False."""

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
    def warnings(self) -> list[str]:
        return self.views.results.warnings

    # Names of files

    @property
    def _input_path(self) -> Path:
        return Path(self.opts["indir"] or "", self.opts["filename"]).expanduser()

    @property
    def filename(self) -> str:
        return self.opts["filename"]

    @property
    def indir(self) -> str:
        return str(self._input_path.parent)

    @property
    def outdir(self) -> str:
        """The folder of the log and of ``basedir``."""
        return str(Path(self.opts["outdir"] or self.indir).expanduser().absolute())

    @property
    def basedir(self) -> str:
        """The folder that ``output_all`` fills, without the dated subfolder of 'append'."""
        return str(Path(self.outdir, archive_name(self.parentname, self.opts)))

    parentname = _from_image(lambda image: image.base)
    imagename = _from_image(lambda image: f"{image.base}.pybdsf")

    # The input

    header = _from_image(lambda image: image.origin.header)
    frequency = _from_image(lambda image: image.frequency_hz)
    freq = _from_image(lambda image: image.cube.frequencies_hz)
    equinox = _from_image(lambda image: image.geometry.equinox)
    nchan = _from_image(lambda image: image.cube.channels)
    nstokes = _from_image(lambda image: len(image.cube.stokes))
    shape = _from_image(
        lambda image: (len(image.cube.stokes), image.cube.channels, *image.pixels.T.shape)
    )
    _telescope = _from_image(lambda image: image.origin.header.get("TELESCOP"))

    @property
    def trim_box(self) -> list[int] | None:
        """The (xmin, xmax, ymin, ymax) that were kept, or None if no trimming was asked for."""
        if self.opts["trim_box"] is None:
            return None
        rows, columns = self.views.results.image.origin.window
        return [columns.start, columns.stop, rows.start, rows.stop]

    # Statistics of the plane that was searched

    blankpix = _from_image(lambda image: image.pixels.size - image.measured_pixels)
    masked = _from_image(lambda image: image.measured_pixels < image.pixels.size)
    max_value = _from_image(lambda image: float(np.nanmax(image.pixels)))
    min_value = _from_image(lambda image: float(np.nanmin(image.pixels)))
    maxpix_coord = _from_image(lambda image: _xy_of(np.nanargmax(image.pixels), image))
    minpix_coord = _from_image(lambda image: _xy_of(np.nanargmin(image.pixels), image))
    raw_mean = _from_image(lambda image: float(np.nanmean(image.pixels, dtype=float)))
    raw_rms = _from_image(lambda image: float(np.nanstd(image.pixels, dtype=float, ddof=1)))
    ch0_sum_jy = _from_image(
        lambda image: float(np.nansum(image.pixels, dtype=float)) / image.geometry.beam_area_px
    )

    @property
    def clipped_mean(self) -> float:
        mean, _ = self.views.estimator.clipped_statistics
        return mean

    @property
    def clipped_rms(self) -> float:
        _, rms = self.views.estimator.clipped_statistics
        return rms

    @property
    def clipped_mean_QUV(self) -> list[float]:
        return [mean for mean, _ in self.views.clipped_statistics_quv]

    @property
    def clipped_rms_QUV(self) -> list[float]:
        return [rms for _, rms in self.views.clipped_statistics_quv]

    # Options, as the run settled them

    rms_box = _from_detection(lambda found: found.background.box)
    rms_box_bright = _from_detection(lambda found: getattr(found.background.bright, "box", None))
    use_rms_map = _from_detection(lambda found: not _is_constant(found.background.rms))
    thresh_pix = _from_detection(lambda found: found.thresh_pix)
    thresh = _from_detection(lambda found: found.settings.islands.thresh or "hard")
    maxpix_isl = _from_detection(lambda found: found.settings.islands.maxpix_isl or np.inf)
    aperture = _from_detection(lambda found: found.settings.grouping.aperture)

    @property
    def mean_map_type(self) -> str:
        """'zero', 'const' or 'map'."""
        mean = self.views.detection.background.mean
        if not _is_constant(mean):
            return "map"
        return "zero" if np.nanmax(mean) == 0 else "const"

    # What was found

    nisl = _from_detection(lambda found: len(found.islands.pixels))
    ngaus = _from_measurement(lambda found: len(found.gaussians))
    nsrc = _from_measurement(lambda found: len(found.sources))
    total_flux_gaus = _from_measurement(
        lambda found: np.nan if found.image.is_picture else float(found.gaussians.flux.sum())
    )
    islands = _from_views("islands")
    gaussians = _from_views("gaussians")
    sources = _from_views("sources")
    dsources = _from_views("dsources")

    # Planes

    image_arr = _from_views("cube")
    ch0_arr = _plane("ch0")
    rms_arr = _plane("rms")
    mean_arr = _plane("mean")
    model_gaus_arr = _plane("gaus_model")
    resid_gaus_arr = _plane("gaus_resid")
    pyrank = _plane("island_number")
    ch0_pi_arr = _plane("pi")
    ch0_Q_arr = _stokes_plane("ch0", "Q")
    ch0_U_arr = _stokes_plane("ch0", "U")
    ch0_V_arr = _stokes_plane("ch0", "V")
    rms_Q_arr = _stokes_plane("rms", "Q")
    rms_U_arr = _stokes_plane("rms", "U")
    rms_V_arr = _stokes_plane("rms", "V")
    mean_Q_arr = _stokes_plane("mean", "Q")
    mean_U_arr = _stokes_plane("mean", "U")
    mean_V_arr = _stokes_plane("mean", "V")

    @property
    def mask_arr(self) -> Flags | None:
        """True where the image is blank; None if no pixel is blank."""
        return self.views.blank_mask

    def get_map(self, name: str) -> Array | None:
        """Return the plane with this attribute name, such as 'rms_arr'."""
        return getattr(self, name)

    # Pixels and the sky

    @property
    def _geometry(self) -> Geometry:
        return self.views.results.image.geometry

    @property
    def wcs_obj(self) -> WCS:
        """The two celestial axes of the trimmed image."""
        if self._geometry.wcs is None:
            raise Unavailable("A picture has no sky coordinates.")
        return self._geometry.wcs.deepcopy()

    @property
    def omega(self) -> float:
        """The area of the image in steradians, blanks included, at the reference pixel's scale."""
        pixel_sr = np.prod(np.deg2rad(self._geometry.pixel_deg))
        return float(pixel_sr * np.prod(self._geometry.size))

    @property
    def beam(self) -> Ellipse:
        """The restoring beam: FWHMs and position angle, in degrees."""
        beam = self._geometry.beam
        return beam.major_deg, beam.minor_deg, beam.pa_deg

    def pixel_beam(self) -> Ellipse:
        """Return the beam's two sigmas (not FWHMs) in pixels, and its angle from +y in degrees."""
        major, minor, angle_deg = _as_ellipse(self._geometry.beam_px)
        return major / FWHM_PER_SIGMA, minor / FWHM_PER_SIGMA, angle_deg

    def pixel_beamarea(self) -> float:
        """Return the number of pixels in a beam."""
        return self._geometry.beam_area_px

    def pix2sky(self, xy: ArrayLike) -> Floats:
        """Return (RA, Dec) in degrees of the pixel (x, y)."""
        return np.array(self._geometry.to_sky(*np.asarray(xy, float)))

    def sky2pix(self, ra_dec: ArrayLike) -> Floats:
        """Return the pixel (x, y), counted from 0, at (RA, Dec) in degrees."""
        return np.array(self._geometry.to_pixels(*np.asarray(ra_dec, float)))

    def pix2gaus(self, ellipse_px: Ellipse, location: ArrayLike | None = None) -> Ellipse:
        """Return on the sky, in degrees, an ellipse at the pixel ``location`` or the centre."""
        return _as_ellipse(transformed(shape_of(*ellipse_px), self._pixels_to_sky(location)))

    def gaus2pix(self, ellipse_deg: Ellipse, location: ArrayLike | None = None) -> Ellipse:
        """Return in pixels an ellipse on the sky, at the pixel ``location`` or the centre."""
        sky_to_pixels = np.linalg.inv(self._pixels_to_sky(location))
        return _as_ellipse(transformed(shape_of(*ellipse_deg), sky_to_pixels))

    def pix2beam(self, ellipse_px: Ellipse) -> Ellipse:
        """Return on the sky, in degrees, a beam whose FWHMs are in pixels."""
        return self.pix2gaus(ellipse_px, self._beam_location())

    def beam2pix(self, ellipse_deg: Ellipse) -> Ellipse:
        """Return in pixels a beam whose FWHMs are in degrees."""
        return self.gaus2pix(ellipse_deg, self._beam_location())

    def _beam_location(self) -> Floats | None:
        """Return the reference pixel if the header's beam holds there, and None for the centre."""
        return self.wcs_obj.wcs.crpix - 1 if self._geometry.beam_is_in_pixels else None

    def _pixels_to_sky(self, location: ArrayLike | None) -> Floats:
        """Return the 2 x 2 matrix from offsets in pixels to offsets in degrees."""
        if self._geometry.wcs is None:
            raise Unavailable("A picture has no sky coordinates.")
        rows, columns = self._geometry.size
        x, y = (columns / 2, rows / 2) if location is None else np.asarray(location, float)
        return self._geometry.jacobian(x, y)
