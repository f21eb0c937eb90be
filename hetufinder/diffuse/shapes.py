"""From Oddity's boxes to sources with outlines, on its grid of cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.diffuse.oddity import Boxes, lower_half_sigma

_BLUR_PER_SIDE = 1 / 6  # the greatest sigma of the smoothing, in the box's shorter side
_EDGE_SIGMA = 1.5  # of the smoothed image
_CLEAR_SIGMA = 6.0  # smoothing stops once the source stands this high
_REACH_SIDES = 1.2  # how far beyond its box a source may extend, in the box's mean side
# An outline is widened by the greater of these shares of the blur and of the box's shorter side.
_MARGIN_BLURS = 0.8
_MARGIN_SIDES = 0.07
_NESTED_SHARE = 0.1  # a larger child is its parent's brighter middle, not another source


@dataclass(frozen=True, slots=True)
class Shapes:
    """The outlines of the diffuse sources, on the grid of cells."""

    owner: Ints  # the source of each cell; -1 for none
    surface: Floats  # the smoothed cells
    box: Ints  # for each source, its row in the boxes
    parent: Ints  # the source that each is nested in; -1 for none
    pedestal: Floats  # the level of its parent beneath it


def _smoothed(cells: Floats, blur: float) -> Floats:
    """Return the cells under a Gaussian filter with a sigma of ``blur`` cells, ignoring blanks."""
    known = ~np.isnan(cells)
    total = ndimage.gaussian_filter(np.where(known, cells, 0), blur, mode="constant", truncate=3)
    share = ndimage.gaussian_filter(known.astype("f4"), blur, mode="constant", truncate=3)
    return total / np.maximum(share, 0.3)


def _outline(
    cells: Floats, box: Ints, noise: float
) -> tuple[tuple[slice, ...], Flags, Floats, float]:
    """Return a window about a box, the source's mask in it, its smoothed cells, and the level.

    The level is the median of the window outside the box. A strong source is smoothed less. The
    edge is set above the surroundings, which on real sky vary more than noise does.
    """
    sides = box[2:] - box[:2]
    reach = int(_REACH_SIDES * sides.mean())
    x0, y0 = np.maximum(box[:2] - reach, 0)
    window = slice(y0, box[3] + reach), slice(x0, box[2] + reach)
    inside = np.zeros(cells[window].shape, bool)
    inside[box[1] - y0 : box[3] - y0, box[0] - x0 : box[2] - x0] = True
    values = cells[window][inside]
    around = cells[window][~inside]
    level = float(np.nanmedian(around)) if np.isfinite(around).any() else 0.0
    height = max(float(np.nanmedian(values)) - level, 1e-6 * noise)
    unit_blur_noise = noise / (2 * np.sqrt(np.pi))  # the smoothed noise is this over the blur
    sufficient_blur = _CLEAR_SIGMA * unit_blur_noise / height
    blur = max(min(float(sides.min()) * _BLUR_PER_SIDE, sufficient_blur), 1.0)
    smooth = _smoothed(np.minimum(cells[window], level + 3 * max(height, noise)), blur)
    edge = np.fmax(
        _EDGE_SIGMA * unit_blur_noise / blur, _EDGE_SIGMA * lower_half_sigma(smooth[~inside])
    )
    regions, _ = ndimage.label(smooth > level + min(edge, 0.7 * height))
    cells_in_box = np.bincount(regions[inside], minlength=regions.max() + 1)
    fills_box = cells_in_box >= 0.2 * cells_in_box[1:].max(initial=1)
    mask = (regions > 0) & fills_box[regions]
    if mask.any():
        margin = max(_MARGIN_BLURS * blur, _MARGIN_SIDES * sides.min())
        mask = ndimage.distance_transform_edt(~mask) <= margin
    return window, mask, smooth, level


def shapes_of(cells: Floats, found: Boxes) -> Shapes:
    """Return the outlines of the sources in the boxes that were ``found``.

    A box that mostly lies on an earlier source is a flank of that source, and joins it.
    """
    owner = np.full(cells.shape, -1)
    surface = np.zeros(cells.shape, np.float32)
    noise = lower_half_sigma(cells) / np.sqrt(found.weight)
    areas = np.prod(found.boxes[:, 2:] - found.boxes[:, :2], axis=1)
    # The source of each box. The extra entry gives -1 for a parent box of -1.
    source_of = np.full(len(areas) + 1, -1)
    source_boxes: list[int] = []
    parents: list[int] = []
    pedestals: list[float] = []
    for n, (box, parent_box) in enumerate(zip(found.boxes, found.parent, strict=True)):
        x0, y0, x1, y1 = box
        source_of[n] = parent = source_of[parent_box]
        if parent >= 0 and areas[n] > _NESTED_SHARE * areas[source_boxes[parent]]:
            continue
        window, mask, smooth, level = _outline(cells, box, noise)
        beneath = np.bincount(owner[y0:y1, x0:x1].ravel() + 1)
        unowned_cells = beneath[0]
        cells_by_source = beneath[1:]
        if parent < 0 and cells_by_source.sum() > unowned_cells:
            source_of[n] = cells_by_source.argmax()
        elif np.any(mask & (owner[window] == parent)):
            source_of[n] = len(source_boxes)
            source_boxes.append(n)
            parents.append(parent)
            pedestals.append(level if parent >= 0 else 0.0)
        mask &= owner[window] == parent
        owner[window][mask] = source_of[n]
        surface[window][mask] = smooth[mask]
    return Shapes(
        owner, surface, np.array(source_boxes, int), np.array(parents, int), np.array(pedestals)
    )
