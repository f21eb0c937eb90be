"""The three experiments of the Oddity paper, on independent pixels, and a way to score boxes."""

import numpy as np

SIZE = 512


def _boxes(rng):
    corners = np.array([[40, 50], [300, 40], [60, 300], [290, 280]]) + rng.integers(0, 30, (4, 2))
    return np.hstack([corners, corners + rng.integers(60, 130, (4, 2))])


def _levels(boxes, heights):
    image = np.zeros((SIZE, SIZE))
    for (x0, y0, x1, y1), height in zip(boxes, heights, strict=True):
        image[y0:y1, x0:x1] += height
    return image


def _faint(boxes, significance):
    return significance / np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))


def gaussian(seed, significance=15):
    rng = np.random.default_rng(seed)
    boxes = _boxes(rng)
    return rng.normal(_levels(boxes, _faint(boxes, significance))), boxes


def exponential(seed, significance=15):
    rng = np.random.default_rng(seed)
    boxes = _boxes(rng)
    return rng.exponential(1 + _levels(boxes, _faint(boxes, significance))), boxes


def nested(seed, significance=15):
    """A dim band across the image with two sources in it, and one above it."""
    rng = np.random.default_rng(seed)
    inner = np.array(
        [[70, 200, 130, 250], [330, 230, 380, 290], [200, 400, 280, 470]]
    ) + rng.integers(0, 20)
    boxes = np.vstack([[0, 180, SIZE, 330], inner])
    return rng.normal(_levels(boxes, _faint(boxes, significance) * [3, 1, 1, 1])), boxes


def overlaps(found, truth):
    """(found, truth) intersection over union."""
    found = np.reshape(found, (-1, 1, 4))
    sides = np.minimum(found[..., 2:], truth[:, 2:]) - np.maximum(found[..., :2], truth[:, :2])
    shared, areas = (
        sides.clip(0).prod(axis=-1),
        [(b[..., 2:] - b[..., :2]).prod(axis=-1) for b in (found, truth)],
    )
    return shared / (areas[0] + areas[1] - shared)
