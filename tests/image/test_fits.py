"""One sky, saved as users save theirs."""

import gzip
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

from skies import BEAM, HZ, PIXEL_DEG, USUAL, cube, places, run, saved, sky, table

FLUXES = [source[2] for source in USUAL]
NO_BEAM = dict.fromkeys(["BMAJ", "BMIN", "BPA"])
BEAM_SR = np.pi / np.log(16) * BEAM[0] * BEAM[1] * np.radians(PIXEL_DEG) ** 2
KELVIN = (u.Jy / (BEAM_SR * u.sr)).to_value(u.K, u.brightness_temperature(HZ * u.Hz))


def assert_same_as_clean(image, rtol=1e-4, **options):
    found, clean = table(run(image, **options)), table(run(sky()))
    assert_allclose(clean["Total_flux"], FLUXES, atol=8e-4)
    assert_allclose(found["Total_flux"], clean["Total_flux"], rtol=rtol)
    assert places(found).separation(places(clean)).arcsec.max() < 0.01
    assert_allclose(found["DC_PA"][0], 50, atol=1)


@pytest.mark.parametrize(
    ("bunit", "per_jy"),
    [
        ("JY/BEAM", 1),
        ("Jy beam-1", 1),
        ("Jy/bm", 1),
        ("Jansky per beam", 1),
        ("Jy.beam**-1", 1),
        ("[Jy/Beam]", 1),
        ("mJy beam^-1", 1e3),
        ("mjy/beam", 1e3),
        ("MILLIJY/BEAM", 1e3),
        ("micro-Jy/beam", 1e6),
        ("UJY/BEAM", 1e6),
        ("1e-3 Jy/beam", 1e3),
        ("MJy/sr", 1e-6 / BEAM_SR),
        ("Jy/arcsec2", np.radians(1 / 3600) ** 2 / BEAM_SR),
        ("JY/PIXEL", np.radians(PIXEL_DEG) ** 2 / BEAM_SR),
        ("Kelvin", KELVIN),
        ("mK", 1e3 * KELVIN),
        ("K (Tb)", KELVIN),
    ],
)
def test_any_spelling_of_the_unit_gives_janskys(bunit, per_jy):
    hdu = sky(BUNIT=bunit)
    hdu.data *= per_jy
    assert_same_as_clean(hdu)


@pytest.mark.parametrize("bunit", ["MJY/BEAM", "counts", "Jy/beam km/s", "K km/s", "rad/m2", "%"])
def test_an_unusable_unit_is_named_and_can_be_overridden(bunit):
    with pytest.raises(RuntimeError, match=r"BUNIT.*bunit="):
        run(sky(BUNIT=bunit))
    assert_same_as_clean(sky(BUNIT=bunit), bunit="Jy/beam")


@pytest.mark.parametrize(
    "cards",
    [
        {"BMAJ": str(BEAM[0] * PIXEL_DEG), "CRVAL1": "60.0", "CTYPE1": "ra---sin"},
        {"CUNIT1": "arcsec", "CDELT1": -2.0, "CRVAL1": 216000.0, "CUNIT2": "DEGREE"},
        {"EQUINOX": "J2000", "RADESYS": None},
        {"CDELT1": None, "CDELT2": None, "CD1_1": -PIXEL_DEG, "CD2_2": PIXEL_DEG},
        {"CTYPE3": "FREQ", "CDELT3": 0.0, "CRVAL3": HZ, "CUNIT3": "HZ", "PC3_3": 0.0},
        {"BMAJ": BEAM[1] * PIXEL_DEG, "BMIN": BEAM[0] * PIXEL_DEG, "BPA": BEAM[2] + 90},
        NO_BEAM | {"HISTORY": "CONVL BMAJ=  8.4000 BMIN=  6.8000 BPA=  25.0/Output beam"},
    ],
)
def test_untidy_cards(cards):
    assert_same_as_clean(saved(sky(**cards)))


def test_bytes_that_astropy_will_not_write_back():
    raw = Path(saved(sky(OBJECT="a#b#c", TELESCOP="##", ODD=7))).read_bytes()
    raw = raw.replace(b"a#b#c", b"a\tb\xe9c").replace(b"'##      '", b"unquoted  ")
    Path("odd.fits").write_bytes(raw.replace(b"ODD     =", b"odd key ="))
    assert_same_as_clean("odd.fits")
    assert run("odd.fits").export_image("out.fits")


def test_scaled_integers_in_a_compressed_extension_under_a_header_with_the_beam():
    hdu = sky()
    counts = np.rint((hdu.data - 0.01) / 1e-8).astype("i4")
    counts[:3] = -(2**31)
    packed = fits.CompImageHDU(counts, sky(**NO_BEAM).header)
    packed.header.update(BSCALE=1e-8, BZERO=0.01, BLANK=-(2**31))
    first = fits.PrimaryHDU(header=fits.Header({key: hdu.header[key] for key in NO_BEAM}))
    fits.HDUList([first, fits.BinTableHDU(Table({"a": [1]})), packed]).writeto("x.fits")
    assert np.isnan(run("x.fits").ch0_arr[:, :3]).all()
    assert_same_as_clean("x.fits", rtol=3e-3)
    with fits.open("x.fits") as hdus:
        assert_same_as_clean(hdus, rtol=3e-3)


def test_unsigned_integers():
    hdu = sky()
    counts = np.rint(hdu.data * 1e9 + 1e6).astype("u4")
    fits.writeto("u.fits", counts, sky(BUNIT="nJy/beam").header)
    assert_same_as_clean("u.fits", rtol=1e-3)


def test_from_memory_without_changing_it():
    hdu = sky()
    before = hdu.data.copy()
    assert_same_as_clean((hdu.data, hdu.header))
    assert_same_as_clean((hdu.data * 1e3 * u.mJy / u.beam, hdu.header))
    assert np.array_equal(hdu.data, before)


def test_stokes_i_is_found_wherever_it_is():
    i = sky().data
    assert_same_as_clean(cube([[0.1 * i], [i]], CRVAL4=2.0, CDELT4=-1.0))
    assert_same_as_clean(cube([[1.2 * i], [0.8 * i]], CRVAL4=-5.0, CDELT4=-1.0))
    with pytest.raises(RuntimeError, match="no Stokes I plane, only Q, U"):
        run(cube([[i], [i]], CRVAL4=2.0))


@pytest.mark.parametrize(
    ("axis", "hertz"),
    [
        ({"CTYPE3": "FREQ-LSR", "CRVAL3": 150.0, "CUNIT3": "MHz"}, 1.5e8),
        ({"CTYPE3": "FREQ", "CRVAL3": 1e9, "CRPIX3": -1.0, "CDELT3": 1e8}, 1.2e9),
        ({"CTYPE3": "WAVE", "CRVAL3": 29.9792458, "CUNIT3": "cm"}, 1e9),
        ({"CTYPE3": "VOPT", "CRVAL3": 29979.2458, "CUNIT3": "km/s"}, HZ / 1.1),
    ],
)
def test_frequency(axis, hertz):
    assert run(sky(**axis), stop_at="read").frequency == pytest.approx(hertz)


def test_a_table_of_beams_gives_the_mean_beam_and_skips_dead_channels():
    beams = [(3.5, 3.0, 0), (5.0, 4.5, 0)]
    planes = [sky([(90, 90, 0.5)], seed=n, beam=beam).data for n, beam in enumerate(beams)]
    rows = {
        "BMAJ": [7.0, 10, 0],
        "BMIN": [6.0, 9, 0],
        "BPA": [0.0] * 3,
        "CHAN": [0, 1, 2],
        "POL": [0] * 3,
    }
    hdu = cube([[*planes, 50 + planes[0]]], CASAMBM=True, **NO_BEAM)
    image = run(fits.HDUList([hdu, fits.BinTableHDU(Table(rows), name="BEAMS")]))
    assert image.islands[0].total_flux == pytest.approx(0.5, rel=0.01)
    assert image.frequency == pytest.approx(1.05e9)


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        (NO_BEAM, r"no beam.*beam=\("),
        ({"BMAJ": 8.4, "BMIN": 6.8}, "beam is .* pixels wide"),
        ({"CDELT1": None}, "lacks CRVAL or a pixel size"),
        ({"CRVAL2": "south"}, "CRVAL2 is not a number"),
        ({"CTYPE1": "RA---XYZ"}, "WCS is invalid"),
        ({"CTYPE1": "ELON-SIN", "CTYPE2": "ELAT-SIN"}, "not supported"),
        ({"CTYPE2": "VELO"}, "no celestial WCS"),
    ],
)
def test_a_bad_header_is_named(cards, message):
    with pytest.raises(RuntimeError, match=message):
        table(run(sky(**cards)))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("share", [0, 0.001, 0.01, 0.5, 0.97])
def test_a_truncated_file_is_named(pack, share):
    raw = pack(Path(saved(sky())).read_bytes())
    Path("cut.fits").write_bytes(raw[: int(share * len(raw))])
    with pytest.raises(RuntimeError, match=r"cut\.fits.*truncated"):
        run("cut.fits")


def test_what_is_not_an_image_is_named():
    Table({"a": [1]}).write("table.fits", format="fits")
    for name, message in (
        ("no.fits", "does not exist"),
        (".", "folder"),
        ("table.fits", "no image"),
    ):
        with pytest.raises(RuntimeError, match=message):
            run(name)
    with pytest.raises(RuntimeError, match="not ndarray"):
        run(np.ones((9, 9)))


@pytest.mark.parametrize("lengths", [(50_000, 50_000), (600, 600, 200_000)])
def test_a_size_past_the_limits_is_refused_from_the_header_alone(lengths):
    cards = cube(np.ones((1, 1, 2, 2))).header
    cards.update({f"NAXIS{n + 1}": length for n, length in enumerate(lengths)})
    cards.tofile("huge.fits")
    with pytest.raises(RuntimeError, match="past the limit"):
        run("huge.fits")
