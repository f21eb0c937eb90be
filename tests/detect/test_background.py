import numpy as np
import pytest
from astropy.io import fits
from astropy.stats import sigma_clip
from numpy.testing import assert_allclose

from hetufinder.detect.mesh import clipped_mesh
from skies import RMS, blob, header, noise, plane, run, saved, sky

SIZE = (400, 400)


def image_of(pixels):
    return fits.PrimaryHDU(pixels.astype("f4"), header(pixels.shape))


@pytest.mark.parametrize("bright", [1e-2, 1e3])
def test_a_box_is_clipped_as_astropy_clips_it(bright):
    pixels = (noise((130, 150), 3) + blob((130, 150), 60, 60, bright)).astype("f4")
    pixels[:9] = np.nan
    mesh = clipped_mesh(pixels, (slice(0, 130), slice(0, 150)), (150, 150), kappa=3, least_pixels=9)
    kept = sigma_clip(pixels[9:], 3, maxiters=None, cenfunc="mean")
    assert mesh.rms[0, 0] == pytest.approx(kept.std() / 0.98658, rel=2e-3)


@pytest.mark.parametrize("box", [(60, 20), (100, 30), (51, 17), (90, 7)])
def test_the_rms_map_follows_the_noise(box):
    truth = np.linspace(1, 3, SIZE[1]) * np.ones((SIZE[0], 1))
    ratio = plane(run(image_of(truth * noise(SIZE, 1)), rms_box=box), "rms") / (RMS * truth)
    assert np.median(ratio) == pytest.approx(1, abs=0.02)
    assert ratio.std() < 0.05


def test_flat_noise_gets_constants_unless_maps_are_asked_for():
    hdu = image_of(noise(SIZE, 1) + 3 * RMS)
    decided = run(hdu)
    assert np.ptp(decided.rms_arr) == np.ptp(decided.mean_arr) == 0
    assert decided.mean_arr[0, 0] == pytest.approx(3 * RMS, rel=0.02)
    forced = run(hdu, rms_map=True, mean_map="map")
    assert np.ptp(forced.rms_arr) > 0 and np.ptp(forced.mean_arr) > 0
    assert np.ptp(run(hdu, rms_map=True, rms_box=(101, 30)).rms_arr) == 0
    assert not run(hdu, mean_map="zero").mean_arr.any()
    assert_allclose(run(hdu, rms_map=False, rms_value=2e-4).rms_arr, 2e-4)


def test_a_slope_is_followed_by_default_and_adds_no_flux():
    slope = np.linspace(-3, 3, SIZE[1]) * RMS * np.ones((SIZE[0], 1))
    hdu = image_of(noise(SIZE, 1) + slope + blob(SIZE, 360, 200, 5e-3))
    image = run(hdu)
    assert np.abs(image.mean_arr.T - slope).mean() < 0.15 * RMS
    assert np.median(image.rms_arr) == pytest.approx(RMS, rel=0.03)
    assert image.total_flux_gaus == pytest.approx(5e-3, abs=4e-4)
    assert np.ptp(run(hdu, mean_map="const").mean_arr) == 0


def test_kappa_clip_decides_what_counts_as_noise():
    hdu = sky([(x, y, 8e-4) for x in range(10, 200, 12) for y in range(10, 190, 12)])
    assert run(hdu, kappa_clip=20).clipped_rms > 1.2 * run(hdu, kappa_clip=2.5).clipped_rms


def test_the_adaptive_box_silences_artefacts_near_a_bright_source():
    y, x = np.indices(SIZE)
    artefacts = 7 * noise(SIZE, 2) * np.exp(-((x - 200) ** 2 + (y - 200) ** 2) / 800)
    hdu = image_of(noise(SIZE, 1) + artefacts + blob(SIZE, 200, 200, 0.1))
    options = {"rms_box": (100, 30), "rms_map": True, "adaptive_rms_box": True}
    assert run(hdu, rms_box=(100, 30), rms_map=True).nsrc > 4
    adapted = run(hdu, rms_box_bright=(24, 6), **options)
    assert (adapted.nsrc, adapted.rms_box_bright) == (1, (24, 6))
    assert adapted.rms_arr[40, 40] == pytest.approx(RMS, rel=0.1)
    assert run(hdu, **options).nsrc == 1
    assert run(hdu, adaptive_thresh=5000, **options).nsrc > 4


def test_the_rms_is_positive_around_blanks_and_flat_regions():
    pixels = noise(SIZE, 1)
    pixels[:150], pixels[200:330, 200:330], pixels[:, :90] = np.nan, 0, 1e-5
    pixels[20, 300] = RMS
    rms = plane(run(image_of(pixels), rms_box=(40, 10), rms_map=True), "rms")
    assert np.isnan(rms[250, 250]) and np.isnan(rms[10, 200])
    assert np.nanmin(rms) > 0.2 * RMS and np.nanmax(rms) < 1.5 * RMS


def test_supplied_maps_are_used_whatever_the_box_and_unit(tmp_path):
    (tmp_path / "data").mkdir()
    saved(sky(), "data/field.fits")
    fits.writeto("data/mean.fits", np.full((1, 1, 192, 208), 1e-5, "f4"))
    fits.writeto("data/rms.fits", np.full((192, 208), 1, "f4"), sky(BUNIT="mJy/beam").header)
    image = run(
        "field.fits",
        indir="data",
        rms_box=(150, 50),
        rmsmean_map_filename=["mean.fits", "rms.fits"],
        trim_box=(10, 200, 5, 190),
    )
    assert_allclose(image.rms_arr, np.full((190, 185), 1e-3))
    assert_allclose(image.mean_arr, 1e-5)
    assert image.nsrc == 3


@pytest.mark.parametrize(
    ("rms", "message"),
    [
        (sky(size=(99, 99)), "99 x 99"),
        (sky(CRVAL1=61.0), "other sky"),
        (sky(), "not a positive rms"),
    ],
)
def test_a_wrong_supplied_map_is_named(rms, message):
    with pytest.raises(RuntimeError, match=message):
        run(saved(sky()), rmsmean_map_filename=["field.fits", saved(rms, "rms.fits")])


def test_an_image_without_noise_needs_a_given_rms():
    hdu = image_of(blob(SIZE, 200, 200, 1.0, (10, 5, 0)))
    with pytest.raises(RuntimeError, match=r"no noise.*rms_value"):
        run(hdu)
    assert run(hdu, rms_value=1e-4, mean_map="zero").total_flux_gaus == pytest.approx(1, rel=1e-4)
