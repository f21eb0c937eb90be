"""Make docs/report.png, the README's screenshot of the demo's report. It needs Chromium."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from report import FLAGS

import hetutasks

with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
    hetutasks.demo(outdir=folder)
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
    page = browser.new_page(viewport={"width": 1400, "height": 940})
    page.goto(Path(folder, "demo.report.html").as_uri())
    page.wait_for_selector("#detail .cutout")
    page.wait_for_timeout(500)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE)
small.save(Path(__file__).parents[2] / "docs/report.png", optimize=True)
