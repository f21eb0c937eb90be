"""Every option of process_image, the writers and show_fit changes some output.

A case gives an option's new value, and the other options that it needs in order to act. The
outputs of two runs, with and without that value, must differ. Options that the docs call ignored
or not available need no case; any other new option fails here until it has one.
"""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from matplotlib import pyplot

import hetufinder
from hetufinder.compat.options import ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions
from hetufinder.compat.opts import KNOWN
from hetufinder.core.fields import options_of
from skies import RMS, cube, double, header, noise, run, saved, sky, table

SIZE = (192, 208)
CUBE_SIZE = (96, 96)
SOURCES = [
    (150.3, 60.6, 0.08, (9, 4, 50)),
    (50.4, 50.2, 0.03),
    (56.0, 52.0, 0.02),
    (100.0, 20.0, 0.3),
    (30.2, 100.8, 0.0007),
    (20.0, 20.0, 0.003),
    (60.0, 150.0, 0.012, (22, 22, 0)),
    (-1.0, 70.0, 0.01),
    *double(150, 140),
]


@dataclass(frozen=True)
class Case:
    value: object
    needs: dict = field(default_factory=dict)  # further options of the same call
    finding: dict = field(default_factory=dict)  # for a writer, those of process_image


CUBE = {"filename": "cube.fits"}
SPECTRA = CUBE | {"spectralindex_do": True}
POLARISED = CUBE | {"polarisation_do": True}
FAINT = {"filename": "faint.fits", "rms_value": RMS, "mean_map": "zero"}
WAVELETS = FAINT | {"atrous_do": True}
ADAPTIVE = {
    "filename": "rough.fits",
    "adaptive_rms_box": True,
    "rms_box": (45, 15),
    "rms_map": True,
}
FORCED = {"src_ra_dec": [(60.0, -35.0)]}
PSF = {"filename": "points.fits", "psf_vary_do": True}
NO_SOURCES = {"thresh_pix": 1e6}
MAPS = ["mean.fits", "rms.fits"]

FINDING = {
    "filename": Case("other.fits"),
    "indir": Case("elsewhere"),
    "beam": Case((0.003, 0.002, 0)),
    "beam_frame": Case("sky", {"filename": "wide.fits"}),
    "bunit": Case("mJy/beam"),
    "frequency": Case(1e8),
    "trim_box": Case((10, 150, 10, 150)),
    "blank_limit": Case(RMS / 10),
    "collapse_mode": Case("single", CUBE),
    "collapse_av": Case([0, 1], CUBE),
    "collapse_wt": Case("rms", CUBE),
    "collapse_ch0": Case(1, CUBE | {"collapse_mode": "single"}),
    "collapse_file": Case("other.fits", {"collapse_mode": "file", "collapse_file": "field.fits"}),
    "frequency_sp": Case(np.linspace(1e9, 3e9, 8).tolist(), SPECTRA),
    "beam_spectrum": Case([(0.003, 0.002, 0)] * 8, SPECTRA),
    "rmsmean_map_filename": Case(MAPS),
    "detection_image": Case("other.fits"),
    "rmsmean_map_filename_det": Case(MAPS, {"detection_image": "other.fits"}),
    "rms_box": Case((40, 10)),
    "rms_map": Case(False, {"rms_box": (40, 10), "rms_map": True}),
    "rms_value": Case(3 * RMS),
    "mean_map": Case("zero"),
    "kappa_clip": Case(2.0),
    "adaptive_rms_box": Case(False, ADAPTIVE),
    "rms_box_bright": Case((16, 4), ADAPTIVE),
    "adaptive_thresh": Case(1000, ADAPTIVE),
    "thresh_pix": Case(50),
    "thresh_isl": Case(4.5),
    "thresh": Case("fdr"),
    "fdr_alpha": Case(0.9, {"thresh": "fdr"}),
    "minpix_isl": Case(40),
    "maxpix_isl": Case(100),
    "src_ra_dec": Case([(60.0, -35.0)]),
    "src_radius_pix": Case(9, FORCED),
    "fix_to_beam": Case(True),
    "flag_minsnr": Case(10),
    "flag_maxsnr": Case(0.5),
    "flag_bordersize": Case(5),
    "flag_maxsize_isl": Case(0.2),
    "flag_maxsize_bm": Case(1.5),
    "flag_smallsrc": Case(True, {"flag_minsize_bm": 2}),
    "flag_minsize_bm": Case(2, {"flag_smallsrc": True}),
    "flag_maxsize_fwhm": Case(5, {"filename": "other.fits"}),
    "group_by_isl": Case(True),
    "group_tol": Case(10),
    "aperture": Case(5),
    "aperture_posn": Case("peak", {"aperture": 5, "group_by_isl": True}),
    "atrous_do": Case(True, FAINT),
    "atrous_jmax": Case(1, WAVELETS),
    "atrous_orig_isl": Case(True, WAVELETS),
    "atrous_bdsm_do": Case(False, WAVELETS),
    "atrous_sum": Case(False, WAVELETS),
    "atrous_lpf": Case("tr", WAVELETS),
    "psf_vary_do": Case(True, {"filename": "points.fits"}),
    "psf_map": Case("psf.fits"),
    "psf_fwhm": Case((0.003, 0.002, 0), PSF),
    "psf_snrcut": Case(30, PSF),
    "psf_snrcutstack": Case(30, PSF),
    "psf_stype_only": Case(False, PSF),
    "psf_kappa2": Case(0.5, PSF),
    "psf_nsig": Case(1, PSF),
    "psf_high_snr": Case(20, PSF),
    "psf_smooth": Case(200, PSF),
    "spectralindex_do": Case(True, CUBE),
    "beam_sp_derive": Case(False, SPECTRA),
    "specind_snr": Case(30, SPECTRA),
    "specind_maxchan": Case(1, SPECTRA | {"specind_snr": 30}),
    "flagchan_rms": Case(False, SPECTRA),
    "flagchan_snr": Case(False, SPECTRA | {"specind_snr": 30, "specind_maxchan": 1}),
    "flagchan_list": Case([1], SPECTRA),
    "polarisation_do": Case(True, CUBE),
    "pi_fit": Case(False, POLARISED),
    "pi_thresh_pix": Case(1000, POLARISED),
    "pi_thresh_isl": Case(20, POLARISED | {"pi_thresh_pix": 21}),
    "hetu_do": Case(True),
    "diffuse_do": Case(True, FAINT),
    "diffuse_penalty": Case(1000, FAINT | {"diffuse_do": True}),
    "stop_at": Case("isl"),
}
ARCHIVE = {
    "outdir": Case("out"),
    "output_all": Case(True),
    "opdir_overwrite": Case("append", {"savefits_rmsim": True}),
    "solnname": Case("_a", {"savefits_rmsim": True}),
    "savefits_rmsim": Case(True),
    "savefits_meanim": Case(True),
    "savefits_normim": Case(True),
    "savefits_rankim": Case(True),
    "savefits_residim": Case(True),
    "savefits_modelim": Case(True),
    "savefits_det_rmsim": Case(True),
    "savefits_det_meanim": Case(True),
}
CATALOG = {
    "outfile": Case("named"),
    "clobber": Case(True, {"outfile": "existing"}),
    "srcroot": Case("root"),
    "bbs_patches": Case("source"),
    "bbs_patches_mask": Case(
        "../left.fits", {"bbs_patches": "mask", "bbs_patches_mask": "../rms.fits"}
    ),
    "bbs_header": Case("comment"),
    "incl_chan": Case(True, {"format": "csv"}, SPECTRA),
    "incl_empty": Case(True, {"format": "csv", "catalog_type": "srl"}, {"flag_minsnr": 10}),
    "correct_proj": Case(False, finding={"filename": "wide.fits"}),
    "format": Case("csv"),
    "catalog_type": Case("srl", {"format": "csv"}),
    "force_output": Case(True, {"format": "csv"}, NO_SOURCES),
}
EXPORT = {
    "outfile": Case("named"),
    "clobber": Case(True, {"outfile": "existing"}),
    "img_format": Case("casa"),
    "mask_dilation": Case(2, {"img_type": "island_mask"}),
    "pad_image": Case(True, finding={"trim_box": (10, 150, 10, 150)}),
    "img_type": Case("rms"),
}
PANELS = (
    "ch0_image", "rms_image", "mean_image", "ch0_islands", "ch0_flagged", "gresid_image",
    "gmodel_image", "pi_image", "source_seds", "hetu_sources", "psf_major", "psf_minor", "psf_pa",
)  # fmt: skip
WITH_A_TEST_OF_THEIR_OWN = {"quiet", "hetu_model", "hetu_device", "hetu_links"}
# The docs say that results do not depend on these.
SAME_RESULTS = {"check_outsideuniv": True, "ncores": 1}


def test_every_honoured_option_has_a_case():
    def honoured(options):
        return {
            name
            for name, option in options.items()
            if not option.is_ignored and not option.help.startswith("Not available")
        }

    groups = {
        ArchiveOptions: ARCHIVE,
        CatalogOptions: CATALOG,
        ExportOptions: EXPORT,
        PanelOptions: PANELS,
    }
    for group, cases in groups.items():
        assert honoured(options_of(group)) == set(cases)
    of_finding = honoured(KNOWN) - set(options_of(*groups))
    assert of_finding == {*FINDING, *WITH_A_TEST_OF_THEIR_OWN, *SAME_RESULTS}


def polarised_cube():
    """Its beam narrows with frequency, one channel is noisy, and one source shows only in Q."""
    planes = np.empty((4, 8, *CUBE_SIZE))
    for stokes, channel in np.ndindex(4, 8):
        beam = (4.2 / (1 + 0.05 * channel), 3.4 / (1 + 0.05 * channel), 25)
        sources = [(20, 20, 0.03), (75, 25, 0.02), (25, 70, 0.01), (70, 75, 0.002)]
        if stokes:
            sources = [(48, 48, 0.005, (5, 2, 0))] if stokes == 1 else []
        planes[stokes, channel] = sky(sources, CUBE_SIZE, seed=8 * stokes + channel, beam=beam).data
    planes[:, 5] += 8 * noise(CUBE_SIZE, 99)
    return cube(planes, step_hz=5e7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "elsewhere").mkdir()
    saved(sky(SOURCES), folder / "field.fits")
    for name in ("other.fits", "elsewhere/field.fits"):
        saved(sky([(80, 80, 0.05, (20, 1, 30)), (50, 50, 0.001)], seed=2), folder / name)
    faint = [(60, 60, 0.018, (30, 30, 0)), (150, 140, 0.0035, (12, 12, 0)), (20, 170, 0.01)]
    saved(sky(faint), folder / "faint.fits")
    rough = sky([(100, 100, 0.08)])  # with more noise around its one bright source
    rough.data[80:120, 80:120] += 4 * noise((40, 40), 5)
    saved(rough, folder / "rough.fits")
    degrees = {"CDELT1": -0.1, "CDELT2": 0.1, "BMAJ": 0.42, "BMIN": 0.34}
    saved(sky(**degrees), folder / "wide.fits")
    saved(polarised_cube(), folder / "cube.fits")
    points = [(20 + 40 * i, 20 + 38 * j, 0.002 + 0.001 * i) for i, j in np.ndindex(5, 5)]
    points += [(40, 40, 0.01, (3, 3, 0)), (120, 40, 0.01), (127, 40, 0.01)]
    saved(sky(points), folder / "points.fits")
    psf = np.ones((3, *SIZE)) * np.reshape([0.003, 0.002, 0], (3, 1, 1))
    saved(fits.PrimaryHDU(psf, header(SIZE)), folder / "psf.fits")
    left = np.broadcast_to(np.arange(SIZE[1]) < 100, SIZE)
    for name, values in {"mean": RMS, "rms": 3 * RMS, "left": left}.items():
        saved(fits.PrimaryHDU(np.full(SIZE, values, "f4"), header(SIZE)), folder / f"{name}.fits")
    return folder


@pytest.fixture
def process(folder, runs={}):  # noqa: B006 - the runs are shared between the tests
    """A function that runs with some options, once for each set of them."""
    for path in folder.iterdir():
        Path(path.name).symlink_to(path)

    def process(options):
        if repr(options) not in runs:
            runs[repr(options)] = run("field.fits", **options)
        return runs[repr(options)]

    return process


def measured(image):
    """The numbers that a user gets from a run, without any record of its options."""
    numbers = [image.frequency, image.thresh_pix, image.rms_arr, image.mean_arr, image.pyrank]
    if hasattr(image, "sources"):
        numbers += [
            table(image, kind, incl_chan=True).as_array() for kind in ("gaul", "srl", "hetu")
        ]
    return [hashlib.sha1(np.asarray(values).tobytes()).hexdigest() for values in numbers]


def written(name, write):
    """The names and contents of the files that `write` leaves in a new folder."""
    Path(name).mkdir()
    Path(name, "existing").write_text("old")
    os.chdir(name)
    write()
    files = {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    os.chdir("..")
    return files


@pytest.mark.parametrize("name", FINDING)
def test_an_option_of_source_finding_changes_the_numbers(process, name):
    case = FINDING[name]
    changed = measured(process(case.needs | {name: case.value}))
    without = measured(process(case.needs))
    assert changed != without


def test_the_numbers_repeat_when_no_option_acts(process):
    assert measured(process(SAME_RESULTS | {"peak_fit": False})) == measured(process({}))


@pytest.mark.parametrize("name", ARCHIVE)
def test_an_option_of_the_archive_changes_which_files_are_written(name):
    case = ARCHIVE[name]
    without = written("a", lambda: run(saved(sky()), **case.needs))
    changed = written("b", lambda: run(saved(sky()), **case.needs | {name: case.value}))
    assert set(changed) != set(without)


@pytest.mark.parametrize(
    ("writer", "name"),
    [("write_catalog", name) for name in CATALOG] + [("export_image", name) for name in EXPORT],
)
def test_an_option_of_a_writer_changes_the_file(process, writer, name):
    if name == "img_format":
        pytest.importorskip("casacore")
    case = (CATALOG if writer == "write_catalog" else EXPORT)[name]
    write = getattr(process(case.finding), writer)
    without = written("a", lambda: write(**case.needs))
    assert written("again", lambda: write(**case.needs)) == without
    assert written("b", lambda: write(**case.needs | {name: case.value})) != without


@pytest.mark.parametrize("name", PANELS)
def test_an_option_of_show_fit_draws_a_panel(process, name):
    image = process(SPECTRA | POLARISED | {"psf_vary_do": True})
    none = dict.fromkeys(PANELS, False)
    pyplot.close("all")
    assert not image.show_fit(**none)
    assert image.show_fit(**none | {name: True})
    assert any(axes.has_data() for axes in pyplot.gcf().axes)
    pyplot.close("all")


def test_quiet_silences_the_summary(capsys):
    run(sky(), quiet=False)
    assert capsys.readouterr().out
    run(sky(), quiet=True)
    assert not capsys.readouterr().out


def test_hetu_model_is_the_file_that_is_loaded():
    Path("mine.onnx").write_text("not a model")
    with pytest.raises(hetufinder.InputError, match=r"mine\.onnx"):
        run(sky(), hetu_do=True, hetu_model="mine.onnx")


def test_hetu_device_reaches_the_runtime():
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("the device is there, and gives the results of the CPU")
    with pytest.raises(hetufinder.InputError, match=r"cuda|gpu"):
        run(sky(), hetu_do=True, hetu_device="cuda")
