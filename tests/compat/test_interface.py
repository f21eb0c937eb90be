"""What PyBDSF's callers rely on."""

import gc
import json
import multiprocessing
import os
import pickle
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose

import hetufinder
from hetufinder.core.errors import InputError
from skies import BEAM, PIXEL_DEG, RMS, run, saved, sky, table


def test_loose_values_and_prefixes():
    image = run(
        sky(),
        thresh_p="7",
        rms_box="(40.9,10)",
        rms_map="True",
        atrous_do=1,
        mean_map="",
        beam="none",
        aperture=np.float32(3),
        collapse_av="[0]",
    )
    values = [
        image.opts[name]
        for name in (
            "thresh_pix",
            "rms_box",
            "rms_map",
            "atrous_do",
            "mean_map",
            "beam",
            "collapse_av",
        )
    ]
    assert values == [7, (40, 10), True, True, "default", None, (0,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresh_pixel": 5}, "Unknown option 'thresh_pixel'. Did you mean 'thresh_pix'"),
        ({"rms": 1}, "ambiguous"),
        ({"thresh_pix": "5,0"}, "thresh_pix must be a number"),
        ({"thresh_pix": float("nan")}, "thresh_pix must be a number"),
        ({"rms_box": 50}, "rms_box must be 2 numbers"),
        ({"rms_box": (10, 50)}, "step cannot exceed"),
        ({"mean_map": "flat"}, "one of default, zero"),
        ({"psf_map": ["a.fits", "b.fits"]}, "one cube, or three images"),
        ({"shapelet_do": "yes"}, "cannot do shapelet_do"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(RuntimeError, match=message):
        run(sky(), **options)


def test_attributes():
    hdu = sky(TELESCOP="MeerKAT")
    image = run(saved(hdu))
    assert isinstance(image, hetufinder.image.Image)
    assert (image.nisl, image.ngaus, image.nsrc, image.shape) == (4, 4, 4, (1, 1, 208, 192))
    assert (image.filename, image._telescope, image.frequency) == ("field.fits", "MeerKAT", 1.4e9)
    assert_allclose(image.beam, np.multiply(BEAM, [PIXEL_DEG, PIXEL_DEG, 1]))
    assert np.array_equal(image.ch0_arr, hdu.data.T)
    assert_allclose(image.model_gaus_arr + image.resid_gaus_arr, image.ch0_arr, atol=1e-8)
    assert image.clipped_rms == pytest.approx(RMS, rel=0.05) and abs(image.clipped_mean) < RMS / 10
    assert_allclose(image.pix2sky((3, 8)), WCS(hdu.header).pixel_to_world_values(3, 8))
    assert_allclose(image.sky2pix(image.pix2sky((3, 8))), (3, 8), atol=1e-6)

    island = image.islands[image.pyrank[150, 61]]
    (source,), (gaussian,), row = island.sources, island.gaul, table(image)[0]
    assert source.gaussians == [gaussian] and image.pyrank[0, 0] == -1
    assert np.array_equal(~island.mask_active, image.pyrank[tuple(island.bbox)] == island.island_id)
    assert (island.size_active, island.max_value) == (
        (~island.mask_active).sum(),
        hdu.data[50:70, 140:160].max(),
    )
    assert (island.total_flux, island.total_fluxE) == (
        row["Isl_Total_flux"],
        row["E_Isl_Total_flux"],
    )
    assert source.posn_sky_centroidE == [row["E_RA"], row["E_DEC"]]
    assert source.deconv_size_sky == [row["DC_Maj"], row["DC_Min"], row["DC_PA"]]
    assert_allclose(gaussian.centre_pix, [150.3, 60.6], atol=0.05)
    assert gaussian.size_pix[0] == pytest.approx(gaussian.size_sky[0] / PIXEL_DEG, rel=1e-4)
    assert (gaussian.flag, gaussian.jlevel, gaussian.code) == (0, 0, "S")
    assert not hasattr(source, "spec_indx")


def test_default_names_and_what_the_writers_return(capsys):
    image = run(saved(sky(), "a.fits.gz"), format="csv", img_type="rms")
    assert image.write_catalog() is True and image.export_image() is True
    assert image.write_catalog(format="fits", catalog_type="srl") is True
    assert {p.name for p in Path().iterdir()} == {
        "a.fits.gz",
        "a.fits.gz.pybdsf.log",
        "a.pybdsf.sky_in",
        "a.pybdsf.srl.fits",
        "a.pybdsf_gaus_resid.fits",
    }
    declined = [
        image.write_catalog(),
        image.export_image(),
        image.write_catalog(format="xml"),
        image.write_catalog("x", catalog_type="srl"),
        image.write_catalog("x", catalog_type="shap"),
    ]
    declined += [image.export_image("x", img_type=kind) for kind in ("pi", "psf_major")]
    assert declined == [False] * 7 and capsys.readouterr().err.count("Nothing written") == 7
    with pytest.raises(RuntimeError, match="clobber"):
        image.write_catalog(clober=True)


def test_no_sources():
    image = run(sky([]), hetu_do=True, atrous_do=True, spectralindex_do=True, aperture=3)
    assert (image.nisl, image.nsrc, image.sources, image.total_flux_gaus) == (0, 0, [], 0)
    Path("old.fits").write_text("an earlier catalogue")
    assert image.write_catalog("old.fits", format="fits") is False and Path("old.fits").exists()
    assert image.write_catalog("old.fits", format="fits", clobber=True) is False
    assert not Path("old.fits").exists()
    for kind, columns in (("gaul", 58), ("srl", 56), ("hetu", 27)):
        assert (len(table(image, kind)), len(table(image, kind).colnames)) == (0, columns)
        assert image.write_catalog(format="ds9", catalog_type=kind, force_output=True)
    for form in ("bbs", "sagecal", "csv", "kvis", "star", "casabox"):
        assert image.write_catalog(format=form, force_output=True) is not False
    assert all(image.export_image(img_type=kind) for kind in ("sky_resid", "source_mask"))


def test_stop_at_and_process_again():
    image = run(sky(), stop_at="read")
    assert image.export_image(img_type="ch0") and image.export_image(img_type="rms") is False
    assert image.process(stop_at="isl") is True
    assert image.islands[0].size_active > 6 and not hasattr(image, "nsrc")
    assert image.write_catalog() is False and image.export_image(img_type="island_mask")
    image.opts.thresh_pix = 50
    assert image.process(stop_at=None) and image.nsrc == 3
    assert image.set_pars(thresh_pix=5) and image.process() and image.nsrc == 4


def test_the_log_is_appended_to_and_names_what_had_no_effect(capsys):
    saved(sky())
    hetufinder.process_image("field.fits", peak_fit=False, rms_box_bright=(20, 5))
    assert "4 Gaussians in 4 sources" in capsys.readouterr().out
    run("field.fits").list_pars()
    assert capsys.readouterr().out.startswith("filename")
    log = Path("field.fits.pybdsf.log").read_text()
    assert log.count("=== hetufinder") == 2 and "without effect: peak_fit" in log
    assert "rms_box_bright has no effect without adaptive_rms_box" in log
    run("field.fits", outdir="new/place")
    assert Path("new/place/field.fits.pybdsf.log").exists()


def test_output_all_replaces_only_its_own_files():
    saved(sky())
    Path("field_pybdsf_a/catalogues").mkdir(parents=True)
    Path("field_pybdsf_a/catalogues/mine.txt").write_text("keep")
    run("field.fits", output_all=True, solnname="_a", bbs_patches="source")
    names = {
        str(p.relative_to("field_pybdsf_a"))
        for p in Path("field_pybdsf_a").rglob("*")
        if p.is_file()
    }
    # The record lists what the next run may remove, and the user's file is not in it.
    recorded = json.loads(Path("field_pybdsf_a/.products.json").read_text())["files"]
    assert len(recorded) == 21
    assert names == {*recorded, ".products.json", "catalogues/mine.txt"}
    assert {
        "catalogues/mine.txt",
        "background/field.pybdsf.norm_I.fits",
        "misc/parameters.sav",
    } <= names
    assert "Patch" in Path("field_pybdsf_a/catalogues/field.pybdsf.sky_in").read_text()
    assert len(Table.read("field_pybdsf_a/catalogues/field.pybdsf.srl.FITS", format="fits")) == 4
    run("field.fits", output_all=True, solnname="_a", thresh_pix=1e6)
    assert [p.name for p in Path("field_pybdsf_a/catalogues").iterdir()] == ["mine.txt"]
    run("field.fits", savefits_rankim=True, opdir_overwrite="append", outdir="out")
    (only,) = Path("out/field_pybdsf").glob("*_??.??.??/*/*")
    assert fits.getdata(only).max() == 3


def test_show_fit_draws_the_panels_asked_for():
    image = run(sky(), hetu_do=True)
    assert (
        image.show_fit(rms_image=False, mean_image=False, ch0_flagged=True, hetu_sources=True)
        is True
    )
    assert (
        len(pyplot.gcf().axes) == 6 and pyplot.gcf().axes[-1].get_title() == "Image minus Gaussians"
    )


def test_save_files_round_trip_as_plain_dicts():
    run(saved(sky()), thresh_pix=50, rms_box=(40, 10), peak_maxsize=np.float64(9)).save_pars()
    stored = pickle.loads(Path("field.fits.pybdsf.sav").read_bytes())
    assert (stored["thresh_pix"], stored["collapse_av"], stored["peak_maxsize"]) == (50, [], 9)
    assert hetufinder.process_image("field.fits.pybdsf.sav").nsrc == 3
    assert hetufinder.process_image("field.fits.pybdsf.sav", thresh_pix=5).nsrc == 4
    other = run(saved(sky(), "other.fits"))
    other.load_pars("field.fits.pybdsf.sav")
    assert (other.filename, other.opts.rms_box) == ("other.fits", (40, 10))
    assert (
        hetufinder.process_image({"filename": "other.fits", "quiet": True, "foreign": 1}).nsrc == 4
    )


def test_a_save_file_cannot_run_code():
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    for protocol in (0, 4):
        Path("x.sav").write_bytes(pickle.dumps({"filename": Maker()}, protocol))
        with pytest.raises(RuntimeError):
            hetufinder.process_image("x.sav")
        with pytest.raises(RuntimeError, match="Cannot load the save file"):
            run(sky()).load_pars("x.sav")
    assert not Path("made").exists()


@given(
    st.lists(
        st.sampled_from(
            [
                *b"( d l t p0\n p1\n g0\n g1\n s a . N 0 2 R b".split(b" "),
                *b"I1\n F1.5\n Vbeam\n Vrms_box\n S'x'\n L9L\n".split(b" "),
                b"\x80",
            ]
        ),
        max_size=14,
    )
)
def test_a_damaged_save_file_loads_or_is_named(opcodes):
    Path("x.sav").write_bytes(b"(dp0\n" + b"".join(opcodes) + b"s.")
    image = hetufinder.Image()
    try:
        assert image.load_pars("x.sav") is True
    except InputError as error:
        assert "save file" in str(error) or "must be" in str(error)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_works_in_pool_workers_and_its_result_comes_back(method):
    here = hetufinder.process_image(saved(sky()), quiet=True)
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map(
            hetufinder.process_image, [{"filename": "field.fits", "quiet": True}] * 3
        )
    assert [image.total_flux_gaus for image in results] == [here.total_flux_gaus] * 3
    assert pickle.loads(pickle.dumps(here.sources))[0].total_flux == here.sources[0].total_flux


def test_it_works_where_pybdsf_has_made_numpy_raise():
    with np.errstate(divide="raise"):
        image = run(sky(), hetu_do=True, atrous_do=True, spectralindex_do=True, fix_to_beam=True)
        assert len(table(image)) >= 4 and len(table(image, "hetu")) == 4


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts open files through /proc")
def test_a_hundred_calls_leak_no_memory_files_or_state():
    saved(sky())

    def calls(count):
        for _ in range(count):
            run("field.fits", thresh_pix=50, atrous_do=True, rms_box=(40, 10))
            image = hetufinder.process_image("field.fits", quiet=True)
            image.export_image("r.fits", clobber=True)
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        state = len(list(Path("/proc/self/fd").iterdir())), threading.active_count(), np.geterr()
        return (
            (state, table(image).as_array().tobytes()),
            tracemalloc.get_traced_memory()[0],
            resident,
        )

    tracemalloc.start()
    try:
        before, after = calls(5), calls(50)
    finally:
        tracemalloc.stop()
    assert after[0] == before[0]
    assert after[1] - before[1] < 1e6 and after[2] - before[2] < 2e7  # an image is 1.6e5 bytes
