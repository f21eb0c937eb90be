"""Choosing pairs, linking them, and the geometry of close-ups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hetufinder.segment.backends import load_backend
from hetufinder.segment.closeups import pair_closeups, source_closeups
from hetufinder.segment.resampling import NetworkInput
from hetufinder.sky.neighbours import connected_groups, neighbours
from hetufinder.training.closeups import training_closeups
from skies import blob


@pytest.mark.parametrize(("count", "side"), [(0, 9), (1, 9), (300, 2000), (300, 200), (40, 30)])
def test_neighbours_are_those_of_a_full_search(count, side):
    places = np.random.default_rng(count).uniform(-5, side, (count, 2)) @ [1, 1j]
    apart = np.abs(places[:, None] - places)
    wanted = {
        (min(n, other), max(n, other))
        for n in range(count)
        for other in np.argsort(apart[n])[1:11]
        if apart[n, other] < 64
    }
    assert sorted(wanted) == list(map(tuple, neighbours(places, 64, 10)))


@pytest.mark.parametrize("links", [0, 30, 150, 400])
def test_groups_are_the_connected_components(links):
    pairs = np.random.default_rng(links).integers(200, size=(links, 2))
    _, wanted = connected_components(coo_array((np.ones(links), pairs.T), (200, 200)))
    assert np.array_equal(
        connected_groups(200, pairs), np.unique(wanted, return_index=True)[1][wanted]
    )


def resample_for_network(sources, zoom):
    """Of an image with `zoom` times finer pixels, of (place in the view, peak, shape)."""
    beam = (3 * zoom, 3 * zoom, 0)
    snr = sum(
        blob(
            (160 * zoom,) * 2,
            zoom * at.real,
            zoom * at.imag,
            peak,
            np.multiply(shape, (zoom, zoom, 1)),
            beam,
        )
        for at, peak, shape in sources
    )
    return NetworkInput(snr.astype("f4"), np.eye(2) / zoom, np.zeros(2), (160, 160))


@pytest.mark.parametrize("length", [9, 22, 60])
def test_a_pair_looks_the_same_at_any_angle_and_pixel_size(length):
    seen = []
    for angle, zoom in ((0, 1), (2.2, 1), (4.0, 3)):
        ends = 80 + 80j + length / 2 * np.exp(1j * angle) * np.array([[-1], [1]])
        view = resample_for_network(
            [(ends[0, 0], 20, (0, 0, 0)), (ends[1, 0], 10, (0, 0, 0))], zoom
        )
        seen.append(pair_closeups(view, *ends)[0])
    assert_allclose(seen[1:], [seen[0]] * 2, atol=0.7)
    middle = seen[0][0, 11]
    assert (middle.argmax(), 24 + middle[24:].argmax()) in {
        (a, b) for a in (12, 13) for b in (34, 35)
    }


@pytest.mark.parametrize("length", [8, 40])
def test_a_source_looks_the_same_at_any_angle_and_pixel_size(length):
    seen = []
    for angle, zoom in ((0, 2), (35, 2), (110, 3)):
        view = resample_for_network([(80 + 80j, 40 * length, (length, 2, angle))], zoom)
        y, x = np.nonzero(view.snr > 3)
        seen.append(snr_and_mask := source_closeups(view, [(x, y)])[0, ::2])
        assert np.mean((snr_and_mask[0] > 3) != (snr_and_mask[1] > 0.5)) < 0.02
        assert np.count_nonzero(snr_and_mask[1, 24] > 0.5) > 2 * np.sum(
            snr_and_mask[1, :, 24] > 0.5
        )
    assert_allclose([one[0] for one in seen[1:]], [seen[0][0]] * 2, atol=0.05 * seen[0].max())


def test_the_shipped_heads_answer_the_closeups_of_new_skies():
    skies = [training_closeups(np.random.default_rng([9, n])) for n in range(8)]
    pairs, is_linked, log_sparseness, sources, classes = map(
        np.concatenate, zip(*skies, strict=True)
    )
    backend = load_backend(None)
    joined = backend.links(pairs) + log_sparseness > 0
    assert joined[is_linked].mean() > 0.75 and joined[~is_linked].mean() < 0.05
    assert set(classes) == set(range(6))
    assert np.mean(backend.labels(sources).argmax(axis=1) == classes) > 0.65
