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
    """One image of a set, in units of its noise, with its sources."""

    name: str
    snr: Floats
    annotations: tuple[Annotation, ...]


def write_example(folder: Path, example: Example) -> Path:
    """Write an image's FITS, PNG and Labelme files, and return the Labelme file's path.

    In that file, the rings of one source share a ``group_id``.
    """
    stem = folder / "images" / example.name
    with atomic_write(Path(f"{stem}.fits")) as draft:
        fits.writeto(draft, example.snr.astype(np.float32))
    shown = np.arcsinh(example.snr.clip(-3) / 3) + np.arcsinh(1)
    with atomic_write(Path(f"{stem}.png")) as draft:
        Image.fromarray((255 * shown / max(shown.max(), 3)).astype(np.uint8)).save(draft, "PNG")
    shapes = [
        {
            "label": annotation.label or UNLABELLED,
            "points": (ring[:-1] + 0.5).tolist(),
            "group_id": n,
            "shape_type": "polygon",
            "flags": {},
            "weight": annotation.weight,
        }
        for n, annotation in enumerate(example.annotations)
        for ring in rings_around(annotation.mask)
    ]
    rows, columns = example.snr.shape
    image_fields = {
        "imagePath": f"{example.name}.png",
        "imageData": None,
        "imageHeight": rows,
        "imageWidth": columns,
    }
    write_json(
        Path(f"{stem}.json"), {"version": "5.4.1", "flags": {}, "shapes": shapes} | image_fields
    )
    return Path(f"{stem}.json")


def _fill_polygons(polygons: list[list[float]], size: tuple[int, int]) -> Flags:
    """Return the pixels whose centres lie inside any polygon, given as x, y, x, y ..."""
    mask = np.zeros(size, bool)
    for coordinates in polygons:
        ring = np.reshape(coordinates, (-1, 2))
        x0, y0 = ring.min(axis=0).clip(0).astype(int)
        x1, y1 = ring.max(axis=0).astype(int) + 1
        y, x = np.indices(mask[y0:y1, x0:x1].shape)
        centres = np.column_stack([x.ravel() + x0, y.ravel() + y0]) + 0.5
        mask[y0:y1, x0:x1] |= Polygon(ring).contains_points(centres).reshape(y.shape)
    return mask


def _coco_annotations(path: Path, labelme: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield one COCO annotation for each group of polygons in a Labelme file."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for n, shape in enumerate(labelme["shapes"]):
        label = shape["label"].strip().lower()
        if label not in (*CLASSES, UNLABELLED) or shape.get("shape_type", "polygon") != "polygon":
            raise InputError(
                f"{path}: shapes must be polygons labelled {', '.join(CLASSES)} or {UNLABELLED}."
            )
        group_id = shape.get("group_id")
        if group_id is None:  # a source of its own
            group_id = -1 - n
        groups.setdefault((label, group_id), []).append(shape)
    for (label, _), shapes in groups.items():
        rings = [np.ravel(shape["points"]).tolist() for shape in shapes]
        corners = np.concatenate([shape["points"] for shape in shapes])
        yield {
            "category_id": 1 + (0 if label == UNLABELLED else CLASSES.index(label)),
            "iscrowd": int(label == UNLABELLED),
            "segmentation": rings,
            "bbox": [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()],
            "area": int(
                _fill_polygons(rings, (labelme["imageHeight"], labelme["imageWidth"])).sum()
            ),
            "weight": shapes[0].get("weight", 1.0),
        }


def write_coco(path: Path, labelme_files: Iterable[Path]) -> None:
    """Write the annotations of Labelme files as one COCO file.

    Unlabelled emission becomes crowd regions, which training and evaluation ignore.
    """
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
            for annotation in _coco_annotations(file, labelme):
                annotations.append({"id": len(annotations) + 1, "image_id": number} | annotation)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} is not a Labelme file of the set in {path.parent} ({error})."
            ) from None
    categories = [{"id": n, "name": name} for n, name in enumerate(CLASSES, start=1)]
    write_json(
        path, {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    )


def read_dataset(path: Path) -> Iterator[Example]:
    """Yield the images of a set, given its COCO file or its folder."""
    path = path / "annotations.json" if path.is_dir() else path
    try:
        coco = json.loads(path.read_bytes())
        names = {
            category["id"]: CLASSES[CLASSES.index(category["name"])]  # fails on an unknown class
            for category in coco["categories"]
        }
        by_image: dict[int, list[dict[str, Any]]] = {}
        for annotation in coco["annotations"]:
            by_image.setdefault(annotation["image_id"], []).append(annotation)
        for image in coco["images"]:
            snr = fits.getdata(path.parent / image["file_name"], memmap=False).astype(np.float32)
            annotations = (
                Annotation(
                    "" if annotation.get("iscrowd") else names[annotation["category_id"]],
                    _fill_polygons(annotation["segmentation"], snr.shape),
                    annotation.get("weight", 1.0),
                )
                for annotation in by_image.get(image["id"], [])
            )
            yield Example(Path(image["file_name"]).stem, snr, tuple(annotations))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read the set {path} ({error}). Make one with annotate or simulate."
        ) from None
