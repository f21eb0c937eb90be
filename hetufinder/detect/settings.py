"""The options of the mean and rms maps, and of islands."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.errors import InputError
from hetufinder.core.fields import (
    Checked,
    option,
)
from hetufinder.core.parsers import (
    POSITIVE,
    boolean,
    choice,
    fixed,
    integer,
    number,
    rows,
)

Box = tuple[int, int]
_BOX = fixed(integer(2), integer(1))


@dataclass(frozen=True, repr=False)
class BackgroundSettings(Checked):
    """Mean and rms maps"""

    rms_box: Box | None = option(
        None,
        _BOX,
        "(size, step) of the boxes in which noise is measured; None masks the emission and "
        "follows the noise on the scales on which it varies.",
        "px",
    )
    rms_map: bool | None = option(
        None, boolean, "True for an rms map, False for a constant; None decides."
    )
    rms_value: float | None = option(
        None, POSITIVE, "A constant rms, in place of the measured one.", "Jy/beam"
    )
    mean_map: str = option(
        "default",
        choice("default", "zero", "const", "map"),
        "The background level: 'zero', 'const', 'map', or 'default' to decide.",
    )
    kappa_clip: float | None = option(
        None, number(2), "Clipping level; None grows with the beams in a box, from 3.", "sigma"
    )
    adaptive_rms_box: bool = option(False, boolean, "Use a smaller box near bright sources.")
    rms_box_bright: Box | None = option(
        None, _BOX, "That smaller (size, step); None chooses.", "px"
    )
    adaptive_thresh: float | None = option(
        None,
        POSITIVE,
        "Sources above this (at least 10) are bright; None falls from 500 to 50 until five are.",
        "sigma",
    )

    def check(self) -> None:
        for name in ("rms_box", "rms_box_bright"):
            box = getattr(self, name)
            if box and box[1] > box[0]:
                raise InputError(f"{name} is (size, step), and its step cannot exceed its size.")

    @property
    def given_rms(self) -> float | None:
        """The constant that replaces the measured rms. ``rms_map=True`` overrides it."""
        return None if self.rms_map else self.rms_value

    @property
    def wants_constant_rms(self) -> bool:
        return self.rms_map is False or self.given_rms is not None


@dataclass(frozen=True, repr=False)
class IslandSettings(Checked):
    """Islands"""

    thresh_pix: float = option(5.0, POSITIVE, "An island needs a peak above this.", "sigma")
    thresh_isl: float = option(3.0, POSITIVE, "An island ends below this.", "sigma")
    thresh: str | None = option(
        None,
        choice("hard", "fdr"),
        "'hard' (or None) uses thresh_pix; 'fdr' replaces it by a false-detection rate.",
    )
    fdr_alpha: float = option(0.05, number(high=1, above=0), "The rate for thresh='fdr'.")
    minpix_isl: int | None = option(
        None, integer(0), "Smallest island; None is a third of the beam's area.", "px"
    )
    maxpix_isl: int | None = option(None, integer(1), "Largest island.", "px")
    src_ra_dec: tuple[tuple[float, float], ...] | None = option(
        None,
        rows(number(), number(-90, 90)),
        "Measure one source at each of these (RA, Dec).",
        "deg",
    )
    src_radius_pix: float | None = option(
        None,
        POSITIVE,
        "A position takes the nearest source within this; None takes only one that it lies on.",
        "px",
    )
