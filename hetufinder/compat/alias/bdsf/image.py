"""Where PyBDSF keeps the type of its result."""

from hetufinder import Image

__all__ = ["Image"]
