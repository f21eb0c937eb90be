"""The one plane that sources are found in."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.wcs import WCS, WCSSUB_LATITUDE, WCSSUB_LONGITUDE

from hetufinder.core.arrays import Array, Floats
from hetufinder.core.errors import AllBlank, InputError, check_size
from hetufinder.core.files import base_name
from hetufinder.core.planes import count_pixels
from hetufinder.sky import blanks
from hetufinder.sky.beam import as_beam
from hetufinder.sky.cube import Cube
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.units import jy_per_beam


@dataclass(frozen=True)
class Origin:
    """Where an image came from, for naming and heading its products."""

    name: str
    full_size: tuple[int, int]  # rows and columns before trimming
    window: tuple[slice, slice]  # the part that was kept
    full_wcs: WCS | None
    header: fits.Header = field(default_factory=fits.Header)
    path: Path | None = None
    files: tuple[Path, ...] = ()  # all that were read
    notes: tuple[str, ...] = ()  # what reading changed or assumed, such as the unit


@dataclass(frozen=True, init=False, eq=False, repr=False)
class RadioImage:
    """One plane of a radio image, with its sky coordinates and its beam.

    The pixels are copied, converted to Jy/beam and blanked where they hold no measurement. Use
    `read_image` for a file or a cube.

    Parameters
    ----------
    pixels : array, masked array or Quantity
        Two axes, indexed ``[y, x]``. A Quantity may be in Jy/beam, Jy/pixel, Jy per solid angle or
        K, with any prefix. Plain numbers are taken as Jy/beam. NaN and masked pixels are blank.
    wcs : astropy.wcs.WCS or None
        Equatorial or Galactic. Without it the tables have columns in pixels.
    beam : Beam or radio_beam.Beam
        The restoring beam. Without a ``wcs`` it is in pixels, as ``Beam(4 * u.pix)``. It must be
        0.8 to 1000 pixels wide.
    frequency : float or Quantity, optional
        In Hz. Sky models and pixels in K need it.
    name : str
        Names the products.

    Examples
    --------
    >>> pixels = np.random.default_rng(0).normal(size=(60, 80)) * u.mJy / u.beam
    >>> hf.RadioImage(pixels, beam=hf.Beam(3 * u.pix))
    <RadioImage image: 80 x 60 pixels, beam 3 x 3 px>
    """

    pixels: Floats  # float32 Jy/beam, NaN where blank
    geometry: Geometry
    frequency_hz: float | None
    cube: Cube
    origin: Origin
    valid_box: tuple[slice, slice]  # outside it all is blank
    is_picture: bool  # its pixels are in arbitrary units
    warnings: tuple[str, ...]  # defects that were blanked

    def __init__(
        self,
        pixels: Any,
        wcs: WCS | None = None,
        beam: Any = None,
        *,
        frequency: float | u.Quantity | None = None,
        name: str = "image",
    ) -> None:
        plane = as_float32(pixels)
        if plane.ndim != 2:
            raise InputError(
                f"The pixels have {plane.ndim} axes, not 2. Give a cube to read_image."
            )
        check_size(plane.shape[::-1], "The array")
        if wcs is not None:
            if not isinstance(wcs, WCS) or not wcs.has_celestial:
                raise InputError("wcs must be an astropy WCS with two celestial axes, or None.")
            if wcs.wcs.lng > wcs.wcs.lat:
                plane = plane.T
            wcs = wcs.sub([WCSSUB_LONGITUDE, WCSSUB_LATITUDE])
        plane = np.array(plane, order="C")
        beam = as_beam(beam, in_pixels=wcs is None)
        geometry = Geometry(wcs, plane.shape, beam).checked()
        hertz = None if frequency is None else float(u.Quantity(frequency, u.Hz).value)
        plane *= jy_per_beam(str(getattr(pixels, "unit", "")), beam, geometry.beam_area_px, hertz)
        blanks.blank_unmeasured(plane, None)
        frequencies_hz = None if hertz is None else np.array([hertz])
        cube = Cube(lambda *_: plane.copy(), (beam,), {0: 1.0}, frequencies_hz=frequencies_hz)
        origin = Origin(name, plane.shape, np.s_[0 : plane.shape[0], 0 : plane.shape[1]], wcs)
        self._fill(plane, geometry, hertz, cube, origin, is_picture=False)

    @classmethod
    def from_plane(
        cls,
        plane: Floats,
        geometry: Geometry,
        frequency_hz: float | None,
        cube: Cube,
        origin: Origin,
        *,
        is_picture: bool,
    ) -> RadioImage:
        """Return an image that owns ``plane``, which a reader has brought to Jy/beam."""
        image = cls.__new__(cls)
        image._fill(plane, geometry, frequency_hz, cube, origin, is_picture=is_picture)
        return image

    def _fill(
        self,
        plane: Floats,
        geometry: Geometry,
        frequency_hz: float | None,
        cube: Cube,
        origin: Origin,
        *,
        is_picture: bool,
    ) -> None:
        warnings = () if is_picture else _blank_defects(plane, geometry)
        vars(self).update(pixels=plane, geometry=geometry, frequency_hz=frequency_hz, cube=cube)
        vars(self).update(origin=origin, is_picture=is_picture, warnings=warnings)
        vars(self).update(valid_box=valid_box_of(plane))

    def changed(self, **new_fields: Any) -> RadioImage:
        """Return a copy with some fields replaced, such as other ``pixels`` on the same grid."""
        image = type(self).__new__(type(self))
        vars(image).update({one.name: getattr(self, one.name) for one in fields(self)} | new_fields)
        return image

    @cached_property
    def cut_level(self) -> float | None:
        """The level in Jy/beam below which the image was blanked, if it was."""
        return None if self.is_picture else blanks.cut_level(self.pixels)

    @cached_property
    def measured_pixels(self) -> int:
        return self.pixels.size - count_pixels(np.isnan, self.pixels)

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def base(self) -> str:
        return base_name(self.name)

    def check_grid(self, shape: tuple[int, ...], what: str) -> None:
        """Refuse a stage's input that was made from an image of another size."""
        if shape != self.pixels.shape:
            raise InputError(
                f"The {what} are of {shape[1]} x {shape[0]} pixels, but the image has "
                f"{self.pixels.shape[1]} x {self.pixels.shape[0]}. Make them from this image."
            )

    def describe(self) -> str:
        rows, columns = self.pixels.shape
        beam = self.geometry.beam
        if self.geometry.wcs is None:
            axes = f"{beam.major_deg:.4g} x {beam.minor_deg:.4g} px"
        else:
            axes = f"{3600 * beam.major_deg:.4g} x {3600 * beam.minor_deg:.4g} arcsec"
        frequency = f", {self.frequency_hz / 1e6:.6g} MHz" if self.frequency_hz else ""
        return f"{self.name}: {columns} x {rows} pixels, beam {axes}{frequency}"

    def __repr__(self) -> str:
        return f"<RadioImage {self.describe()}>"


def as_float32(pixels: Any) -> Array:
    """Return the numbers of an array, a masked array or a Quantity, with NaN where masked."""
    values = np.asarray(getattr(pixels, "unmasked", pixels))
    if values.dtype.kind not in "fiu":
        raise InputError(f"The pixels must be real numbers, not {values.dtype}.")
    values = values.astype(np.float32, copy=False)
    mask = getattr(pixels, "mask", None)
    return values if mask is None else np.where(mask, np.float32(np.nan), values)


def valid_box_of(plane: Floats) -> tuple[slice, slice]:
    """Return the smallest box that holds every pixel that is not blank, or raise AllBlank."""
    box = blanks.measured_window(plane)
    if box is None:
        raise AllBlank
    return box


def _blank_defects(plane: Floats, geometry: Geometry) -> tuple[str, ...]:
    """Blank pixels that hold values but no measurement, and return a warning for each kind."""
    warnings = []
    off_sky = 0 if geometry.wcs is None else blanks.blank_off_sky(plane, geometry)
    if off_sky:
        warnings.append(f"{off_sky:,} pixels lie off the sky or on its horizon, and were blanked.")
    border = blanks.blank_flat_border(plane)
    if border:
        warnings.append(f"A flat border of {border:,} pixels holds no noise, and was blanked.")
    return tuple(warnings)
