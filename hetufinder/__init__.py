"""A source finder for radio images, with PyBDSF's interface and the HeTu-v2 network."""

from __future__ import annotations

import gc
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hetufinder.compat.image import Image, process_image
    from hetufinder.compat.registration import register_as_bdsf
    from hetufinder.errors import InputError

# onnxruntime sends telemetry unless this is set before it loads. Worker processes inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = ["Image", "InputError", "process_image", "register_as_bdsf"]

_HOMES = {
    "Image": "compat.image",
    "InputError": "errors",
    "process_image": "compat.image",
    "register_as_bdsf": "compat.registration",
}


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that the command line answers at once."""
    if name == "image":
        return import_module("hetufinder.image")
    if name not in _HOMES:
        raise AttributeError(f"module 'hetufinder' has no attribute {name!r}")
    collecting = gc.isenabled()
    gc.disable()  # it would walk the libraries' objects again and again, and free nothing
    try:
        return getattr(import_module(f"hetufinder.{_HOMES[name]}"), name)
    finally:
        if collecting:
            gc.enable()
