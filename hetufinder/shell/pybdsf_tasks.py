"""The four tasks of PyBDSF's shell. Three of them act on the image that was processed last."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hetufinder.compat.archive import write_archive
from hetufinder.compat.image import Image
from hetufinder.compat.options import ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions
from hetufinder.core.errors import InputError
from hetufinder.core.fields import Option, Values, options_of
from hetufinder.shell.tasks import Task, TaskValues, load_task, without

_ARCHIVE_OPTIONS = without(options_of(ArchiveOptions), "outdir")


class ShellTask(Task):
    """A task that is found only in the shell, and saves no parset of its own beside its output."""

    def __init__(self, work: Callable[[TaskValues], Any], options: Mapping[str, Option]) -> None:
        super().__init__(work, options, output="")

    def run(self, given: Values) -> Any:
        return self.work(TaskValues(given))


class PyBDSFTasks:
    """Holds the image that was processed last, and the tasks that share that image."""

    def __init__(self) -> None:
        self.last_image: Image | None = None
        self._process_image = load_task("process_image")

    def by_name(self) -> dict[str, ShellTask]:
        tasks = [
            ShellTask(self.process_image, {**self._process_image.options, **_ARCHIVE_OPTIONS}),
            ShellTask(self.write_catalog, options_of(CatalogOptions)),
            ShellTask(self.export_image, options_of(ExportOptions)),
            ShellTask(self.show_fit, options_of(PanelOptions)),
        ]
        return {task.__name__: task for task in tasks}

    def process_image(self, values: TaskValues) -> Image:
        """Find, fit and classify the sources in an image, and write the products.

        They go into outdir. output_all and the savefits options also fill PyBDSF's folder,
        BASE_pybdsf, which is in outdir if that is set and otherwise beside the image.
        """
        own = {name: value for name, value in values.items() if name not in _ARCHIVE_OPTIONS}
        image: Image = self._process_image.run(own)
        image.set_pars(**{name: values[name] for name in _ARCHIVE_OPTIONS if name in values})
        results = image.views.results
        folder = Path(values.get("outdir") or results.settings.read.path.parent).expanduser()
        image.set_pars(outdir=values.get("outdir"))
        write_archive(folder, results, image.opts)
        self.last_image = image
        return image

    def write_catalog(self, values: TaskValues) -> None:
        """Write one catalogue of the image that was processed last."""
        self._processed_image().write_catalog_or_raise(values)

    def export_image(self, values: TaskValues) -> None:
        """Write one map, mask, model or residual of the image that was processed last."""
        self._processed_image().export_image_or_raise(values)

    def show_fit(self, values: TaskValues) -> None:
        """Show the results for the image that was processed last."""
        self._processed_image().show_fit_or_raise(values)

    def _processed_image(self) -> Image:
        if self.last_image is None:
            raise InputError("No image has been processed. Run process_image first.")
        return self.last_image
