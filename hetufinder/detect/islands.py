"""Islands: 8-connected pixels above one threshold, with a peak above another."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hetufinder.arrays import Floats, Ints
from hetufinder.detect.segments import Segments
from hetufinder.image.geometry import Geometry
from hetufinder.kernels import kernel
from hetufinder.options import IslandOptions


def connected(snr: Floats, *, edge: float, peak: float) -> Segments:
    """Regions at or above ``edge`` that hold a pixel above ``peak``."""
    index, ids = flood(
        snr.ravel(), snr.shape[1], edge, peak, int(np.count_nonzero(snr >= np.float32(edge)))
    )
    return Segments.of(snr.shape, index, ids)


def find_islands(
    snr: Floats, beam_area_px: float, thresh_pix: float, options: IslandOptions
) -> Segments:
    islands = connected(snr, edge=options.thresh_isl, peak=thresh_pix)
    least = options.minpix_isl if options.minpix_isl is not None else int(beam_area_px / 3)
    return islands.only(
        (islands.areas >= least) & (islands.areas <= (options.maxpix_isl or np.inf))
    )


def peak_threshold(snr: Floats, beam_area_px: float, options: IslandOptions) -> float:
    """``thresh_pix``, or the Benjamini-Hochberg threshold for pixels correlated over a beam."""
    if options.thresh != "fdr":
        return options.thresh_pix
    from scipy.special import ndtr

    values = np.sort(snr[snr > 0])[::-1]
    dependence = np.sum(1 / np.arange(1, math.ceil(beam_area_px) + 1))
    allowed = (
        np.arange(1, len(values) + 1) * options.fdr_alpha / dependence / np.isfinite(snr).sum()
    )
    passing = values[ndtr(-values) < allowed]
    return (
        float(np.nextafter(passing[-1], 0))
        if len(passing)
        else max(float(values.max(initial=0)), options.thresh_pix)
    )


def forced_islands(
    plane: Floats,
    geometry: Geometry,
    places: Sequence[tuple[float, float]],
    radius_px: float | None,
) -> Segments:
    """Discs about (RA, Dec), in order. Overlaps go to the nearer centre; blanks are left out."""
    radius = radius_px or geometry.beam_major_px
    x, y = geometry.to_pixels(*np.transpose(places))
    rows, columns = plane.shape
    ids = np.flatnonzero((x > -0.5) & (x < columns - 0.5) & (y > -0.5) & (y < rows - 0.5))
    reach = min(math.ceil(radius) + 1, max(rows, columns))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    ids, u, v = np.broadcast_arrays(
        ids[:, None], np.rint(x[ids, None]) + dx, np.rint(y[ids, None]) + dy
    )
    distance = np.hypot(u - x[ids], v - y[ids])
    inside = (distance <= max(radius, 0.71)) & (u >= 0) & (u < columns) & (v >= 0) & (v < rows)
    order = np.argsort(distance[inside], kind="stable")
    index, first = np.unique((v * columns + u)[inside][order].astype(int), return_index=True)
    measured = ~np.isnan(plane.ravel()[index])
    owners = ids[inside][order][first][measured]
    return Segments.of(plane.shape, index[measured], np.unique(owners, return_inverse=True)[1])


def merged(parts: Sequence[Segments]) -> Segments:
    """Islands that overlap or touch become one."""
    covered = np.zeros(parts[0].size, np.float32)
    for part in parts:
        covered.ravel()[part.index] = 1
    return connected(covered, edge=0.5, peak=0.5)


@kernel
def flood(snr: Floats, columns: int, edge: float, peak: float, bound: int) -> tuple[Ints, Ints]:
    """Flat index and region of each pixel of ``connected``; there are at most ``bound``."""
    rows = len(snr) // columns
    seen = np.zeros(len(snr), np.bool_)
    index, ids = np.empty(bound, np.int64), np.empty(bound, np.int64)
    count = done = island = 0
    low = np.float32(edge)
    for seed in range(len(snr)):
        if not (snr[seed] > peak and snr[seed] >= low) or seen[seed]:
            continue
        index[count], seen[seed] = seed, True
        count += 1
        while done < count:
            y, x = divmod(index[done], columns)
            ids[done] = island
            done += 1
            for v in range(max(y - 1, 0), min(y + 2, rows)):
                for at in range(v * columns + max(x - 1, 0), v * columns + min(x + 2, columns)):
                    if snr[at] >= low and not seen[at]:
                        index[count], seen[at] = at, True
                        count += 1
        island += 1
    return index[:count], ids[:count]
