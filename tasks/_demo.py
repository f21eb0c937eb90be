"""A first run that needs no data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hetufinder.core.errors import InputError
from hetufinder.core.fields import from_options, option, options_of
from hetufinder.core.parsers import integer, text
from hetufinder.output.settings import FORMATS, IMAGE_TYPES
from hetufinder.shell.tasks import TaskValues, task

if TYPE_CHECKING:
    from hetufinder import Image


@dataclass(frozen=True)
class DemoOptions:
    outdir: str = option("hetufinder_demo", text, "The folder for the field and its products.")
    size: int = option(448, integer(128, 8192), "The side of the field.", "px")
    seed: int = option(1, integer(0), "The random seed of the simulation.")


@task(options_of(DemoOptions))
def demo(values: TaskValues) -> Image:
    """Simulate a field, process it, and write its products, a report and an overview picture."""
    from hetufinder.compat.image import Image
    from hetufinder.core.files import atomic_write
    from hetufinder.shell.reporting import run_with_report
    from hetufinder.survey.single import process_file
    from hetufinder.training.demo_field import demo_field, is_demo_field

    options = from_options(DemoOptions, values)
    field = Path(options.outdir, "demo.fits").expanduser()
    if field.exists() and not is_demo_field(field):
        raise InputError(
            f"{field} exists and is not the demo's own, so it is kept. Give another outdir."
        )
    with atomic_write(field) as draft:
        demo_field(options.size, options.seed).writeto(draft)
    images = tuple(kind for kind in IMAGE_TYPES if not kind.startswith(("ch0", "pi", "psf_")))
    products = {
        "outdir": options.outdir,
        "formats": FORMATS,
        "images": images,
        "overview": True,
        "report": True,
    }
    given = TaskValues({"filename": str(field)} | products)
    image = Image.of_results(run_with_report(process_file, given).results, given)
    print(f"Open {field.with_suffix('.report.html')} in a browser")
    print(f"or look at {field.with_suffix('.overview.png')}")
    return image
