"""Real galaxies, lifted out of labelled cutouts so that they can be set into simulated skies.

A label names the central source only. Its mask is derived from a threshold, and its unlabelled
neighbours are left behind, so the network never learns them as background.
"""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.stats import mad_std
from numpy.random import Generator
from scipy import ndimage

from hetufinder.arrays import Flags, Floats
from hetufinder.image.picture import read_picture
from hetufinder.segment.classes import BEAM_PX, CLASSES

_FIRST_PIXEL_ARCSEC = 1.8
_CLIP_SIGMA = 3.0  # the pictures are zero below this, and the masks end there too
_NEAR_PX = 25.0  # FIRST has a stranger this close to one source in twenty


@dataclass(frozen=True, slots=True)
class Cutout:
    """A galaxy in units of its noise, at ``BEAM_PX`` pixels a beam, about the array's centre."""

    label: str
    snr: Floats
    window: Floats  # 1 on the galaxy, falling to 0 away from it and on its neighbours
    mask: Flags
    has_noise: bool
    least_gain: float  # it can be dimmed this far and still show its parts
    weight: float  # how often to draw it

    def turned(self, rng: Generator, scale: float) -> tuple[Floats, Floats, Flags]:
        """Pixels, window and mask at a random angle and parity, enlarged ``scale`` times."""
        angle, parity = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
        sin, cos = np.sin(angle), np.cos(angle)
        forward = scale * np.array([[cos, -sin * parity], [sin, cos * parity]])
        reached = np.argwhere(self.window > 0.02) @ forward.T
        low, high = reached.min(axis=0) - rng.random(2), reached.max(axis=0)
        back, size = np.linalg.inv(forward), tuple(np.ceil(high - low + 1).astype(int))
        snr, window, mask = (
            ndimage.affine_transform(plane, back, back @ low, size, order=order)
            for plane, order in ((self.snr, 3), (self.window, 1), (self.mask.astype("f4"), 1))
        )
        return snr, window, mask > 0.4


def central_mask(snr: Floats, *, compact: bool, radius_px: float | None) -> tuple[Flags, Flags]:
    """The emission of the central source, and that of its neighbours.

    Without a catalogued radius, a far part counts if it continues the source or has a
    counterpart across the centre.
    """
    segments, count = ndimage.label(snr >= _CLIP_SIGMA, np.ones((3, 3)))
    ids = np.arange(1, count + 1)
    peak, flux = ndimage.maximum(snr, segments, ids), ndimage.sum_labels(snr, segments, ids)
    y, x = np.indices(snr.shape)
    offset = x - snr.shape[1] // 2 + 1j * (y - snr.shape[0] // 2)
    nearest = ndimage.minimum(np.abs(offset), segments, ids)
    real = (peak >= 5) | (flux >= 45)
    member = real & (nearest <= (2 if compact else radius_px or _NEAR_PX))
    if not compact and radius_px is None and real.any():
        centre = ndimage.sum_labels(snr * offset.real, segments, ids) / flux
        centre = centre + 1j * ndimage.sum_labels(snr * offset.imag, segments, ids) / flux
        mirrored = np.abs(centre[:, None] + centre) < 0.45 * np.abs(centre[:, None])
        matched = mirrored & real & (flux > flux[:, None] / 6) & (flux < flux[:, None] * 6)
        strong = flux > 0.3 * flux[member].sum()
        member |= real & strong & (nearest < 75) & matched.any(axis=1)
    if not compact and member.any():
        for _ in range(2):
            gap = ndimage.distance_transform_edt(~np.isin(segments, ids[member]))
            member |= (ndimage.minimum(gap, segments, ids) < 6) & (real | (flux >= 20))
    return np.isin(segments, ids[member]), np.isin(segments, ids[real & ~member])


def _lift(
    snr: Floats, label: str, *, has_noise: bool, weight: float, radius_px: float | None = None
) -> Cutout | None:
    """None if the source does not show, or is labelled extended and is no wider than a point."""
    mask, neighbours = central_mask(snr, compact=label == "cs", radius_px=radius_px)
    peak = float(snr[mask].max(initial=0))
    if peak < 5:
        return None
    point_area = np.pi * BEAM_PX**2 / 4 * np.log2(peak / _CLIP_SIGMA)
    if label != "cs" and mask.sum() < 1.5 * point_area:
        return None
    gap = ndimage.distance_transform_edt(~mask)
    window = np.clip((8 - gap) / 4, 0, 1)
    if neighbours.any():
        window *= np.maximum(
            mask, np.clip((ndimage.distance_transform_edt(~neighbours) - 2) / 3, 0, 1)
        )
    box = ndimage.find_objects((window > 0).astype(int))[0]
    least_gain = min(1.0, 7 / float(np.percentile(snr[mask], 70)))
    arrays = (plane[box].astype(np.float32) for plane in (snr, window))
    return Cutout(label, *arrays, mask[box], has_noise, least_gain, weight)


def fits_snr(path: Path) -> Floats:
    """A FITS cutout in units of its noise; if its header has a beam, at the network's scale."""
    pixels, header = fits.getdata(path, header=True)
    snr = np.nan_to_num(pixels.squeeze() / mad_std(pixels, ignore_nan=True)).astype(np.float32)
    if "BMAJ" not in header:
        return snr
    beam_px = np.sqrt(header["BMAJ"] * header["BMIN"]) / abs(header["CDELT2"])
    return ndimage.zoom(snr, BEAM_PX / beam_px, order=3)


def labelled_rows(folder: Path, split: str) -> Iterator[dict[str, str]]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        yield from (
            r for r in csv.DictReader(file) if r["split"] == split and r["class"] in CLASSES
        )


def load_cutouts(data: Path, split: str) -> list[Cutout]:
    """The sets ``first``, ``galaxies`` and ``corejet`` under ``data``, one split of each."""
    balance = {"cs": 0.8, "fr1": 1.2, "fr2": 0.7, "ht": 2.0, "cj": 0.7}
    found = []
    for row in labelled_rows(data / "first", split):
        weight = balance[row["class"]] * (1.0 if row["confident"] == "1" else 0.3)
        radius_px = 0.65 * float(row["extent_arcsec"]) / _FIRST_PIXEL_ARCSEC + BEAM_PX
        snr = fits_snr(data / "first" / row["file"])
        found.append(_lift(snr, row["class"], has_noise=True, weight=weight, radius_px=radius_px))
    for row in labelled_rows(data / "galaxies", split):
        snr = read_picture(data / "galaxies" / row["file"]).data
        found.append(_lift(snr, row["class"], has_noise=False, weight=balance[row["class"]]))
    for row in labelled_rows(data / "corejet", split):
        if float(row["peak_snr"]) > 15:
            snr = fits_snr(data / "corejet" / row["file"])
            found.append(_lift(snr, "cj", has_noise=True, weight=balance["cj"], radius_px=15))
    return [cutout for cutout in found if cutout is not None]
