"""From Oddity's boxes to sources with outlines, on its grid of cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.diffuse.oddity import Boxes, lower_half_sigma

_BLUR_PER_SIDE = 1 / 6
_EDGE_SIGMA = 1.5  # of the smoothed image
_CLEAR_SIGMA = 6.0  # smoothing stops once the source stands this high
_REACH_SIDES = 1.2
_MARGIN_BLURS, _MARGIN_SIDES = 0.8, 0.07
_NESTED_SHARE = 0.1  # a larger child is its parent's brighter middle, not another source


@dataclass(frozen=True, slots=True)
class Shapes:
    owner: Ints  # of each cell; -1 for none
    surface: Floats  # the smoothed cells
    box: Ints  # for each source, its row in the boxes
    parent: Ints  # a source, or -1
    pedestal: Floats  # the level of its parent beneath it


def _smoothed(cells: Floats, blur: float) -> Floats:
    known = ~np.isnan(cells)
    total, share = (
        ndimage.gaussian_filter(plane, blur, mode="constant", truncate=3)
        for plane in (np.where(known, cells, 0), known.astype("f4"))
    )
    return total / np.maximum(share, 0.3)


def _outline(
    cells: Floats, box: Ints, noise: float
) -> tuple[tuple[slice, ...], Flags, Floats, float]:
    """A window about the box, the emission in it that meets the box, the window smoothed, and
    the level around the box.

    A strong source is smoothed less. The edge is set above the surroundings, which on real sky
    vary more than noise does.
    """
    sides = box[2:] - box[:2]
    reach = int(_REACH_SIDES * sides.mean())
    x0, y0 = np.maximum(box[:2] - reach, 0)
    window = slice(y0, box[3] + reach), slice(x0, box[2] + reach)
    inside = np.zeros(cells[window].shape, bool)
    inside[box[1] - y0 : box[3] - y0, box[0] - x0 : box[2] - x0] = True
    values, around = cells[window][inside], cells[window][~inside]
    level = float(np.nanmedian(around)) if np.isfinite(around).any() else 0.0
    height = max(float(np.nanmedian(values)) - level, 1e-6 * noise)
    per_blur = noise / (2 * np.sqrt(np.pi))  # the smoothed noise is this over the blur
    blur = max(min(float(sides.min()) * _BLUR_PER_SIDE, _CLEAR_SIGMA * per_blur / height), 1.0)
    smooth = _smoothed(np.minimum(cells[window], level + 3 * max(height, noise)), blur)
    edge = np.fmax(_EDGE_SIGMA * per_blur / blur, _EDGE_SIGMA * lower_half_sigma(smooth[~inside]))
    regions, _ = ndimage.label(smooth > level + min(edge, 0.7 * height))
    inner = np.bincount(regions[inside], minlength=regions.max() + 1)
    mask = (regions > 0) & (inner >= 0.2 * inner[1:].max(initial=1))[regions]
    if mask.any():
        mask = ndimage.distance_transform_edt(~mask) <= max(
            _MARGIN_BLURS * blur, _MARGIN_SIDES * sides.min()
        )
    return window, mask, smooth, level


def shapes_of(cells: Floats, found: Boxes) -> Shapes:
    """A box whose emission is mostly that of an earlier source is a flank of it, and joins it."""
    owner, surface = np.full(cells.shape, -1), np.zeros(cells.shape, np.float32)
    noise, areas = (
        lower_half_sigma(cells) / np.sqrt(found.weight),
        np.prod(found.boxes[:, 2:] - found.boxes[:, :2], axis=1),
    )
    source_of, rows, parents = np.full(len(areas) + 1, -1), list[int](), list[int]()
    pedestals: list[float] = []
    for n, (box, above) in enumerate(zip(found.boxes, found.parent, strict=True)):
        x0, y0, x1, y1 = box
        source_of[n] = parent = source_of[above]
        if parent >= 0 and areas[n] > _NESTED_SHARE * areas[rows[parent]]:
            continue
        window, mask, smooth, level = _outline(cells, box, noise)
        beneath = np.bincount(owner[y0:y1, x0:x1].ravel() + 1)
        if parent < 0 and beneath[1:].sum() > beneath[0]:
            source_of[n] = beneath[1:].argmax()
        elif np.any(mask & (owner[window] == parent)):
            source_of[n] = len(rows)
            rows.append(n)
            parents.append(parent)
            pedestals.append(level * (parent >= 0))
        mask &= owner[window] == parent
        owner[window][mask], surface[window][mask] = source_of[n], smooth[mask]
    return Shapes(owner, surface, np.array(rows, int), np.array(parents, int), np.array(pedestals))
