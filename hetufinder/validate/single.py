"""One image from its file to its catalogues and their validation, as the task runs it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from hetufinder.core.fields import Values, from_options
from hetufinder.core.planes import scratch_of
from hetufinder.output.products import check_products, plan_products, product_settings
from hetufinder.output.summary import RunLog
from hetufinder.output.writing import Product, check_writable
from hetufinder.pipeline import run
from hetufinder.pipeline.findings import Findings
from hetufinder.pipeline.settings import Settings
from hetufinder.survey.settings import SpreadSettings
from hetufinder.survey.single import changed_options
from hetufinder.survey.tiles import network_on, read_whole_or_tiled
from hetufinder.validate import rounds
from hetufinder.validate.products import validation_products
from hetufinder.validate.validation import Checks, Validation


class ValidationRun:
    """The task validate, in its steps. Making one reads the inputs and refuses any mistake.

    ``values`` are its checked options, which name an outdir.
    """

    def __init__(self, values: Values, written_later: Sequence[Path] = ()) -> None:
        self._settings = Settings.from_values(values)
        products = product_settings(values, None)
        check_products(self._settings, products)
        folder = Path(values["outdir"]).expanduser()
        check_writable(folder)
        self._log = RunLog(folder, self._settings.read.path.name, changed_options(values))
        spread = from_options(SpreadSettings, values)
        self._scheduler = spread.scheduler
        self._image = read_whole_or_tiled(
            self._settings.read, replace(spread, scheduler=None), folder
        )
        # A cluster takes the injections of an image that fits in memory, and a mosaic's network.
        self._is_mosaic = scratch_of(self._image.pixels) is not None
        reference = values.get("reference")
        self._checks = Checks.prepare(self._image, self._settings, reference, values)

        # The catalogues and their validation are one set, so neither outlives the other.
        of_run = replace(products, report=False)  # the validation's report shows the run too
        plan = plan_products(self._image, self._settings, of_run, written_later)
        stem = folder / self._image.base
        own = validation_products(stem, has_reference=bool(reference), report=products.report)
        inputs = [*plan.inputs, *([Path(reference).expanduser()] if reference else [])]
        products_of_run = map(_from_validation, plan.products)
        self._plan = replace(plan, products=[*products_of_run, *own], inputs=inputs).checked()

    def find(self, progress: run.Progress | None = None) -> Findings:
        scheduler = self._scheduler if self._is_mosaic else None
        with network_on(scheduler, self._settings.network) as backend:
            results = run.run_stages(self._image, self._settings, progress, backend=backend)
        return cast(Findings, results)

    def validate(self, findings: Findings, progress: rounds.Progress | None = None) -> Validation:
        return self._checks.run(findings, None if self._is_mosaic else self._scheduler, progress)

    def write(self, validation: Validation) -> list[str]:
        """Write the products and the log, and return a summary."""
        files = self._plan.write(validation)
        summary = self._log.finish(validation.findings)
        return [
            *summary,
            *validation.summary_lines(),
            f"wrote {len(files)} files in {files[-1].parent}",
        ]


def _from_validation(product: Product) -> Product:
    """Return a product of the findings as one that is written from their validation."""
    return Product(product.path, lambda draft, one: product.write(draft, one.findings))
