"""The main job."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hetufinder.pipeline.settings import IGNORED_PYBDSF_OPTIONS
from hetufinder.shell.tasks import TaskValues, task
from hetufinder.survey.settings import IMAGE_OPTIONS

if TYPE_CHECKING:
    from hetufinder import Image


@task(IMAGE_OPTIONS | IGNORED_PYBDSF_OPTIONS, "{}_hetufinder")
def process_image(values: TaskValues) -> Image:
    """Find, fit and classify the sources in an image, and write the products.

    The products go into outdir as BASE.srl.fits, BASE.hetu.reg, BASE.sky_model.fits and so on,
    where BASE is the image's name without its ending. Called from Python, the task returns an
    Image, as hetufinder.process_image does.
    """
    from hetufinder.compat.image import Image
    from hetufinder.shell.reporting import run_with_report
    from hetufinder.survey.single import process_file

    return Image.of_results(run_with_report(process_file, values).results, values)
