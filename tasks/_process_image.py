"""The main job."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hetufinder.definitions import options_of
from hetufinder.options import INERT, Options
from hetufinder.output.options import ContentOptions, LayoutOptions, ProductOptions
from hetufinder.shell.tasks import Values, task

if TYPE_CHECKING:
    from hetufinder import Image


@task(options_of(Options, ProductOptions, ContentOptions, LayoutOptions) | INERT)
def process_image(values: Values) -> Image:
    """Find, fit and classify the sources in an image, and write the products.

    They go into outdir as BASE.srl.fits, BASE.hetu.reg, BASE.sky_model.fits and so on.
    """
    from hetufinder.shell.products import run_and_write

    return run_and_write(values)
