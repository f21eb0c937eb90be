"""docs/options.md, from the option definitions: ``python -m hetufinder.shell.reference``."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from hetufinder.definitions import Option, options_of
from hetufinder.options import INERT, Options
from hetufinder.output.options import ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions
from hetufinder.plugins import plugins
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
    for group in reversed(Options.__bases__):
        yield from _section(group.__doc__ or "", options_of(group).values())
    for group in (ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions):
        yield from _section(group.__doc__ or "", options_of(group).values())
    finding = options_of(Options) | INERT
    for name, point in sorted(plugins("tasks").items()):
        if point.module.startswith("hetutasks."):
            task = load_task(name)
            shared = "thresh_pix" in task.options
            own = [o for o in task.options.values() if not (shared and o.name in finding)]
            lead = (
                task.description + " It also takes the options of source finding, above." * shared
            )
            yield from _section(f"Task {name}", own, lead)
    yield from ("## Accepted without effect", "", ", ".join(f"`{name}`" for name in INERT))


if __name__ == "__main__":
    print("\n".join(reference()))
