"""Fitting the prior and the weights, and whether the shipped probabilities come true."""

from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

from hetufinder.associate.labels import class_probabilities
from hetufinder.associate.links import link_probabilities, probability_of
from hetufinder.associate.prior import PairGeometry, prior_log_odds
from hetufinder.core.errors import InputError
from hetufinder.segment.backends import load_backend
from hetufinder.training.calibration import judge_groups, judge_pairs, link_counts, natural_skies
from hetufinder.training.logistic import fit_log_odds
from hetufinder.training.real_pairs import read_real_pairs
from skies import SHARED, needs_shared

PAIRS = SHARED / "data/first_catalogue/pairs.csv"


def test_the_weights_of_known_odds_are_recovered():
    rng = np.random.default_rng(1)
    x, offset = rng.normal(size=(2, 20_000))
    happened = rng.random(len(x)) < probability_of(offset + 1.5 * x - 0.7)
    counts = np.column_stack([~happened, happened])
    (weights,) = fit_log_odds({"constant": 1.0, "x": x}, counts, [{}], offset)
    assert weights == pytest.approx({"constant": -0.7, "x": 1.5}, abs=0.06)


def prior_of(arcsec, ratio, size_arcsec, density_deg2=45.0, beam_arcsec=5.4):
    size_beams = size_arcsec / beam_arcsec
    values = arcsec / beam_arcsec, arcsec, ratio, size_beams, size_beams, 20, density_deg2
    geometry = PairGeometry(*np.array(values, float)[:, None])
    return probability_of(prior_log_odds(geometry, load_backend(None).calibration.real_pairs))[0]


@needs_shared
def test_the_shipped_prior_is_the_fit_to_firsts_pairs_and_follows_them():
    assert read_real_pairs(PAIRS) == pytest.approx(load_backend(None).calibration.real_pairs)
    rows = Table.read(PAIRS)
    for kind, size_arcsec in (("points", 0), ("resolved", 8)):
        for row in rows[(rows["kind"] == kind) & (rows["ratio_to"] <= 4)]:
            arcsec = np.sqrt(row["arcsec_from"] * row["arcsec_to"])
            found = prior_of(arcsec, 1.4 * row["ratio_from"], size_arcsec)
            assert found == pytest.approx(row["physical"], abs=0.09)


def test_the_prior_holds_far_beyond_firsts_scales():
    assert prior_of(3600, 1.5, 0, density_deg2=0.1, beam_arcsec=840) < 0.01  # points, to a dish
    assert prior_of(1800, 1.5, 900, density_deg2=0.5, beam_arcsec=14) > 0.1  # a giant's lobes
    assert prior_of(0.003, 1.5, 0.002, density_deg2=3e9, beam_arcsec=0.001) > 0.5  # a jet's knots


@needs_shared
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("chance", "luck", "needs the columns"), ("\npoints,1,2,6,", "\npoints,1,2,7,", "same bins")],
)
def test_a_table_of_pairs_that_cannot_be_used_is_refused(old, new, message):
    Path("pairs.csv").write_text(PAIRS.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_real_pairs(Path("pairs.csv"))


def test_the_shipped_probabilities_come_true_on_new_skies():
    backend = load_backend(None)
    said = {"links": [], "labels": []}
    for measured in natural_skies(np.random.default_rng(2024), 14, ()):
        sky = judge_pairs(measured, backend, 1)
        counts = link_counts(sky)
        probability = link_probabilities(sky.features, backend.calibration).probability
        said["links"] += list(np.column_stack([probability, counts[:, 1]])[counts.any(axis=1)])
        features, true_class = judge_groups(sky, backend, 1)
        galaxy = class_probabilities(features, backend.calibration)[:, 1:].sum(axis=1)
        said["labels"] += list(zip(galaxy, (true_class > 0) & (true_class < 5), strict=True))
    for rows in map(np.array, said.values()):
        likely = rows[rows[:, 0] > 0.5]
        assert len(likely) > 60
        assert likely[:, 1].mean() == pytest.approx(likely[:, 0].mean(), abs=0.1)
        assert rows[rows[:, 0] < 0.1, 1].mean() < 0.03
