"""The main job."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hetufinder.definitions import options_of
from hetufinder.options import INERT, Options
from hetufinder.output.options import ContentOptions, LayoutOptions, ProductOptions
from hetufinder.shell.tasks import Values, task
from hetufinder.survey.options import SpreadOptions

if TYPE_CHECKING:
    from hetufinder import Image


@task(
    options_of(Options, ProductOptions, ContentOptions, LayoutOptions, SpreadOptions) | INERT,
    "{}_hetufinder",
)
def process_image(values: Values) -> Image | None:
    """Find, fit and classify the sources in an image, and write the products.

    They go into outdir as BASE.srl.fits, BASE.hetu.reg, BASE.sky_model.fits and so on. From
    Python it returns what hetufinder.process_image does, or None if it worked in tiles.
    """
    from hetufinder.shell.products import write_products

    return write_products(values).image
