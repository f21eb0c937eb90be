"""With no rms_box, the maps follow the noise and the background, whatever sources there are."""

import numpy as np
import pytest
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from scipy import ndimage

from hetufinder.detect.scales import depth_inside, smooth_cells
from skies import RMS, blob, grid_sky, nearest, noise, plane, run, sky, table
from wide_sources import BEAM, image_of

SIZE = (640, 640)
Y, X = np.indices(SIZE) - 320.0
RADIUS = np.hypot(X, Y)
NOISE_SHAPES = {
    "even": np.ones(SIZE),
    "primary beam": np.where(RADIUS < 320, 8 ** (RADIUS / 320) ** 2, np.nan),
    "seam": np.where(X + Y / 3 > 40, 3.0, 1.0),
}


@pytest.mark.parametrize("scale", [1, 2, 8, 64])
def test_smoothing_is_a_triangular_filter(scale):
    values = np.random.default_rng(scale).normal(size=(40, 55))
    triangle = (scale - np.abs(np.arange(1 - scale, scale))) / scale**2
    expected = ndimage.convolve1d(values, triangle, 0, mode="constant")
    expected = ndimage.convolve1d(expected, triangle, 1, mode="constant")
    assert_allclose(smooth_cells(values, scale), expected, atol=1e-6)


def test_depth_is_the_distance_to_the_outside():
    regions = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(80, 70)), 4) > -0.02
    assert_allclose(depth_inside(regions), ndimage.distance_transform_edt(regions), rtol=0.09)


@pytest.mark.parametrize("shape", NOISE_SHAPES)
@pytest.mark.parametrize("source_flux", [0, 5.0])
def test_the_maps_are_those_of_the_noise_with_or_without_a_large_source(shape, source_flux):
    level = NOISE_SHAPES[shape]
    source = blob(SIZE, 260, 300, source_flux, (70, 40, 30), BEAM)
    image = run(image_of(level * noise(SIZE, 3, BEAM) + source))
    ratio = plane(image, "rms") / (RMS * level)
    assert np.nanmedian(np.abs(ratio - 1)) < 0.04
    assert np.nanmax(np.abs(plane(image, "mean"))) < 0.1 * RMS
    assert image.nsrc <= 1 + bool(source_flux)


@pytest.mark.parametrize(
    "background",
    [-5 * np.exp(-((RADIUS / 90) ** 2)), X / 60, 2 * np.sin(X / 40 + Y / 70), 0 * X + 40],
    ids=["bowl", "slope", "ripples", "offset"],
)
def test_points_keep_their_flux_on_any_background_beside_a_galaxy(background):
    turns = np.arange(16) * np.pi / 8
    x, y = 320 + np.tile([55, 150], 8) * [np.cos(turns), np.sin(turns)]
    pixels = noise(SIZE, 1, BEAM) + RMS * background + blob(SIZE, 320, 320, 0.3, (14, 10, 0), BEAM)
    pixels += sum(blob(SIZE, u, v, 15 * RMS, beam=BEAM) for u, v in zip(x, y, strict=True))
    image = run(image_of(pixels))
    rows = nearest(table(image, "gaul"), x, y)
    assert 17 <= image.nsrc <= 18
    assert np.mean(rows["Point_flux"]) == pytest.approx(15 * RMS, rel=0.05)
    assert np.std(rows["Point_flux"]) < 1.5 * RMS
    assert table(image)["Total_flux"][0] == pytest.approx(0.3, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_artefacts_raise_the_rms_around_their_source_only(seed):
    artefacts = 12 * noise(SIZE, 50 + seed, BEAM) / (1 + (RADIUS / 14) ** 2)
    pixels = noise(SIZE, seed, BEAM) + artefacts + blob(SIZE, 320, 320, 0.3, beam=BEAM)
    image = run(image_of(pixels + blob(SIZE, 420, 320, 8 * RMS, beam=BEAM)))
    assert image.nsrc == 2
    assert np.median(plane(image, "rms")[RADIUS > 100]) == pytest.approx(RMS, rel=0.03)


def test_the_maps_of_a_flipped_image_are_flipped():
    pixels = NOISE_SHAPES["seam"] * noise(SIZE, 1, BEAM) + blob(SIZE, 200, 300, 1, (30, 9, 0), BEAM)
    straight, flipped = (plane(run(image_of(one)), "rms") for one in (pixels, pixels[::-1]))
    assert_allclose(flipped[::-1], straight, rtol=1e-3)


@pytest.mark.parametrize("padding", ["tiny noise", "offset", "most of the image"])
def test_a_flat_border_is_blanked_and_told(padding):
    pixels = noise(SIZE, 1, BEAM) + blob(SIZE, 320, 320, 0.01, beam=BEAM)
    outside = (140 if padding == "most of the image" else 290) < RADIUS
    pixels[outside] = 1e-3 * pixels[outside] + (0.3 * RMS if padding == "offset" else 0)
    image = run(image_of(pixels))
    assert np.mean(np.isnan(plane(image, "ch0")) == outside) > 0.998
    assert image.nsrc == 1
    assert "flat border" in image.warnings[0]


def test_the_quiet_middle_of_a_pointing_is_not_padding():
    level = 100 ** ((np.hypot(X + 320, Y) / 715) ** 2)
    image = run(image_of(level * noise(SIZE, 1, BEAM)))
    assert not np.isnan(image.ch0_arr).any()


def test_pixels_off_the_sky_are_blanked_and_give_no_rows():
    turns = np.arange(12) * np.pi / 6
    radii = np.linspace(54, 61, 12)
    sources = [
        (64 + r * np.cos(t), 64 + r * np.sin(t), 0.01) for r, t in zip(radii, turns, strict=True)
    ]
    hdu = sky(sources, (128, 128), CDELT1=-1.0, CDELT2=1.0, BMAJ=4.2, BMIN=3.4)
    image = run(hdu)
    y, x = np.indices((128, 128))
    blank = np.isnan(plane(image, "ch0"))
    assert blank[np.isnan(WCS(hdu.header).pixel_to_world_values(x, y)[0])].all()
    assert not blank[np.hypot(x - 64, y - 64) < 55].any()
    rows = table(image)
    assert len(rows) and np.isfinite([rows[name] for name in ("RA", "DEC", "Maj", "E_RA")]).all()
    assert "off the sky" in image.warnings[0]


@pytest.mark.parametrize("cut_sigma", [0, 1, 2.5])
def test_an_image_blanked_below_its_noise_has_its_true_maps_and_a_warning(cut_sigma):
    pixels = noise(SIZE, 1, BEAM) + blob(SIZE, 320, 320, 0.3, (70, 60, 0), BEAM)
    image = run(image_of(np.where(pixels > cut_sigma * RMS, pixels, np.nan)))
    assert np.nanmedian(image.rms_arr) == pytest.approx(RMS, rel=0.25)
    assert table(image)["Total_flux"][0] == pytest.approx(0.3, rel=0.2)
    assert "blanked below" in image.warnings[0]


@pytest.mark.parametrize("width", [2.0, 2.5])
def test_faint_points_are_found_under_a_narrow_beam(width):
    hdu, places = grid_sky(7 * RMS, beam=(width, width, 0), gap=24)
    rows = nearest(table(run(hdu), "gaul"), *places.T)
    found = np.hypot(rows["Xposn"] - places[:, 0], rows["Yposn"] - places[:, 1]) < 2
    assert found.mean() > (0.9 if width > 2 else 0.82)
