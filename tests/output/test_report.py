"""The report, in a real browser."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import hetutasks
from skies import USUAL, double, saved, sky

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

PROBE = """<script>addEventListener("load", () => {
  const table = [...document.querySelectorAll("table")].pop();
  [...table.rows[0].cells].find(cell => cell.textContent.startsWith("int_flux")).click();
  const fluxes = [...table.tBodies[0].rows].map(row => row.cells[7].textContent);
  const drawn = [...document.images].filter(image => image.naturalWidth > 0).length;
  const counts = [drawn, document.images.length, document.querySelectorAll("b").length];
  document.body.textContent = `RESULT ${[...counts, ...fluxes].join(" ")} END`;
})</script>"""


def in_browser(report):
    """Pictures drawn and in all, elements that a name injected, and the fluxes once sorted."""
    Path("probe.html").write_text(Path(report).read_text() + PROBE)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync"
    )
    flags += " --no-sandbox" * (os.geteuid() == 0)
    words = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={Path('profile').absolute()}",
        "--dump-dom",
        Path("probe.html").absolute().as_uri(),
    ]
    page = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
    return list(map(float, re.search(r"RESULT ([^$]*) END", page)[1].split()))


def test_the_reports_of_a_batch_and_of_its_images():
    saved(sky([*double(104, 96), *USUAL[1:3], (170, 170, -0.0007)]), "<b>bold.fits")
    Path("<b>bad.fits").write_text("not an image")
    with pytest.raises(RuntimeError, match="1 of 2"):
        hetutasks.batch("*.fits", outdir="out", report=True, ncores=1)
    for report, pictures in (("out/report.html", 2), ("out/<b>bold/<b>bold.report.html", 3)):
        assert in_browser(report) == pytest.approx(
            [pictures, pictures, 0, 0.01, 0.03, 0.061], abs=2e-3
        )
        assert "gives 1 islands against" in Path(report).read_text()
        assert not re.search(r'(src|href)="(?!data:)', Path(report).read_text())
    assert "not a readable FITS file" in Path("out/report.html").read_text()
