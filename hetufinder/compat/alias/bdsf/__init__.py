"""hetufinder under PyBDSF's name. Only ``register_as_bdsf`` puts this folder on the path."""

from hetufinder import __version__, process_image

from . import image

__all__ = ["__version__", "image", "process_image"]
