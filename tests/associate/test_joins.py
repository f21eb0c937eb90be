"""Which parts are joined: the prior, the network's evidence, and a user's review."""

import csv
from dataclasses import replace
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

import hetufinder as hf
from hetufinder.pipeline import run as pipeline
from hetufinder.segment.backends import load_backend
from hetufinder.segment.instances import Instances
from hetufinder.segment.tiling import Instance
from hetufinder.sky.gaussians import render, shape_of
from skies import FIELDS, PIXEL_DEG, RMS, header, needs_shared, noise, sky

GALAXIES = ["fr1", "fr2", "ht", "cj"]
BEAM = (3, 3, 0)


def points(x, y, peak_snr, side, seed=1):
    """An image of many points, which `sky` would be slow to draw."""
    gaussians = np.column_stack([RMS * peak_snr, x, y, np.tile(shape_of(*BEAM), (len(x), 1))])
    pixels = noise((side, side), seed, BEAM) + render(gaussians, (side, side))
    return fits.PrimaryHDU(pixels.astype("f4"), header((side, side), BEAM))


def pairs_among(stranger_count, arcsec):
    """Nine pairs of 30 sigma in 0.3 square degrees, and brighter strangers along one edge."""
    centres = (np.mgrid[150:800:300, 150:800:300].reshape(2, -1).T @ [1, 1j])[:, None]
    step = arcsec / 3600 / PIXEL_DEG / 2 * np.exp(1j * np.arange(9))[:, None]
    grid = np.mgrid[820:1000:12, 10:1000:12].reshape(2, -1).T @ [1, 1j]
    strangers = np.random.default_rng(0).permutation(grid)[:stranger_count]
    places = np.append(centres + step * [-1, 1], strangers)
    peak_snr = np.where(np.arange(len(places)) < 18, 30.0, 60.0)
    links = hf.find_sources(points(places.real, places.imag, peak_snr, 1000)).links
    return links[links["Xposn_1"] < 800 * u.pix]


@pytest.mark.parametrize("arcsec", [9, 12])
def test_a_close_pair_of_points_is_one_source_only_where_sources_are_few(arcsec):
    sparse = pairs_among(0, arcsec)
    crowded = pairs_among(1200, arcsec)
    assert sparse["Joined"].sum() >= 8
    assert len(crowded) >= 4
    assert crowded["Joined"].sum() <= 1
    assert_allclose(sparse["Separation"].value, arcsec, rtol=0.1)
    assert_allclose(crowded["Density"].value, 1200 / (1000 * PIXEL_DEG) ** 2, rtol=0.1)


def test_only_a_third_source_in_line_counts_as_evidence(monkeypatch):
    """The network says the same of every pair, and the third source is equally far each time."""
    with_opinions(monkeypatch)
    ratios = {}
    for angle_deg in (180, 90):
        third = 100 + 100j + 14 * np.exp(1j * np.deg2rad(angle_deg))
        parts = [(100, 100, 0.02), (114, 100, 0.01), (third.real, third.imag, 0.01)]
        links = hf.find_sources(sky(parts, beam=BEAM)).links
        (first_arm,) = links[(links["Xposn_1"] + links["Xposn_2"]).value.round() == 214][:1]
        ratios[angle_deg] = first_arm["Likelihood_ratio"]
    assert ratios[180] > 1.5 * ratios[90]


def test_pairs_that_the_sky_rules_out_get_no_closeup():
    x, y, share = np.random.default_rng(1).random((3, 2400))
    findings = hf.find_sources(points(500 * x, 500 * y, 8 / share.clip(0.02), 500))
    assert len(findings.sources) > 1500
    assert len(findings.links) < 0.7 * len(findings.sources)  # a source has ten near neighbours


@pytest.mark.parametrize("seed", [1, 2])
def test_unrelated_points_in_a_deep_field_are_no_galaxies(seed):
    x, y, share = np.random.default_rng(seed).random((3, 4000))
    rows = hf.find_sources(points(600 * x, 600 * y, np.minimum(1 / share, 300), 600, seed))
    rows = rows.physical_sources
    assert len(rows) > 400
    assert np.isin(rows["label"], GALAXIES).mean() < 0.01
    assert np.mean(rows["N_parts"] > 1) < 0.01


def test_sources_count_only_over_the_sky_that_is_quiet_enough_to_show_them():
    grid = np.mgrid[20:300:40, 20:600:40].reshape(2, -1)
    x, y = np.hstack([grid, [[38, 43], [42, 42]]])
    hdu = points(x, y, np.append(np.full(grid.shape[1], 20.0), [14, 14]), 600)
    hdu.data[:, 320:] *= 10
    links = hf.find_sources(hdu, rms_box=(60, 20)).links
    closest = links[links["Separation"].argmin()]
    assert closest["Density"].value == pytest.approx(1 / (40 * PIXEL_DEG) ** 2, rel=0.25)


def test_a_point_beside_a_ripple_keeps_its_flux():
    hdu = sky([(100, 96, 12 * RMS)], beam=BEAM)
    hdu.data += 2.5 * RMS * np.cos(2 * np.pi * (np.arange(208) - 90) / 20).astype("f4")
    rows = hf.find_sources(hdu, rms_value=1.3 * RMS, rms_map=False, mean_map="zero")
    nearest = np.hypot(*(rows.measurement.physical.xy - (100, 96)).T).argmin()
    row = rows.physical_sources[nearest]
    assert row["label"] not in GALAXIES
    assert row["int_flux"].value < 1.3 * 12 * RMS


@needs_shared
@pytest.mark.parametrize("name", ["galactic_centre_bolocam", "elgordo_meerkat", "scorpio_s17"])
def test_galactic_and_cluster_emission_is_no_radio_galaxy(name):
    rows = hf.find_sources(FIELDS / f"{name}.fits.gz").physical_sources
    is_galaxy = np.isin(rows["label"], GALAXIES) & (rows["score"] > 0.5)
    assert rows["int_flux"][is_galaxy].sum() < 0.1 * rows["int_flux"].sum()


def with_opinions(monkeypatch, instances=(), link=0.0, closeup=(0, 0, 1, 0, 0, 0)):
    """A network that finds these instances, and says the same of every close-up."""

    def predict(inputs):
        pairs, sources = inputs[3:]
        return *[None] * 4, np.full(len(pairs), link), np.tile(closeup, (len(sources), 1))

    backend = replace(load_backend(None), predict=predict)
    monkeypatch.setattr(pipeline, "find_instances", lambda *_, **__: Instances(instances, backend))


LOBES = [(46, 46, 0.02), (56, 56, 0.01)]


def test_the_odds_are_the_priors_times_the_likelihood_ratio(monkeypatch):
    found = []
    for link in (-3.0, 0.0, 3.0):
        with_opinions(monkeypatch, link=link)
        found += list(hf.find_sources(sky(LOBES, beam=BEAM)).links)
    prior, ratio, probability = (
        np.array([row[name] for row in found])
        for name in ("Prior", "Likelihood_ratio", "Probability")
    )
    assert_allclose(probability / (1 - probability), prior / (1 - prior) * ratio)
    assert np.ptp(prior) == 0
    weight = load_backend(None).calibration.link["closeup"]
    assert_allclose(np.diff(np.log(ratio)), 3 * weight)


def test_a_doubtful_link_lowers_the_score(monkeypatch):
    scores = []
    for link in (-2.0, 9.0):
        with_opinions(monkeypatch, link=link, closeup=(0.1, 0, 0.85, 0, 0, 0.05))
        (row,) = hf.find_sources(sky(LOBES, beam=BEAM)).physical_sources
        scores.append(row["score"])
    assert scores[0] < scores[1] - 0.03


@pytest.mark.parametrize(("link", "part_counts"), [(-2.0, [1, 1]), (9.0, [2])])
def test_what_is_no_galaxy_keeps_only_its_sure_links(monkeypatch, link, part_counts):
    with_opinions(monkeypatch, link=link, closeup=(0.01, 0, 0, 0, 0, 0.99))
    findings = hf.find_sources(sky(LOBES, beam=BEAM))
    rows = findings.physical_sources
    assert findings.links["Probability"][0] > 0.2
    assert list(rows["N_parts"]) == part_counts
    assert not np.isin(rows["label"], GALAXIES).any()
    assert rows["int_flux"].value.sum() == pytest.approx(0.03, abs=1e-3)


def test_masks_claim_by_pixel_not_by_box(monkeypatch):
    band = (np.abs(np.subtract.outer(np.arange(28), np.arange(28))) < 6).astype("f4")
    galaxy = Instance(np.array([40.0, 40, 140, 140]), np.array([0, 0.1, 0.8, 0, 0]), band)
    with_opinions(monkeypatch, [galaxy], link=9.0)
    hdu = sky([(46, 46, 0.02), (134, 134, 0.01), (134, 46, 0.005)], beam=BEAM)
    rows = hf.find_sources(hdu).physical_sources
    assert list(rows["label"]) == ["fr2", "cs"]
    assert_allclose(rows["int_flux"].value, [0.03, 0.005], atol=1e-3)


FIELD = [
    (90, 40, 0.02, (6, 4, 90)),
    (108, 40, 0.02, (6, 4, 90)),
    (30, 160, 0.01),
    (170, 170, 0.005),
]


def test_the_links_name_the_rows_of_the_other_catalogues():
    findings = hf.find_sources(sky(FIELD))
    sources = findings.sources
    assert findings.links["Joined"].sum() >= findings.physical_sources["N_parts"][0] - 1 >= 1
    assert findings.physical_sources["N_parts"].sum() == len(sources)
    for part in "12":
        named = sources[findings.links[f"Source_id_{part}"]]
        assert list(named["Hetu_id"]) == list(findings.links[f"Hetu_id_{part}"])
        assert_allclose(named["RA_max"], findings.links[f"RA_{part}"])
    assert len(hf.find_sources(sky(FIELD), hetu_do=False).links) == 0


@pytest.mark.parametrize(("name", "ending"), [("fits",) * 2, ("csv",) * 2, ("votable", "vot")])
def test_links_that_are_given_back_unchanged_change_nothing(name, ending):
    before = hf.find_sources(sky(FIELD))
    hf.write_products(before, "out", catalogs=["links"], formats=[name, "ds9"], images=[])
    (path,) = Path("out").glob(f"*.links.{ending}")
    after = hf.find_sources(sky(FIELD), hetu_links=path)
    assert list(after.physical_sources["mask"]) == list(before.physical_sources["mask"])
    assert path.with_suffix(".reg").read_text().count("color=green text") == sum(
        before.links["Joined"]
    )


def write_links(rows):
    with Path("links.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["RA_1", "DEC_1", "RA_2", "DEC_2", "Joined"], *rows])


def test_a_user_can_undo_a_join_and_make_one():
    before = hf.find_sources(sky(FIELD))
    places = [[row["RA_max"].value, row["DEC_max"].value] for row in before.sources]
    undone = [[*row, "no"] for row in Table(before.links)["RA_1", "DEC_1", "RA_2", "DEC_2"]]
    on_empty_sky = [60.01, -35.04, *places[0], "yes"]
    write_links([*undone, [*places[-1], *places[-2], "TRUE"], on_empty_sky])
    after = hf.find_sources(sky(FIELD), hetu_links="links.csv")
    rows = after.physical_sources
    assert list(rows["N_parts"]) == [1, 1, 2]
    assert rows["int_flux"][-1].value == pytest.approx(0.015, rel=0.05)
    assert after.warnings == ["Rows of hetu_links that name no two sources of this run: 1."]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ([60, -35, 60.01, -35, "perhaps"], {}, "True or False"),
        ([60, "", 60.01, -35, "True"], {}, "empty"),
        ([60, "nan", 60.01, -35, "True"], {}, "row 1: DEC_1 is"),
        (["#N/A", -35, 60.01, -35, "False"], {}, "RA_1"),
        (["04:00:00", -35, 60.01, -35, "True"], {}, "degrees"),
        ([60, -35, 60.01, -35, "True"], {"hetu_do": False}, "needs hetu_do"),
    ],
)
def test_links_that_cannot_be_used_are_refused(row, options, message):
    write_links([row])
    with pytest.raises(hf.InputError, match=message):
        hf.find_sources(sky(FIELD), hetu_links="links.csv", **options)
