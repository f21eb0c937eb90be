"""The user's maps, detection image, PSF and links, which replace what a run measures."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from hetufinder.associate.review import LinkDecisions
from hetufinder.core.errors import InputError
from hetufinder.core.planes import map_planes
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background, estimate_background, supplied_background
from hetufinder.pipeline.settings import FINDING_OPTIONS, Settings
from hetufinder.read.companion import read_companion
from hetufinder.read.psf_map import constant_psf, read_psf_map
from hetufinder.sky.blanks import blank_unmeasured
from hetufinder.sky.image import RadioImage, valid_box_of
from hetufinder.sky.psf import PsfMap


def background_of(
    image: RadioImage, settings: Settings, maps_option: str = "rmsmean_map_filename"
) -> Background:
    """Return the maps in the files that ``maps_option`` names, or else measured ones."""
    paths = _paths(image, settings, maps_option)
    if not paths:
        return estimate_background(image, settings.background, ncores=settings.run.ncores)
    mean, rms = (read_companion(path, image, maps_option) for path in paths)
    if not np.fmax.reduce(rms, axis=None) > 0 or np.fmin.reduce(rms, axis=None) < 0:
        raise InputError(f"{paths[1]} is not a positive rms map. {maps_option} is [mean, rms].")
    return supplied_background(
        image, mean, rms, settings.background, cores_for(settings.run.ncores)
    )


def detection_image_of(image: RadioImage, background: Background, settings: Settings) -> RadioImage:
    """Return the image in which to find islands. It is blank where ``image`` or its rms is."""
    (path,) = _paths(image, settings, "detection_image")
    plane = read_companion(path, image, "detection_image")
    blank_unmeasured(plane, settings.read.blank_limit)
    map_planes(
        lambda own, *others: own + 0 * sum(others), plane, image.pixels, background.rms, out=plane
    )
    return image.changed(pixels=plane, valid_box=valid_box_of(plane))


def supplied_psf(image: RadioImage, settings: Settings) -> PsfMap | None:
    """Return the PSF of ``psf_map`` or ``psf_fwhm``, if the run is to use one of them."""
    if settings.psf.psf_map:
        return read_psf_map(_paths(image, settings, "psf_map"), image)
    if settings.psf.psf_vary_do and settings.psf.psf_fwhm:
        return constant_psf(image, settings.psf.psf_fwhm)
    return None


def link_decisions(image: RadioImage, settings: Settings) -> LinkDecisions | None:
    """Return the joins and partings in ``hetu_links``, if that is given."""
    if not settings.network.hetu_links:
        return None
    if not settings.network.hetu_do or settings.islands.src_ra_dec is not None:
        raise InputError("hetu_links needs hetu_do=True, and no src_ra_dec.")
    from hetufinder.read.links import read_link_decisions

    (path,) = _paths(image, settings, "hetu_links")
    return read_link_decisions(path, image.geometry)


def _paths(image: RadioImage, settings: Settings, name: str) -> list[Path]:
    folder = image.origin.path.parent if image.origin.path else Path()
    return FINDING_OPTIONS[name].locate(settings.changed_values().get(name), folder)
