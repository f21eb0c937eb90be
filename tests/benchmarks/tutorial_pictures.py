"""Make the pictures of docs/tutorial.md by following it on the demo field. It needs Chromium."""

import io
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from astropy.io import fits
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright
from report import FLAGS

sys.path.insert(0, str(Path(__file__).parents[1]))
from tutorial import TUTORIAL, follow_tutorial


def save_small(png, name, colours=256):
    """Save the bytes of a PNG beside the tutorial, with a palette that keeps the file small."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    small = picture.quantize(
        colours, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE
    )
    small.save(TUTORIAL.with_name(name), optimize=True)


def open_report(browser, folder):
    page = browser.new_page(viewport={"width": 1400, "height": 1100})
    page.goto(Path(folder, "demo.report.html").resolve().as_uri())
    page.wait_for_selector("#detail .cutout")
    return page


def select_source(page, hetu_id):
    page.evaluate(f"location.hash = 'source={hetu_id}'")
    page.wait_for_selector(f"#detail h2:has-text('Source {hetu_id} ')")
    page.wait_for_timeout(500)


def model_figure():
    """Return the bytes of a PNG with the image, the sky model and the residual."""
    panels = [
        ("Image", "hetufinder_demo/demo.fits", "mJy/beam", AsinhNorm(0.3, -0.45, 5)),
        ("Sky model", "model/demo-model.fits", "mJy/pixel", AsinhNorm(0.02, 0, 0.5)),
        ("Residual", "model/demo-sky-residual.fits", "mJy/beam", AsinhNorm(0.3, -0.45, 5)),
    ]
    figure = Figure(figsize=(10, 4.4), dpi=90, layout="constrained")
    for axes, (title, path, unit, stretch) in zip(figure.subplots(1, 3), panels, strict=True):
        pixels_mjy = 1000 * fits.getdata(path).squeeze()
        shown = axes.imshow(pixels_mjy, origin="lower", cmap="gray", norm=stretch)
        axes.set(title=title, xticks=[], yticks=[])
        ticks = [0, stretch.vmax / 5, stretch.vmax]
        bar = figure.colorbar(shown, location="bottom", label=unit, ticks=ticks, format="%g")
        bar.minorticks_off()
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    variables = follow_tutorial()
    save_small(model_figure(), "tutorial_model.png", colours=32)
    with sync_playwright() as driver:
        chromium = shutil.which("chromium")
        browser = driver.chromium.launch(executable_path=chromium, args=FLAGS.split())

        page = open_report(browser, "first")
        menu = page.locator("#sources select")
        menu.select_option(label=menu.locator("option", has_text="Doubtful joins").inner_text())
        select_source(page, variables["undone"]["Hetu_id_1"][0])
        save_small(page.locator("section.review").screenshot(), "tutorial_review.png")

        page = open_report(browser, "reviewed")
        select_source(page, variables["separated"]["Hetu_id"][0])
        save_small(page.locator("#detail").screenshot(), "tutorial_undone.png")
