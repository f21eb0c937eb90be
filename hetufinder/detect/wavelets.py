"""The a trous search: wide, faint emission in the residual, on doubling scales."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.detect.background import Background, estimate_background
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.detect.islands import find_islands, merged
from hetufinder.detect.segments import Segments
from hetufinder.image.gaussians import SHAPE, area_of, deconvolved, subtract
from hetufinder.image.radio_image import RadioImage
from hetufinder.kernels import kernel, subkernel
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import fit_gaussians
from hetufinder.measure.flags import Rules
from hetufinder.options import BackgroundOptions, Box, Options
from hetufinder.parallel import in_slices

FILTERS = {"b3": np.array([1, 4, 6, 4, 1], "f4") / 16, "tr": np.array([0, 1, 2, 1, 0], "f4") / 4}
_MAX_BEAMS = 50.0  # the area of a Gaussian, in the beam of its scale
_BOX_FILTERS = 5  # the least noise box, in widths of the filter
_AUTOMATIC_FWHM = 16  # automatic scales end at this many beams


def smoothed(plane: Floats, taps: Floats, spacing: int, cores: int = 1) -> Floats:
    """Five taps ``spacing`` apart, along both axes. Blanks count as zero and stay blank."""
    result = np.empty_like(plane)
    in_slices(lambda a, b: _smooth(plane, taps, spacing, a, b, result), len(plane), cores, step=256)
    return result


def _scale_noise(
    level: RadioImage, spacing: int, first: Background, options: Options, cores: int
) -> Background:
    """Measured in the boxes of the first pass, widened to suit the filter.

    A first pass without boxes has finer detail than any box, so its map is scaled instead.
    """

    def widened(box: Box) -> Box:
        size = max(box[0], _BOX_FILTERS * (4 * spacing + 1))
        return size, max(size // 3, 1)

    rms_map = False if options.rms_value and not options.rms_map else options.rms_map
    own = BackgroundOptions(rms_box=widened(first.box), rms_map=rms_map, mean_map="zero")
    bright = first.bright and replace(first.bright, box=widened(first.bright.box))
    if first.emission is not None:
        relative = replace(level, pixels=level.pixels / first.rms)
        noise = estimate_background(NoiseGauge(relative, options.kappa_clip, cores), own)
        return replace(noise, rms=noise.rms * first.rms)
    noise = estimate_background(NoiseGauge(level, options.kappa_clip, cores), own, bright)
    if options.rmsmean_map_filename:  # keep out of what the user's map leaves blank
        return replace(noise, rms=noise.rms + 0 * first.rms)
    return noise


def _unsmoothed(found: Components, image: RadioImage, scale: int) -> Components:
    """Gaussians fitted on a scale, as they are in the image: narrower, with the same sum."""
    beam = image.geometry.beam_at(found.x, found.y)
    shape = beam + deconvolved(found.shape, found.beam)
    rows = found.rescaled(
        area_of(found.shape) / area_of(shape), area_of(found.beam) / area_of(beam)
    )
    rows.gaussians[:, SHAPE] = shape
    return replace(rows, beam=beam, wave=np.full(len(rows), scale))


def search_scales(
    image: RadioImage,
    background: Background,
    islands: Segments,
    gaussians: Components,
    thresh_pix: float,
    rules: Rules,
    options: Options,
    cores: int = 1,
) -> tuple[Segments, Components]:
    """The islands and Gaussians with those of every scale among them."""
    taps, geometry = FILTERS[options.atrous_lpf], image.geometry
    plane = subtract(gaussians.gaussians, image.pixels - background.mean, cores=cores)
    confined = options.atrous_orig_isl or bool(options.src_ra_dec)
    found = [(islands, gaussians)]
    side_px = min(span.stop - span.start for span in image.measured)
    for scale in range(1, (options.atrous_jmax or side_px) + 1):
        spacing = 2 ** (scale - 1)
        blur = geometry.blur_px2 + float(taps @ np.arange(-2, 3) ** 2) * spacing**2
        geometry = replace(geometry, blur_px2=blur)
        widest = np.inf if options.atrous_jmax else _AUTOMATIC_FWHM * image.geometry.beam_major_px
        if geometry.beam_major_px > min(side_px / 6, widest):
            break
        finer, plane = plane, smoothed(plane, taps, spacing, cores)
        level = replace(image, pixels=plane, geometry=geometry)
        noise = _scale_noise(level, spacing, background, options, cores)
        if options.atrous_sum:
            snr = np.divide(plane, noise.rms, out=finer)
        else:
            detail = replace(level, pixels=finer - plane)
            snr = _scale_noise(detail, spacing, background, options, cores).snr(
                detail.pixels, cores
            )
        new_islands = find_islands(snr, geometry.beam_area_px, thresh_pix, options)
        new = fit_gaussians(
            level, noise, new_islands, rules._replace(max_beams=_MAX_BEAMS), cores
        ).components
        if confined:
            new = replace(new, island=islands.id_at(*np.rint([new.x, new.y]).astype(int)))
            new, new_islands = new[new.island >= 0], islands
        subtract(new.gaussians, plane, cores=cores)
        found.append((new_islands, _unsmoothed(new, image, scale)))
    return (islands, _in_order([rows for _, rows in found])) if confined else _combined(found)


def _in_order(tables: list[Components]) -> Components:
    rows = Components.stacked(tables)
    return rows[np.argsort(rows.island, kind="stable")]


def _combined(found: list[tuple[Segments, Components]]) -> tuple[Segments, Components]:
    """A scale's island counts only if it gave a Gaussian."""
    fitted = [part.only(np.isin(np.arange(len(part)), rows.island)) for part, rows in found[1:]]
    islands, tables = merged([found[0][0], *fitted]), []
    for part, rows in found:
        first = part.starts[rows.island]
        tables.append(replace(rows, island=islands.id_at(part.x[first], part.y[first])))
    return islands, _in_order(tables)


@subkernel
def _add_scaled(target: Floats, source: Floats, weight: float) -> None:
    for x in range(len(target)):
        target[x] += weight * source[x] if source[x] == source[x] else np.float32(0)


@kernel
def _smooth(
    plane: Floats, taps: Floats, spacing: int, first: int, last: int, result: Floats
) -> None:
    rows, columns = plane.shape
    line = np.zeros(columns + 4 * spacing, np.float32)
    middle = line[2 * spacing : 2 * spacing + columns]
    for y in range(first, last):
        middle.fill(0)
        target, own = result[y], plane[y]
        for x in range(columns):
            target[x] = 0 if own[x] == own[x] else np.nan
        for n in range(5):
            if 0 <= y + (n - 2) * spacing < rows:
                _add_scaled(middle, plane[y + (n - 2) * spacing], taps[n])
        for n in range(5):
            _add_scaled(target, line[n * spacing :], taps[n])
