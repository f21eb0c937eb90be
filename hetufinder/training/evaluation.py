"""How well a model's masks match an annotated set: COCO AP, precision and recall, calibration."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.sky.classes import CLASSES
from hetufinder.training.datasets import Example
from hetufinder.training.finders import Finder

_AREAS = {"all": (0, 1e10), "small": (0, 16**2), "medium": (16**2, 32**2), "large": (32**2, 1e10)}
_OVERLAPS = {"0.5": 0, "0.75": 5}  # the index of each among COCO's ten overlaps
_SCORE_CUT = 0.5


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    curves: dict[str, Floats]  # by overlap: (101 recalls, classes) precision


def _coco_entry(
    image_id: int, class_index: int, mask: Flags, **extra_fields: Any
) -> dict[str, Any]:
    code = rle.encode(np.asfortranarray(mask, np.uint8))
    return {
        "image_id": image_id,
        "category_id": class_index,
        "segmentation": code,
        "area": int(mask.sum()),
        "iscrowd": 0,
    } | extra_fields


def _true_entries(image_id: int, example: Example) -> Iterator[dict[str, Any]]:
    """Yield the COCO entries of an image's true sources.

    Unlabelled emission is a crowd region of every class, so that whatever is found on it is neither
    right nor wrong.
    """
    unlabelled = [source.mask for source in example.annotations if not source.label]
    if unlabelled:
        for class_index in range(len(CLASSES)):
            yield _coco_entry(image_id, class_index, np.any(unlabelled, axis=0), iscrowd=1)
    for source in example.annotations:
        if source.label:
            yield _coco_entry(image_id, CLASSES.index(source.label), source.mask)


def _coco_dataset(images: list[dict[str, int]], entries: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    numbered = [entry | {"id": n} for n, entry in enumerate(entries, start=1)]
    coco.dataset = {
        "images": images,
        "annotations": numbered,
        "categories": [{"id": n} for n in range(len(CLASSES))],
    }
    coco.createIndex()
    return coco


def _rounded_mean(values: Array) -> float | None:
    """Return the mean, or None, ignoring the -1 with which COCO marks a case that has no truth."""
    valid = values[values > -1]
    return round(float(valid.mean()), 4) if valid.size else None


def _matches(scorer: COCOeval, overlap: int) -> tuple[Floats, Flags, int]:
    """Return each counted detection's score and correctness, and the number of true sources."""
    scores = []
    is_right = []
    true_count = 0
    for result in scorer.evalImgs:
        if not result or result["aRng"] != _AREAS["all"]:
            continue
        counted = ~result["dtIgnore"][overlap].astype(bool)
        scores.extend(np.array(result["dtScores"])[counted])
        is_right.extend(result["dtMatches"][overlap][counted] > 0)
        true_count += int(np.sum(result["gtIgnore"] == 0))
    return np.array(scores, float), np.array(is_right, bool), true_count


def _calibration(scores: Floats, right: Flags) -> dict[str, Any]:
    """Return how often detections are right, in five bins of score, and the mean error."""
    bins = np.minimum((scores * 5).astype(int), 4)
    rows = [
        {
            "score": _rounded_mean(scores[bins == n]),
            "right": _rounded_mean(right[bins == n]),
            "count": int(np.sum(bins == n)),
        }
        for n in np.unique(bins)
    ]
    gaps = np.bincount(bins, scores - right)
    return {
        "expected_error": round(float(np.abs(gaps).sum() / max(len(scores), 1)), 4),
        "bins": rows,
    }


def evaluate_masks(examples: Iterable[Example], find: Finder) -> Evaluation:
    """Run ``find`` on each image, and score its masks against the true ones."""
    images: list[dict[str, int]] = []
    truths: list[dict[str, Any]] = []
    found = []
    for n, example in enumerate(examples):
        size = example.snr.shape
        images.append({"id": n, "height": size[0], "width": size[1]})
        truths += _true_entries(n, example)
        found += [
            _coco_entry(n, class_index, mask, score=score)
            for class_index, mask, score in find(example.snr)
        ]
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_coco_dataset(images, truths), _coco_dataset(images, found), "segm")
        scorer.params.areaRng = list(_AREAS.values())
        scorer.params.areaRngLbl = list(_AREAS)
        scorer.params.maxDets = [10**4]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0]  # overlap, recall, class, area
    figures: dict[str, Any] = {
        "images": len(images),
        "AP": _rounded_mean(precision[..., 0]),
        "AP_by_class": {
            name: _rounded_mean(precision[:, :, n, 0]) for n, name in enumerate(CLASSES)
        },
        "AP_by_size": {
            name: _rounded_mean(precision[..., n]) for n, name in enumerate(_AREAS) if name != "all"
        },
    }
    for name, overlap in _OVERLAPS.items():
        scores, right, count = _matches(scorer, overlap)
        confident = right[scores > _SCORE_CUT]
        figures[f"overlap_{name}"] = {
            "AP": _rounded_mean(precision[overlap, ..., 0]),
            "precision": _rounded_mean(confident),
            "recall": round(int(confident.sum()) / max(count, 1), 4),
        }
    scores, right, _ = _matches(scorer, _OVERLAPS["0.5"])
    figures["calibration"] = _calibration(scores, right)
    return Evaluation(figures, {name: precision[n, :, :, 0] for name, n in _OVERLAPS.items()})
