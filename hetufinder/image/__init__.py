"""Reading images: formats, sky geometry and the beam."""

from typing import Any

import hetufinder


def __getattr__(name: str) -> Any:
    """PyBDSF's callers know the result type as ``bdsf.image.Image``."""
    if name != "Image":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return hetufinder.Image
