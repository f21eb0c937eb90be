"""The options of Oddity."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.fields import (
    Checked,
    option,
)
from hetufinder.core.parsers import (
    boolean,
    number,
)

DIFFUSE_PENALTY = 2.0


@dataclass(frozen=True, repr=False)
class DiffuseSettings(Checked):
    """Diffuse emission"""

    diffuse_do: bool = option(False, boolean, "Search for diffuse emission with Oddity.")
    diffuse_penalty: float = option(
        DIFFUSE_PENALTY,
        number(-5, 1000),
        "This is subtracted from the log odds of every diffuse source, so a higher value finds "
        "fewer.",
    )
