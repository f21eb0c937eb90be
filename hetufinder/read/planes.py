"""A stored image as planes of Jy/beam, by Stokes parameter and channel."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError, NoBeam
from hetufinder.core.planes import Scratch, for_bands, map_planes
from hetufinder.read.axes import Axes, axis_values, channel_frequencies, find_axes
from hetufinder.read.beams import beam_in_cards, beam_in_history
from hetufinder.read.header import header_number, header_text, header_unit
from hetufinder.read.raw import RawImage
from hetufinder.read.settings import ReadSettings
from hetufinder.sky.beam import Beam
from hetufinder.sky.blanks import blank_unmeasured
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.units import jy_per_beam

_STOKES = {1: "I", 2: "Q", 3: "U", 4: "V", -1: "RR", -2: "LL", -5: "XX", -6: "YY"}
PARALLEL_HANDS = ("RR", "LL", "XX", "YY")
_PICTURE_BEAM = Beam(3.0, 3.0)  # FIRST's, in pixels


@dataclass(frozen=True)
class PlaneReader:
    raw: RawImage
    settings: ReadSettings
    scratch: Scratch | None = None  # where planes are kept, if not in memory
    _geometries: dict[Beam, Geometry] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def axes(self) -> Axes:
        if self.raw.is_picture:
            return Axes(1, 2, None, None, None)
        axes = find_axes(self.raw.header, self.raw.data.ndim)
        known = (axes.x, axes.y, axes.spectral, axes.stokes)
        others = [n + 1 for n in range(self.raw.data.ndim) if n + 1 not in known]
        unknown = [axis for axis in others if self._length(axis) > 1]
        if len(unknown) == 1 and axes.spectral is None and self.settings.frequency_sp:
            return replace(axes, spectral=unknown[0])
        if unknown:
            kind = header_text(self.raw.header, f"CTYPE{unknown[0]}")
            raise InputError(
                f"Axis {unknown[0]} ({kind!r}) has several planes but is neither frequency nor "
                "Stokes. Save one plane or, if they are channels, give frequency_sp."
            )
        return axes

    def _length(self, axis: int | None) -> int:
        data = self.raw.data
        return data.shape[-axis] if axis and axis <= data.ndim else 1

    @property
    def full_size(self) -> tuple[int, int]:
        """Rows and columns before trimming."""
        return self._length(self.axes.y), self._length(self.axes.x)

    @cached_property
    def window(self) -> tuple[slice, slice]:
        rows, columns = self.full_size
        x0, x1, y0, y1 = self.settings.trim_box or (0, columns, 0, rows)
        x0, x1, y0, y1 = max(x0, 0), min(x1, columns), max(y0, 0), min(y1, rows)
        if x0 >= x1 or y0 >= y1:
            raise InputError(
                f"trim_box={self.settings.trim_box} leaves nothing of the {columns} x {rows} "
                "image. It is (xmin, xmax, ymin, ymax)."
            )
        return slice(y0, y1), slice(x0, x1)

    @cached_property
    def channels(self) -> int:
        count = len(self.raw.channel_files) or self._length(self.axes.spectral)
        for name in ("frequency_sp", "beam_spectrum"):
            given = getattr(self.settings, name)
            if given and len(given) != count:
                raise InputError(
                    f"{name} has {len(given)} entries, but the image has {count} channels."
                )
        return count

    @cached_property
    def stokes(self) -> tuple[str, ...]:
        """The name of each plane along the Stokes axis."""
        axis = self.axes.stokes
        header = self.raw.header
        if axis is None:
            return ("I",)
        codes = np.rint(axis_values(header, axis, self._length(axis))).astype(int)
        if codes[0] == 0:  # CRVAL was left at 0
            codes += 1
        return tuple(_STOKES.get(code, f"code {code}") for code in codes)

    @cached_property
    def frequencies_hz(self) -> Floats | None:
        if self.settings.frequency and self.channels == 1:
            return np.array([self.settings.frequency])
        if self.settings.frequency_sp:
            return np.array(self.settings.frequency_sp)
        if self.raw.channel_files:
            listed = [file.frequency_hz for file in self.raw.channel_files]
            return np.array(listed) if all(listed) else None
        return channel_frequencies(self.raw.header, self.axes.spectral, self.channels)

    @property
    def channel_width_hz(self) -> float | None:
        two = channel_frequencies(self.raw.header, self.axes.spectral, 2)
        return None if two is None else float(two[1] - two[0])

    @cached_property
    def listed_beams(self) -> tuple[Beam | None, ...]:
        """A beam for each channel, if the options or the file list them; None for a dead one."""
        if self.settings.beam_spectrum:
            return tuple(Beam(*beam) for beam in self.settings.beam_spectrum)
        beams = self.raw.channel_beams or tuple(
            beam_in_cards(self.raw.header, str(n + 1)) for n in range(min(self.channels, 9999))
        )
        beams = beams * self.channels if len(beams) == 1 else beams
        return (
            beams if len(beams) == self.channels and any(beams) and not self.settings.beam else ()
        )

    @cached_property
    def common_beam(self) -> Beam:
        """The one beam of the options or the header."""
        if self.settings.beam:
            return Beam(*self.settings.beam)
        if self.raw.is_picture:
            return _PICTURE_BEAM
        beam = beam_in_cards(self.raw.header) or beam_in_history(self.raw.header)
        if beam:
            return beam
        raise NoBeam(
            "The header gives no beam (BMAJ and BMIN, a BEAMS table or AIPS history). "
            "Give beam=(major, minor, angle) in degrees."
        )

    def beam_of(self, channel: int) -> Beam | None:
        return self.listed_beams[channel] if self.listed_beams else self.common_beam

    def geometry(self, beam: Beam) -> Geometry:
        if beam not in self._geometries:
            rows, columns = self.window
            wcs = self.axes.wcs and self.axes.wcs[self.window]
            size = rows.stop - rows.start, columns.stop - columns.start
            self._geometries[beam] = Geometry(wcs, size, beam, self.settings.beam_frame).checked()
        return self._geometries[beam]

    @property
    def bunit(self) -> str:
        """The unit of the stored values, or nothing if the header names none."""
        return self.settings.bunit or header_unit(self.raw.header)

    def to_jy_per_beam(self, channel: int, beam: Beam) -> float:
        """Return the factor that turns the stored values of a channel into Jy/beam."""
        hertz = None if self.frequencies_hz is None else self.frequencies_hz[channel]
        beam_area_px = self.geometry(beam).beam_area_px
        return jy_per_beam(self.bunit, beam, beam_area_px, hertz or self.settings.frequency)

    def unit_notes(self, channel: int, beam: Beam) -> tuple[str, ...]:
        """Return a line for the log, unless the file says that it is in Jy/beam."""
        if self.raw.is_picture:
            return ()
        if not self.bunit:
            named = header_text(self.raw.header, "BUNIT")
            return (f"The header names no unit (BUNIT = {named!r}). It is taken as Jy/beam.",)
        factor = self.to_jy_per_beam(channel, beam)
        if factor == 1:
            return ()
        return (f"Converted from {self.bunit} to Jy/beam, by a factor of {factor:.5g}.",)

    def raw_plane(self, channel: int, stokes: str = "I") -> Floats:
        """Return a new (rows, columns) array in the file's unit, trimmed, with NaN for blanks."""
        if self.raw.channel_files:
            settings = ReadSettings(trim_box=self.settings.trim_box)
            reader = PlaneReader(self.raw.channel_files[channel].read(), settings, self.scratch)
            return reader.raw_plane(0, stokes)
        if stokes not in self.stokes:
            return self._derived_plane(channel, stokes)
        data = self.raw.data
        header = self.raw.header
        axes = self.axes
        wanted = {axes.spectral: channel, axes.stokes: self.stokes.index(stokes)}
        index = wanted | dict(zip((axes.y, axes.x), self.window, strict=True))
        view = data[tuple(index.get(axis, 0) for axis in range(data.ndim, 0, -1))]
        view = view.T if axes.x > axes.y else view
        scale = header_number(header, "BSCALE") or 1.0
        zero = header_number(header, "BZERO") or 0.0
        blank = header_number(header, "BLANK") if view.dtype.kind in "iu" else None
        plane = (self.scratch or np).zeros(view.shape, np.float32)

        def convert(rows: slice) -> None:
            stored = view[rows]
            plane[rows] = stored if (scale, zero) == (1, 0) else stored * np.float64(scale) + zero
            if blank is not None:
                plane[rows][stored == blank] = np.nan
            self.raw.drop_pages()

        with np.errstate(over="ignore"):
            for_bands(convert, view.shape)
        return plane

    def _derived_plane(self, channel: int, stokes: str) -> Floats:
        """Stokes I from parallel hands; one hand alone stands for it, as for unpolarised sky."""
        hands = [name for name in self.stokes if name in PARALLEL_HANDS]
        if stokes != "I" or not (hands or len(self.stokes) == 1):
            raise InputError(
                f"The image has no Stokes {stokes} plane, only {', '.join(self.stokes)}."
            )
        planes = [self.raw_plane(channel, hand) for hand in hands or self.stokes]
        return map_planes(lambda *bands: np.mean(bands, axis=0), *planes, out=planes[0])

    def read_plane(self, channel: int, stokes: str = "I") -> Floats:
        """Return one plane in Jy/beam, blanked."""
        plane = self.raw_plane(channel, stokes)
        beam = self.beam_of(channel)
        if beam is None:
            plane.fill(np.nan)
        elif not self.raw.is_picture:
            factor = self.to_jy_per_beam(channel, beam)
            if factor != 1:
                plane *= factor
            blank_unmeasured(plane, self.settings.blank_limit)
        return plane
