from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from astropy.wcs import WCS
from regions import Regions

import experiments
import hetutasks
from hetufinder.diffuse.oddity import cell_means, find_boxes, samples_per_cell, search_cells
from hetufinder.diffuse.score import normal_scores
from skies import FIELDS, RMS, double, needs_shared, noise, plane, run, saved, sky, table

SIZE = (700, 760)
HALO = (380, 350, 0.07, (110, 85, 20))  # its peak is 1.1 sigma


def test_normal_scores_of_any_noise_are_unit_normal_and_keep_their_order():
    cells = np.random.default_rng(1).exponential(size=(300, 300))
    cells[0, 0] = np.nan
    scores = normal_scores(cells)
    assert np.isnan(scores[0, 0])
    assert (np.nanmean(scores), np.nanstd(scores)) == pytest.approx((0, 1), abs=0.01)
    assert np.all(np.diff(scores[1][np.argsort(cells[1])]) >= 0)


def test_smooth_sources_of_seven_sigma_are_found():
    y, x = np.indices((768, 768))
    centres = np.array([(u, v) for u in (128, 384, 640) for v in (128, 384, 640)])
    shape = sum(0.5 ** (((x - u) ** 2 + (y - v) ** 2) / 25**2) for u, v in centres)
    height = 7 * RMS / np.sqrt((shape**2).sum() / 9 / (1.133 * 3**2))
    found = []
    for seed in range(3):
        cells = cell_means((noise(shape.shape, seed, (3, 3, 0)) + height * shape).astype("f4"), 4)
        boxes = 4 * search_cells(cells).boxes
        gaps = np.linalg.norm((boxes[:, :2] + boxes[:, 2:]) / 2 - centres[:, None], axis=2)
        assert gaps.min(axis=0).max() < 50
        found.extend(gaps.min(axis=1) < 50)
    assert np.mean(found) > 0.85


@pytest.mark.parametrize(
    "experiment", [experiments.gaussian, experiments.exponential, experiments.nested]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_papers_experiments(experiment, seed):
    pixels, truth = experiment(seed, significance=19)
    cells = cell_means(pixels.astype("f4"), 2)
    found = find_boxes(cells, samples_per_cell(cells))
    overlap = experiments.overlaps(2 * found.boxes, truth)
    assert len(found.boxes) == 4 and overlap.max(axis=0).min() > 0.6
    band = overlap[:, 0].argmax() if experiment is experiments.nested else -1
    assert found.parent[overlap.argmax(axis=0)].tolist() == [-1, band, band, -1]


def test_a_source_on_the_quadtrees_cuts_is_found_and_the_search_is_seeded():
    cells = np.random.default_rng(1).normal(size=(256, 256))
    cells[118:138, 118:138] += 0.55
    first, second = find_boxes(cells, 1.0), find_boxes(cells, 1.0, cores=2)
    assert experiments.overlaps(first.boxes, np.array([[118, 118, 138, 138]])).ravel() > [0.7]
    assert np.array_equal(first.boxes, second.boxes) and np.array_equal(
        first.log_odds, second.log_odds
    )


@pytest.mark.parametrize("beam", [(3, 3, 0), (8, 6, 30)])
def test_correlated_noise_holes_raised_noise_and_blanks_are_no_sources(beam):
    hdu = sky([(200, 200, -0.1 * 14 / beam[0] / beam[1], (100, 100, 0))], (1400, 1400), beam=beam)
    hdu.data[800:1100, 800:1100] *= 1.6
    hdu.data[:300, 900:] = np.nan
    assert len(run(hdu, diffuse_do=True, rms_map=False).findings.diffuse) == 0


def test_find_diffuse_gives_place_flux_and_regions():
    hdu = sky([HALO, (360, 340, 0.02), (100, 100, 0.01)], SIZE)
    (row,) = Table.read(hetutasks.find_diffuse(saved(hdu), outfile="halo.fits"))
    assert WCS(hdu.header).world_to_pixel_values(row["RA"], row["DEC"]) == pytest.approx(
        HALO[:2], abs=12
    )
    assert (
        row["Total_flux"] == pytest.approx(HALO[2], rel=0.25)
        and 0.03 < row["E_Total_flux"] / HALO[2] < 0.15
    )
    assert row["Maj"] == pytest.approx(220, rel=0.3) and row["Log_odds"] > 20 and row["Parent"] == 0
    assert len(Regions.read("halo.reg")) == 2 and Path("halo.png").exists()
    assert len(Table.read(hetutasks.find_diffuse("field.fits", diffuse_penalty=999))) == 0


def test_a_nested_source_has_its_parent_and_takes_its_flux_from_it():
    hdu = sky([(380, 350, 0.25, (300, 260, 0)), (290, 430, 0.026, (36, 36, 0))], (900, 900))
    parent, child = Table.read(
        hetutasks.find_diffuse(saved(hdu), thresh_pix=12, mean_map="zero", rms_map=False)
    )
    assert (parent["Parent"], child["Parent"]) == (0, parent["Hetu_id"])
    assert child["Total_flux"] == pytest.approx(0.026, rel=0.35)
    assert parent["Total_flux"] == pytest.approx(0.25, rel=0.25)


def test_diffuse_do_counts_no_flux_twice():
    bright_halo = (200, 520, 0.3, (55, 50, 0))
    hdu = sky([HALO, bright_halo, *double(400, 330), (340, 380, 0.02)], SIZE)
    image = run(hdu, diffuse_do=True, hetu_do=True, mean_map="zero", rms_map=False)
    rows, owners, total = table(image, "hetu"), plane(image, "source_mask"), 0.451
    assert list(rows["label"][:4]) in (
        ["diffuse", "diffuse", "fr2", "cs"],
        ["diffuse", "fr2", "diffuse", "cs"],
    )
    assert rows["int_flux"][0] == pytest.approx(0.3, rel=0.06)
    assert 0.92 * total < rows["int_flux"].sum() < 1.02 * total
    assert plane(image, "sky_model").sum() == pytest.approx(rows["int_flux"].sum(), rel=0.02)
    assert owners[520, 200] == rows["Hetu_id"][0] and owners[380, 340] == rows["Hetu_id"][3]
    assert set(table(image)["Hetu_id"]) <= set(rows["Hetu_id"])
    assert abs(plane(image, "sky_resid")[320:380, 300:330].mean()) < 0.3 * RMS
    assert np.array_equal(
        table(image)["Total_flux"], table(run(hdu, mean_map="zero", rms_map=False))["Total_flux"]
    )


def test_a_tiny_image_has_no_diffuse_source():
    assert (
        len(run((noise((20, 20), 1), sky([], (20, 20)).header), diffuse_do=True).findings.diffuse)
        == 0
    )


@needs_shared
@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("abell2744_jvla", [(195, 188), (165, 200)], (60, 60)),
        ("scorpio_faint_snr", [(380, 640), (560, 760), (520, 830), (660, 600)], (900, 900)),
    ],
)
def test_the_real_halo_and_shell_are_outlined(name, inside, outside):
    image = run(FIELDS / f"{name}.fits.gz", diffuse_do=True, hetu_do=True, outdir=".")
    owners, rows = plane(image, "source_mask"), table(image, "hetu")
    (owner,) = {np.median(owners[y - 9 : y + 10, x - 9 : x + 10]) for x, y in inside}
    assert (
        list(rows["label"][rows["Hetu_id"] == owner]) == ["diffuse"]
        and owners[outside[::-1]] != owner
    )
