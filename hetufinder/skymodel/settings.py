"""The options of ``make_skymodel``."""

from __future__ import annotations

from dataclasses import dataclass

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
        "Budget of the text models; extended sources are thinned to fit. None thins them as far "
        "as the noise hides it.",
    )
    spectral_index: float = option(-0.8, number(-20, 20), "For sources without a measured one.")
    target_flux: float | None = option(
        None,
        number(above=0),
        "Also group the model into directions, about calibrators of this flux (needs LSMTool).",
        "Jy",
    )
