"""Fluxes at the user's positions are unbiased, and every position has its row."""

import numpy as np
import pytest
from astropy.wcs import WCS
from numpy.testing import assert_allclose

import hetufinder as hf
from hetufinder.catalog.flags import HELD
from skies import RMS, blob, cube, grid_sky, noise, run, saved, sky, table


def on_sky(hdu, places):
    return WCS(hdu.header).celestial.wcs_pix2world(np.array(places, float), 0).tolist()


def measure(hdu, places, **options):
    return hf.find_sources(hdu, src_ra_dec=on_sky(hdu, places), **{"hetu_do": False} | options)


def sigmas(column):
    return column.value / RMS


@pytest.mark.parametrize("flux", [-4, 0, 1, 5, 30])
def test_the_mean_flux_is_true_and_the_errors_are_its_scatter(flux):
    hdu, places = grid_sky(flux * RMS, count=16, seed=2)
    rows = measure(hdu, places, mean_map="zero", aperture=5).sources
    assert list(rows["Position_id"]) == list(range(len(places)))
    assert sigmas(rows["Total_flux"]).mean() == pytest.approx(flux, abs=0.25)
    assert sigmas(rows["Aperture_flux"]).mean() == pytest.approx(flux, abs=0.45)
    pulls = (sigmas(rows["Total_flux"]) - flux) / sigmas(rows["E_Total_flux"])
    assert pulls.std() == pytest.approx(1, abs=0.15)
    assert np.mean(rows["Flags"] & HELD > 0) == pytest.approx(float(flux < 10), abs=0.03)


def pairs(flux, neighbour_flux, gap_px):
    hdu, places = grid_sky(flux * RMS, count=7, seed=3, gap=40)
    others = places + np.array([gap_px, 0])
    hdu.data += sum(blob(hdu.data.shape, x, y, neighbour_flux * RMS) for x, y in others)
    return hdu, places, others


@pytest.mark.parametrize(("flux", "gap_px"), [(0, 4), (2, 5), (20, 4), (20, 6)])
def test_an_unlisted_bright_neighbour_adds_nothing(flux, gap_px):
    hdu, places, _ = pairs(flux, 500, gap_px)
    rows = measure(hdu, places, mean_map="zero").sources
    assert len(rows) == len(places)
    assert sigmas(rows["Total_flux"]).mean() == pytest.approx(flux, rel=0.05, abs=0.6)


@pytest.mark.parametrize(("fluxes", "gap_px"), [((30, 60), 2), ((1, 3), 3), ((500, 20), 5)])
def test_two_listed_sources_that_blend_each_get_their_own_flux(fluxes, gap_px):
    hdu, places, others = pairs(*fluxes, gap_px)
    rows = measure(hdu, [*places, *others], mean_map="zero").sources
    assert_allclose(np.median(sigmas(rows["Total_flux"]).reshape(2, -1), axis=1), fluxes, atol=0.8)


def test_a_resolved_source_keeps_its_whole_flux_and_a_point_its_label():
    found = measure(sky(), [(150, 61), (50, 50), (100, 170)], hetu_do=True)
    assert_allclose(found.sources["Total_flux"].value, [0.08, 0.03, 0], atol=8e-4)
    assert_allclose(found.physical_sources["int_flux"], found.sources["Total_flux"])
    assert list(found.physical_sources["label"][1:]) == ["cs", "unclassified"]


def test_a_given_radius_is_searched_and_an_unset_one_is_not():
    beside = [(54.4, 50.2)]
    assert abs(sigmas(measure(sky(), beside).sources["Total_flux"][0])) < 4
    searched = measure(sky(), beside, src_radius_pix=6).gaussians[0]
    assert searched["Xposn"].value == pytest.approx(50.4, abs=0.05)


def test_positions_that_cannot_be_measured_are_named_and_the_rest_keep_their_numbers():
    hdu = sky()
    hdu.data[:30, :30] = np.nan
    found = measure(hdu, [(-40, 9), (50.4, 50.2), (10, 10), (50.4, 50.2), (0, 100)])
    assert list(found.sources["Position_id"]) == [1, 3, 4]
    assert_allclose(found.sources["Total_flux"].value, [0.03, 0.03, 0], atol=5e-4)
    warnings = " ".join(found.warnings)
    for words in ("off the image: 0,", "on blank pixels: 2,", "earlier one: 3."):
        assert words in warnings


@pytest.mark.parametrize("positions", [[], [(10.0, 10.0)]])
def test_no_position_on_the_image_gives_no_row(positions):
    image = run(sky(), src_ra_dec=positions, hetu_do=True, aperture=4)
    assert [len(table(image, kind)) for kind in ("gaul", "srl", "hetu")] == [0, 0, 0]
    assert "src_ra_dec" in image.warnings[0]


def test_the_spectrum_beside_a_bright_source_is_its_own():
    size = (96, 96)
    hertz = 1e9 + 1e8 * np.arange(6)
    planes = [
        blob(size, 40, 40, 0.004 * (one / 1e9) ** -1.5) + blob(size, 46, 40, 0.1) + noise(size, n)
        for n, one in enumerate(hertz)
    ]
    found = measure(cube([planes]), [(70, 70), (40, 40)], spectralindex_do=True)
    assert found.sources["Spec_Indx"][1] == pytest.approx(-1.5, abs=0.3)
    assert found.gaussians["Spec_Indx"][1] == pytest.approx(found.sources["Spec_Indx"][1], abs=0.05)


def test_tiles_the_stage_alone_and_every_product_agree_on_negative_rows():
    hdu, places = grid_sky(-2 * RMS, count=4)
    options = {"src_ra_dec": on_sky(hdu, places), "hetu_do": False}
    whole = hf.find_sources(hdu, **options)
    fluxes = whole.sources["Total_flux"]
    assert np.mean(fluxes < 0) > 0.8
    assert_allclose(hf.find_in_tiles(saved(hdu), **options).sources["Total_flux"], fluxes)
    islands = hf.find_islands(whole.image, whole.background, whole.settings.islands)
    alone = hf.fit_gaussians(whole.image, whole.background, islands)
    assert_allclose(alone.components.flux, fluxes.value)
    formats = ["fits", "csv", "ds9", "bbs", "sagecal", "votable"]
    assert all(path.stat().st_size for path in hf.write_products(whole, formats=formats))
