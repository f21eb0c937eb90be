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
        "The (size, step) of the sliding boxes in which the noise is measured. With None there "
        "are no boxes: emission is masked, and the maps follow the noise on whatever scales it "
        "varies.",
        "px",
    )
    rms_map: bool | None = option(
        None,
        boolean,
        "True makes an rms map, and False uses one rms for the whole image. None decides from the "
        "image.",
    )
    rms_value: float | None = option(
        None, POSITIVE, "A constant rms, in place of the measured one.", "Jy/beam"
    )
    mean_map: str = option(
        "default",
        choice("default", "zero", "const", "map"),
        "The background level to subtract: 'zero', a constant ('const') or a 'map'. 'default' "
        "decides from the image.",
    )
    kappa_clip: float | None = option(
        None,
        number(2),
        "Pixels further than this from the mean are clipped when the noise is measured. With "
        "None, the level starts at 3 and rises with the number of beams in a box.",
        "sigma",
    )
    adaptive_rms_box: bool = option(
        False, boolean, "Measure the rms in a smaller box near bright sources."
    )
    rms_box_bright: Box | None = option(
        None,
        _BOX,
        "The (size, step) of the smaller box of adaptive_rms_box. None chooses them from the "
        "sizes of the bright sources.",
        "px",
    )
    adaptive_thresh: float | None = option(
        None,
        POSITIVE,
        "Sources above this level get the smaller box of adaptive_rms_box. A value under 10 "
        "counts as 10. With None, the level is lowered from 500 to 50 until five sources pass.",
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

    thresh_pix: float = option(
        5.0, POSITIVE, "An island is kept only if its peak is above this level.", "sigma"
    )
    thresh_isl: float = option(
        3.0, POSITIVE, "An island consists of connected pixels above this level.", "sigma"
    )
    thresh: str | None = option(
        None,
        choice("hard", "fdr"),
        "'hard' or None uses thresh_pix as it is. 'fdr' replaces thresh_pix with the level that "
        "gives the false-detection rate fdr_alpha.",
    )
    fdr_alpha: float = option(
        0.05, number(high=1, above=0), "The false-detection rate for thresh='fdr'."
    )
    minpix_isl: int | None = option(
        None,
        integer(0),
        "The smallest area of an island. None means a third of the beam's area.",
        "px",
    )
    maxpix_isl: int | None = option(
        None, integer(1), "The largest area of an island. None sets no limit.", "px"
    )
    src_ra_dec: tuple[tuple[float, float], ...] | None = option(
        None,
        rows(number(), number(-90, 90)),
        "Positions for forced photometry, as a list of (RA, Dec). One source is measured at each.",
        "deg",
    )
    src_radius_pix: float | None = option(
        None,
        POSITIVE,
        "Each position of src_ra_dec is matched to the nearest source within this radius. With "
        "None, a position is matched only to a source that it lies on.",
        "px",
    )
