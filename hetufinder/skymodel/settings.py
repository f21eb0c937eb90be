"""The options of ``make_skymodel``."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Checked, option
from hetufinder.core.parsers import integer, number, text


@dataclass(frozen=True, repr=False)
class SkyModelSettings(Checked):
    """Which sources a calibrator is given"""

    outdir: str | None = option(None, text, "Folder for the products; None is BASE_skymodel.")
    min_flux: float = option(0.0, number(0), "Leave out fainter sources.", "Jy")
    max_sources: int | None = option(None, integer(1), "Keep only so many, the brightest.")
    max_components: int | None = option(
        None,
        integer(1),
        "Budget of the models; components of one source are merged to fit. None keeps all "
        "that the data need.",
    )
    spectral_index: float = option(
        -0.8, number(-20, 20), "For sources too faint to show their own."
    )
    target_flux: float | None = option(
        None,
        number(above=0),
        "Also group the model into directions, about calibrators of this flux (needs LSMTool), "
        "and tag those dE for Tigger.",
        "Jy",
    )
    pbcor_image: str | None = option(
        None,
        text,
        "The image's beam-corrected twin. Models of true flux are then written too.",
        input_file="either",
    )
    pb_image: str | None = option(
        None,
        text,
        "The primary beam's response, in place of pbcor_image.",
        input_file="either",
    )

    def check(self) -> None:
        if self.pbcor_image and self.pb_image:
            raise InputError("pbcor_image and pb_image both give the primary beam. Keep one.")
