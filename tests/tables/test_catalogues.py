"""Catalogues as people, spreadsheets and other finders write them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from numpy.testing import assert_allclose

from hetufinder.catalog.foreign import ForeignColumns, component_fluxes_jy, component_positions
from hetufinder.core.errors import InputError
from hetufinder.read.tables import read_table, write_table


def read(content, name="c.csv", **how):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path(name), **how)


def measured(table):
    positions = component_positions(table, ForeignColumns()).fk5
    fluxes = component_fluxes_jy(table, ForeignColumns())
    return np.column_stack([positions.ra.deg, positions.dec.deg, fluxes])


SAME_COMPONENT = {
    "plain": "RA,DEC,Total_flux\n150,-0.5,0.02\n",
    "gzipped": gzip.compress(b"RA,DEC,Total_flux\n150,-0.5,0.02\n"),
    "units as a comment": "# RA DEC Total_flux\n# deg deg mJy\n150 -0.5 20",
    "units as a row": "Name,RA,DEC,Total_flux\n,h,deg,mJy\na,10,-0.5,20",
    "units in the names": "RA (deg),Dec (deg),Total flux [mJy]\n150,-0.5,20",
    "too few units": "# id ra dec flux_int\n# [deg] [deg] [mJy]\na 150 -0.5 20",
    "vizier": '#T\n\nRAJ2000|DEJ2000|Fint\n"h:m:s"|"d:m:s"|mJy\n---|---|---\n10 00 00|-00 30 00|20',
    "title of as many words": "# My best sources\n# RA DEC Total_flux\n# by me today\n150 -.5 .02",
    "spreadsheet": "\ufeffsep=;\r\nList;;\r\n;;\r\nRA;DEC;Total_flux;\r\n150,0;\u22120,5;0,02;\r\n",
    "empty units": "N,RA,DEC,Total_flux\n,-,-,-\na,150,-0.5,0.02",
    "hard spaces": "#\xa0RA DEC Total_flux\n# deg\xa0deg\xa0mJy\n150 -0.5 20",
    "tabs": "Name\tRA\tDEC\tTotal_flux\tNote\n\t150\t-0.5\t0.02\t\n",
    "pandas": ",RA,DEC,Total_flux\n0,150,-0.5,0.02\n",
    "letters": "RA,DEC,Total_flux\n10h00m00.0s,-00d30m00s,0.02",
    "degrees with letters": "RA,DEC,Total_flux\n150d00m00s,-0\u00b030\u203200\u2033,0.02",
    "casa": "RA,DEC,Total_flux\n10:00:00.0,-00.30.00.0,0.02",
    "hash name": "Name,RA,DEC,Total_flux\n#5,150,-0.5,0.02",
    "hash column": "#,RA,DEC,Total_flux\n1,150,-0.5,0.02",
    "commented rows": "RA,DEC,Total_flux\n#10,3,1\n150,-0.5,0.02\n# 11,3,1\nRA,DEC,Total_flux",
    "two-line cell": 'RA,DEC,Total_flux,Note\n150,-0.5,0.02,"one\n\n# two"\n',
}


@pytest.mark.parametrize("content", SAME_COMPONENT.values(), ids=SAME_COMPONENT)
def test_every_layout_gives_the_same_component(content):
    assert_allclose(measured(read(content)), [[150, -0.5, 0.02]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("150,30,0.02\n151,30,0.02", "no line above line 1 names its 3 columns"),
        ("RA,DEC,Total_flux\n150,5,30,5,0,02", "line 2 has 6 cells, but line 1 names 3"),
        ("RA,DEC,Total_flux\n150,30,1\n150,1\n150,30,1", "line 3 has 2 cells"),
        ('RA,DEC,Total_flux,N\n150,30,1,"a\n150,30,1,b\n', "line 2 opens a quotation mark"),
        ("N,RA,DEC,Total_flux\na,150,30,1\n#b,150,30,1", "line 3 could be a comment or a row"),
        ("RA,RA,DEC,Total_flux\n1,150,30,1", "two columns RA"),
        ("RA,ra,DEC,Total_flux\n1,150,30,1", "RA and ra. Choose one with ra_column"),
        ("RA;DEC;Total_flux\n150;30;1,234", "'1,234' in row 1"),
        ("RA,DEC,Total_flux\n150,30,1\n150,30,<2", "'<2' in row 2"),
        ("RA,DEC,Total_flux\n30,150,1", "DEC has 150 in row 1"),
        ("RA,DEC,Total_flux\nsoon,30,1", "'soon' in row 1"),
        ("# Fluxes in mJy\nRA,DEC,Total_flux\n150,30,20", "flux_unit=mJy"),
        ("# N RA DEC Total_flux\n# deg deg mJy\na 150 30 20", "flux_unit=mJy"),
        ("RA,DEC,Total_flux\ndeg,deg,mJy/beam\n150,30,20", "not a flux density"),
        ("RA,DEC,Total_flux,N\n150,30,1,\u00e7".encode("cp1252"), "not UTF-8"),
        ("N,RA,DEC,Total_flux\na,150,30,1\nTotal,150,30,1", "line 3 holds totals"),
        ("# RA DEC Total_flux\n# in deg deg mJy\n150 30 20", "flux_unit=mJy"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        measured(read(content))


@pytest.mark.parametrize(
    ("heading", "frame", "equinox"), [("1950.0", "fk4", "B1950"), ("2015", "fk5", "J2015")]
)
@pytest.mark.parametrize("name", ["out.csv", "out.fits"])
def test_the_equinox_of_a_listing_is_used_and_kept(heading, frame, equinox, name):
    table = read(f"# Equinox : {heading} \n\n# RA, DEC, Total_flux\n150.0, 30.0, 1.0\n")
    write_table(Path(name), table, Path(name))
    positions = component_positions(read_table(Path(name)), ForeignColumns())
    truth = SkyCoord(150, 30, unit="deg", frame=frame, equinox=equinox)
    assert positions.icrs.separation(truth.icrs).arcsec[0] < 1e-3


MIXED = (
    "Id,Long,Count,Size,Note\n"
    '007,12345678901234567890123,3,1.10,"Fran\u00e7ois, 24 \u00b5m"\n'
    "010,12345678901234567890124,,2e3,\n"
)


@pytest.mark.parametrize("content", [MIXED, "RA,Total_flux\ndeg,mJy\n150.00,20\n"])
def test_text_is_handed_back_as_it_came(content):
    write_table(Path("out.csv"), read(content, keep_text=True), Path("out.csv"))
    assert Path("out.csv").read_text(encoding="utf-8") == content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", ["a.fits", "a.xml", "a.ecsv", "a.tsv", "a.csv.gz"])
@pytest.mark.parametrize("second", ["b.fits.gz", "b.vot", "b.ecsv", "b.csv"])
def test_cells_survive_any_two_formats(first, second):
    table = read("# \u00c5 title\n" + MIXED)
    for path in (Path(first), Path(second)):
        write_table(path, table, path)
        table = read_table(path)
    assert list(table["Id"]) == ["007", "010"]
    assert table["Long"][1] == "12345678901234567890124"
    assert table["Count"].tolist() == [3, None]
    assert list(table["Size"]) == [1.1, 2000]
    assert table["Note"][0] == "Fran\u00e7ois, 24 \u00b5m"
    assert str(table["Note"][1]) in ("", "--")


def test_votable_text_of_any_length_goes_into_fits():
    Table({"Note": np.array(["a", "bcd"], object)}).write("a.xml", format="votable")
    write_table(Path("b.fits"), read_table(Path("a.xml")), Path("b.fits"))
    assert list(Table.read("b.fits")["Note"]) == ["a", "bcd"]
