"""The attributes of a result, beside those of the real PyBDSF on the same image."""

from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skies import RMS, cube, run, saved, sky

needs_pybdsf = pytest.mark.skipif(not find_spec("bdsf"), reason="PyBDSF is not installed")

# The working state of PyBDSF's own algorithms, and what docs/migration.md lists as not offered.
NOT_OFFERED = {
    "image": """bbspatchnum bmpersrc_th completed_Ops confused coords_dict do_cache extraparams
        freq_pars island_labels j log logfilename minpix_isl mylog pix2coord put_map pyrsrcs tempdir
        use_io waveletimage avspc_wtarr beam_spectrum channel_clippedmean channel_clippedrms
        channel_mean channel_rms specind_iniflags""",
    "island": "copy dgaul fgaul get_border mg_fcn oldbbox oldidx",
    "source": "spec_norm specin_freq0",
    "gaussian": "spec_norm specin_freq0",
}


def both(hdu, folder, **options):
    name = str(saved(hdu, folder / "field.fits"))
    options |= {"quiet": True, "ncores": 1, "thresh": "hard", "rms_box": (60, 20)}
    with np.errstate():  # PyBDSF changes numpy's handling of errors
        import bdsf

        theirs = bdsf.process_image(name, **options)
    return run(name, **options), theirs


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Ours and PyBDSF's, of a trimmed, partly blank cube with four Stokes planes."""
    sources = [(50.4, 50.2, 0.03, (4, 2, 70)), (60.7, 140.1, 0.01)]
    planes = np.empty((4, 3, 192, 208))
    for stokes, channel in np.ndindex(4, 3):
        scale = (1, 0.2, 0.1, 0.05)[stokes] * (1 - 0.1 * channel)
        scaled = [(x, y, flux * scale, *shape) for x, y, flux, *shape in sources]
        planes[stokes, channel] = sky(scaled, seed=3 * stokes + channel).data
    planes[..., :10, :] = np.nan
    return both(
        cube(planes),
        tmp_path_factory.mktemp("cube"),
        trim_box=(2, 190, 4, 170),
        polarisation_do=True,
        pi_fit=False,
        spectralindex_do=True,
        beam_sp_derive=False,
        aperture=5,
    )


def brightest(image, kind):
    if kind == "image":
        return image
    return max(getattr(image, f"{kind}s"), key=lambda one: one.total_flux)


@needs_pybdsf
@pytest.mark.parametrize("kind", NOT_OFFERED)
def test_every_attribute_is_offered_or_listed(images, kind):
    ours, theirs = (brightest(image, kind) for image in images)
    public = [name for name in dir(theirs) if not (name.startswith("_") or name.endswith("_def"))]
    missing = {name for name in public if hasattr(theirs, name) and not hasattr(ours, name)}
    assert sorted(missing - set(NOT_OFFERED[kind].split())) == []


@needs_pybdsf
@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("image", "image_arr mask_arr masked blankpix nchan nstokes freq shape trim_box"),
        ("image", "maxpix_coord minpix_coord thresh maxpix_isl aperture use_rms_map"),
        ("image", "parentname imagename outdir basedir"),
        ("island", "bbox origin shape mask_active mask_noisy border ngaus dsources"),
        ("source", "bbox jlevel specin_freq"),
        ("gaussian", "gaussian_idx specin_freq"),
    ],
)
def test_attributes_that_are_equal(images, kind, names):
    ours, theirs = (brightest(image, kind) for image in images)
    for name in names.split():
        assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)


@needs_pybdsf
@pytest.mark.parametrize(
    ("kind", "names", "rtol", "atol"),
    [
        ("image", "ch0_Q_arr ch0_U_arr ch0_V_arr ch0_pi_arr", 1e-5, 1e-5 * RMS),
        ("image", "max_value min_value raw_mean raw_rms ch0_sum_jy omega", 1e-4, 0),
        ("image", "rms_Q_arr rms_U_arr rms_V_arr mean_Q_arr mean_U_arr mean_V_arr", 0, 0.15 * RMS),
        ("image", "clipped_mean_QUV clipped_rms_QUV", 0, 0.05 * RMS),
        ("island", "image", 1e-5, 1e-5 * RMS),
        ("island", "islmean gresid_mean gresid_rms", 0, 0.15 * RMS),
        ("gaussian", "parameters specin_flux", 0.01, 0),
        ("source", "specin_flux total_flux_Q total_flux_U total_flux_V", 0.03, 0),
        ("source", "lpol_fraction cpol_fraction tpol_fraction lpol_angle", 0.03, 0),
    ],
)
def test_attributes_that_are_close(images, kind, names, rtol, atol):
    ours, theirs = (brightest(image, kind) for image in images)
    for name in names.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol, atol, err_msg=name)


@needs_pybdsf
def test_the_beam_and_the_wcs_are_in_the_same_units(images):
    ours, theirs = images
    assert_allclose(ours.pixel_beam(), theirs.pixel_beam(), 1e-4)
    assert_allclose(ours.pixel_beamarea(), theirs.pixel_beamarea(), 1e-4)
    assert_allclose(ours.beam2pix(ours.beam), theirs.beam2pix(theirs.beam), 1e-4)
    assert_allclose(ours.pix2beam((4, 3, 10)), theirs.pix2beam((4, 3, 10)), 1e-4)
    assert_allclose(ours.wcs_obj.wcs_pix2world([[5, 9]], 0)[0], theirs.pix2sky((5, 9)), 1e-9)


@needs_pybdsf
def test_a_rotated_plane_without_blanks(tmp_path):
    ours, theirs = both(sky(CROTA2=20.0, RESTFREQ=1.4e9), tmp_path, mean_map="const")
    assert_array_equal(ours.image_arr, theirs.image_arr)
    for name in ("mask_arr", "ch0_Q_arr", "masked", "mean_map_type"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_allclose(ours.gaus2pix((0.003, 0.002, 10)), theirs.gaus2pix((0.003, 0.002, 10)), 1e-3)
    assert_allclose(ours.pix2gaus((4, 3, 10), (5, 5)), theirs.pix2gaus((4, 3, 10), (5, 5)), 1e-3)


def test_the_input_is_an_array_of_stokes_i_in_jy_per_beam():
    planes = np.array([[sky(seed=seed).data] for seed in range(4)])
    image = run(cube(1000 * planes, BUNIT="mJy/beam"), stop_at="read")
    assert image.image_arr.shape == (1, 1, 208, 192)
    assert_allclose(image.image_arr[0, 0], planes[0, 0].T, rtol=1e-6)
