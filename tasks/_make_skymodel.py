"""Calibration sky models."""

from __future__ import annotations

from pathlib import Path

from hetufinder.definitions import options_of, pick
from hetufinder.options import INERT, Options
from hetufinder.shell.tasks import Values, task, without
from hetufinder.skymodel.options import SkyModelOptions


@task(without(options_of(Options, SkyModelOptions), "stop_at", "polarisation_do") | INERT)
def make_skymodel(values: Values) -> list[Path]:
    """Write a deconvolved sky model for DP3, LSMTool, WSClean and Tigger.

    It also writes a clean mask and the residual. A cube gives spectral indices unless
    spectralindex_do=False.
    """
    from hetufinder.shell.products import make_models

    return make_models(values, pick(SkyModelOptions, values))
