"""Sets of annotated images on disk.

A set is a folder: ``images/NAME.fits`` in units of the noise at the network's scale, ``NAME.png``
and ``NAME.json`` beside each for Labelme, and ``annotations.json`` in COCO's format. Row 0 of the
PNG is row 0 of the FITS image, and pixel edges lie at whole numbers.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from matplotlib.path import Path as Polygon
from PIL import Image

from hetufinder.catalog.outlines import rings_around
from hetufinder.core.arrays import Flags, Floats
from hetufinder.core.errors import InputError
from hetufinder.core.files import atomic_write, write_json
from hetufinder.sky.classes import CLASSES

UNLABELLED = "unlabelled"  # emission that is neither a known source nor background


@dataclass(frozen=True, slots=True)
class Annotation:
    label: str  # empty if unlabelled
    mask: Flags
    weight: float = 1.0


@dataclass(frozen=True, slots=True)
class Example:
    name: str
    snr: Floats
    annotations: tuple[Annotation, ...]


def write_example(folder: Path, example: Example) -> Path:
    """Returns its Labelme file, in which the rings of one source share a ``group_id``."""
    stem = folder / "images" / example.name
    with atomic_write(Path(f"{stem}.fits")) as draft:
        fits.writeto(draft, example.snr.astype(np.float32))
    shown = np.arcsinh(example.snr.clip(-3) / 3) + np.arcsinh(1)
    with atomic_write(Path(f"{stem}.png")) as draft:
        Image.fromarray((255 * shown / max(shown.max(), 3)).astype(np.uint8)).save(draft, "PNG")
    shapes = [
        {"label": one.label or UNLABELLED, "points": (ring[:-1] + 0.5).tolist(), "group_id": n}
        | {"shape_type": "polygon", "flags": {}, "weight": one.weight}
        for n, one in enumerate(example.annotations)
        for ring in rings_around(one.mask)
    ]
    rows, columns = example.snr.shape
    about = {
        "imagePath": f"{example.name}.png",
        "imageData": None,
        "imageHeight": rows,
        "imageWidth": columns,
    }
    write_json(Path(f"{stem}.json"), {"version": "5.4.1", "flags": {}, "shapes": shapes} | about)
    return Path(f"{stem}.json")


def _filled(polygons: list[list[float]], size: tuple[int, int]) -> Flags:
    """The pixels whose centres lie inside."""
    mask = np.zeros(size, bool)
    for flat in polygons:
        ring = np.reshape(flat, (-1, 2))
        (x0, y0), (x1, y1) = ring.min(axis=0).clip(0).astype(int), ring.max(axis=0).astype(int) + 1
        y, x = np.indices(mask[y0:y1, x0:x1].shape)
        centres = np.column_stack([x.ravel() + x0, y.ravel() + y0]) + 0.5
        mask[y0:y1, x0:x1] |= Polygon(ring).contains_points(centres).reshape(y.shape)
    return mask


def _coco_annotations(path: Path, labelme: dict[str, Any]) -> Iterator[dict[str, Any]]:
    groups: dict[Any, list[dict[str, Any]]] = {}
    for n, shape in enumerate(labelme["shapes"]):
        label = shape["label"].strip().lower()
        if label not in (*CLASSES, UNLABELLED) or shape.get("shape_type", "polygon") != "polygon":
            raise InputError(
                f"{path}: shapes must be polygons labelled {', '.join(CLASSES)} or {UNLABELLED}."
            )
        groups.setdefault(
            (label, -1 - n if shape.get("group_id") is None else shape["group_id"]), []
        ).append(shape)
    for (label, _), shapes in groups.items():
        rings = [np.ravel(shape["points"]).tolist() for shape in shapes]
        corners = np.concatenate([shape["points"] for shape in shapes])
        yield {
            "category_id": 1 + (0 if label == UNLABELLED else CLASSES.index(label)),
            "iscrowd": int(label == UNLABELLED),
            "segmentation": rings,
            "bbox": [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()],
            "area": int(_filled(rings, (labelme["imageHeight"], labelme["imageWidth"])).sum()),
            "weight": shapes[0].get("weight", 1.0),
        }


def write_coco(path: Path, labelme_files: Iterable[Path]) -> None:
    """Unlabelled emission becomes crowd regions, which training and evaluation leave alone."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, file in enumerate(labelme_files, start=1):
        try:
            labelme = json.loads(file.read_bytes())
            name = file.resolve().with_suffix(".fits").relative_to(path.parent.resolve()).as_posix()
            images.append(
                {
                    "id": number,
                    "file_name": name,
                    "height": labelme["imageHeight"],
                    "width": labelme["imageWidth"],
                }
            )
            for one in _coco_annotations(file, labelme):
                annotations.append({"id": len(annotations) + 1, "image_id": number} | one)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} is not a Labelme file of the set in {path.parent} ({error})."
            ) from None
    categories = [{"id": n, "name": name} for n, name in enumerate(CLASSES, start=1)]
    write_json(
        path, {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    )


def read_dataset(path: Path) -> Iterator[Example]:
    """From a COCO file, or from the folder of a set."""
    path = path / "annotations.json" if path.is_dir() else path
    try:
        coco = json.loads(path.read_bytes())
        names = {
            category["id"]: CLASSES[CLASSES.index(category["name"])]
            for category in coco["categories"]
        }
        by_image: dict[int, list[dict[str, Any]]] = {}
        for one in coco["annotations"]:
            by_image.setdefault(one["image_id"], []).append(one)
        for image in coco["images"]:
            snr = fits.getdata(path.parent / image["file_name"], memmap=False).astype(np.float32)
            annotations = (
                Annotation(
                    "" if one.get("iscrowd") else names[one["category_id"]],
                    _filled(one["segmentation"], snr.shape),
                    one.get("weight", 1.0),
                )
                for one in by_image.get(image["id"], [])
            )
            yield Example(Path(image["file_name"]).stem, snr, tuple(annotations))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read the set {path} ({error}). Make one with annotate or simulate."
        ) from None
