"""Where PyBDSF keeps the type of its result, as ``bdsf.image.Image``."""

from hetufinder.compat.image import Image

__all__ = ["Image"]
