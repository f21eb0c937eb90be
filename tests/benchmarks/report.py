"""The size of a report, and the time that it takes to write and to open.

    python tests/benchmarks/report.py IMAGE.fits
    python tests/benchmarks/report.py --grid 224      # 50,176 points, without the network

It needs Chromium and Playwright.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import hetufinder as hf

sys.path.insert(0, str(Path(__file__).parents[1]))
from skies import RMS, grid_sky

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def time_opening(report):
    """Print the time until the map and the first source's pictures are there, and the last's."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS.split()
        )
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        began = time.perf_counter()
        page.goto(report.as_uri(), timeout=120_000)
        page.wait_for_selector("#map .scale")
        page.wait_for_selector("#detail .cutout")
        print(f"opened in {time.perf_counter() - began:.2f} s")
        began = time.perf_counter()
        page.locator("#sources tbody tr").first.press("End")
        last = page.locator("#sources [aria-current=true] td").first.inner_text()
        page.wait_for_selector(f"#detail h2:has-text('Source {last} ')")
        rows = page.inner_text("#sources output")
        print(f"showed the last source in {time.perf_counter() - began:.2f} s: {rows}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("image", nargs="?")
    which.add_argument("--grid", type=int, help="sources along each side of a simulated grid")
    parser.add_argument("--ncores", type=int)
    given = parser.parse_args()
    if given.grid:
        image, _ = grid_sky(0.003, count=given.grid, gap=20)
        constant = {"rms_value": RMS, "rms_map": False, "mean_map": "zero"}
        findings = hf.find_sources(image, hetu_do=False, ncores=given.ncores, **constant)
    else:
        findings = hf.find_sources(given.image, ncores=given.ncores)
    print(findings)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        cpu_began = time.process_time()
        (report,) = hf.write_products(findings, folder, catalogs=[], images=[], report=True)
        seconds = time.perf_counter() - began
        cpu_seconds = time.process_time() - cpu_began
        print(
            f"{report.stat().st_size / 1e6:.1f} MB in {seconds:.2f} s ({cpu_seconds:.2f} s of CPU)"
        )
        time_opening(report)


if __name__ == "__main__":
    main()
