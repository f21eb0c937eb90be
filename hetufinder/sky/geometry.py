"""Where pixels lie on the sky. Sizes, angles and the beam all go through the local Jacobian.

Offsets on the sky are in degrees towards the west and the north, so that they share the angle
convention of ``sky.gaussians``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from astropy.coordinates import FK4, FK5, ICRS, BaseCoordinateFrame, SkyCoord
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame
from numpy.typing import ArrayLike

from hetufinder.core.arrays import Array, Floats
from hetufinder.core.errors import InputError
from hetufinder.sky.beam import Beam
from hetufinder.sky.gaussians import area_of, ellipse_of, transformed

_BEAM_RANGE_PX = (0.8, 1000.0)
_STEP_PX = 0.5
_FAR_FROM_POLE_DEG = 15
_J2000 = FK5()
_ROUND = np.array([1.0, 0.0, 1.0])


def unit_vectors(lon_deg: Floats, lat_deg: Floats) -> Floats:
    """Return (..., 3) Cartesian unit vectors towards points on the sky."""
    lon, lat = np.deg2rad(lon_deg), np.deg2rad(lat_deg)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def _inverse(matrix: Floats) -> Floats:
    """Return the inverses of 2x2 matrices. A singular matrix gives NaN, not an error."""
    (a, b), (c, d) = np.moveaxis(matrix, (-2, -1), (0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.moveaxis(np.array([[d, -b], [-c, a]]) / (a * d - b * c), (0, 1), (-2, -1))


@dataclass(frozen=True)
class Geometry:
    """An image's size, sky coordinates and beam.

    ``wcs`` has two axes, longitude first. A picture has no ``wcs``, and its beam is in pixels.
    """

    wcs: WCS | None
    size: tuple[int, int]  # rows, columns
    beam: Beam
    beam_frame: str | None = None
    force_j2000: bool = False
    blur_px2: float = 0.0  # variance of any smoothing since the image was restored

    def checked(self) -> Geometry:
        """Return this geometry, unless its beam is too narrow or too wide in pixels."""
        major, minor, _ = ellipse_of(self.beam_px)
        if not _BEAM_RANGE_PX[0] <= minor <= major <= _BEAM_RANGE_PX[1]:
            raise InputError(
                f"The beam is {major:.3g} x {minor:.3g} pixels wide, outside 0.8 to 1000. "
                "Check the pixel size, or give beam=(major, minor, angle) in degrees."
            )
        return self

    @cached_property
    def native_frame(self) -> BaseCoordinateFrame:
        """The frame of the image's own axes, which is equatorial or Galactic."""
        if self.wcs is None:
            return _J2000
        try:
            if self.wcs.wcs.lngtyp not in ("RA", "GLON"):
                raise ValueError(self.wcs.wcs.lngtyp)
            return wcs_to_celestial_frame(self.wcs)
        except ValueError:
            axes = " and ".join(self.wcs.wcs.ctype)
            raise InputError(
                f"The coordinate system of {axes} (RADESYS {self.wcs.wcs.radesys!r}) is not "
                "supported. Reproject the image to equatorial or Galactic coordinates."
            ) from None

    @cached_property
    def frame(self) -> BaseCoordinateFrame:
        """The frame of RA and Dec: the image's own if that is equatorial, else J2000."""
        native = self.native_frame
        keep = isinstance(native, ICRS) or (isinstance(native, FK4 | FK5) and not self.force_j2000)
        return native if keep else _J2000

    @cached_property
    def equinox(self) -> float:
        if isinstance(self.frame, ICRS):
            return 2000.0
        epoch = self.frame.equinox
        return round(float(epoch.jyear if isinstance(self.frame, FK5) else epoch.byear), 3)

    def in_j2000(self) -> Geometry:
        """Return this geometry with RA and Dec in J2000."""
        is_j2000 = isinstance(self.frame, ICRS) or self.frame.is_equivalent_frame(_J2000)
        return self if is_j2000 else replace(self, force_j2000=True)

    def to_sky(self, x: ArrayLike, y: ArrayLike, *, native: bool = False) -> tuple[Floats, Floats]:
        """Return RA and Dec, or with ``native`` the image's own coordinates, in degrees."""
        if self.wcs is None:
            return np.full(np.shape(x), np.nan), np.full(np.shape(y), np.nan)
        lon, lat = self.wcs.all_pix2world(np.asarray(x, float), np.asarray(y, float), 0)
        return (lon % 360, lat) if native else self.from_native(lon, lat)

    def from_native(self, lon_deg: Floats, lat_deg: Floats) -> tuple[Floats, Floats]:
        """Return RA and Dec in degrees, from the image's own longitude and latitude."""
        if self.frame is self.native_frame or self.frame.is_equivalent_frame(self.native_frame):
            return lon_deg % 360, lat_deg
        here = SkyCoord(lon_deg, lat_deg, unit="deg", frame=self.native_frame)
        there = here.transform_to(self.frame, merge_attributes=False)  # or B1950 would stay B1950
        return there.spherical.lon.deg, there.spherical.lat.deg

    def to_pixels(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Floats, Floats]:
        """Return the pixel coordinates x and y, counted from 0, of points on the sky."""
        if self.wcs is None:
            raise InputError("A picture has no sky coordinates, so it cannot take RA and Dec.")
        return self.wcs.world_to_pixel(SkyCoord(ra_deg, dec_deg, unit="deg", frame=self.frame))

    def jacobian(self, x: ArrayLike, y: ArrayLike, *, native: bool = False) -> Floats:
        """Return (..., 2, 2) matrices from pixel offsets to degrees west and north.

        Axes named plain RA and DEC have no projection, so their coordinates crowd together away
        from the equator. Their pixels are still CDELT wide, as the programs that write them mean.
        """
        jacobian = self._wcs_jacobian(x, y, native)
        if self.wcs is None or self.wcs.wcs.ctype[0][4:].strip("-"):
            return jacobian
        to_west_and_north = self.wcs.pixel_scale_matrix * [[-1], [1]]
        return jacobian @ _inverse(self._wcs_jacobian(x, y, native=True)) @ to_west_and_north

    def _wcs_jacobian(self, x: ArrayLike, y: ArrayLike, native: bool) -> Floats:
        dx, dy = _STEP_PX * np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])
        lon, lat = self.to_sky(np.add.outer(x, dx), np.add.outer(y, dy), native=native)
        points = unit_vectors(lon, lat)
        steps = np.rad2deg(points[..., 1::2, :] - points[..., 2::2, :]) / (2 * _STEP_PX)
        lon, lat = lon[..., 0], lat[..., 0]
        west = unit_vectors(lon - 90, 0 * lat)
        north = unit_vectors(lon, lat + 90)
        return np.stack([west, north], axis=-2) @ np.swapaxes(steps, -1, -2)

    @cached_property
    def beam_is_in_pixels(self) -> bool:
        """Whether the beam is constant in pixels, as an imager's is, or on the sky, as a mosaic's.

        A SIN or NCP image is taken to be an imager's, unless it is projected about a distant pole.
        """
        if self.wcs is None:
            return True
        if self.beam_frame:
            return self.beam_frame == "pixels"
        axes = self.wcs.wcs
        from_centre_deg = np.hypot(*((axes.crpix - np.divide(self.size[::-1], 2)) * self.pixel_deg))
        regridded = abs(axes.crval[1]) == 90 and from_centre_deg > _FAR_FROM_POLE_DEG
        return axes.ctype[0][5:8] in ("SIN", "NCP") and not regridded

    def in_pixels(self, shapes: Floats, x: ArrayLike, y: ArrayLike) -> Floats:
        """Return shapes in square degrees west and north as shapes in pixels, at some points."""
        return transformed(shapes, _inverse(self.jacobian(x, y)))

    def _sky_beam_in_pixels(self, x: ArrayLike, y: ArrayLike) -> Floats:
        return transformed(self.beam.shape, _inverse(self.jacobian(x, y, native=True)))

    @cached_property
    def beam_px(self) -> Floats:
        """The shape of the beam in pixels; where that varies, nearest to the image's centre."""
        return self._restoring_beam_px() + self.blur_px2 * _ROUND

    def _restoring_beam_px(self) -> Floats:
        if self.wcs is None:
            return self.beam.shape
        if self.beam_is_in_pixels:
            return self._sky_beam_in_pixels(*(self.wcs.wcs.crpix - 1))
        # The centre may be off the sky, so take the nearest point of a 9x9 grid that is on it.
        v, u = np.mgrid[-0.5:0.5:9j, -0.5:0.5:9j].reshape(2, -1)
        shapes = self._sky_beam_in_pixels(
            (u + 0.5) * (self.size[1] - 1), (v + 0.5) * (self.size[0] - 1)
        )
        return shapes[np.argmin(np.hypot(u, v) + np.isnan(shapes[:, 0]))]

    def beam_at(self, x: Array, y: Array) -> Floats:
        """Return the (n, 3) shapes of the beam in pixels, at some points of the image."""
        if self.beam_is_in_pixels:
            return np.tile(self.beam_px, (len(x), 1))
        shapes = self._sky_beam_in_pixels(x, y) + self.blur_px2 * _ROUND
        return np.ascontiguousarray(np.where(np.isnan(shapes), self.beam_px, shapes))

    @cached_property
    def beam_area_px(self) -> float:
        return float(area_of(self.beam_px))

    @cached_property
    def beam_major_px(self) -> float:
        return float(ellipse_of(self.beam_px)[0])

    @cached_property
    def pixel_deg(self) -> Floats:
        """Size of a pixel along x and y at the reference point."""
        if self.wcs is None:
            return np.full(2, np.nan)
        return np.hypot(*self.wcs.pixel_scale_matrix)
