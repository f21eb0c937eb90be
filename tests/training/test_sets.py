"""Simulating, annotating and scoring."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from astropy.wcs import WCS

import hetutasks
from hetufinder.segment.backends import Backend, load_backend
from hetufinder.shell.parset import read_parset
from hetufinder.shell.plan import plan
from hetufinder.sky.classes import CLASSES
from hetufinder.sky.gaussians import area_of
from hetufinder.training import morphology
from hetufinder.training.cutouts import load_cutouts
from hetufinder.training.datasets import read_dataset
from hetufinder.training.evaluation import evaluate_masks
from hetufinder.training.finders import detected
from hetufinder.training.labels import read_labels
from hetufinder.training.options import TrainOptions, schedule_of
from hetufinder.training.sky import natural_sky, training_sky
from hetufinder.training.survey import random_survey
from skies import saved, sky

GALAXY = [(80, 90, 0.01, (5, 3, 90)), (110, 90, 0.01, (5, 3, 90))]


def test_simulated_classes_follow_their_definitions():
    def medians(make):
        rng, rows = np.random.default_rng(1), []
        for source in (make(rng) for _ in range(100)):
            away = np.abs(source.position) > 0
            position = source.position[away]
            brightness = (source.flux / (1 + source.width**2))[away]
            brightest_at = abs(position[brightness.argmax()]) / np.abs(position).max()
            first, last = source.landmarks[[0, -1]]
            opening_deg = abs(np.angle(first / last, deg=True))
            rows.append((brightest_at, opening_deg))
        return np.median(rows, axis=0)

    fr1, fr2, tail = map(medians, (morphology.fr1, morphology.fr2, morphology.bent_tail))
    assert fr1[0] < 0.5 < fr2[0]  # where the brightest part lies
    assert min(fr1[1], fr2[1]) > 165 > 130 > tail[1]  # the opening angle


def test_skies_are_seeded_varied_and_in_units_of_their_noise():
    skies = [training_sky(np.random.default_rng(seed), 128) for seed in range(120)]
    assert np.array_equal(skies[3].snr, training_sky(np.random.default_rng(3), 128).snr)
    instances = [made.instances() for made in skies]
    assert {one.label for found in instances for one in found} == set(CLASSES)
    counts = list(map(len, instances))
    assert min(counts) <= 1
    assert max(counts) > 80
    assert np.median([-np.percentile(made.snr, 15.9) for made in skies]) == pytest.approx(
        1.0, abs=0.1
    )


def test_a_set_reads_back_with_the_masks_that_were_simulated():
    examples = list(read_dataset(hetutasks.simulate(count=4, seed=5)))
    for number, example in enumerate(examples):
        made = training_sky(np.random.default_rng([5, number]), 192)
        assert np.array_equal(example.snr, made.snr)
        assert [one.label for one in example.annotations] == [one.label for one in made.instances()]
        for one, true in zip(example.annotations, made.instances(), strict=True):
            assert one.mask[true.mask].all()
            assert one.mask.sum() <= 1.1 * true.mask.sum()  # holes are filled


@pytest.mark.parametrize("beams_per_source", [15, 200])
def test_a_natural_sky_has_the_counts_and_the_galaxies_of_its_survey(beams_per_source):
    rng = np.random.default_rng(3)
    survey = replace(
        random_survey(rng), beams_per_source=beams_per_source, beam_arcsec=6.0, slope=1.0
    )
    made = natural_sky(rng, replace(survey, disc_share=0), 1024)
    flux = made.compact[:, 0] * area_of(made.compact[:, 3:]) / area_of(survey.beam)
    galaxy_count = sum(one.stamp.label in CLASSES[1:] for one in made.extended)
    expected = 1024**2 / area_of(survey.beam) / beams_per_source
    assert np.sum(flux > 5) == pytest.approx(expected, rel=0.15)
    assert np.sum(flux > 1) == pytest.approx(5 * expected, rel=0.1)
    assert 0.015 < galaxy_count / np.sum(flux > 4) < 0.09


@pytest.mark.parametrize(
    "place", ["xmin,ymin,xmax,ymax|70,80,120,100", "x,y|95,90", "ra,dec,extent_arcsec|{},{},70"]
)
def test_annotate_merges_a_sources_parts_and_leaves_its_neighbours_unlabelled(place):
    hdu = sky([*GALAXY, (95, 150, 0.004), (3, 20, 0.01)])
    names, values = place.format(*WCS(hdu.header).pixel_to_world_values(95, 90)).split("|")
    Path("labels.csv").write_text(f"File,Label,{names}\n{saved(hdu)},FR2,{values}\n")
    (example,) = read_dataset(hetutasks.annotate("labels.csv"))
    assert [one.label for one in example.annotations] == ["fr2", "", ""]
    lobes = example.snr[example.annotations[0].mask].sum() / (1.133 * 9)
    assert lobes == pytest.approx(200, rel=0.12)
    (cutout,) = load_cutouts([Path("hetu_annotated")])
    assert cutout.snr[cutout.window > 0].max() == example.snr[example.annotations[0].mask].max()
    assert max(cutout.snr.shape) < 60


def test_corrections_in_labelme_files_survive_and_reach_the_coco_file():
    Path("labels.csv").write_text(f"file,label,x,y\n{saved(sky(GALAXY))},fr2,95,90\n")
    hetutasks.annotate("labels.csv")
    labelme = Path("hetu_annotated/images/field.json")
    labelme.write_text(labelme.read_text().replace('"fr2"', '"ht"'))
    assert next(read_dataset(hetutasks.annotate("labels.csv"))).annotations[0].label == "ht"
    assert (
        next(read_dataset(hetutasks.annotate("labels.csv", clobber=True))).annotations[0].label
        == "fr2"
    )


def test_a_source_that_the_edge_cuts_is_not_trained_on():
    Path("labels.csv").write_text(f"file,label,x,y\n{saved(sky([(1, 90, 0.02)]))},cs,1,90\n")
    assert len(next(read_dataset(hetutasks.annotate("labels.csv"))).annotations) == 1
    assert load_cutouts([Path("hetu_annotated")]) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\nfield.fits,FRIII", "row 1: needs a file, and a label"),
        ("file,label,x\nfield.fits,cs,3", "row 1: a value must be given for all of x, y"),
        ("file,label,split\nfield.fits,cs,test", "Choose one"),
        ("name,label\nfield.fits,cs", "needs the columns file and label"),
    ],
)
def test_a_mistake_in_the_labels_is_named(text, message):
    Path("labels.csv").write_text(text)
    with pytest.raises(RuntimeError, match=message):
        hetutasks.annotate("labels.csv")


@pytest.mark.parametrize(("cell", "shown"), [("trian", "'trian'"), ("", "empty")])
def test_a_mistyped_split_is_refused_with_its_row_and_the_allowed_values(cell, shown):
    Path("labels.csv").write_text(f"file,label,split\na.fits,cs,train\nb.fits,cs,{cell}\n")
    message = f"row 2: split is {shown}, but must be one of train, valid, test, excluded"
    with pytest.raises(RuntimeError, match=message):
        hetutasks.annotate("labels.csv", split="train")


@pytest.mark.parametrize(("split", "files"), [("train", "ab"), (" TEST ", "d"), ("All", "abcde")])
def test_the_case_and_spaces_of_a_split_do_not_matter(split, files):
    rows = ["a,cs,train", 'b,cs," Train "', "c,cs,VALID", "d,cs,test", "e,cs,excluded"]
    Path("labels.csv").write_text("\n".join(["file,label,split", *rows]))
    assert list(read_labels(Path("labels.csv"), split)) == [Path(name) for name in files]


@pytest.mark.parametrize(("split", "files"), [("holdout", "b"), ("all", "ab")])
def test_a_split_of_another_name_is_read_when_it_is_asked_for(split, files):
    Path("labels.csv").write_text("file,label,split\na,cs,train\nb,cs,holdout\n")
    assert list(read_labels(Path("labels.csv"), split)) == [Path(name) for name in files]


def test_a_perfect_model_scores_one_and_a_mislabelling_one_less():
    example = next(
        one for one in read_dataset(hetutasks.simulate(count=9)) if len(one.annotations) > 8
    )

    def oracle(shift):
        labels = [("cs", "fr1", "fr2", "ht", "cj").index(one.label) for one in example.annotations]
        classes = np.roll(np.eye(5)[labels], shift, axis=1)
        masks = [one.mask.astype(float) for one in example.annotations]
        refined = [mask for mask, row in zip(masks, classes, strict=True) if row.argmax()]
        return Backend(
            lambda _: (np.tile([0.0, 0, 192, 192], (len(masks), 1)), classes, masks, refined),
            999,
            999,
            load_backend(None).calibration,
        )

    right = evaluate_masks([example], partial(detected, oracle(shift=0))).figures
    assert right["AP"] == 1
    assert right["overlap_0.75"]["recall"] == 1
    assert right["calibration"]["expected_error"] == 0

    wrong = evaluate_masks([example], partial(detected, oracle(shift=1))).figures
    assert wrong["AP"] == 0
    assert wrong["overlap_0.5"]["precision"] == 0
    assert wrong["calibration"]["expected_error"] == 1


def test_evaluate_scores_the_shipped_model():
    figures = hetutasks.evaluate(hetutasks.simulate(count=25, seed=77))
    assert figures == json.loads(Path("hetu_evaluation/evaluation.json").read_text())
    assert figures["overlap_0.5"]["AP"] > 0.3 and Path("hetu_evaluation/precision.png").exists()
    rows = figures["catalogue"]
    assert rows["overlap_0.5"]["precision"] > 0.75 and rows["calibration"]["expected_error"] < 0.15


def test_the_papers_schedule():
    schedule = schedule_of(TrainOptions(config="paper"))
    rates = [schedule.rate_at(step) for step in (499, 5000, 209_999, 210_000, 250_000)]
    assert rates == pytest.approx([0.005, 0.01, 0.01, 0.001, 0.0001])


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("train", "train"),
        ("finetune", "train"),
        ("train_paper", "train"),
        ("simulate", "simulate"),
        ("evaluate", "evaluate"),
    ],
)
def test_the_shipped_parsets_are_valid(name, task):
    assert plan([read_parset(Path(f"{name}.parset"))], task)[0][1]
