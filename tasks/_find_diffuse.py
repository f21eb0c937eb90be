"""Oddity on its own."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hetufinder.definitions import option, options_of, pick
from hetufinder.errors import InputError
from hetufinder.options import INERT, Options
from hetufinder.shell.tasks import Values, task, without
from hetufinder.values import text


@dataclass(frozen=True)
class FindDiffuseOptions:
    outfile: str | None = option(
        None, text, "The FITS table; None is BASE.diffuse.fits. A .reg and a .png go beside it."
    )


@task(
    without(options_of(Options, FindDiffuseOptions), "stop_at", "diffuse_do") | INERT,
    "{}.diffuse.fits",
)
def find_diffuse(values: Values) -> Path:
    """Find diffuse and nested sources that are too faint for any threshold."""
    from hetufinder.output.diffuse import diffuse_paths, write_diffuse
    from hetufinder.output.summary import progress
    from hetufinder.pipeline import STAGES, find_sources

    options = pick(Options, values | {"diffuse_do": True})
    outfile = Path(values["outfile"]).expanduser()
    if outfile in diffuse_paths(outfile)[1:]:
        raise InputError("outfile is the FITS table, so it cannot end in .reg or .png.")
    with progress(STAGES, quiet=options.quiet) as announce:
        findings = find_sources(options, None, announce)
    write_diffuse(outfile, findings)
    if not options.quiet:
        print(f"{len(findings.diffuse)} diffuse sources in {outfile}")
    return outfile
