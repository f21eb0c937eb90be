"""docs/options.md, from the option definitions: ``python -m hetufinder.shell.reference``."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hetufinder.compat.options import ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions
from hetufinder.core.fields import Option, options_of
from hetufinder.core.plugins import plugins
from hetufinder.pipeline.settings import (
    FINDING_OPTIONS,
    IGNORED_PYBDSF_OPTIONS,
    STAGE_SETTINGS,
    StopSettings,
)
from hetufinder.shell.tasks import load_task, without


def _section(title: str, options: Iterable[Option], lead: str = "") -> Iterator[str]:
    """Yield the lines of a heading, an optional paragraph and a table of options."""
    yield from (f"## {title}", "")
    if lead:
        yield from (lead, "")
    yield "| Option | Default | Unit | Meaning |"
    yield "|---|---|---|---|"
    for option in options:
        yield f"| `{option.name}` | `{option.default!r}` | {option.unit} | {option.help} |"
    yield ""


def _task_section(name: str) -> Iterator[str]:
    """Yield a task's section, which does not repeat the options of source finding."""
    task = load_task(name)
    options = task.options
    lead = task.description
    if "thresh_pix" in options:
        options = without(
            options, *FINDING_OPTIONS, *options_of(StopSettings), *IGNORED_PYBDSF_OPTIONS
        )
        lead += " It also takes the options of source finding, above."
    yield from _section(f"Task {name}", options.values(), lead)


def reference() -> Iterator[str]:
    """Yield the lines of docs/options.md."""
    yield from ("# Options", "", "Written by `python -m hetufinder.shell.reference`.", "")
    for group in (
        *STAGE_SETTINGS,
        StopSettings,
        ArchiveOptions,
        CatalogOptions,
        ExportOptions,
        PanelOptions,
    ):
        yield from _section(group.__doc__ or "", options_of(group).values())
    for name, entry_point in sorted(plugins("tasks").items()):
        if entry_point.module.startswith("hetutasks."):
            yield from _task_section(name)
    yield from (
        "## Accepted without effect",
        "",
        ", ".join(f"`{name}`" for name in IGNORED_PYBDSF_OPTIONS),
    )


if __name__ == "__main__":
    print("\n".join(reference()))
