"""CASA and MIRIAD folders, and PNG pictures."""

import hashlib
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from hetufinder.core.errors import InputError
from skies import BEAM, FIELDS, PIXEL_DEG, blob, needs_shared, noise, places, run, sky, table


def contents(folder):
    return {
        p: hashlib.sha1(p.read_bytes()).digest() for p in Path(folder).rglob("*") if p.is_file()
    }


def assert_same_catalogue(first, second):
    first, second = table(first, "gaul"), table(second, "gaul")
    assert len(first) == len(second) > 2
    assert_allclose(first["Total_flux"], second["Total_flux"], rtol=1e-4)
    assert places(first).separation(places(second)).arcsec.max() < 0.01


def item(name, value):
    kinds = {int: (">ii", 2), float: (">i4xd", 5)}
    body = (
        b"\0\0\0\1" + value.encode()
        if isinstance(value, str)
        else struct.pack(*kinds[type(value)], value)
    )
    return name.encode().ljust(15, b"\0") + bytes([len(body)]) + body + b"\0" * (-len(body) % 16)


def write_miriad(hdu, folder="field.mir"):
    """Blanks go into a mask, and the pixels beneath hold rubbish, as MIRIAD leaves them."""
    cards, blank = hdu.header, np.isnan(hdu.data)
    items = {
        "naxis": 2,
        "bunit": "JY/BEAM",
        "bpa": float(BEAM[2]),
        "epoch": 2000.0,
        "restfreq": 1.4,
    }
    items |= {
        key.lower(): float(np.radians(cards[key]))
        for key in ("BMAJ", "BMIN", "CRVAL1", "CRVAL2", "CDELT1", "CDELT2")
    }
    items |= {
        f"{key}{n}".lower(): cards[f"{key}{n}"]
        for key in ("NAXIS", "CTYPE", "CRPIX")
        for n in (1, 2)
    }
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "header").write_bytes(b"".join(item(*pair) for pair in items.items()))
    Path(folder, "image").write_bytes(
        b"\0\0\0\4" + np.where(blank, 9, hdu.data).astype(">f4").tobytes()
    )
    flags = np.append(~blank.ravel(), [0] * (-blank.size % 31)).reshape(-1, 31)
    Path(folder, "mask").write_bytes(
        b"\0\0\0\2" + (flags @ (1 << np.arange(31))).astype(">i4").tobytes()
    )
    return folder


def test_miriad_with_a_mask():
    hdu = sky()
    hdu.data[100:110, 20:57] = np.nan
    assert_same_catalogue(run(write_miriad(hdu)), run(hdu))
    assert run("field.mir").frequency == pytest.approx(1.4e9)


@given(
    edits=st.lists(st.tuples(st.integers(0, 10**4), st.binary(max_size=6)), min_size=1, max_size=4),
    cut=st.booleans(),
)
def test_a_damaged_miriad_header_reads_or_is_named(edits, cut):
    path = Path(write_miriad(sky([], (12, 12))), "header")
    raw = bytearray(path.read_bytes())
    for at, junk in edits:
        raw[at % len(raw) : at % len(raw) + len(junk)] = junk
    path.write_bytes(raw[: edits[0][0] % len(raw)] if cut else raw)
    try:
        assert run("field.mir", stop_at="read").ch0_arr.ndim == 2
    except InputError as error:
        assert len(str(error).split()) > 5


@needs_shared
@pytest.mark.parametrize("name", ["m17_alma.mir", "saturn_model.mir"])
def test_real_miriad_images_agree_with_casacore(name):
    images = pytest.importorskip("casacore.images")
    shutil.copytree(FIELDS / "miriad" / name, name, copy_function=shutil.copyfile)
    beam = None if "alma" in name else (1e-4, 1e-4, 0)
    ours = run(name, stop_at="read", collapse_mode="single", beam=beam, bunit="Jy/beam")
    theirs = images.image(name)
    expected = theirs.getdata().reshape(-1, *theirs.shape()[-2:])[0]
    shown = ~np.isnan(ours.ch0_arr.T)
    assert shown.sum() > 20
    assert_allclose(ours.ch0_arr.T[shown], expected[shown])
    dec, ra = theirs.toworld([0] * (theirs.ndim() - 2) + [2, 4])[-2:]
    assert_allclose(ours.pix2sky((4, 2)), np.degrees([ra % (2 * np.pi), dec]), atol=1e-6)


@needs_shared
def test_a_real_casa_image_equals_its_fits_copy_and_is_left_untouched():
    images = pytest.importorskip("casacore.images")
    for name in ("kat7.image", "copy.image"):
        shutil.copytree(FIELDS / "casa/circinus_x1_kat7.image", name, copy_function=shutil.copyfile)
    images.image("copy.image").tofits("copy.fits")
    before = contents("kat7.image")
    assert_same_catalogue(run("kat7.image"), run("copy.fits"))
    assert contents("kat7.image") == before


def test_a_casa_export_reads_back_and_can_be_replaced():
    pytest.importorskip("casacore.images")
    image = run(sky())
    for kind in ("rms", "ch0"):
        assert image.export_image("out.image", img_type=kind, img_format="casa", clobber=True)
    assert_same_catalogue(run("out.image"), image)
    assert_allclose(run("out.image").beam, np.multiply(BEAM, [PIXEL_DEG, PIXEL_DEG, 1]), rtol=1e-5)


def picture_sky():
    size, beam = (100, 120), (3, 3, 0)
    return (
        noise(size, 1, beam)
        + blob(size, 30, 70, 3e-3, beam=beam)
        + blob(size, 80, 20, 2e-3, beam=beam)
    )


def grey(levels):
    return np.uint8(255 * (levels - levels.min()) / np.ptp(levels))


def as_in_the_paper(levels):
    level = np.log10(1000 * (levels - levels.min()) / np.ptp(levels) + 1) / 3
    knots = ([0.29, 0.76, 1], [0, 0.1, 1]), ([0.22, 0.96], [0, 1]), ([0, 0.53], [0, 1])
    return np.uint8(np.rint(255 * np.dstack([np.interp(level, *one) for one in knots])))


@pytest.mark.parametrize("encode", [grey, as_in_the_paper, lambda v: grey(v.clip(3e-4))])
def test_a_picture_gives_pixel_positions_and_no_fluxes(encode):
    Image.fromarray(encode(picture_sky())).save("p.png")
    image = run("p.png", hetu_do=True)
    rows = table(image, "gaul")
    assert_allclose(
        sorted(zip(rows["Xposn"], rows["Yposn"], strict=True)), [(30, 70), (80, 20)], atol=0.3
    )
    assert np.isnan([rows[name] for name in ("RA", "Total_flux", "Peak_flux", "Maj")]).all()
    assert np.isnan(table(image, "hetu")["int_flux"]).all()
    assert np.isnan(image.total_flux_gaus) and np.isnan(image.islands[0].total_flux)
    assert image.write_catalog("p.reg", format="ds9") and "\nimage\n" in Path("p.reg").read_text()
    assert image.export_image("r.fits") and "BUNIT" not in fits.getheader("r.fits")
    assert image.write_catalog(format="bbs") is False


def test_a_picture_in_unknown_colours_is_refused():
    levels = grey(picture_sky())
    Image.fromarray(np.dstack([levels, 0 * levels, 255 - levels])).save("p.png")
    with pytest.raises(RuntimeError, match="colours"):
        run("p.png")
