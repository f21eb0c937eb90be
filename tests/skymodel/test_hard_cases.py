import numpy as np
import pytest
from scipy.signal import fftconvolve

import hetufinder as hf
from hetufinder.sky.gaussians import render, shape_of
from hetufinder.skymodel import build
from hetufinder.skymodel.model import SkyComponents
from skies import BEAM, RMS, blob, sky

BEAM_KERNEL = blob((41, 41), 20, 20, 1)
PLAIN = {"hetu_do": False, "mean_map": "zero", "rms_map": False}


def knotty_galaxies(rng, size):
    """Sixteen chains of knots, each of which fades into the noise."""
    truth = np.zeros(size)
    for x, y in 32 + 64 * np.indices((4, 4)).reshape(2, -1).T:
        places = np.add([x, y], np.cumsum(rng.normal(0, 2.5, (14, 2)), axis=0))
        for place, flux in zip(places, np.geomspace(20, 2, 14) * RMS, strict=True):
            truth += blob(size, *place, flux, (4, 4, 0))
    return truth


def test_the_mean_sky_is_nearer_the_truth_than_the_significant_components(monkeypatch):
    hdu = sky([], (256, 256))
    truth = knotty_galaxies(np.random.default_rng(0), hdu.shape)
    hdu.data += truth

    def error():
        model = hf.find_sources(hdu, **PLAIN).sky_model
        assert (model.components.flux > 0).all()
        assert model.plane().sum() == pytest.approx(truth.sum() / BEAM_KERNEL.sum(), rel=0.04)
        return np.std((fftconvolve(model.plane(), BEAM_KERNEL, "same") - truth)[truth > RMS])

    of_mean = error()
    monkeypatch.setattr(build, "follow_mean", lambda *_: None)
    assert of_mean < 0.97 * error()


@pytest.mark.parametrize("x, y", [(-2.0, 30.3), (30.3, 65.0)])
def test_a_source_beyond_the_edge_leaves_its_light_in_the_edges_pixels(x, y):
    point = SkyComponents(np.ones(1), np.array([x]), np.array([y]), np.zeros((1, 3)), np.zeros(1))
    beam = shape_of(7, 3.5, 40)
    model = point.plane((64, 64), beam)
    truth = render(np.array([[1, x, y, *beam]]), model.shape)
    residual = truth - fftconvolve(model, render(np.array([[1, 20, 20, *beam]]), (41, 41)), "same")
    assert np.sum(residual**2) < 0.25 * np.sum(truth**2)


def test_points_under_a_wide_psf_keep_their_flux_and_leave_no_residual():
    psf_px = 1.4 * max(BEAM[:2])
    hdu = sky([])
    for x, y in [(50.3, 60.1), (150.0, 120.6)]:
        rows, columns = np.indices(hdu.shape)
        spot = 0.5 ** (4 * ((columns - x) ** 2 + (rows - y) ** 2) / psf_px**2)
        hdu.data += 0.05 * BEAM_KERNEL.sum() * spot / spot.sum()
    psf_deg = psf_px * abs(hdu.header["CDELT2"])
    findings = hf.find_sources(hdu, psf_vary_do=True, psf_fwhm=(psf_deg, psf_deg, 0), **PLAIN)
    components = findings.sky_model.components
    assert components.flux.sum() == pytest.approx(0.1, rel=0.02)
    assert np.abs(components.shape).max() < 0.2
    assert np.abs(findings.plane("sky_resid").data).max() < 5 * RMS


def test_positions_of_negative_flux_stay_out_of_the_model():
    hdu = sky([(60.0, 60.0, 0.05), (140.0, 120.0, -8 * RMS)])
    image = hf.read_image(hdu)
    ra, dec = image.geometry.to_sky(np.array([60.0, 140.0]), np.array([60.0, 120.0]))
    findings = hf.find_sources(image, src_ra_dec=list(zip(ra, dec, strict=True)), **PLAIN)
    assert findings.sources["Total_flux"].min() < 0
    flux = findings.sky_model.components.flux
    assert (flux > 0).all() and flux.sum() == pytest.approx(0.05, rel=0.02)
