"""A source finder for radio images, with PyBDSF's interface and the HeTu-v2 network.

docs/api.md describes the public names. Each is imported when it is first used, so that the command
line answers at once.
"""

from __future__ import annotations

import logging
import os
from importlib import import_module
from typing import Any

from hetufinder.core.garbage import importing_libraries
from hetufinder.core.version import __version__

# onnxruntime sends telemetry unless this is set before it loads. Worker processes inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

logging.getLogger(__name__).addHandler(logging.NullHandler())

_NAMES_BY_MODULE = {
    "associate.physical": ["associate_sources"],
    "catalog.component_lists": ["component_table"],
    "compat.image": ["Image", "process_image"],
    "compat.registration": ["register_as_bdsf"],
    "core.errors": ["InputError"],
    "detect.background": ["estimate_background"],
    "detect.islands": ["find_islands"],
    "detect.settings": ["BackgroundSettings", "IslandSettings"],
    "diffuse.settings": ["DiffuseSettings"],
    "diffuse.sources": ["find_diffuse_sources"],
    "measure.fitting": ["fit_gaussians"],
    "measure.psf": ["measure_psf"],
    "measure.settings": [
        "FitSettings",
        "GroupingSettings",
        "PolarisationSettings",
        "PsfSettings",
        "SpectrumSettings",
        "WaveletSettings",
    ],
    "measure.sources": ["group_gaussians"],
    "measure.wavelets": ["search_wavelet_scales"],
    "output.products": ["write_products"],
    "output.settings": ["ProductSettings"],
    "pipeline.classify": ["classify_cutout"],
    "pipeline.findings": ["Findings"],
    "pipeline.run": ["find_sources"],
    "pipeline.settings": ["Settings"],
    "read.images": ["read_image"],
    "read.settings": ["ReadSettings"],
    "segment.instances": ["find_instances"],
    "segment.settings": ["NetworkSettings"],
    "sky.beam": ["Beam"],
    "sky.image": ["RadioImage"],
    "skymodel.build": ["build_sky_model"],
    "skymodel.settings": ["SkyModelSettings"],
    "survey.tiles": ["find_in_tiles"],
    "validate.completeness": ["measure_completeness"],
    "validate.counts": ["count_sources"],
    "validate.products": ["write_validation"],
    "validate.reference": ["compare_with_reference"],
    "validate.reliability": ["measure_reliability"],
    "validate.settings": ["CountSettings", "InjectionSettings", "ReferenceSettings"],
    "validate.validation": ["Validation", "validate_catalogue"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = ["__version__", *sorted(_MODULE_OF)]


def __dir__() -> list[str]:
    return [*__all__, "image"]


def __getattr__(name: str) -> Any:
    if name == "image":
        return import_module("hetufinder.image")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'hetufinder' has no attribute {name!r}")
    with importing_libraries():
        globals()[name] = getattr(import_module(f"hetufinder.{_MODULE_OF[name]}"), name)
    return globals()[name]
