"""The reports, as a user meets them in a real browser."""

import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table, vstack
from astropy.wcs import WCS
from PIL import Image

import hetufinder as hf
import hetutasks
from hetufinder.compat.comparison import Comparison
from hetufinder.compat.comparison_regions import FinderRun
from hetufinder.compat.comparison_report import plan_comparison
from hetufinder.core.version import __version__
from skies import RMS, USUAL, blob, double, grid_sky, noise, saved, sky

playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
ONLY_REPORT = {"catalogs": [], "formats": [], "images": [], "report": True}
TWO_FRAMES = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
PIXELS = """canvas => [canvas.height, canvas.width,
    [...canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data].join()]"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())


@pytest.fixture
def visit(browser):
    """A function that opens a report. No script may fail, nor anything be loaded from outside."""
    page = browser.new_page(viewport={"width": 1400, "height": 1200})
    page.set_default_timeout(20_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    page.on("request", lambda one: one.url.startswith(("file:", "blob:")) or faults.append(one.url))

    def open_report(path, width=1400):
        page.set_viewport_size({"width": width, "height": 1200})
        page.goto(Path(path).absolute().as_uri())
        if page.locator("#map").count():
            page.wait_for_selector("#map .scale")
        return page

    yield open_report
    page.close()
    assert not faults


def report_of(image, **options):
    findings = hf.find_sources(image, **{"hetu_do": False, "ncores": 1} | options)
    return hf.write_products(findings, "out", **ONLY_REPORT)[0]


def rows_of(page, table="#sources table"):
    """The rows that a table shows, each by the first line of its columns' titles."""
    titles, *rows = page.locator(table).evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText))"
    )
    return [dict(zip((one.split("\n")[0] for one in titles), row, strict=True)) for row in rows]


def column_of(page, title, table="#sources table"):
    return [float(row[title]) for row in rows_of(page, table)]


def fact(page, title):
    return page.locator(".facts li", has=page.get_by_role("heading", name=title)).inner_text()


def numbers_in(text):
    return [float(one.replace(",", "")) for one in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)]


def selected(page):
    """The selected row's id, once its pictures are there."""
    number = page.locator("#sources [aria-current=true] td").first.inner_text()
    page.wait_for_selector(f"#detail h2:text-matches('^(Source|Region) {number}( |$)')")
    return int(number)


def pixels_of(page, selector, n=0):
    """What a canvas shows, as rows from the top of red, green, blue and opacity."""
    page.wait_for_selector(selector)
    page.evaluate(TWO_FRAMES)
    height, width, values = page.locator(selector).nth(n).evaluate(PIXELS)
    return np.array(values.split(","), int).reshape(height, width, 4)


def white_spots(pixels):
    """The row and column of each white patch, such as a bright source on a map."""
    from scipy import ndimage

    is_white = (pixels > 240).all(axis=-1)
    patches, count = ndimage.label(is_white)
    return np.array(ndimage.center_of_mass(is_white, patches, range(1, count + 1)))


def unmarked_map(page):
    page.get_by_label("Mark sources").uncheck()
    return pixels_of(page, "#map > canvas")


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_galaxy_shows_its_parts_and_links_and_a_join_can_be_undone(visit):
    hdu = sky([(90, 96, 0.03), (106, 104, 0.02), (30, 30, 0.01)])
    (ra_1, ra_2), (dec_1, dec_2) = WCS(hdu.header).pixel_to_world_values([90, 106], [96, 104])
    join = f"RA_1,DEC_1,RA_2,DEC_2,Joined\n{ra_1},{dec_1},{ra_2},{dec_2},True\n"
    Path("join.csv").write_text(join)
    findings = hf.find_sources(saved(hdu), hetu_links="join.csv", trim_box=(10, 200, 20, 190))
    page = visit(hf.write_products(findings, "out", **ONLY_REPORT)[0])
    selected(page)
    assert "2 parts from 2 islands" in page.inner_text("#detail")
    parts = "#detail table[aria-label=Parts]"
    assert column_of(page, "Flux (mJy)", parts) == pytest.approx([30, 20], rel=0.03)
    assert column_of(page, "RA", parts) == pytest.approx([ra_1, ra_2], abs=1e-4)
    (probability,) = findings.links["Probability"][findings.links["Joined"]]
    links = "#detail table[aria-label=Links]"
    assert column_of(page, "Probability", links) == pytest.approx([probability], abs=0.006)

    def green_line():
        """The rows and columns of the picture at which a join is drawn."""
        red, green, blue, _ = np.moveaxis(pixels_of(page, "#detail .cutout"), -1, 0)
        return np.nonzero((green > red + 50) & (blue > red + 15) & (green > blue + 30))

    down, across = green_line()
    assert np.polyfit(across, down, 1)[0] == pytest.approx(-8 / 16, abs=0.05)
    for switch in (page.get_by_label("Show marks"), page.get_by_label("Join parts 1 and 2")):
        switch.uncheck()
        assert not len(green_line()[0])
        switch.check()
    page.get_by_role("button", name="Detach part 2").click()
    assert not page.get_by_label("Join parts 1 and 2").is_checked()
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save links.csv").click()
    saving.value.save_as("links.csv")
    assert list(Table.read("links.csv")["Joined"]) == ["False"]
    again = hf.find_sources("field.fits", hetu_links="links.csv")
    assert list(again.physical_sources["N_parts"]) == [1, 1, 1]


def test_every_row_has_pictures_and_is_selected_on_the_map_or_by_keyboard(visit):
    page = visit(report_of(saved(sky([(40, 150, 0.03), (160, 40, 0.029), (150, 150, 0.001)]))))
    ids = column_of(page, "Id")
    upper_left, lower_right = white_spots(unmarked_map(page))
    page.click("#map > canvas", position={"x": lower_right[1], "y": lower_right[0]})
    assert selected(page) == ids[1] and upper_left[1] < lower_right[1]

    page.get_by_role("button", name="Dec").focus()
    for key in ("Tab", "ArrowDown"):
        page.keyboard.press(key)
    assert selected(page) == ids[2]
    image, residual = (pixels_of(page, "#detail .cutout", n) for n in (0, 1))
    middle = len(image) // 2
    core = np.s_[middle - 3 : middle + 3, middle - 3 : middle + 3, :3]
    assert image[core].mean() > 200 > 2 * np.median(image[..., 0])
    assert residual[core].mean() > 170  # pale, as zero is
    label = page.locator("#detail .cutout").first.get_attribute("aria-label")
    assert "scale bar of 20 arcsec" in label
    bar_px = np.sum((image[-9, middle:] > 250).all(axis=-1))
    beam_rows = np.flatnonzero((image[-60:, :60, :3].min(axis=-1) > 180).any(axis=1))
    assert (np.ptp(beam_rows) + 1) / bar_px == pytest.approx(8.15 / 20, rel=0.1)

    page.keyboard.press("Home")
    assert selected(page) == ids[0]
    page.get_by_role("button", name="Flux").press("Enter")
    assert column_of(page, "Id") == ids[::-1]


def test_the_head_tells_the_settings_and_how_the_run_went(visit):
    hdu = sky([*USUAL, (100, 100, -0.002)])
    hdu.data[140:, 150:] = np.nan
    options = {"thresh_pix": 4.5, "rms_box": (30, 10), "rms_map": True, "hetu_do": False}
    findings = hf.find_sources(saved(hdu), **options)
    findings = replace(findings, island_warnings=("A <b>warning</b>.",))
    page = visit(hf.write_products(findings, "out", **ONLY_REPORT)[0])
    header = page.inner_text("header")
    for expected in ("thresh_pix=4.5", "rms_box=(30, 10)", __version__, str(time.gmtime().tm_year)):
        assert expected in header
    assert "thresh_isl" not in header and "The default is 5.0" in page.inner_text("#settings")
    assert "A <b>warning</b>." in page.locator(".warning").inner_text()
    rms, *_, peak, _ = numbers_in(fact(page, "Residual rms"))
    assert rms == pytest.approx(np.nanstd(findings.plane_values("gaus_resid")) * 1e3, rel=0.03)
    assert peak == pytest.approx(-2, abs=0.3)

    red, _, blue, opacity = np.moveaxis(unmarked_map(page), -1, 0)
    brown_share = np.sum(red > blue + 20) / np.sum(opacity == 255)  # all else is grey
    assert brown_share == pytest.approx(np.isnan(findings.image.pixels).mean(), rel=0.05)
    assert page.locator("#map .layers button").all_inner_texts()[:3] == ["Image", "Residual", "rms"]
    guide = page.inner_text("#guide")
    assert all(word in guide for word in ("fr2", "sidelobe", "Score", "brightest pixel"))


@pytest.mark.parametrize(
    ("cards", "across", "up"),
    [
        ({"CRVAL1": 0.0}, "0:00:00", "\N{MINUS SIGN}35:00"),
        ({"CTYPE1": "GLON-SIN", "CTYPE2": "GLAT-SIN"}, "60", "-35"),
    ],
)
def test_the_axes_of_the_map_pass_through_a_source_at_round_coordinates(visit, cards, across, up):
    page = visit(report_of(saved(sky([(60, 120, 0.03)], CRPIX1=61.0, CRPIX2=121.0, **cards))))
    page.evaluate("""() => {
        window.written = {};
        CanvasRenderingContext2D.prototype.fillText = (text, x, y) => { written[text] = [x, y]; };
    }""")
    ((row, column),) = white_spots(unmarked_map(page))
    written = page.evaluate("written")
    assert [written[across][0], written[up][1]] == pytest.approx([column + 0.5, row + 0.5], abs=1.5)


def test_all_of_2601_rows_can_be_searched_sorted_and_filtered(visit):
    hdu, places = grid_sky(0.003, count=51, gap=16)
    hdu.data[:16, :16] *= 0.5
    options = {"rms_value": RMS, "rms_map": False, "mean_map": "zero"}
    page = visit(report_of(saved(hdu), **options))
    assert page.inner_text("#sources output") == "1 to 15 of 2,601"
    page.locator("#sources tbody tr").first.press("End")
    faintest = rows_of(page)[-1]
    assert selected(page) == int(faintest["Id"]) and float(faintest["Flux"]) < 2
    ra, _ = WCS(hdu.header).pixel_to_world_values(*places[0])
    assert float(faintest["RA"]) == pytest.approx(ra, abs=3e-4)
    for search in (faintest["Name"].lower(), "unclassified flux < 2"):
        page.fill("#sources input[type=search]", search)
        assert rows_of(page) == [faintest]
    page.fill("#sources input[type=search]", "")
    page.get_by_label("Pictures").check()
    assert pixels_of(page, ".gallery .cutout", 14)[..., 3].any()
    assert "constant" in fact(page, "Noise") and "100 µJy/beam" in fact(page, "Noise")
    assert page.locator("#map .layers button").all_inner_texts() == ["Image", "Residual"]


def test_blanks_sort_last_either_way(visit):
    findings = hf.find_sources(saved(sky()), hetu_do=False)
    physical = replace(findings.measurement.physical, score=np.array([0.9, np.nan, 0.2, 0.6]))
    findings = replace(findings, measurement=replace(findings.measurement, physical=physical))
    page = visit(hf.write_products(findings, "out", **ONLY_REPORT)[0])
    for expected in ([1, 4, 3, 2], [3, 4, 1, 2]):
        page.get_by_role("button", name="Score").click()
        assert column_of(page, "Id") == expected
    page.select_option("#sources select", "Score under 0.5 (1)")
    assert column_of(page, "Id") == [3]


@pytest.mark.parametrize("beam", [(4.2, 3.4, 25), (14, 13, 0)])
def test_beyond_the_edge_is_blank(visit, beam):
    page = visit(report_of(saved(sky([(2, 96, 0.03)], beam=beam))))
    for n in (0, 1):
        opacity = pixels_of(page, "#detail .cutout", n)[..., 3]
        side = len(opacity)
        assert not opacity[: side // 2, : side // 3].any() and opacity[:, side // 2 :].all()


def test_the_numbers_agree_with_the_table_and_the_chart(visit):
    hdu = sky([*double(104, 96), *USUAL[1:3], (170, 170, -0.0012)])
    findings = hf.find_sources(saved(hdu), rms_box=(60, 20), hetu_do=False)
    page = visit(hf.write_products(findings, "out", **ONLY_REPORT)[0])
    total, in_gaussians, rest = numbers_in(fact(page, "Total flux").replace("less ", "-"))
    assert total == pytest.approx(sum(column_of(page, "Flux")), rel=0.005)
    sums_jy = findings.physical_sources["int_flux"].sum(), findings.gaussians["Total_flux"].sum()
    assert [total, in_gaussians] == pytest.approx([1e3 * one.value for one in sums_jy], abs=0.051)
    assert total == pytest.approx(in_gaussians + rest, abs=0.11)
    islands = numbers_in(fact(page, "Sources"))[-2]
    assert f"about 1 of {islands:.0f}" in fact(page, "False islands")
    legend = page.locator("figure", has_text="False detections").locator(".legend").inner_text()
    assert numbers_in(legend) == [islands, 1]


def test_a_field_without_sources(visit):
    page = visit(report_of(saved(sky([]))))
    assert "No source" in page.inner_text("#detail") and not rows_of(page)
    assert "nan" not in page.inner_text("body").lower().split()


def test_a_picture_is_the_right_way_up_with_all_its_sources_and_no_fluxes(visit):
    size = 120, 160
    levels = noise(size, 1, (3, 3, 0)) + blob(size, 30, 20, 0.003, beam=(3, 3, 0))
    for x in (50, 90, 130):
        levels += blob(size, x, 90, 0.003, beam=(3, 3, 0))
    Image.fromarray(np.uint8(255 * (levels - levels.min()) / np.ptp(levels))).save("p.png")
    page = visit(report_of("p.png"))
    assert sorted(column_of(page, "x")) == pytest.approx([30, 50, 90, 130], abs=0.3)
    drawn = unmarked_map(page)
    down, _ = np.nonzero((drawn[..., :3].min(axis=-1) > 230) & (drawn[..., 3] == 255))
    assert down.min() < len(drawn) / 4 < len(drawn) / 2 < np.median(down)
    page.get_by_label("Pictures").check()
    assert page.locator(".gallery .cutout").count() == 4
    assert not re.search(r"\b(nan|null|undefined|.?Jy)\b", page.inner_text("body"), re.IGNORECASE)


def test_a_narrow_window_needs_no_sideways_scrolling_and_keeps_its_labels_size(visit):
    report = report_of(saved(sky(), "a_long_name_" * 9 + ".fits"), src_ra_dec=[(60, -35)] * 30)
    for width in (600, 360):
        page = visit(report, width)
        selected(page)
        page.evaluate(TWO_FRAMES)
        assert fits_the_window(page)
        canvases = page.locator("canvas")
        assert canvases.evaluate_all("all => all.every(one => one.width === one.clientWidth)")


def test_a_batch_leads_with_failures_links_its_reports_and_keeps_names_as_text(visit):
    name = "<b>#1 50% & more.fits"
    hdu = sky([*double(104, 96), *USUAL[1:3]])
    saved(hdu, name)
    Path("<i>bad<!--<script>.fits").write_text("not an image")
    options = {"outdir": "out", "ncores": 1, "quiet": True} | ONLY_REPORT
    with pytest.raises(RuntimeError, match=r"1 of 2 images failed; see out/report\.html"):
        hetutasks.batch("*.fits", **options)
    page = visit("out/report.html", 600)
    first = page.locator("main > section").first
    assert re.search(r"<i>bad<!--<script>.fits\n.*not a readable FITS file", first.inner_text())
    assert first.bounding_box()["y"] < 200 and fits_the_window(page)
    assert not page.locator("b, i").count()
    labels = [row["Label"] for row in rows_of(page)]
    galaxies = sum(label not in ("cs", "unclassified") for label in labels)
    assert page.locator("#galaxies .cutout").count() == galaxies

    faintest = rows_of(page)[-1]
    page.locator("#sources tbody a").last.click()
    assert selected(page) == int(faintest["Id"]) and page.inner_text("h1") == name
    visit("out/report.html").get_by_role("link", name=name).click()
    assert page.inner_text("h1") == name and not page.locator("b, i").count()

    Path(name).write_text("broken since")
    with pytest.raises(RuntimeError, match="2 of 2"):
        hetutasks.batch("*.fits", **options)
    page = visit("out/report.html")
    assert "2 failed" in page.inner_text("header") and page.locator("#failures dd").count() == 2


def test_overlapping_images_count_each_source_and_each_negative_island_once(visit):
    hdu = sky([(60, 60, 0.01), (190, 30, 0.02), (330, 150, 0.03), (200, 120, -0.002)], (200, 400))
    for name, (x0, x1) in {"left": (0, 240), "right": (140, 400), "middle": (150, 260)}.items():
        cards = hdu.header.copy()
        cards["CRPIX1"] -= x0
        fits.writeto(f"{name}.fits", hdu.data[:, x0:x1], cards)
    options = {"outdir": "out", "ncores": 1, "hetu_do": False, "rms_box": (60, 20)} | ONLY_REPORT
    for _ in range(2):  # the second time, from the images' records
        hetutasks.batch("*.fits", **options)
        page = visit("out/report.html")
        assert column_of(page, "Flux") == pytest.approx([30, 20, 10], rel=0.05)
        assert sum(column_of(page, "Sources", "#images table")) == 5
        assert "about 1 of 3" in fact(page, "False sources")


def test_a_validation_is_shown_on_the_page_of_its_run(visit):
    reference = hf.find_sources(saved(sky()), hetu_do=False).sources["RA", "DEC", "Total_flux"]
    reference["Total_flux"] *= 2
    reference.write("other.csv", format="csv")
    options = {"injections": 200, "hetu_do": False, "ncores": 1, "outdir": "out"} | ONLY_REPORT
    figures = hetutasks.validate("field.fits", reference="other.csv", **options).figures
    page = visit("out/field.report.html", 600)
    _, half_found, _ = numbers_in(fact(page, "50% of points"))
    assert half_found == pytest.approx(1e3 * figures["flux_50"], rel=1e-3)
    assert numbers_in(page.locator("li", has_text="Flux scale").inner_text())[0] == pytest.approx(
        0.5, abs=1e-3
    )
    assert "about 0 of 4" in fact(page, "False") and "Negative" not in page.inner_text("body")
    widths = page.locator("#validation img").evaluate_all("all => all.map(one => one.naturalWidth)")
    assert len(widths) == 6 and all(widths)
    assert len(rows_of(page)) == 4 and fits_the_window(page)


def test_a_comparison_leads_with_the_largest_disagreement_and_pictures_of_both_fits(visit):
    findings = hf.find_sources(saved(sky()), hetu_do=False)
    sources = Table(findings.sources)
    sources = sources[np.argsort(-sources["Total_flux"])]
    xy = np.column_stack(findings.image.geometry.to_pixels(sources["RA"], sources["DEC"]))
    planes = findings.plane_values("island_mask"), findings.plane_values("gaus_resid")
    ours = FinderRun(sources, xy, *planes, seconds=1)

    # The other finder splits the first source, has a sixth of the second, and lacks the last.
    theirs = vstack([sources[:1], sources[:3]])
    theirs["Total_flux"] *= [0.5, 0.5, 1 / 6, 1]
    theirs["DEC"] += np.array([6, -6, 6, 0]) / 3600
    their_xy = np.column_stack(findings.image.geometry.to_pixels(theirs["RA"], theirs["DEC"]))
    residual = ours.residual + blob(ours.residual.shape, 50.4, 50.2, 0.025).astype("f4")
    theirs = FinderRun(theirs, their_xy, ours.islands, residual, seconds=2)
    plan_comparison(Path("out"), [], report=True).write(Comparison(findings, ours, theirs))

    verdicts = ["flux differs", "only hetufinder", "agree", "split differently"]
    regions = Table.read("out/regions.csv")
    assert list(regions["Verdict"][:2]) == verdicts[:2] and set(regions["Verdict"]) == set(verdicts)
    assert list(Table.read("out/only_hetufinder.csv")["Total_flux"]) == [sources["Total_flux"][3]]
    assert not len(Table.read("out/only_pybdsf.csv"))
    page = visit("out/report.html", 600)
    first = rows_of(page)[0]
    assert [float(first["hetufinder"]), float(first["PyBDSF"])] == pytest.approx([30, 5], rel=0.03)
    assert selected(page) == 1 and fits_the_window(page)
    our_residual, their_residual = (pixels_of(page, "#detail .cutout", n) for n in (2, 5))
    middle = len(our_residual) // 2
    assert our_residual[middle, middle, 1] > 200 > 60 > their_residual[middle, middle, 1]
