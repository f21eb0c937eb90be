"""Tables say what their columns mean, and name each source once."""

import numpy as np
import pytest
from astropy.io import fits, votable
from astropy.io.votable.ucd import check_ucd
from astropy.table import Table
from astropy.wcs import WCS
from numpy.testing import assert_allclose

import hetufinder as hf
import hetutasks
from hetufinder.catalog.names import source_names
from skies import PIXEL_DEG, cube, run, saved, sky, table

KINDS = ("gaul", "srl", "hetu")


@pytest.fixture(scope="module")
def with_every_column():
    planes = [[sky(seed=n, size=(96, 96)).data for n in range(2)]] * 4
    hdu = cube(planes)
    position = WCS(hdu.header).celestial.wcs_pix2world([(50.4, 50.2)], 0).tolist()
    return run(hdu, src_ra_dec=position, aperture=4, spectralindex_do=True, polarisation_do=True)


@pytest.mark.parametrize("kind", KINDS)
def test_every_column_has_a_description_and_a_valid_ucd(with_every_column, kind):
    table(with_every_column, kind, incl_chan=True)
    header = fits.getheader("t.fits", 1)
    numbers = range(1, header["TFIELDS"] + 1)
    assert all(0 < len(header[f"TCOMM{n}"]) <= 68 for n in numbers)
    ucds = [header[f"TUCD{n}"] for n in numbers]
    assert [ucd for ucd in ucds if not check_ucd(ucd, check_controlled_vocabulary=True)] == []
    assert ucds.count("pos.eq.ra;meta.main") == ucds.count("pos.eq.dec;meta.main") == 1


def test_tables_in_memory_are_described_too():
    found = hf.find_sources(hf.RadioImage(sky().data, beam=hf.Beam(4)), hetu_do=False)
    for rows in (found.gaussians, found.sources, found.physical_sources):
        assert all(one.info.description and one.info.meta["ucd"] for one in rows.itercols())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("thresh_pix", [5, 1e6])
def test_a_votable_is_valid_and_holds_the_fits_table(kind, thresh_pix):
    image = run(saved(sky(), "f\N{LATIN SMALL LETTER E WITH ACUTE}<ld.fits"), thresh_pix=thresh_pix)
    image.write_catalog("t.vot", format="votable", catalog_type=kind, force_output=True)
    table(image, kind)
    wanted = Table.read("t.fits", mask_invalid=False, character_as_bytes=False)
    document = votable.parse("t.vot", verify="exception")
    rows = document.get_first_table().to_table(use_names_over_ids=True)
    assert rows.colnames == wanted.colnames
    for name in rows.colnames:
        assert rows[name].description and rows[name].unit == wanted[name].unit
        if wanted[name].dtype.kind == "f":
            assert_allclose(np.ma.filled(rows[name], np.nan), wanted[name])
        else:
            assert list(rows[name]) == list(wanted[name])
    assert document.get_coosys_by_id("frame").equinox == "J2000"


def test_only_names_that_clash_get_more_digits():
    ra = np.array([15.0, 15 + 0.25 / 240, 30.0, 45.0, 45.0, np.nan, np.nan])
    assert list(source_names(ra, np.full(7, -0.5))) == [
        "J010000.0-003000", "J010000.2-003000", "J020000-003000",
        "J030000-003000_4", "J030000-003000_5", "unplaced_6", "unplaced_7",
    ]  # fmt: skip


def test_names_are_unique_across_the_images_of_a_batch():
    step_deg = PIXEL_DEG / 2000
    grid = {"CDELT1": -step_deg, "CDELT2": step_deg, "BMAJ": 4.2 * step_deg, "BMIN": 3.4 * step_deg}
    for n in range(2):
        hdu = sky([(50, 50, 0.03)], CRVAL1=60.001, CRVAL2=-35 - (0.3 + 0.4 * n) / 3600, **grid)
        saved(hdu, f"in{n}.fits")
    merged = Table.read(hetutasks.batch("in*.fits", hetu_do=False, images=[], ncores=1))
    assert len(set(merged["source_name"])) == len(merged) == 2
