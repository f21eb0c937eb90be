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
from hetufinder.shell.tasks import load_task


def _section(title: str, options: Iterable[Option], lead: str = "") -> Iterator[str]:
    yield from (
        f"## {title}",
        "",
        *[lead, ""] * bool(lead),
        "| Option | Default | Unit | Meaning |",
        "|---|---|---|---|",
    )
    yield from (f"| `{o.name}` | `{o.default!r}` | {o.unit} | {o.help} |" for o in options)
    yield ""


def reference() -> Iterator[str]:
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
    finding = FINDING_OPTIONS | options_of(StopSettings) | IGNORED_PYBDSF_OPTIONS
    for name, point in sorted(plugins("tasks").items()):
        if point.module.startswith("hetutasks."):
            task = load_task(name)
            shared = "thresh_pix" in task.options
            own = [o for o in task.options.values() if not (shared and o.name in finding)]
            lead = (
                task.description + " It also takes the options of source finding, above." * shared
            )
            yield from _section(f"Task {name}", own, lead)
    yield from (
        "## Accepted without effect",
        "",
        ", ".join(f"`{name}`" for name in IGNORED_PYBDSF_OPTIONS),
    )


if __name__ == "__main__":
    print("\n".join(reference()))
