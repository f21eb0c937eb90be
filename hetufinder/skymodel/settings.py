"""The options of ``make_skymodel``."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Checked, option
from hetufinder.core.parsers import integer, number, text


@dataclass(frozen=True, repr=False)
class SkyModelSettings(Checked):
    """Which sources a calibrator is given"""

    outdir: str | None = option(
        None, text, "The folder for the products. None means BASE_skymodel."
    )
    min_flux: float = option(0.0, number(0), "Leave out sources that are fainter than this.", "Jy")
    max_sources: int | None = option(
        None, integer(1), "Keep only this many sources, starting with the brightest."
    )
    max_components: int | None = option(
        None,
        integer(1),
        "The most components that a model may have. Components of the same source are merged to "
        "meet this limit. None keeps all that the data need.",
    )
    spectral_index: float = option(
        -0.8, number(-20, 20), "The spectral index of sources whose own index cannot be measured."
    )
    target_flux: float | None = option(
        None,
        number(above=0),
        "Also group the model into directions around calibrators of at least this flux, and tag "
        "those calibrators dE for Tigger. This needs LSMTool.",
        "Jy",
    )
    pbcor_image: str | None = option(
        None,
        text,
        "The same image corrected for the primary beam. With it, the models are also written in "
        "true flux.",
        input_file="either",
    )
    pb_image: str | None = option(
        None,
        text,
        "An image of the primary beam's response, as an alternative to pbcor_image.",
        input_file="either",
    )

    def check(self) -> None:
        if self.pbcor_image and self.pb_image:
            raise InputError("pbcor_image and pb_image both give the primary beam. Keep one.")
