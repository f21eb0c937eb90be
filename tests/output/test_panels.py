"""The plots of show_fit and the overview."""

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import hetufinder as hf
from hetufinder.plot.panels import show_plane
from skies import saved, sky


def drawn(path):
    axes = Figure().subplots()
    show_plane(axes, hf.find_sources(path, hetu_do=False), "ch0", "Image")
    return axes


def test_a_picture_has_its_first_row_at_the_top_and_an_image_at_the_bottom():
    levels = sky([(50, 50, 0.003)]).data
    Image.fromarray(np.uint8(255 * (levels - levels.min()) / np.ptp(levels))).save("p.png")
    assert drawn("p.png").yaxis_inverted()
    assert not drawn(saved(sky())).yaxis_inverted()


def test_blanks_have_a_colour_that_no_brightness_has():
    hdu = sky()
    hdu.data[:20] = np.nan
    (shown,) = drawn(saved(hdu)).images
    red, _, blue, opacity = np.moveaxis(shown.to_rgba(shown.get_array()), -1, 0)
    assert np.array_equal(red != blue, np.isnan(hdu.data)) and opacity.all()
