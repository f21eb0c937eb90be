"""What a run tells its user in a few lines, and the log that it appends them to."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from hetufinder.core.fields import Values
from hetufinder.core.version import __version__
from hetufinder.pipeline.findings import Detection, Findings, Reading
from hetufinder.pipeline.settings import idle_options


def summary_lines(results: Reading) -> list[str]:
    image = results.image
    lines = [image.describe(), *image.origin.notes]
    if isinstance(results, Detection):
        noise = (
            "" if image.is_picture else f"median rms {results.background.typical_rms:.3g} Jy/beam, "
        )
        count = len(results.islands.pixels)
        if results.settings.islands.src_ra_dec is None:
            lines.append(f"{noise}{count} islands above {results.thresh_pix:.3g} sigma")
        else:
            lines.append(f"{noise}{count} positions of src_ra_dec on the image")
    if isinstance(results, Findings):
        found = results.measurement
        flux = "" if image.is_picture else f", {found.gaussians.flux.sum():.4g} Jy in Gaussians"
        lines.append(f"{len(found.gaussians)} Gaussians in {len(found.sources)} sources{flux}")
        if results.psf:
            lines.append(f"PSF {results.psf.origin}")
        labels = f": {found.physical.count_labels()}" if len(found.physical) else ""
        if len(found.physical) and not image.is_picture:
            labels += f"; {np.nansum(found.physical.components.flux):.4g} Jy in all"
        lines.append(f"{len(found.physical)} physical sources{labels}")
    return lines + [f"Warning: {warning}" for warning in results.warnings]


class RunLog:
    """One entry of the log that PyBDSF's callers expect, ``IMAGE.pybdsf.log``."""

    def __init__(self, folder: Path | None, image_name: str, changed: Values) -> None:
        """Begin an entry for a run with the ``changed`` options. It is kept only in a folder."""
        self._path = folder and folder.expanduser() / f"{image_name}.pybdsf.log"
        self._changed = changed
        self._began = time.perf_counter()

    def finish(self, results: Reading) -> list[str]:
        """Append the summary of a run, and return its lines."""
        notes = [f"Note: {note}" for note in idle_options(self._changed)]
        seconds = time.perf_counter() - self._began
        lines = [*notes, *summary_lines(results), f"took {seconds:.2f} s"]
        self.append(lines)
        return lines

    def append(self, lines: Iterable[str]) -> None:
        """Append an entry. A folder that cannot be written to costs the log, and not the run."""
        if self._path is None:
            return
        heading = f"=== hetufinder {__version__}, {time.strftime('%Y-%m-%d %H:%M:%S')} ==="
        options = (f"{name} = {value!r}" for name, value in self._changed.items())
        with suppress(OSError, ValueError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write("\n".join([heading, *options, *lines, "", ""]))
