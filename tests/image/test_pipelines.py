"""Headers that other programs write, gzipped files that lie, and callers with threads."""

import gzip
import logging
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import hetufinder as hf
from skies import BEAM, PIXEL_DEG, run, saved, sky

POINT = [(90, 40, 0.1)]
OBIT_BEAM = {
    "BMAJ": None, "BMIN": None, "BPA": None,
    "CLEANBMJ": BEAM[0] * PIXEL_DEG, "CLEANBMN": BEAM[1] * PIXEL_DEG, "CLEANBPA": BEAM[2],
}  # fmt: skip


@pytest.mark.parametrize(
    ("cards", "options"),
    [
        ({"RADESYS": "J2000"}, {}),
        ({"RADESYS": "B1950"}, {}),
        ({"BUNIT": "UNCALIB"}, {}),
        ({"BUNIT": "unknown"}, {}),
        ({"CTYPE1": "RA", "CTYPE2": "DEC", "CRVAL2": 60.0}, {}),
        ({"CTYPE1": "GLON", "CTYPE2": "GLAT", "CRVAL2": 60.0}, {}),
        (OBIT_BEAM, {}),
        ({}, {"atrous_do": True, "atrous_jmax": -1}),
        ({}, {"ncores": 0}),
    ],
)
def test_what_pybdsf_runs_gives_the_true_flux_of_a_point(cards, options):
    (source,) = run(saved(sky(POINT, **cards)), **options).sources
    assert [source.total_flux, source.peak_flux_max] == pytest.approx([0.1, 0.1], rel=0.02)


def test_an_equinox_given_as_the_system_names_the_frame():
    assert hf.read_image(sky(RADESYS="B1950")).geometry.frame.name == "fk4"


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2", "u4"])
def test_integers_are_scaled_once_however_they_arrive(kind):
    values = np.random.default_rng(1).integers(10, 100, (40, 40)).astype(kind)
    fits.writeto("field.fits", values, sky([], (40, 40)).header)
    with fits.open("field.fits") as hdus:
        for source in ("field.fits", hdus, hdus[0], (hdus[0].data, hdus[0].header)):
            assert np.array_equal(hf.read_image(source).pixels, values)


def test_a_converted_unit_is_named_in_the_log_and_the_summary(capsys):
    hf.process_image(saved(sky(BUNIT="mJy/beam")), hetu_do=False)
    assert "from mJy/beam" in capsys.readouterr().out
    assert "from mJy/beam" in Path("field.fits.pybdsf.log").read_text()


def save_gzipped(side, megabytes, start=b""):
    """A header that promises ``side`` pixels square, then zeros."""
    cards = {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": side, "NAXIS2": side}
    start = start or fits.Header(cards).tostring().encode()
    zeros = gzip.compress(bytes(2**20), compresslevel=1)
    Path("a.fits.gz").write_bytes(gzip.compress(start) + megabytes * zeros)


@pytest.mark.parametrize(
    ("side", "start", "cause"),
    [
        (50_000, b"", "past the limit"),
        (40_000, b"", "truncated"),
        (8_000, b"", "truncated"),
        (0, b"SIMPLE  =", "no END card"),
        (0, b"not FITS", "not a readable FITS"),
    ],
)
def test_a_gzipped_file_that_lies_is_refused_in_little_memory(side, start, cause):
    save_gzipped(side, 200, start)
    read_image = hf.read_image
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match=cause):
            read_image("a.fits.gz")
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_gzipped_image_is_read_from_any_hdu_and_no_further_than_it_promises():
    field = sky()
    image = fits.ImageHDU(field.data, field.header)
    fits.HDUList([fits.PrimaryHDU(), image, fits.ImageHDU(np.ones((9, 9)))]).writeto("a.fits")
    save_gzipped(0, 2000, Path("a.fits").read_bytes())
    assert np.array_equal(hf.read_image("a.fits.gz").pixels, field.data.squeeze())


def test_runs_in_threads_leave_the_callers_warnings_and_logging_alone():
    run(saved(sky()))
    before = list(warnings.filters), list(logging.root.handlers)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hf.read_image, ["field.fits"] * 80))
        list(pool.map(hf.find_sources, ["field.fits"] * 8))
    assert (warnings.filters, logging.root.handlers) == before


def test_a_supplied_map_may_lack_a_unit_too():
    image = run(saved(sky(BUNIT="UNCALIB")), detection_image=saved(sky(BUNIT="UNCALIB"), "d.fits"))
    image.export_image("mean.fits", img_type="mean")
    image.export_image("rms.fits", img_type="rms")
    fits.setval("rms.fits", "BUNIT", value="unknown")
    assert run("field.fits", rmsmean_map_filename=["mean.fits", "rms.fits"]).nsrc == image.nsrc == 4
