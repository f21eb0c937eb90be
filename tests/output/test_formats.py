"""Real readers open what we write."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from regions import Regions

from hetufinder.catalog.columns import sexagesimal
from skies import USUAL, cube, places, plane, run, saved, sky, table

FLUXES = [source[2] for source in USUAL]
PAPER = """source_name image_filename label score box mask local_rms peak_flux err_peak_flux
int_flux err_int_flux ra dec centre_ra centre_dec major err_major minor err_minor pa err_pa
deconv_major deconv_minor deconv_pa"""


@pytest.fixture
def image():
    return run(saved(sky(CRVAL1=0.001, CRVAL2=-0.002)), hetu_do=True)  # across both zeros


def written(image, **options):
    image.write_catalog("out.txt", clobber=True, **options)
    return Path("out.txt").read_text().splitlines()


def assert_at_sources(found, image):
    assert found.match_to_catalog_sky(places(table(image)))[1].arcsec.max() < 0.03
    assert len(found) == 4


def test_sexagesimal_carries():
    assert sexagesimal(23.99999999, 3, wrap=24) == ("+", 0, 0, 0)
    assert sexagesimal(-0.0166666666, 3) == ("-", 0, 1, 0)


@pytest.mark.parametrize(("kind", "count"), [("gaul", 49), ("srl", 45)])
@pytest.mark.parametrize("form", ["ascii", "csv"])
def test_text_tables_hold_pybdsfs_columns_only(image, form, kind, count):
    lines, full = written(image, format=form, catalog_type=kind), table(image, kind)
    assert [line[:1] for line in lines[:6]] == ["#"] * 4 + ["", "#"]
    rows = Table.read(
        lines[5:], format="ascii.commented_header", delimiter="," if form == "csv" else " "
    )
    assert rows.colnames == full.colnames[:count]
    assert full.colnames[count:] == [
        "Hetu_id",
        "Label",
        "Score",
        "Resolved",
        "Point_flux",
        "E_Point_flux",
        "Flags",
    ]
    assert_allclose(sorted(rows["Total_flux"]), sorted(full["Total_flux"]))
    assert (full.meta["INIMAGE"], full.meta["FREQ0"], full.meta["EQUINOX"]) == (
        "field.fits",
        1.4e9,
        2000,
    )


def test_the_hetu_catalogue_has_the_papers_columns_and_masks_that_decode(image):
    rows, owners = table(image, "hetu"), plane(image, "source_mask")
    assert rows.colnames == [*PAPER.split(), "Hetu_id", "N_parts", "Flags"]
    assert next(csv.reader(written(image, format="csv", catalog_type="hetu"))) == rows.colnames
    for row in rows:
        x0, y0, x1, y1 = map(int, row["box"].split("-"))
        runs = list(map(int, row["mask"].split()))
        mask = np.repeat(np.arange(len(runs)) % 2, runs).reshape(x1 - x0, y1 - y0).T
        assert np.array_equal(mask, owners[y0:y1, x0:x1] == row["Hetu_id"])
        assert mask.sum() == np.sum(owners == row["Hetu_id"])
    assert (rows["major"][1], rows["minor"][1], rows["pa"][1]) == pytest.approx(
        (8.4, 6.8, 25), rel=0.05
    )
    assert rows["source_name"][1] == "J000007-000138"


def test_ds9_ellipses_and_outlines(image):
    written(image, format="ds9")
    shapes = Regions.read("out.txt", format="ds9")
    assert_at_sources(SkyCoord([shape.center for shape in shapes]), image)
    assert re.fullmatch(r"field_w0_i\d_s\d_g\d", shapes[0].meta["text"])
    long = max(shapes, key=lambda shape: shape.width).to_pixel(
        WCS(sky(CRVAL1=0.001, CRVAL2=-0.002).header)
    )
    assert long.width == pytest.approx(2 * table(image)["Maj"][0] * 1800, rel=1e-3)
    assert long.angle.to_value("deg") % 180 == pytest.approx(table(image)["PA"][0] + 90, abs=0.1)

    written(image, format="ds9", catalog_type="hetu")
    owners, wcs = plane(image, "source_mask"), WCS(fits.getheader("field.fits"))
    for shape in Regions.read("out.txt", format="ds9"):
        inside = shape.to_pixel(wcs).to_mask().to_image(owners.shape) > 0
        assert np.array_equal(inside, owners == int(shape.meta["tag"][0].split()[1]))
        assert shape.meta["text"].split()[0] in ("cs", "fr1", "fr2", "ht", "cj", "unclassified")


def test_casa_boxes(image):
    assert image.write_catalog("out.crtf", format="casabox", catalog_type="srl") is None
    boxes = Regions.read("out.crtf", format="crtf")
    assert len(boxes) == 4
    clear = run(sky())
    clear.write_catalog("clear.crtf", format="casabox")
    assert_at_sources(SkyCoord([box.center for box in Regions.read("clear.crtf")]), clear)


@pytest.mark.parametrize(
    ("patches", "count"), [(None, 0), ("single", 1), ("source", 4), ("gaussian", 4)]
)
def test_lsmtool_reads_the_sky_model(image, patches, count):
    lsmtool = pytest.importorskip("lsmtool")
    written(image, bbs_patches=patches, srcroot="my root")
    model = lsmtool.load("out.txt")
    order = np.argsort(-model.getColValues("I"))
    assert_allclose(model.getColValues("I")[order], FLUXES, atol=8e-4)
    assert_at_sources(
        SkyCoord(model.getColValues("Ra"), model.getColValues("Dec"), unit="deg"), image
    )
    assert model.getColValues("Name")[0].startswith("my_root_w0")
    assert (len(model.getPatchNames()) if patches else 0) == count
    assert model.getColValues("MajorAxis")[order[0]] == pytest.approx(18, rel=0.02)
    assert model.getColValues("Orientation")[order[0]] == pytest.approx(50, abs=1)


def test_patches_from_a_mask_drop_what_lies_outside(image):
    mask = np.zeros((192, 208), "f4")
    mask[40:70, 40:160] = 1
    fits.writeto("mask.fits", mask)
    lines = written(image, bbs_patches="mask", bbs_patches_mask="mask.fits")
    assert [line.split(", ")[2] for line in lines[2:]] == ["patch_0"] * 3
    with pytest.raises(RuntimeError, match="bbs_patches_mask"):
        written(image, bbs_patches="mask")


def test_correct_proj_chooses_between_the_sky_and_the_grid():
    rotated = run(sky(CROTA2=20.0, BPA=5.0))
    on_sky, on_grid = (written(rotated, correct_proj=choice) for choice in (True, "False"))
    assert on_sky[0] == on_grid[0] and "Absolute" not in on_sky[0]
    angles = [float(lines[2].split(", ")[10]) for lines in (on_sky, on_grid)]
    assert angles == pytest.approx([30, 50], abs=1)


@pytest.mark.parametrize(("form", "name"), [("ascii", "Gaul"), ("bbs", "BBS")])
def test_tigger_reads_the_gaussians(image, form, name):
    tigger = pytest.importorskip("Tigger")
    written(image, format=form, bbs_header="comment")
    sources = tigger.load("out.txt", format=name, verbose=False).sources
    assert_allclose(sorted((s.flux.I for s in sources), reverse=True), FLUXES, atol=8e-4)
    assert_at_sources(SkyCoord([(s.pos.ra, s.pos.dec) for s in sources], unit="rad"), image)


def test_sagecal_star_and_kvis(image):
    def sky_of(rows):
        return SkyCoord([" ".join(row[:6]) for row in rows], unit=("hourangle", "deg"))

    brightest = table(image, "gaul")[0]
    sagecal = [line.split() for line in written(image, format="sagecal") if line[0] != "#"]
    assert_at_sources(sky_of([row[1:] for row in sagecal]), image)
    expected = np.radians([brightest["DC_Maj"], brightest["DC_Min"], brightest["DC_PA"] - 90])
    assert sagecal[0][0][0] == "G"
    assert_allclose(
        np.float64(sagecal[0][7:]),
        [brightest["Total_flux"], 0, 0, 0, -0.8, 0, *expected, 1.4e9],
        rtol=1e-5,
    )
    assert_at_sources(sky_of([line.split() for line in written(image, format="star")]), image)
    kvis = np.float64(
        [line.split()[1:] for line in written(image, format="kvis") if line.startswith("ell")]
    )
    assert_at_sources(SkyCoord(kvis[:, :2], unit="deg"), image)


def test_a_sky_model_needs_a_frequency_and_nothing_else_does():
    image = run(sky(RESTFRQ=None))
    assert len(table(image)) == 4 and "FREQ0" not in table(image).meta
    with pytest.raises(RuntimeError, match="frequency="):
        image.write_catalog("model.txt")
    assert not Path("model.txt").exists()


@pytest.mark.parametrize(
    "cards",
    [{}, {"CROTA2": 30.0}, {"CDELT1": None, "CDELT2": None, "CD1_1": -1 / 1800, "CD2_2": 1 / 1800}],
)
def test_exported_images_have_four_axes_the_inputs_grid_and_a_unit(cards):
    hdu = sky(TELESCOP="VLA", **cards)
    image = run(hdu)
    for kind, unit in (("rms", "Jy/beam"), ("sky_model", "Jy/pixel"), ("island_mask", "")):
        plane(image, kind)
        data, header = fits.getdata("p.fits", header=True)
        assert (data.shape, data.dtype.name, header["BUNIT"]) == ((1, 1, 192, 208), "float32", unit)
        assert [header[key] for key in ("CTYPE3", "CTYPE4", "CRVAL4", "TELESCOP")] == [
            "STOKES",
            "FREQ",
            1.4e9,
            "VLA",
        ]
        assert ("BMAJ" in header) == bool(unit)
        assert header["CDELT1"] == pytest.approx(-1 / 1800)
        assert_allclose(
            WCS(header).celestial.all_pix2world(7, 9, 0), WCS(hdu.header).all_pix2world(7, 9, 0)
        )
    assert_allclose(
        plane(image, "gaus_model") + plane(image, "gaus_resid"), plane(image, "ch0"), atol=1e-8
    )


def test_the_island_mask_spans_the_cube_and_can_be_dilated():
    image = run(cube([[sky([(90, 90, 0.002), (105, 90, 0.002)]).data] * 3] * 2))
    mask = plane(image, "island_mask")
    assert fits.getdata("p.fits").shape == (3, 2, 192, 208)
    grown = plane(image, "island_mask", mask_dilation=2)
    assert grown[mask > 0].all() and not mask[90, 97] and grown[90, 90:106].all()
    assert grown.sum() < 4 * mask.sum()
