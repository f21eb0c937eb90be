import numpy as np
import pytest
from numpy.testing import assert_allclose

from hetufinder.sky.gaussians import shape_of
from hetufinder.skymodel.model import SkyComponents
from hetufinder.skymodel.overlaps import weight_blur
from hetufinder.skymodel.refit import refit
from hetufinder.skymodel.thinning import thinned
from skies import BEAM, blob


def test_a_refit_finds_a_point_a_line_and_a_blob_that_overlap():
    sources = [(30.3, 31.6, 1.0, (0, 0, 0)), (35, 30, 2.0, (9, 0, 60)), (29, 27.5, 3.0, (10, 7, 0))]
    image = sum(blob((64, 64), *one) for one in sources).astype("f4")
    beam_area = blob((64, 64), 32, 32, 1.0).sum()
    truth = np.array([[f * beam_area, x, y, *shape_of(*shape), 0] for x, y, f, shape in sources])
    truth[0, -1] = 1
    start = truth * [0.7, 1, 1, 1.5, 1.5, 1.5, 1] + [0, 0.6, -0.5, 0, 0, 0, 0]
    beam = shape_of(*BEAM)
    fitted, gain = refit(image, start[:0], start, beam, weight_blur(beam), 1e-12)
    assert gain > 0
    assert_allclose(fitted, truth, rtol=0.01, atol=0.03)


@pytest.mark.parametrize("budget", [1, 3, 10, 57])
def test_thinning_spends_its_budget_and_keeps_each_flux_and_centre(budget):
    x, y = np.indices((15, 15), float).reshape(2, -1)
    flux = np.random.default_rng(0).random(len(x))
    many = SkyComponents(flux, x, y, np.zeros((len(x), 3)), (x // 5).astype(int))
    few, went_into = thinned(many, budget, shape_of(3, 3, 0))
    assert len(few) == max(budget, 3)
    assert_allclose(np.bincount(went_into, flux), few.flux)
    for power in (0, 1):
        before, after = (np.bincount(one.owner, one.flux * one.y**power) for one in (many, few))
        assert_allclose(after, before)
