"""Completeness, reliability, counts and the cross-check, on skies whose truth is known."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import FK4
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import hetufinder as hf
import skies
from hetufinder.sky.gaussians import render
from hetufinder.validate.injection import Injections
from hetufinder.validate.search import SourceRows, repeat_settings, search_again, searched_images
from skies import RMS

QUICK = {"hetu_do": False, "ncores": 1}
POINTS = {"injection_sizes": []}


def painted(size, x, y, flux, shapes=None):
    """Many sources, each drawn in a small box."""
    pixels = np.zeros(np.add(size, 60))
    for n, (column, row) in enumerate(zip(x.astype(int), y.astype(int), strict=True)):
        shape = (0, 0, 0) if shapes is None else shapes[n]
        place = 30 + x[n] - column, 30 + y[n] - row
        pixels[row : row + 60, column : column + 60] += skies.blob((60, 60), *place, flux[n], shape)
    return pixels[30:-30, 30:-30]


def found_in(pixels, **options):
    hdu = fits.PrimaryHDU(pixels.astype("f4"), skies.header(pixels.shape))
    return hf.find_sources(hdu, **QUICK | options)


def power_law_sky(seed, side=900, count=3000, wide_share=0.0):
    """Noise that doubles from left to right, and counts that fall from 2.5 sigma as flux ** -1."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, side - 1, (2, count))
    flux = np.minimum(2.5 * RMS / rng.uniform(size=count), 0.2)
    width = np.where(rng.uniform(size=count) < wide_share, rng.uniform(2, 6, count), 0)
    shapes = np.column_stack([width, 0.7 * width, rng.uniform(0, 180, count)])
    noise = skies.noise((side, side), seed) * np.linspace(1, 2, side)
    return noise + painted((side, side), x, y, flux, shapes), Table({"x": x, "y": y, "flux": flux})


def test_flux_50_and_flux_90_are_where_so_many_real_points_are_found():
    findings = found_in(skies.noise((400, 400), 2))
    completeness = hf.measure_completeness(findings, hf.InjectionSettings(3000, **POINTS))
    for flux, share in ((completeness.flux_50, 0.5), (completeness.flux_90, 0.9)):
        hdu, places = skies.grid_sky(flux, count=20, gap=48)
        assert len(found_in(hdu.data).sources) / len(places) == pytest.approx(share, abs=0.08)


def test_wide_sources_go_missing_first_and_faint_points_read_high():
    findings = found_in(skies.noise((300, 300), 3))
    completeness = hf.measure_completeness(findings, hf.InjectionSettings(900, [2]))
    assert completeness.flux_at(0.5, size=2) > 2 * completeness.flux_50
    points = completeness.table[completeness.table["Size"] == 0]
    faint = points[(points["Found"] > 3) & (points["Flux"].value < 4.5 * RMS)]
    assert len(faint) and np.all(faint["Flux_ratio"] > 1.05)
    bright = points[points["Flux"].value > 60 * RMS]
    assert np.array(bright["Flux_ratio"]) == pytest.approx(1, abs=0.04)


def test_an_injected_disc_has_its_flux_and_half_light_diameter():
    scale_px = 12.0
    beam = np.array([[1.0, 0, 1.0]])
    one = np.ones(1)
    disc = Injections(one, 150 * one, 150 * one, 2 * one, one, scale_px**2 * beam, beam, one, beam)
    pixels = render(disc.parts()[0], (301, 301)) / (2 * np.pi)
    radius = np.hypot(*(np.indices(pixels.shape) - 150)) / scale_px
    assert pixels.sum() == pytest.approx(2, rel=1e-3)
    for r in (0.5, 1.678, 4):
        assert pixels[radius < r].sum() / 2 == pytest.approx(1 - (1 + r) * np.exp(-r), abs=0.015)


def test_a_faint_injection_claims_no_real_source():
    hdu, _ = skies.grid_sky(8 * RMS, count=20, gap=14)
    findings = found_in(hdu.data, rms_value=RMS, mean_map="zero")
    completeness = hf.measure_completeness(findings, hf.InjectionSettings(400, [4]))
    injections = completeness.injections
    is_invisible = (injections.size == 4) & (injections.flux < 10 * RMS)  # a peak under 1.5 sigma
    assert is_invisible.sum() > 30 and not completeness.recovered.is_found[is_invisible].any()


@pytest.mark.parametrize("wide_share", [0.0, 0.6])
def test_corrected_counts_are_the_true_ones(wide_share):
    pixels, truth = power_law_sky(5, wide_share=wide_share)
    validation = hf.validate_catalogue(
        found_in(pixels), injections=4000, injection_sizes=[0.7, 1.4]
    )
    counts = validation.counts
    counts = counts[(counts["Completeness"] > 0.3) & (counts["Rows"] > 15)]
    low, high = counts["Flux_low"].value, counts["Flux_high"].value
    number = np.histogram(truth["flux"], np.append(low, high[-1]))[0]
    area_sr = pixels.size * np.deg2rad(skies.PIXEL_DEG) ** 2
    true = (low * high) ** 1.25 * number / (high - low) / area_sr

    pulls = (counts["Counts"].value - true) / counts["Ehigh_Counts"].value
    assert len(pulls) > 5 and np.abs(pulls).max() < 2.5
    assert counts["Sources"][1:].sum() == pytest.approx(number[1:].sum(), rel=0.12)
    assert counts["Raw_counts"][0].value < 0.75 * true[0]  # so the correction did the work
    assert counts["Ehigh_Counts"][0].value < 0.2 * true[0]


def test_a_double_is_counted_once_unless_its_rows_are_asked_for():
    findings = hf.find_sources(skies.sky(skies.double(100, 100)), ncores=1)
    completeness = hf.measure_completeness(findings, hf.InjectionSettings(200, **POINTS))
    reliability = hf.measure_reliability(findings)
    joined = hf.count_sources(findings, completeness, reliability)
    apart = hf.count_sources(findings, completeness, reliability, hf.CountSettings(0.2, False))
    assert list(joined["Rows"]) == [1] and joined["Flux_low"][0] > 35 * u.mJy
    assert apart["Rows"].sum() == len(findings.sources) > 1


@pytest.mark.parametrize("options", [{}, {"rms_box": (100, 30)}, {"thresh": "fdr"}])
def test_the_inverted_image_counts_the_false_rows(options):
    false_rows = estimated_rows = 0
    for seed in (1, 2, 3):
        hdu, places = skies.grid_sky(50 * RMS, count=14, gap=64, seed=seed)
        findings = found_in(hdu.data + 3 * RMS, thresh_pix=3.5, thresh_isl=2, **options)
        reliability = hf.measure_reliability(findings)
        false_rows += len(findings.sources) - len(places)
        estimated_rows += reliability.false_fraction * len(findings.sources)
    assert false_rows > 100 and estimated_rows == pytest.approx(false_rows, rel=0.3)
    table = reliability.table
    assert np.all(table["Reliability"][table["SNR_low"] >= 10] == 1)
    assert table["Reliability"][table["Inverted_rows"].argmax()] < 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"atrous_do": True, "group_tol": 10, "thresh_isl": 4},
        {"thresh": "fdr", "fix_to_beam": True, "group_by_isl": True},
        {"detection_image": "other.fits", "rms_box": (40, 10), "flag_maxsize_bm": 2},
    ],
)
def test_the_repeated_search_gives_the_runs_own_source_list(options):
    sources = [*skies.USUAL, *skies.double(100, 100), (60, 95, 0.01, (25, 20, 0))]
    skies.saved(skies.sky(sources[1:], seed=2), "other.fits")
    findings = hf.find_sources(skies.saved(skies.sky(sources)), ncores=1, **options)
    again = search_again(searched_images(findings), repeat_settings(findings))
    assert again.flux == pytest.approx(findings.sources["Total_flux"].value)
    assert again.x == pytest.approx(SourceRows.of(findings.grouped).x)


def test_injections_go_into_a_deeper_detection_image_too():
    hdu, _ = skies.grid_sky(40 * RMS, count=4, gap=64)
    noise = skies.noise(hdu.data.shape, 1)
    apparent = 0.1 * (hdu.data - noise / 2)  # another flux scale, and half the noise
    skies.saved(fits.PrimaryHDU(apparent.astype("f4"), hdu.header), "deeper.fits")
    options = QUICK | {"flag_minsnr": 0.1}
    limits = [
        hf.measure_completeness(
            hf.find_sources(skies.saved(hdu), **options | extra),
            hf.InjectionSettings(600, **POINTS),
        ).flux_50
        for extra in ({}, {"detection_image": "deeper.fits"})
    ]
    assert limits[1] / limits[0] == pytest.approx(0.5, abs=0.07)


def test_only_the_area_with_a_usable_rms_map_is_injected_and_counted():
    hdu = skies.sky()
    rms = np.full(hdu.data.shape, 2 * RMS, "f4")
    rms[:, 104:] = np.nan
    skies.saved(fits.PrimaryHDU(rms, hdu.header), "rms.fits")
    skies.saved(fits.PrimaryHDU(np.zeros_like(rms), hdu.header), "mean.fits")
    maps = {"rmsmean_map_filename": ["mean.fits", "rms.fits"]}
    findings = hf.find_sources(skies.saved(hdu), **QUICK | maps)
    validation = hf.validate_catalogue(findings, injections=300, **POINTS)
    assert validation.completeness.injections.x.max() < 104
    assert validation.figures["area_deg2"] == pytest.approx(192 * 104 * skies.PIXEL_DEG**2, 1e-3)
    assert validation.figures["flux_50"] == pytest.approx(10 * RMS, rel=0.1)


@pytest.fixture(scope="module")
def crowded():
    pixels, truth = power_law_sky(7)
    places = WCS(skies.header(pixels.shape)).pixel_to_world(truth["x"], truth["y"])
    return found_in(pixels), places, truth["flux"]


@pytest.mark.parametrize(("east", "north"), [(0.4, -0.25), (-7.0, 6.0)])
def test_a_known_offset_and_flux_scale_are_recovered(crowded, east, north):
    findings, places, flux = crowded
    moved = places.spherical_offsets_by(-east * u.arcsec, -north * u.arcsec).transform_to(
        FK4(equinox="B1950")
    )
    at_150_mhz = flux / 1.2 * (150e6 / skies.HZ) ** -0.8
    at_150_mhz[::15] *= 3  # variable sources
    at_150_mhz[5] = np.nan
    table = Table({"RAB1950": moved.ra.deg, "DEB1950": moved.dec.deg, "S": 1e3 * at_150_mhz})
    columns = {"ra_column": "RAB1950", "dec_column": "DEB1950", "flux_column": "S"}
    settings = hf.ReferenceSettings(150 * u.MHz, -0.8, flux_unit="mJy", **columns)

    check = hf.compare_with_reference(findings, table, settings)

    assert len(check.table) > 100 and check.chance_fraction < 0.15 and not check.warnings
    assert check.ra_offset_arcsec.value == pytest.approx(east, abs=0.05)
    assert check.dec_offset_arcsec.value == pytest.approx(north, abs=0.05)
    assert check.flux_scale.value == pytest.approx(1.2, rel=0.02)


def test_a_reference_of_unrelated_sources_is_called_chance(crowded):
    findings, places, flux = crowded
    table = Table({"RA": places.ra.deg, "DEC": places.dec.deg[::-1], "Total_flux": flux})
    check = hf.compare_with_reference(findings, table)
    assert check.chance_fraction > 0.5 and "chance" in check.warnings[0]
