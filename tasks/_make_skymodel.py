"""Calibration sky models."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from hetufinder.core.fields import options_of
from hetufinder.pipeline.settings import FINDING_OPTIONS, IGNORED_PYBDSF_OPTIONS
from hetufinder.shell.tasks import TaskValues, task, without
from hetufinder.skymodel.settings import SkyModelSettings
from hetufinder.survey.settings import SpreadSettings

_OPTIONS = FINDING_OPTIONS | options_of(SkyModelSettings, SpreadSettings) | IGNORED_PYBDSF_OPTIONS
_OPTIONS = without(_OPTIONS, "polarisation_do", "scheduler")
_OPTIONS["spectralindex_do"] = replace(_OPTIONS["spectralindex_do"], default=True)


@task(_OPTIONS, "{}_skymodel")
def make_skymodel(values: TaskValues) -> list[Path]:
    """Write a deconvolved sky model for DP3, LSMTool, WSClean and Tigger.

    The task also writes a clean mask and the residual. From a cube or WSClean's channel images, it
    fits a spectrum to each component (unless spectralindex_do=False) and writes a FITS model for
    each channel. With pbcor_image or pb_image, every model is also written in true flux.
    """
    from hetufinder.shell.reporting import run_with_report
    from hetufinder.survey.single import model_file

    return run_with_report(model_file, values).files
