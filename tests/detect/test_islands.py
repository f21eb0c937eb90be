import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from scipy import ndimage

from hetufinder.sky.flood import connected
from skies import RMS, USUAL, nearest, noise, plane, run, saved, sky, table


@pytest.mark.parametrize("seed", range(3))
def test_islands_are_scipys_regions_that_hold_a_peak(seed):
    snr = (noise((90, 110), seed) / RMS).astype("f4")
    snr[40:44] = np.nan
    regions, _ = ndimage.label(snr >= 0.7, np.ones((3, 3)))
    wanted = np.unique(regions[snr > 2])
    labels = connected(snr, edge=0.7, peak=2).labels()
    assert np.array_equal(labels >= 0, np.isin(regions, wanted))
    assert (
        len(set(zip(labels[labels >= 0], regions[labels >= 0], strict=True)))
        == len(wanted)
        == labels.max() + 1
    )


def test_a_margin_goes_to_the_nearest_segment_and_avoids_blanks():
    snr = np.zeros((3, 9), "f4")
    snr[1, 2] = snr[1, 6] = 9
    snr[1, 0] = np.nan
    grown, inner = connected(snr, edge=1, peak=1).dilate(snr, np.array([1.0, 0, 1.0]), 0.9)
    assert grown.labels()[1].tolist() == [-1, 0, 0, 0, -1, 1, 1, 1, 1]
    assert inner.sum() == 2


def test_thresholds_and_size_limits():
    hdu = sky()
    usual = sorted(island.size_active for island in run(hdu).islands)
    assert len(usual) == 4
    assert run(hdu, thresh_pix=50).nisl == 3
    assert max(island.size_active for island in run(hdu, thresh_isl=20).islands) < 0.7 * usual[-1]
    assert run(hdu, minpix_isl=usual[1]).nisl == 3
    assert run(hdu, maxpix_isl=usual[1]).nisl == 2


def test_fdr_replaces_thresh_pix_only_when_asked_for():
    hdu = sky()
    strict, loose = (
        run(hdu, thresh="fdr", thresh_pix=90, fdr_alpha=alpha) for alpha in (0.001, 0.2)
    )
    assert 2.5 < loose.thresh_pix < strict.thresh_pix < 5
    assert strict.nisl == 4
    assert run(hdu, thresh_pix=90).thresh_pix == 90


def test_a_detection_image_sets_the_islands_and_the_main_image_the_fluxes():
    detection = sky([(x, y, 1.0, *shape) for x, y, _, *shape in USUAL[1:3]], seed=2)
    detection.data *= 5
    image = run(sky(), detection_image=saved(detection, "det.fits"))
    assert_allclose(table(image)["Total_flux"], [0.03, 0.01], atol=5e-4)
    assert np.median(image.rms_arr) == pytest.approx(RMS, rel=0.05)
    for name, level in (("mean", 0), ("rms", 10)):
        fits.writeto(f"{name}.fits", np.full((192, 208), level, "f4"))
    maps = ["mean.fits", "rms.fits"]
    assert run(sky(), detection_image="det.fits", rmsmean_map_filename_det=maps).nisl == 0


def test_forced_positions_are_fitted_there_only():
    hdu = sky()
    ra, dec = WCS(hdu.header).pixel_to_world_values([60.7, 100, -50], [140.1, 170, 9])
    image = run(hdu, src_ra_dec=list(zip(ra, dec, strict=True)), src_radius_pix=6, atrous_do=True)
    assert [island.size_active for island in image.islands] == pytest.approx([113, 113], abs=4)
    assert [source.total_flux for source in image.sources] == pytest.approx([0.01, 0], abs=5e-4)
    assert image.dsources == []
    assert len(table(image, "hetu")) == 2


def test_trim_box_counts_pixels_from_its_corner_and_keeps_the_sky():
    whole, part = run(sky()), run(sky(), trim_box=(30, 120, 20, 999))
    rows = table(part, "gaul")
    assert_allclose([rows["Xposn"], rows["Yposn"]], [[20.4, 30.7], [30.2, 120.1]], atol=0.05)
    assert_allclose(rows["RA"][0], nearest(table(whole, "gaul"), 50, 50)["RA"], atol=1e-6)
    assert part.shape == (1, 1, 90, 172)
    padded = plane(part, "ch0", pad_image=True)
    assert np.array_equal(padded[20:, 30:120], sky().data[20:, 30:120]) and not padded[:20].any()
    assert fits.getheader("p.fits")["CRPIX1"] == sky().header["CRPIX1"]
    with pytest.raises(RuntimeError, match="trim_box"):
        run(sky(), trim_box=(50, 20, 0, 99))


def test_blank_limit_blanks_a_patch_and_a_lone_zero_stays():
    hdu = sky()
    hdu.data[170:180, 20:30] *= 1e-9
    hdu.data[5, 5] = 0
    assert not np.isnan(run(hdu).ch0_arr).any()
    blank = np.isnan(run(hdu, blank_limit=1e-9).ch0_arr.T)
    assert blank[171:179, 21:29].all() and blank.sum() <= 100
