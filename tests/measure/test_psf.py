"""A PSF that smearing widens is measured or read, and deconvolved."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

import hetufinder as hf
import hetutasks
from skies import BEAM, PIXEL_DEG, RMS, blob, header, nearest, noise, plane, run, saved, sky, table

SIZE = (320, 320)
ROUND = (4.0, 4.0, 0.0)
FLUX = 150 * RMS
DISC_PX = 3.0
ARCSEC = 3600 * PIXEL_DEG


def smear_px(x, y):
    """The FWHM and angle of a radial smear, which is 0.7 beam at the middle of an edge."""
    dx, dy = x - 160, y - 160
    return 2.8 * np.hypot(dx, dy) / 160, np.degrees(np.arctan2(-dx, dy))


@pytest.fixture(scope="module")
def smeared():
    """A field of equal sources, their places, and which are resolved: one in three."""
    rng = np.random.default_rng(5)
    places = 16 + 32 * np.indices((10, 10)).reshape(2, -1).T + rng.uniform(-3, 3, (100, 2))
    is_disc = rng.uniform(size=100) < 1 / 3
    pixels = noise(SIZE, 5, ROUND)
    for (x, y), own_px in zip(places, DISC_PX * is_disc, strict=True):
        smear, angle = smear_px(x, y)
        pixels += blob(SIZE, x, y, FLUX, (np.hypot(smear, own_px), own_px, angle), ROUND)
    return fits.PrimaryHDU(pixels.astype("f4"), header(SIZE, ROUND)), places, is_disc


@pytest.fixture(scope="module")
def measured(smeared):
    return run(smeared[0], psf_vary_do=True, aperture=3)


def test_points_are_points_and_discs_have_their_own_size(smeared, measured):
    hdu, places, is_disc = smeared
    plain = nearest(table(run(hdu), "gaul"), *places.T)
    rows = nearest(table(measured, "gaul"), *places.T)
    assert plain["Resolved"][~is_disc].mean() > 0.7
    assert rows["Resolved"][~is_disc].mean() < 0.08 and rows["Resolved"][is_disc].all()
    assert np.median(rows["DC_Maj"][is_disc]) == pytest.approx(DISC_PX * PIXEL_DEG, rel=0.04)
    assert np.median(rows["Point_flux"][~is_disc]) == pytest.approx(FLUX, rel=0.01)
    assert_allclose(rows["Total_flux"], plain["Total_flux"])
    assert_allclose(
        np.sort(table(measured, "hetu")["deconv_major"]), 3600 * np.sort(rows["DC_Maj"])
    )


def test_the_images_show_the_smear(measured):
    y, x = np.array([(160, 160), (160, 290), (60, 60)]).T
    smear, angle = smear_px(x, y)
    major = np.hypot(4, smear)
    assert_allclose(plane(measured, "psf_major")[y, x], ARCSEC * major, rtol=0.015)
    assert_allclose(plane(measured, "psf_minor")[y, x], ARCSEC * 4, rtol=0.015)
    assert_allclose(plane(measured, "psf_pa")[y, x][1:], angle[1:] % 180, atol=3)
    assert_allclose(plane(measured, "psf_ratio")[y, x], 4 / major, rtol=0.015)
    share_in_aperture = 1 - 0.5 ** ((2 * 3 / 4) ** 2)
    assert plane(measured, "psf_ratio_aper")[160, 160] == pytest.approx(1 / share_in_aperture, 0.02)


def test_the_sky_model_has_points_of_the_true_flux(smeared, measured):
    _, places, is_disc = smeared
    model = plane(measured, "sky_model")
    for x, y in np.rint(places[~is_disc]).astype(int)[:5]:
        assert model[y - 8 : y + 9, x - 8 : x + 9].sum() == pytest.approx(FLUX, rel=0.04)


def test_the_psf_is_measured_even_if_shapes_are_held_at_the_beam(smeared, measured):
    held = run(smeared[0], psf_vary_do=True, fix_to_beam=True)
    assert_allclose(plane(held, "psf_major"), plane(measured, "psf_major"))


def test_faint_resolved_sources_do_not_widen_the_psf():
    """Nine in ten sources are faint, and wider than the beam by less than their errors."""
    sources = [
        (16 + 32 * i, 16 + 32 * j, 200 * RMS) if (3 * i + j) % 10 == 0
        else (16 + 32 * i, 16 + 32 * j, 20 * RMS, (1.6, 1.6, 0))
        for i, j in np.ndindex(10, 10)
    ]  # fmt: skip
    image = run(sky(sources, SIZE, beam=ROUND), psf_vary_do=True)
    assert np.median(plane(image, "psf_ratio")) == pytest.approx(1, abs=0.025)


def test_exported_maps_give_the_same_sizes_in_tiles_and_in_a_batch(smeared, measured):
    names = [f"{kind}.fits" for kind in ("psf_major", "psf_minor", "psf_pa")]
    for name in names:
        measured.export_image(name, img_type=name.removesuffix(".fits"))
    wanted = np.sort(table(measured, "hetu")["deconv_major"])[-20:]
    tiled = hf.find_in_tiles(saved(smeared[0]), psf_map=names, hetu_do=False)
    assert_allclose(np.sort(tiled.physical_sources["deconv_major"].value)[-20:], wanted, rtol=2e-3)
    merged = hetutasks.batch("field.fits", psf_map=names, hetu_do=False, images=[], ncores=1)
    assert_allclose(np.sort(Table.read(merged)["deconv_major"])[-20:], wanted, rtol=2e-3)


def psf_cube(ellipse_deg, **cards):
    """A constant PSF, on a coarse grid of another projection."""
    coarse = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -0.03, "CDELT2": 0.03}
    planes = np.ones((3, 8, 8)) * np.reshape(ellipse_deg, (3, 1, 1))
    return saved(fits.PrimaryHDU(planes, header((8, 8), BUNIT=None, **coarse | cards)), "psf.fits")


def test_a_given_psf_is_deconvolved_and_fitted_at_forced_positions():
    psf = (6.0, 4.0, 70.0)
    ellipse_deg = psf[0] * PIXEL_DEG, psf[1] * PIXEL_DEG, psf[2]
    flux = 0.05 * psf[0] * psf[1] / BEAM[0] / BEAM[1]
    hdu = sky([(104, 96, 0.05)], beam=psf)
    hdu.header = header(hdu.data.shape)
    held = {"src_ra_dec": [(60.0, -35.0)], "thresh_pix": 1e4}
    for options in (
        {"psf_vary_do": True, "psf_fwhm": ellipse_deg},
        {"psf_map": psf_cube(ellipse_deg)},
        {"psf_map": psf_cube(ellipse_deg)} | held,
    ):
        (row,) = table(run(hdu, **options))
        assert not row["Resolved"]
        assert (row["Point_flux"], row["Total_flux"]) == pytest.approx((flux, flux), rel=0.01)


@pytest.mark.parametrize(
    ("ellipse", "cards", "message"),
    [
        ((9.0, 8.0, 0.0), {}, "times as wide"),
        ((0.003, 0.002, 0.0), {"CRVAL1": 200.0}, "same sky"),
        ((np.nan, np.nan, 0.0), {}, "no values"),
    ],
)
def test_a_wrong_map_is_refused(ellipse, cards, message):
    with pytest.raises(hf.InputError, match=message):
        run(sky(), psf_map=psf_cube(ellipse, **cards))


def test_one_plane_is_no_map():
    with pytest.raises(hf.InputError, match="too few planes"):
        run(sky(), psf_map=saved(sky()))


@pytest.mark.parametrize("sources", [[], [(50, 50, 0.03)]])
def test_too_few_sources_leave_the_beam_and_say_so(sources):
    image = run(sky(sources), psf_vary_do=True)
    assert "restoring beam is used" in image.warnings[0]
    assert_allclose(plane(image, "psf_major"), BEAM[0] * ARCSEC, rtol=1e-4)
