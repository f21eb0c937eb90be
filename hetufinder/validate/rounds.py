"""Searching the image with each round of artificial sources in it, here or on a pool of workers."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.core.planes import copy_plane, map_planes, scratch_of, zeros_like
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background, estimate_background, supplied_background
from hetufinder.pipeline.findings import Findings
from hetufinder.pipeline.settings import Settings
from hetufinder.sky.gaussians import PEAK, subtract
from hetufinder.sky.image import RadioImage
from hetufinder.survey.pools import run_jobs
from hetufinder.validate.area import SurveyArea
from hetufinder.validate.injection import Injections
from hetufinder.validate.search import (
    MappedImage,
    SourceRows,
    nearest_pixels,
    repeat_settings,
    search_again,
)

Progress = Callable[[int, int], object]  # told how many sources are done, and of how many

_JOB_PIXELS = 2**23  # that a job searches, so that it is worth sending to a worker


@dataclass(frozen=True)
class _Target:
    """An image to inject into, in a form that can be sent to a worker."""

    image: RadioImage
    gains: Floats  # how many times brighter each injection is here than in the run's own image
    rows: Ints  # of a sample of the pixels
    columns: Ints
    mean: Floats  # of the real image, at that sample
    rms: Floats
    supplied_maps: tuple[Floats, Floats] | None  # the user's mean and rms


@dataclass(frozen=True)
class _Job:
    targets: list[_Target]  # the image, and any detection image
    injections: Injections  # of all rounds
    rounds: range
    settings: Settings


def search_rounds(
    findings: Findings,
    images: list[MappedImage],
    area: SurveyArea,
    injections: Injections,
    *,
    scheduler: str | None,
    progress: Progress | None,
) -> dict[int, SourceRows]:
    """Return the source list of each round. The lists do not depend on where they were made."""
    pixels = findings.image.pixels
    count = injections.round[-1] + 1
    step = max(_JOB_PIXELS // pixels.size, 1)
    groups = [range(first, min(first + step, count)) for first in range(0, count, step)]
    workers = min(findings.cores, len(groups))
    if scratch_of(pixels):  # a mosaic is too large to send, or to hold several copies of
        if scheduler:
            raise InputError("A mosaic's injections run on this machine. Omit scheduler=.")
        workers = 1
    settings = repeat_settings(findings)
    settings = settings.with_options({"ncores": 1 if scheduler else findings.cores // workers})
    targets = [_target(one, _gains(findings, one, injections), area) for one in images]
    jobs = [_Job(targets, injections, rounds, settings) for rounds in groups]

    found: dict[int, SourceRows] = {}
    if progress:
        progress(0, len(injections))
    with closing(run_jobs(_run_job, jobs, scheduler=scheduler, workers=workers)) as finished:
        for job, outcome in finished:
            if isinstance(outcome, Exception):
                raise outcome
            found.update(zip(job.rounds, outcome, strict=True))
            if progress:
                progress(int(np.isin(injections.round, list(found)).sum()), len(injections))
    return found


def _target(mapped: MappedImage, gains: Floats, area: SurveyArea) -> _Target:
    image, background = mapped
    sample = area.rows, area.columns
    return _Target(
        image=image.changed(cube=None),  # a cube reads its planes from a file of this process
        gains=gains,
        rows=area.rows,
        columns=area.columns,
        mean=background.mean[sample],
        rms=background.rms[sample],
        supplied_maps=(background.mean, background.rms) if background.is_supplied else None,
    )


def _gains(findings: Findings, mapped: MappedImage, injections: Injections) -> Floats:
    """Return how many times brighter each injection is in ``mapped`` than in the run's own image.

    A detection image usually lacks the correction for the primary beam, which its noise shows. The
    real sources show whether it is also deeper or shallower.
    """
    if mapped.image is findings.image:
        return np.ones(len(injections))
    shape = findings.image.pixels.shape
    own = MappedImage(findings.image, findings.background)
    real = SourceRows.of(findings.grouped)
    at_sources = nearest_pixels(real.x, real.y, shape)
    own_snr, other_snr = (
        (image.pixels[at_sources] - maps.mean[at_sources]) / maps.rms[at_sources]
        for image, maps in (own, mapped)
    )
    # Sources near the threshold were chosen for being high in the detection image.
    is_clear = (own_snr > 0) & (other_snr > 2 * findings.thresh_pix)
    depth = np.median(other_snr[is_clear] / own_snr[is_clear]) if is_clear.any() else 1.0
    at_injections = nearest_pixels(injections.x, injections.y, shape)
    return depth * mapped.background.rms[at_injections] / own.background.rms[at_injections]


def _run_job(job: _Job) -> list[SourceRows]:
    found = []
    for number in job.rounds:
        rows = np.flatnonzero(job.injections.round == number)
        parts = job.injections[rows].parts()
        images = [_injected(one, parts, one.gains[rows], job.settings) for one in job.targets]
        found.append(search_again(images, job.settings))
    return found


def _injected(target: _Target, parts: Floats, gains: Floats, settings: Settings) -> MappedImage:
    """Return the image with the Gaussians ``parts`` added to it, and its maps."""
    cores = cores_for(settings.run.ncores)
    negated = parts.copy()
    negated[..., PEAK] *= -gains[:, None]
    pixels = copy_plane(target.image.pixels, cores)
    subtract(negated.reshape(-1, parts.shape[-1]), pixels, cores=cores)
    image = target.image.changed(pixels=pixels)
    if target.supplied_maps:
        maps = supplied_background(image, *target.supplied_maps, settings.background, cores)
        return MappedImage(image, maps)
    maps = estimate_background(image, settings.background, ncores=cores)
    return MappedImage(image, _levelled(maps, target))


def _levelled(background: Background, target: _Target) -> Background:
    """Return maps that were measured with injections, at the general level of the real maps.

    A real source changes the maps around itself, and so must an injected one. But the many sources
    of a round also raise the maps everywhere, which would hide some that a real sky shows.
    """
    sample = target.rows, target.columns
    rise = np.float32(np.median(background.rms[sample] / target.rms))
    lift = np.float32(np.median(background.mean[sample] - target.mean))
    pixels = target.image.pixels

    def changed(plane: Floats, function: Callable[[Floats], Floats]) -> Floats:
        if not any(plane.strides):  # a constant
            return np.broadcast_to(function(plane[0, 0]), plane.shape)
        return map_planes(function, plane, out=zeros_like(pixels))

    return replace(
        background,
        mean=changed(background.mean, lambda mean: mean - lift),
        rms=changed(background.rms, lambda rms: rms / rise),
    )
