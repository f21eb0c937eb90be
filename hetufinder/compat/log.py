"""The log file that every run appends to."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hetufinder import __version__
from hetufinder.compat.opts import Opts
from hetufinder.options import INERT

# An option, the switch that it serves, and the value that the switch needs.
_SERVES = {
    "rms_box_bright": ("adaptive_rms_box", True),
    "adaptive_thresh": ("adaptive_rms_box", True),
    "fdr_alpha": ("thresh", "fdr"),
    "collapse_ch0": ("collapse_mode", "single"),
    "collapse_file": ("collapse_mode", "file"),
}


def notes(opts: Opts) -> list[str]:
    """Options that were set and cannot act in this run."""
    changed = opts.changed()
    idle = [
        f"{name} has no effect without {switch}={value!r}"
        for name, (switch, value) in _SERVES.items()
        if name in changed and opts[switch] != value
    ]
    if opts["rms_value"] and opts["rms_map"]:
        idle.append("rms_value has no effect with rms_map=True")
    if opts["rmsmean_map_filename_det"] and not opts["detection_image"]:
        idle.append("rmsmean_map_filename_det has no effect without detection_image")
    if inert := [name for name in changed if name in INERT]:
        idle.append(f"accepted without effect: {', '.join(inert)}")
    return [f"Note: {line}" for line in idle]


def append_log(path: Path, opts: Opts, lines: Iterable[str]) -> None:
    """A folder that cannot be written to costs the log, not the run."""
    heading = f"=== hetufinder {__version__}, {time.strftime('%Y-%m-%d %H:%M:%S')} ==="
    settings = (f"{name} = {value!r}" for name, value in opts.changed().items())
    with suppress(OSError, ValueError):
        if opts["outdir"]:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write("\n".join([heading, *settings, *lines, "", ""]))
