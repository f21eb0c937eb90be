"""A stored image as planes of Jy/beam, by Stokes parameter and channel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.errors import InputError, NoBeam
from hetufinder.image.axes import Axes, axis_values, channel_frequencies, find_axes
from hetufinder.image.beam import Beam, beam_in_cards, beam_in_history
from hetufinder.image.gaussians import ellipse_of
from hetufinder.image.geometry import Geometry
from hetufinder.image.header import header_number, header_text
from hetufinder.image.stored import Stored
from hetufinder.image.units import jy_per_beam
from hetufinder.options import InputOptions

_STOKES = {1: "I", 2: "Q", 3: "U", 4: "V", -1: "RR", -2: "LL", -5: "XX", -6: "YY"}
_PICTURE_BEAM = Beam(3.0, 3.0)  # FIRST's, in pixels
_BEAM_RANGE_PX = (0.8, 1000.0)


@dataclass(frozen=True)
class Cube:
    stored: Stored
    options: InputOptions

    @cached_property
    def axes(self) -> Axes:
        if self.stored.is_picture:
            return Axes(1, 2, None, None, None)
        axes = find_axes(self.stored.header, self.stored.data.ndim)
        known = (axes.x, axes.y, axes.spectral, axes.stokes)
        others = [n + 1 for n in range(self.stored.data.ndim) if n + 1 not in known]
        unknown = [axis for axis in others if self._length(axis) > 1]
        if len(unknown) == 1 and axes.spectral is None and self.options.frequency_sp:
            return replace(axes, spectral=unknown[0])
        if unknown:
            kind = header_text(self.stored.header, f"CTYPE{unknown[0]}")
            raise InputError(
                f"Axis {unknown[0]} ({kind!r}) has several planes but is neither frequency nor "
                "Stokes. Save one plane or, if they are channels, give frequency_sp."
            )
        return axes

    def _length(self, axis: int | None) -> int:
        data = self.stored.data
        return data.shape[-axis] if axis and axis <= data.ndim else 1

    @property
    def full_size(self) -> tuple[int, int]:
        """Rows and columns before trimming."""
        return self._length(self.axes.y), self._length(self.axes.x)

    @cached_property
    def window(self) -> tuple[slice, slice]:
        rows, columns = self.full_size
        x0, x1, y0, y1 = self.options.trim_box or (0, columns, 0, rows)
        x0, x1, y0, y1 = max(x0, 0), min(x1, columns), max(y0, 0), min(y1, rows)
        if x0 >= x1 or y0 >= y1:
            raise InputError(
                f"trim_box={self.options.trim_box} leaves nothing of the {columns} x {rows} image. "
                "It is (xmin, xmax, ymin, ymax)."
            )
        return slice(y0, y1), slice(x0, x1)

    @cached_property
    def channels(self) -> int:
        count = self._length(self.axes.spectral)
        for name in ("frequency_sp", "beam_spectrum"):
            if (given := getattr(self.options, name)) and len(given) != count:
                raise InputError(
                    f"{name} has {len(given)} entries, but the image has {count} channels."
                )
        return count

    @cached_property
    def stokes(self) -> tuple[str, ...]:
        """The name of each plane along the Stokes axis."""
        axis, header = self.axes.stokes, self.stored.header
        if axis is None:
            return ("I",)
        codes = np.rint(axis_values(header, axis, self._length(axis))).astype(int)
        codes += codes[0] == 0  # CRVAL left at 0
        return tuple(_STOKES.get(code, f"code {code}") for code in codes)

    @cached_property
    def frequencies_hz(self) -> Floats | None:
        if self.options.frequency and self.channels == 1:
            return np.array([self.options.frequency])
        if self.options.frequency_sp:
            return np.array(self.options.frequency_sp)
        return channel_frequencies(self.stored.header, self.axes.spectral, self.channels)

    @property
    def channel_width_hz(self) -> float | None:
        two = channel_frequencies(self.stored.header, self.axes.spectral, 2)
        return None if two is None else float(two[1] - two[0])

    @cached_property
    def listed_beams(self) -> tuple[Beam | None, ...]:
        """A beam for each channel, if the options or the file list them; None for a dead one."""
        if self.options.beam_spectrum:
            return tuple(Beam(*beam) for beam in self.options.beam_spectrum)
        beams = self.stored.channel_beams or tuple(
            beam_in_cards(self.stored.header, str(n + 1)) for n in range(min(self.channels, 9999))
        )
        beams = beams * self.channels if len(beams) == 1 else beams
        return beams if len(beams) == self.channels and any(beams) and not self.options.beam else ()

    @cached_property
    def common_beam(self) -> Beam:
        """The one beam of the options or the header."""
        if self.options.beam:
            return Beam(*self.options.beam)
        if self.stored.is_picture:
            return _PICTURE_BEAM
        if beam := beam_in_cards(self.stored.header) or beam_in_history(self.stored.header):
            return beam
        raise NoBeam(
            "The header gives no beam (BMAJ and BMIN, a BEAMS table or AIPS history). "
            "Give beam=(major, minor, angle) in degrees."
        )

    def beam_of(self, channel: int) -> Beam | None:
        return self.listed_beams[channel] if self.listed_beams else self.common_beam

    def geometry(self, beam: Beam) -> Geometry:
        rows, columns = self.window
        wcs = self.axes.wcs and self.axes.wcs[self.window]
        size = rows.stop - rows.start, columns.stop - columns.start
        geometry = Geometry(wcs, size, beam, self.options.beam_frame)
        major, minor, _ = ellipse_of(geometry.beam_px)
        if not _BEAM_RANGE_PX[0] <= minor <= major <= _BEAM_RANGE_PX[1]:
            raise InputError(
                f"The beam is {major:.3g} x {minor:.3g} pixels wide, outside 0.8 to 1000. "
                "Check the pixel size, or give beam=(major, minor, angle) in degrees."
            )
        return geometry

    @property
    def bunit(self) -> str:
        return self.options.bunit or header_text(self.stored.header, "BUNIT")

    def raw_plane(self, channel: int, stokes: str = "I") -> Floats:
        """A new (rows, columns) array in the file's unit, trimmed, with NaN for integer blanks."""
        if stokes not in self.stokes:
            return self._derived_plane(channel, stokes)
        data, header, axes = self.stored.data, self.stored.header, self.axes
        wanted = {axes.spectral: channel, axes.stokes: self.stokes.index(stokes)}
        index = wanted | dict(zip((axes.y, axes.x), self.window, strict=True))
        view = data[tuple(index.get(axis, 0) for axis in range(data.ndim, 0, -1))]
        view = view.T if axes.x > axes.y else view
        scale, zero = header_number(header, "BSCALE") or 1.0, header_number(header, "BZERO") or 0.0
        scaled = view if (scale, zero) == (1, 0) else view * np.float64(scale) + zero
        with np.errstate(over="ignore"):
            plane = np.array(scaled, np.float32, order="C")
        if view.dtype.kind in "iu" and (blank := header_number(header, "BLANK")) is not None:
            plane[view == blank] = np.nan
        self.stored.drop_pages()
        return plane

    def _derived_plane(self, channel: int, stokes: str) -> Floats:
        """Stokes I from parallel hands; one hand alone stands for it, as for unpolarised sky."""
        hands = [name for name in self.stokes if name in ("RR", "LL", "XX", "YY")]
        if stokes != "I" or not (hands or len(self.stokes) == 1):
            raise InputError(
                f"The image has no Stokes {stokes} plane, only {', '.join(self.stokes)}."
            )
        return np.mean([self.raw_plane(channel, hand) for hand in hands or self.stokes], axis=0)

    def to_jy_per_beam(self, plane: Floats, beam: Beam, frequency_hz: float | None) -> None:
        """Convert a plane from the file's unit, in place."""
        if not self.stored.is_picture:
            factor = jy_per_beam(self.bunit, beam, self.geometry(beam).beam_area_px, frequency_hz)
            if factor != 1:
                plane *= factor
