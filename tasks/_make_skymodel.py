"""Calibration sky models."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from hetufinder.definitions import options_of, pick
from hetufinder.options import INERT, Options
from hetufinder.shell.tasks import Values, task, without
from hetufinder.skymodel.options import SkyModelOptions

_OPTIONS = without(options_of(Options, SkyModelOptions), "stop_at", "polarisation_do") | INERT
_OPTIONS["spectralindex_do"] = replace(_OPTIONS["spectralindex_do"], default=True)


@task(_OPTIONS, "{}_skymodel")
def make_skymodel(values: Values) -> list[Path]:
    """Write a deconvolved sky model for DP3, LSMTool, WSClean and Tigger.

    It also writes a clean mask and the residual. A cube gives spectral indices unless
    spectralindex_do=False.
    """
    from hetufinder.shell.products import make_models

    return make_models(values, pick(SkyModelOptions, values))
