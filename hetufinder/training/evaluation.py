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
_OVERLAPS = {"0.5": 0, "0.75": 5}  # and where each is among COCO's ten
_SCORE_CUT = 0.5


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    curves: dict[str, Floats]  # by overlap: (101 recalls, classes) precision


def _entry(image_id: int, kind: int, mask: Flags, **more: Any) -> dict[str, Any]:
    code = rle.encode(np.asfortranarray(mask, np.uint8))
    return {
        "image_id": image_id,
        "category_id": kind,
        "segmentation": code,
        "area": int(mask.sum()),
        "iscrowd": 0,
    } | more


def _truths(image_id: int, example: Example) -> Iterator[dict[str, Any]]:
    """Whatever is found on unlabelled emission, in any class, is neither right nor wrong."""
    unlabelled = [one.mask for one in example.annotations if not one.label]
    for kind in range(len(CLASSES)) if unlabelled else ():
        yield _entry(image_id, kind, np.any(unlabelled, axis=0), iscrowd=1)
    for one in example.annotations:
        if one.label:
            yield _entry(image_id, CLASSES.index(one.label), one.mask)


def _coco(images: list[dict[str, int]], entries: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    numbered = [entry | {"id": n} for n, entry in enumerate(entries, start=1)]
    coco.dataset = {
        "images": images,
        "annotations": numbered,
        "categories": [{"id": n} for n in range(len(CLASSES))],
    }
    coco.createIndex()
    return coco


def _mean(values: Array) -> float | None:
    """COCO marks what has no truth with -1."""
    return round(float(values[values > -1].mean()), 4) if np.any(values > -1) else None


def _matches(scorer: COCOeval, overlap: int) -> tuple[Floats, Flags, int]:
    """Score and correctness of each detection that counts, and the number of true sources."""
    whole = [one for one in scorer.evalImgs if one and one["aRng"] == _AREAS["all"]]
    counted = [~one["dtIgnore"][overlap].astype(bool) for one in whole]
    scores = [np.array(one["dtScores"])[keep] for one, keep in zip(whole, counted, strict=True)]
    right = [one["dtMatches"][overlap][keep] > 0 for one, keep in zip(whole, counted, strict=True)]
    truths = sum(int(np.sum(one["gtIgnore"] == 0)) for one in whole)
    return np.concatenate([[], *scores]), np.concatenate([[], *right]) > 0, truths


def _calibration(scores: Floats, right: Flags) -> dict[str, Any]:
    """How often a detection with each score has the right class and an overlap of 0.5."""
    bins = np.minimum((scores * 5).astype(int), 4)
    rows = [
        {
            "score": _mean(scores[bins == n]),
            "right": _mean(right[bins == n]),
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
    images: list[dict[str, int]] = []
    truths: list[dict[str, Any]] = []
    found = []
    for n, example in enumerate(examples):
        size = example.snr.shape
        images.append({"id": n, "height": size[0], "width": size[1]})
        truths += _truths(n, example)
        found += [_entry(n, kind, mask, score=score) for kind, mask, score in find(example.snr)]
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_coco(images, truths), _coco(images, found), "segm")
        scorer.params.areaRng, scorer.params.areaRngLbl = list(_AREAS.values()), list(_AREAS)
        scorer.params.maxDets = [10**4]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0]  # overlap, recall, class, area
    figures: dict[str, Any] = {
        "images": len(images),
        "AP": _mean(precision[..., 0]),
        "AP_by_class": {name: _mean(precision[:, :, n, 0]) for n, name in enumerate(CLASSES)},
        "AP_by_size": {name: _mean(precision[..., n]) for n, name in enumerate(_AREAS) if n},
    }
    for name, overlap in _OVERLAPS.items():
        scores, right, count = _matches(scorer, overlap)
        sure = right[scores > _SCORE_CUT]
        figures[f"overlap_{name}"] = {
            "AP": _mean(precision[overlap, ..., 0]),
            "precision": _mean(sure),
            "recall": round(int(sure.sum()) / max(count, 1), 4),
        }
    figures["calibration"] = _calibration(*_matches(scorer, 0)[:2])
    return Evaluation(figures, {name: precision[n, :, :, 0] for name, n in _OVERLAPS.items()})
