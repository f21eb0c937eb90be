"""Wide emission keeps its flux, as one source, and what stands on it stays its own."""

import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skies import FIELDS, RMS, blob, cube, needs_shared, noise, plane, run, sky, table
from wide_sources import BEAM, BEAM_AREA_PX, PROFILES, clumpy_island, image_of, wide_source


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("beams", "peak_sigma"), [(5, 20), (8, 1000), (18, 200), (25, 20)])
def test_a_smooth_source_is_one_row_with_its_flux(profile, beams, peak_sigma):
    hdu, flux = wide_source(profile, beams, peak_sigma, seed=3)
    image = run(hdu)
    rows = table(image)
    assert rows["Total_flux"][0] == pytest.approx(flux, rel=0.13)
    assert table(image, "hetu")["int_flux"][0] == pytest.approx(flux, rel=0.13)
    assert len(rows) <= 2  # noise passes 5 sigma about once in the largest of these images
    assert profile != "Gaussian" or image.ngaus == len(rows)


@pytest.mark.parametrize("options", [{}, {"rms_box": (200, 60), "mean_map": "zero"}])
def test_points_on_a_cloud_get_narrow_gaussians_with_their_own_flux(options):
    size = (900, 900)
    points = [(450, 450), (480, 420), (400, 470), (520, 500)]
    pixels = noise(size, 4, BEAM) + blob(size, 450, 450, 0.3, (90, 70, 30), BEAM)
    pixels += sum(blob(size, x, y, 30 * RMS, beam=BEAM) for x, y in points)
    rows = table(run(image_of(pixels), **options))
    assert rows["Total_flux"][0] == pytest.approx(0.3, rel=0.05)
    assert_allclose(rows["Total_flux"][1:5], 30 * RMS, rtol=0.2)


def test_noise_on_a_faint_plateau_makes_no_sources_of_its_own():
    y, x = np.indices((600, 600)) - 300
    plateau = 2.2 * RMS * (np.hypot(x, y) < 120)
    rows = table(run(image_of(plateau + noise(plateau.shape, 2, BEAM))))
    assert len(rows) <= 2
    assert rows["Total_flux"][0] == pytest.approx(plateau.sum() / BEAM_AREA_PX, rel=0.12)


@pytest.mark.parametrize("halo_sigma", [0.8, 4])
def test_a_galaxy_does_not_take_the_flux_of_a_halo_behind_it(halo_sigma):
    size = (700, 700)
    halo = blob(size, 350, 350, halo_sigma * RMS * 900, (120, 120, 0), BEAM)
    galaxy = blob(size, 370, 340, 0.03, (12, 7, 40), BEAM)
    rows = table(run(image_of(halo + galaxy + noise(size, 5, BEAM))))
    assert rows["Total_flux"][rows["Peak_flux"].argmax()] == pytest.approx(0.03, rel=0.12)


@pytest.mark.parametrize("limit", [25, 6])
def test_a_limit_on_size_cuts_gaussians_up_and_keeps_the_flux_and_the_image(limit):
    hdu, _ = wide_source("Gaussian", 14, 100, seed=1)
    free = run(hdu)
    limited = run(hdu, flag_maxsize_bm=limit)
    assert max(g.size_pix[0] * g.size_pix[1] for g in limited.gaussians) < 16.001 * limit
    assert limited.total_flux_gaus == pytest.approx(free.total_flux_gaus)
    assert [source.code for source in limited.sources] == ["M"]
    assert_allclose(plane(limited, "gaus_model"), plane(free, "gaus_model"), atol=2.5 * RMS)


def test_the_pieces_of_a_wide_source_have_its_spectrum():
    size = (400, 400)
    source = blob(size, 200, 200, 0.5, (60, 50, 0), BEAM)
    planes = [source * (1 + 0.1 * n) ** -0.8 + noise(size, n, BEAM) for n in range(4)]
    image = run(cube([planes], beam=BEAM), spectralindex_do=True, flag_maxsize_bm=25)
    assert image.ngaus > 5
    for kind in ("gaul", "srl"):
        rows = table(image, kind, incl_chan=True)
        assert_allclose(rows["Spec_Indx"], -0.8, atol=0.05)
        assert rows["Total_flux_ch1"].sum() == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("where", ["blanked", "off the image"])
def test_a_point_whose_centre_is_not_measured_is_fitted_on_the_second_try(where):
    hdu = sky([(90 if where == "blanked" else -1.2, 90, 0.1)])
    hdu.data[89:92, 89:92] = np.nan
    image = run(hdu)
    assert image.total_flux_gaus == pytest.approx(0.1, rel=0.03)
    assert not image.warnings


def test_a_model_that_stays_short_is_named_in_the_summary_and_the_log(capsys, tmp_path):
    image = run(sky(), flag_minsnr=10, quiet=False, outdir=".")
    (warning,) = image.warnings
    assert f"Isl_id {image.dsources[0].island_id} (0%)" in warning
    assert f"Warning: {warning}" in capsys.readouterr().out
    assert warning in (tmp_path / "image.pybdsf.log").read_text()


def test_a_large_island_keeps_its_flux_and_lets_python_answer_signals():
    run(clumpy_island(48, 0)[0])
    hdu, flux = clumpy_island(200, 1)
    answered = [time.process_time()]
    earlier = signal.signal(signal.SIGPROF, lambda *_: answered.append(time.process_time()))
    signal.setitimer(signal.ITIMER_PROF, 0.005, 0.005)
    try:
        image = run(hdu, ncores=1)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
    assert image.total_flux_gaus == pytest.approx(flux, rel=0.02)
    assert len(answered) > 15  # one call that fitted it all would leave only a few


@needs_shared
def test_fornax_a_has_the_flux_of_its_pixels():
    image = run(FIELDS / "fornaxa_vla.fits.gz", hetu_do=True, outdir=".")
    assert 110 < table(image)["Total_flux"].sum() < 130
    assert 110 < table(image, "hetu")["int_flux"].sum() < 130
