import numpy as np
import pytest
from astropy.wcs import WCS
from numpy.testing import assert_allclose

from skies import BEAM, PIXEL_DEG, RMS, blob, covariance, grid_sky, nearest, plane, run, sky, table


@pytest.mark.parametrize("beam", [(2.6, 2.4, 0), BEAM, (12, 4, -60), (25, 22, 10)])
def test_a_bright_gaussian_is_recovered_exactly(beam):
    shape = (1.5 * beam[0], 0.7 * beam[1], 110)
    rows = table(run(sky([(150.3, 140.8, 300.0, shape)], (300, 300), beam=beam)), "gaul")
    assert len(rows) == 1
    assert_allclose(
        list(rows["Total_flux", "Xposn", "Yposn", "DC_PA"][0]), [300, 150.3, 140.8, 110], rtol=1e-4
    )
    assert_allclose(list(rows["DC_Maj", "DC_Min"][0]), np.multiply(shape[:2], PIXEL_DEG), rtol=1e-3)


@pytest.mark.parametrize("beam", [(3, 2.8, 0), (6, 4, -40)])
@pytest.mark.parametrize(("flux", "shape"), [(15 * RMS, (0, 0, 0)), (60 * RMS, (6, 2, 70))])
def test_quoted_errors_are_the_scatter(flux, shape, beam):
    hdu, xy = grid_sky(flux, shape, beam=beam, count=20, gap=40)
    rows = nearest(table(run(hdu), "gaul"), *xy.T)
    variances, axes = np.linalg.eigh(covariance(*beam) + covariance(*shape))
    minor, major = np.sqrt(variances * np.log(256)) * PIXEL_DEG
    truth = {"Total_flux": flux, "Xposn": xy[:, 0], "Maj": major, "Min": minor}
    truth["DEC"] = WCS(hdu.header).pixel_to_world_values(*xy.T)[1]
    truth["Peak_flux"] = flux * beam[0] * beam[1] * PIXEL_DEG**2 / (major * minor)
    if shape[0]:
        truth["PA"] = np.degrees(np.arctan2(-axes[0, 1], axes[1, 1])) % 180
    else:
        truth["Point_flux"] = flux
    for name, value in truth.items():
        assert np.std((rows[name] - value) / rows[f"E_{name}"]) == pytest.approx(1, abs=0.2), name
    assert np.median(rows["Total_flux"]) == pytest.approx(flux, rel=0.02)
    assert np.mean(rows["Resolved"]) == pytest.approx(float(shape[0] > 0), abs=0.02)


def test_faint_points_have_little_bias_and_point_flux_is_the_better_estimate():
    hdu, xy = grid_sky(10 * RMS, count=24)
    rows = nearest(table(run(hdu), "gaul"), *xy.T)
    assert abs(np.median(rows["Total_flux"]) / (10 * RMS) - 1) < 0.03
    assert (
        np.std(rows["Point_flux"])
        < 1.15 * RMS
        < 1.35 * RMS
        < np.std(rows["Total_flux"])
        < 1.8 * RMS
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gap_beams", [1.5, 2.5])
def test_a_blend_is_two_sources_in_one_island(gap_beams, seed):
    rows = table(
        run(sky([(90, 90, 0.01), (90 + gap_beams * BEAM[0], 91, 0.004)], seed=seed), thresh_isl=2)
    )
    assert np.all(np.abs(rows["Total_flux"] - [0.01, 0.004]) < 3.5 * rows["E_Total_flux"])
    assert rows["E_Total_flux"].max() < 3 * RMS


def test_overlapping_gaussians_are_one_source_whose_error_is_that_of_their_sum():
    parts = [(90, 90, 0.02), (93, 91, 0.03, (9, 5, 70))]
    found = [table(run(sky(parts, seed=seed)))[0] for seed in range(40)]
    assert {row["S_Code"] for row in found} == {"M"}
    pulls = [(row["Total_flux"] - 0.05) / row["E_Total_flux"] for row in found]
    assert abs(np.mean(pulls)) < 0.6 and 0.65 < np.std(pulls) < 1.35
    truth = sum(blob((192, 208), *part) for part in parts)
    assert found[0]["Peak_flux"] == pytest.approx(truth.max(), rel=0.03)


def test_grouping_options():
    hdu = sky([(90, 90, 0.003), (96, 90, 0.0025)])
    assert [source.code for source in run(hdu).sources] == ["C", "C"]
    for options in ({"group_by_isl": True}, {"group_tol": 10}):
        (source,) = run(hdu, **options).sources
        assert (source.code, source.ngaus) == ("M", 2)
        assert source.total_flux == pytest.approx(0.0055, abs=5e-4)


def test_a_point_in_front_of_a_cloud_keeps_its_own_flux():
    rows = table(run(sky([(100, 95, 0.03, (17, 15, 0)), (104, 97, 0.008)]), mean_map="zero"))
    assert len(rows) == 2
    assert np.all(np.abs(rows["Total_flux"] - [0.03, 0.008]) < 3 * rows["E_Total_flux"])


def test_a_huge_island_keeps_its_flux():
    rng, size = np.random.default_rng(1), (420, 420)
    knots = [
        (*rng.normal(210, 32, 2), 0.02, (rng.uniform(3, 14), 3, rng.uniform(0, 180)))
        for _ in range(150)
    ]
    image = run(sky([(210, 210, 6.0, (75, 70, 0)), *knots], size), mean_map="zero", rms_map=False)
    assert max(island.size_active for island in image.islands) > 20_000
    assert image.total_flux_gaus == pytest.approx(9, rel=0.02)
    assert table(image, "hetu")["int_flux"].sum() == pytest.approx(9, rel=0.02)


def test_a_blank_pixel_in_a_bright_source_costs_no_flux():
    hdu = sky([(90, 90, 1.0)])
    hdu.data[90, 91] = np.nan
    assert run(hdu).total_flux_gaus == pytest.approx(1, rel=2e-3)
    assert np.isnan(plane(run(hdu), "gaus_resid")[90, 91])


def test_fix_to_beam():
    rows = table(run(sky(), fix_to_beam=True), "gaul")
    assert_allclose(rows["Maj_img_plane"], BEAM[0] * PIXEL_DEG, rtol=1e-6)
    assert not np.any([rows[name] for name in ("E_Maj", "E_Min", "E_PA", "DC_Maj", "DC_PA")])
    assert nearest(rows, 50, 50)["Total_flux"] == pytest.approx(0.03, abs=4e-4)


def beams_of(image):
    return [g.size_pix[0] * g.size_pix[1] / (BEAM[0] * BEAM[1]) for g in image.gaussians]


def test_size_flags():
    hdu = sky([(90, 90, 0.1, (10, 9, 0))])
    assert beams_of(run(hdu)) == pytest.approx([7.3], abs=0.2)
    limited = run(hdu, flag_maxsize_bm=3)
    assert max(beams_of(limited)) < 3.001
    assert limited.total_flux_gaus == pytest.approx(0.1, rel=0.06)
    assert max(g.size_pix[0] for g in run(hdu, flag_maxsize_isl=0.3).gaussians) < 10
    hdu.data += blob(hdu.data.shape, 30, 30, 0.01, beam=(2.6, 2.4, 0))
    assert min(beams_of(run(hdu))) < 0.5
    strict = run(hdu, flag_smallsrc=True)
    assert (strict.nisl, strict.ngaus, len(strict.dsources)) == (2, 1, 1)
    assert run(hdu, flag_smallsrc=True, flag_minsize_bm=0.3).ngaus == 2


def test_peak_and_border_flags():
    assert run(sky(), flag_minsnr=10).ngaus == 3
    assert run(sky(), flag_bordersize=4).ngaus < 4
    assert run(sky([(90, 90, 0.01)]), flag_maxsnr=0.5).gaussians[0].peak_flux < 0.0052


def test_a_long_gaussian_that_leaves_its_island_is_made_rounder_not_dropped():
    hdu = sky([(90, 90, 0.006, (16, 0, 25))])
    free, rounder = (run(hdu, flag_maxsize_fwhm=fwhms).gaussians[0] for fwhms in (0.3, 3))
    assert free.size_pix[0] / free.size_pix[1] > 4
    assert rounder.size_pix[0] / rounder.size_pix[1] < 2.01 * BEAM[0] / BEAM[1]


def test_aperture_and_island_fluxes():
    hdu = sky([(90, 90, 0.05), (99, 90, 0.02, (8, 3, 90))])
    options = {"group_by_isl": True, "aperture": 6}
    assert table(run(hdu, aperture=25))["Aperture_flux"][0] == pytest.approx(0.07, abs=2e-3)
    at_peak, at_centroid = (
        table(run(hdu, aperture_posn=where, **options))[0] for where in ("peak", "centroid")
    )
    y, x = np.indices(hdu.data.shape)
    by_hand = hdu.data[np.hypot(x - 90.05, y - 90) <= 6].sum() / (1.1331 * BEAM[0] * BEAM[1])
    assert at_peak["Aperture_flux"] == pytest.approx(by_hand, rel=0.02)
    assert at_centroid["Aperture_flux"] > 1.03 * by_hand
    assert at_peak["Isl_Total_flux"] == pytest.approx(0.07, abs=1e-3)
    assert at_peak.colnames.index("Aperture_flux") == at_peak.colnames.index("E_Peak_flux") + 1


def test_an_island_flux_leaves_out_a_neighbour_in_its_box():
    rows = table(run(sky([(90, 90, 0.05, (30, 0, 45)), (103, 103, 0.02)])))
    assert_allclose(rows["Isl_Total_flux"], [0.05, 0.02], atol=2.5e-3)
