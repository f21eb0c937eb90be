import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import convolve1d

from hetufinder.sky.smoothing import smoothed
from skies import noise, plane, run, sky, table

CLOUD = (250, 240, 0.012, (26, 20, 30))  # under 3 sigma at its peak


def cloudy():
    return sky([(60, 60, 0.01), CLOUD], (400, 400), seed=3)


def test_smoothing_is_convolution_with_holes():
    pixels, taps = noise((40, 50), 1).astype("f4"), np.float32([1, 4, 6, 4, 1]) / 16
    pixels[10, 12] = np.nan
    holed = np.zeros(17)
    holed[::4] = taps
    expected = np.nan_to_num(pixels)
    for axis in (0, 1):
        expected = convolve1d(expected, holed, axis, mode="constant")
    assert_allclose(smoothed(pixels, taps, 4), expected + 0 * pixels, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"atrous_lpf": "tr"}])
def test_a_cloud_below_the_threshold_is_found_with_its_flux_and_size(options):
    options = options | {"thresh_pix": 7, "rms_box": (100, 30), "mean_map": "zero"}
    assert run(cloudy(), **options).nsrc == 1
    image = run(cloudy(), atrous_do=True, **options)
    cloud, point = table(image)
    assert cloud["Total_flux"] == pytest.approx(CLOUD[2], rel=0.15)
    assert cloud["DC_Maj"] * 1800 == pytest.approx(26, rel=0.2)
    assert point["Total_flux"] == pytest.approx(0.01, rel=0.05)
    assert plane(image, "island_mask")[240, 250] == 1
    assert plane(image, "gaus_model")[240, 250] > 2e-4
    assert sorted(g.jlevel > 0 for g in image.gaussians) == [False, True]


@pytest.mark.parametrize(
    "options",
    [
        {"atrous_jmax": 1},
        {"atrous_orig_isl": True},
        {"atrous_bdsm_do": False},
        {"atrous_sum": False, "atrous_jmax": 3},
    ],
)
def test_options_that_keep_the_cloud_out(options):
    assert run(cloudy(), thresh_pix=7, atrous_do=True, mean_map="zero", **options).nsrc == 1


def test_noise_gives_nothing_on_any_scale():
    assert run(sky([(60, 60, 0.01)], (700, 700)), atrous_do=True).ngaus == 1
