"""classify and associate."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from PIL import Image

import hetutasks
from skies import BEAM, PIXEL_DEG, double, run, saved, sky

GALAXY, STRANGER = double(104, 96), (92, 108, 0.004)  # inside the galaxy's box


def test_classify_fits_and_png_cutouts():
    Path("cuts").mkdir()
    saved(sky([*GALAXY, (30, 30, 0.5)]), "cuts/a.fits")
    saved(sky([(104, 96, 0.01), *double(50, 40)], BMAJ=None, BMIN=None), "cuts/b.fits")
    saved(sky([(30, 30, 0.5)]), "cuts/c.fits")
    levels = (sky(GALAXY, beam=(3, 3, 0)).data - 3e-4).clip(0)
    Image.fromarray(np.uint8(255 * levels / levels.max())).save("cuts/d.png")
    beam = np.multiply(BEAM, [PIXEL_DEG, PIXEL_DEG, 1])
    hetutasks.classify("cuts/*", beam=beam)
    rows = Table.read("classes.csv")
    assert rows.colnames == ["file", "label", "score", "cs", "fr1", "fr2", "ht", "cj"]
    assert list(rows["label"]) == ["fr2", "cs", "none", "fr2"]
    assert (
        sum(list(rows[0])[3:]) == pytest.approx(1, abs=1e-4) and rows["score"][0] == rows["fr2"][0]
    )
    restricted = hetutasks.classify("cuts/b.fits", classes="fr1,fr2", beam=beam)[0]
    assert restricted["cs"] == 0 and restricted["fr1"] + restricted["fr2"] == pytest.approx(
        1, abs=1e-4
    )
    with pytest.raises(RuntimeError, match=r"1 of 4 cutouts .*b\.fits.*no beam"):
        hetutasks.classify("cuts/*")
    assert list(Table.read("classes.csv")["label"]) == ["fr2", "error", "none", "fr2"]


def components():
    x, y, jy = np.array([part[:3] for part in (*GALAXY, STRANGER, (20, 170, 1e-4))]).T
    return WCS(sky().header).pixel_to_world(x, y), jy


def as_pybdsf(places, jy):
    Table({"RA": places.ra, "DEC": places.dec, "Total_flux": jy * u.Jy}).write(
        "c.fits", format="fits"
    )
    return "c.fits"


def as_aegean(places, jy):
    Table(
        {"island": range(len(jy)), "ra": places.ra.deg, "dec": places.dec.deg, "int_flux": jy}
    ).write("c.csv", format="csv")
    return "c.csv"


def as_selavy(places, jy):
    columns = {
        "col_ra_deg_cont": places.ra,
        "col_dec_deg_cont": places.dec,
        "col_flux_int": 1e3 * jy * u.mJy,
    }
    Table(columns).write("c.xml", format="votable")
    return "c.xml"


def as_selavy_text(places, jy):
    rows = [
        f"  SB1_{n}a {p.ra.deg} {p.dec.deg} {1e3 * f}"
        for n, (p, f) in enumerate(zip(places, jy, strict=True))
    ]
    Path("c.txt").write_text(
        "\n".join(
            ["# component_id ra_deg_cont dec_deg_cont flux_int", "# -- [deg] [deg] [mJy]", *rows]
        )
    )
    return "c.txt"


def as_first_from_a_spreadsheet(places, jy):
    rows = [
        ";".join([*p.to_string("hmsdms", sep=":").split(), str(1e3 * f)])
        for p, f in zip(places, jy, strict=True)
    ]
    Path("c.csv").write_text(
        "\r\n".join(["\ufeffFIRST extract;;", ";;", "RAJ2000;DEJ2000;Fint", *rows, ";;"])
    )
    return "c.csv"


@pytest.mark.parametrize(
    "write", [as_pybdsf, as_aegean, as_selavy, as_selavy_text, as_first_from_a_spreadsheet]
)
def test_associate_joins_a_galaxy_and_leaves_out_a_stranger_in_its_box(write):
    hetutasks.associate(
        saved(sky([*GALAXY, STRANGER])), catalog=write(*components()), outfile="out.fits"
    )
    parts, sources = Table.read("out.fits"), Table.read("out.sources.fits", mask_invalid=False)
    assert list(parts["Label"]) == ["fr2"] * 5 + ["cs", "none"]
    assert len(set(parts["Hetu_id"][:5])) == 1 and parts["Hetu_id"][6] == 0
    sources.sort("Total_flux", reverse=True)
    assert_allclose(sources["Total_flux"], [0.061, 0.004, 1e-4])
    assert list(sources["N_components"]) == [5, 1, 1]
    assert 72 < sources["LAS"][0] < 100 and sources["LAS"][1] < 4  # the hot spots are 72" apart


def test_associate_reads_pybdsfs_listings_and_names_what_it_cannot_use():
    name = saved(sky([*GALAXY, STRANGER]))
    image = run(name)
    for form in ("ascii", "csv"):
        image.write_catalog("c.gaul", format=form, clobber=True)
        _, sources = hetutasks.associate(name, catalog="c.gaul", outfile="out.csv")
        assert len(sources) == 2 and sources["Total_flux"].sum() == pytest.approx(
            image.total_flux_gaus
        )
    places, jy = components()
    Table({"a": places.ra.deg, "d": places.dec.deg, "S": jy}).write("odd.csv", format="csv")
    given = {"ra_column": "a", "dec_column": "d", "flux_column": "S", "flux_unit": "Jy"}
    assert len(hetutasks.associate(name, catalog="odd.csv", **given)[1]) == 3
    for option in given:
        with pytest.raises(RuntimeError, match=option):
            hetutasks.associate(name, catalog="odd.csv", **given | {option: None})
    with pytest.raises(RuntimeError, match="never overwritten"):
        hetutasks.associate(name, catalog="odd.csv", outfile="odd.csv", **given)
    with pytest.raises(RuntimeError, match="same sky"):
        hetutasks.associate(name, catalog="odd.csv", **given | {"ra_column": "d"})


def test_associate_hands_back_the_users_columns():
    places, _ = components()
    ra, dec = places[0].to_string("hmsdms").split()
    heading = "Id,RA,DEC,Total_flux,Label"
    row = f"007,{ra},{dec},0.0200,Fran\u00e7ois"
    Path("c.csv").write_text(f"{heading}\n{row}\n", encoding="utf-8")
    name = saved(sky(GALAXY))
    hetutasks.associate(name, catalog="c.csv", outfile="out.csv")
    lines = Path("out.csv").read_text(encoding="utf-8").splitlines()
    assert lines[0] == f"{heading}_input,Hetu_id,Label,Score"
    assert lines[1].startswith(f"{row},1,fr2,")

    hetutasks.associate(name, catalog="c.csv", outfile="out.fits.gz")
    assert Path("out.fits.gz").read_bytes()[:2] == b"\x1f\x8b"
    written = Table.read("out.fits.gz")
    assert written["Id"][0] == "007"
    assert written["Total_flux"][0] == 0.02
    assert written["Label_input"][0] == "Fran\u00e7ois"
    assert list(Table.read("out.sources.fits.gz")["Total_flux"]) == [0.02]


@pytest.mark.parametrize(
    ("last_name", "dec", "options", "message"),
    [
        ("Note", "30", {"outfile": "other.fits"}, "is an image"),
        ("Note", "30", {"sources_outfile": "other.fits"}, "is an image"),
        ("Note", "30", {"outfile": "a.csv", "sources_outfile": "./a.csv"}, "two names"),
        ("Note", "30", {"outfile": "out.xlsx"}, "End its name"),
        ("Note", "north", {}, "'north' in row 1"),
        ("Gr\u00f6\u00dfe", "30", {}, "only ASCII .* ends in .ecsv"),
    ],
)
def test_associate_refuses_before_it_opens_the_image(last_name, dec, options, message):
    saved(sky([]), "other.fits")
    Path("c.csv").write_text(f"RA,DEC,Total_flux,{last_name}\n150,{dec},1,a\n", encoding="utf-8")
    with pytest.raises(RuntimeError, match=message):
        hetutasks.associate("missing.fits", catalog="c.csv", **options)
