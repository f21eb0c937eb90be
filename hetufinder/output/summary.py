"""What a run tells its user: progress on a terminal, and a few lines at the end."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from numba.core import event

from hetufinder.findings import Findings
from hetufinder.segment.classes import CLASSES, DIFFUSE, UNCLASSIFIED


class _CompileNotice(event.Listener):
    def __init__(self, say: Callable[[str], object]) -> None:
        self.say, self.said = say, False

    def on_start(self, event: event.Event) -> None:
        if not self.said:
            self.said = True
            self.say("Compiling for this machine. That happens once, and takes about 20 seconds.")

    def on_end(self, event: event.Event) -> None:
        """Nothing to add."""


def compile_notice(
    *, quiet: bool, say: Callable[..., object] = print
) -> AbstractContextManager[Any]:
    """Within it, the first kernel to be compiled says so."""
    listener = _CompileNotice(lambda text: quiet or say(text, file=sys.stderr))
    return event.install_listener("numba:compile", listener)


def _bar(**style: Any) -> Any:
    """On a terminal only; without tqdm's monitor thread and process lock, which outlive it."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})(
        leave=False, disable=None, **style
    )


@contextmanager
def counting(total: int, unit: str, *, quiet: bool) -> Iterator[Callable[[], object]]:
    """A function to call as each of ``total`` things is done."""
    if quiet:
        yield lambda: None
        return
    with _bar(total=total, unit=f" {unit}") as bar:
        yield bar.update


@contextmanager
def progress(stages: Sequence[str], *, quiet: bool) -> Iterator[Callable[[str], None]]:
    """A function to call with the name of each stage as it begins."""
    if quiet:
        yield lambda stage: None
        return
    with _bar(total=len(stages), bar_format="{desc:<11}{bar:30} {n}/{total} [{elapsed}]") as bar:

        def announce(stage: str) -> None:
            bar.n = stages.index(stage)
            bar.set_description_str(stage)

        with compile_notice(quiet=False, say=bar.write):
            yield announce


def summary_lines(findings: Findings) -> list[str]:
    image = findings.image
    (rows, columns), beam = image.pixels.shape, image.geometry.beam
    scale, unit = (1, "px") if image.is_picture else (3600, "arcsec")
    axes = f"{scale * beam.major_deg:.4g} x {scale * beam.minor_deg:.4g} {unit}"
    about = f"{image.name}: {columns} x {rows} pixels, beam {axes}"
    lines = [about + (f", {image.frequency_hz / 1e6:.6g} MHz" if image.frequency_hz else "")]
    if (detection := findings.detected) is not None:
        noise = "" if image.is_picture else f"median rms {findings.typical_rms:.3g} Jy/beam, "
        lines.append(
            f"{noise}{len(detection.islands)} islands above {detection.thresh_pix:.3g} sigma"
        )
    if (found := findings.measured) is not None:
        flux = "" if image.is_picture else f", {found.gaussians.flux.sum():.4g} Jy in all"
        lines.append(f"{len(found.gaussians)} Gaussians in {len(found.sources)} sources{flux}")
        counts = Counter(found.physical.label.tolist())
        classes = ", ".join(
            f"{counts[name]} {name}" for name in (*CLASSES, DIFFUSE, UNCLASSIFIED) if counts[name]
        )
        lines.append(
            f"{len(found.physical)} physical sources" + (f": {classes}" if classes else "")
        )
    return lines + [f"Warning: {warning}" for warning in findings.warnings]
