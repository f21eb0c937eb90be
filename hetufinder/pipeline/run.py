"""The order of the stages."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from hetufinder.associate.physical import PhysicalSources, associate_sources
from hetufinder.associate.review import LinkDecisions
from hetufinder.catalog.measurement import IslandStatistics, Measurement
from hetufinder.core.errors import InputError
from hetufinder.core.fields import or_default
from hetufinder.core.threads import cores_for, run_in_background
from hetufinder.detect.background import Background
from hetufinder.detect.islands import Islands, find_islands
from hetufinder.measure.channel_beams import with_matched_channels
from hetufinder.measure.fitting import FitResult, fit_gaussians
from hetufinder.measure.polarisation import (
    Polarisation,
    StokesPlanes,
    check_stokes,
    measure_polarisation,
    polarised_intensity,
    stokes_planes,
    with_polarised_sources,
)
from hetufinder.measure.positions import ForcedFit, fit_positions
from hetufinder.measure.psf_fluxes import seen_through, with_psf_point_fluxes
from hetufinder.measure.settings import SpectrumSettings
from hetufinder.measure.sources import Sources, group_gaussians
from hetufinder.measure.spectra import Spectra, channel_frequencies_of, measure_spectra
from hetufinder.measure.wavelets import search_wavelet_scales
from hetufinder.pipeline.companions import (
    background_of,
    detection_image_of,
    link_decisions,
    supplied_psf,
)
from hetufinder.pipeline.findings import Detection, Findings, Reading
from hetufinder.pipeline.forced import Scene, physical_at_positions, scene_of
from hetufinder.pipeline.settings import Settings
from hetufinder.read.images import read_image
from hetufinder.read.settings import ReadSettings
from hetufinder.segment.backends import Backend, load_backend
from hetufinder.segment.instances import find_instances
from hetufinder.segment.settings import NetworkSettings
from hetufinder.sky.image import RadioImage
from hetufinder.sky.psf import PsfMap

if TYPE_CHECKING:
    from hetufinder.diffuse.sources import DiffuseSources

STAGES = ("reading", "background", "Gaussians", "wavelets", "HeTu-v2", "Oddity", "spectra")
Progress = Callable[[str], object]

_log = logging.getLogger(__name__)


def find_sources(
    image: RadioImage | Any,
    settings: Settings | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Findings:
    """Find, fit, group and classify the sources of an image. Nothing is printed or written.

    Parameters
    ----------
    image : RadioImage, or anything that `read_image` takes
    settings : Settings, optional
    progress : callable, optional
        It is called with the name of each stage as that begins.
    **options
        Options of source finding, by the names in docs/options.md. They override ``settings``. One
        that has a unit may be a Quantity.

    Returns
    -------
    Findings
        The run holds about four planes of the image in memory, or eight with wavelets. For a larger
        image use `find_in_tiles`.

    Examples
    --------
    >>> hf.find_sources(image, thresh_pix=50)
    <Findings of field.fits: 3 Gaussians, 3 sources, 3 physical sources>
    """
    settings = or_default(settings, Settings).with_options(options)
    if not isinstance(image, RadioImage):
        image = read_image(image, settings.read)
    elif settings.read != ReadSettings():
        raise InputError(f"The image has been read already. Give {settings.read!r} to read_image.")
    return cast(Findings, run_stages(image, settings, progress))


def run_stages(
    image: RadioImage,
    settings: Settings,
    progress: Progress | None = None,
    *,
    stop_at: str | None = None,
    backend: Backend | None = None,
) -> Reading:
    """Return the ``Findings``, or what there is at ``stop_at``, which is 'read' or 'isl'."""

    def announce(stage: str) -> None:
        _log.debug("%s: %s", image.name, stage)
        if progress:
            progress(stage)

    if stop_at == "read":
        return Reading(image, settings)
    if settings.spectra.spectralindex_do:
        channel_frequencies_of(image.cube, settings.spectra)
        image = with_matched_channels(image, settings.spectra, settings.read.collapse_mode)
    if settings.polarisation.polarisation_do and not stop_at:
        check_stokes(image.cube)
    psf = None if stop_at else supplied_psf(image, settings)
    decisions = None if stop_at else link_decisions(image, settings)

    def load_network() -> Backend | None:
        network = settings.network
        if stop_at or not network.hetu_do:
            return None
        return backend or load_backend(network.hetu_model, network.hetu_device)

    announce("background")
    with run_in_background(load_network, cores_for(settings.run.ncores)) as network:
        result, islands = _detect(image, settings)
        if settings.network != NetworkSettings():
            network()  # the user's model or device may be refused, which should come early
        if not stop_at:
            result = _measure(result, islands, psf, decisions, network, announce)
    for warning in result.warnings:
        _log.warning("%s: %s", image.name, warning)
    return result


def _detect(image: RadioImage, settings: Settings) -> tuple[Detection, Islands]:
    background = background_of(image, settings)
    searched = image
    searched_background = background
    if settings.companions.detection_image:
        searched = detection_image_of(image, background, settings)
        searched_background = background_of(searched, settings, "rmsmean_map_filename_det")
    islands = find_islands(
        searched, searched_background, settings.islands, ncores=settings.run.ncores
    )
    statistics = IslandStatistics(image, background, islands.pixels)
    backgrounds = background, searched_background
    warnings = islands.positions.warnings if islands.positions is not None else ()
    detection = Detection(image, settings, *backgrounds, statistics, islands.thresh_pix, warnings)
    return detection, islands


class _Rows(NamedTuple):
    """What the three catalogues are made from."""

    fit: FitResult
    sources: Sources
    physical: PhysicalSources


def _measure(
    detection: Detection,
    islands: Islands,
    psf: PsfMap | None,
    decisions: LinkDecisions | None,
    network: Callable[[], Backend | None],
    announce: Progress,
) -> Findings:
    image = detection.image
    settings = detection.settings
    background = detection.background

    announce("Gaussians")
    stokes = stokes_planes(image, background) if settings.polarisation.polarisation_do else {}
    fit, psf = _fit(detection, islands, psf, stokes, announce)

    announce("HeTu-v2")
    rows = _associate(detection, fit, network(), decisions)

    diffuse = None
    if settings.diffuse.diffuse_do and not islands.are_forced:
        announce("Oddity")
        diffuse = _diffuse_sources(detection, rows)
        rows = rows._replace(physical=diffuse.physical)

    forced = None
    scene = Scene(fit.islands.pixels, fit.components, rows.sources.of_gaussian)
    if islands.are_forced:
        rows, forced, scene = _at_positions(detection, islands, rows, psf)
    if psf:
        rows = _with_psf_for_beam(rows, psf)

    announce("spectra")
    fit = rows.fit
    statistics = IslandStatistics(image, background, fit.islands.pixels)
    measurement = Measurement(
        image=image,
        islands=statistics,
        gaussians=fit.components,
        sources=rows.sources,
        physical=rows.physical,
        grouping=settings.grouping,
        spectra=_spectra(image, background, scene, settings.spectra),
        polarisation=_polarisation(image, background, scene, stokes),
        forced=forced,
    )
    detected: dict[str, Any] = vars(detection) | {"islands": statistics}
    return Findings(
        **detected,
        measurement=measurement.in_pieces(fit.pieces),
        # The plane in units of the rms is as large as the image, and is needed no more.
        fit=replace(fit, islands=replace(fit.islands, snr=np.empty((0, 0)))),
        grouped=rows.sources,
        polarised_intensity=polarised_intensity(stokes) if stokes else None,
        diffuse=diffuse,
        psf=psf,
    )


def _fit(
    detection: Detection,
    islands: Islands,
    psf: PsfMap | None,
    stokes: StokesPlanes,
    announce: Progress,
) -> tuple[FitResult, PsfMap | None]:
    """Return all the Gaussians of a blind search, and the PSF if it was given or asked for."""
    image = detection.image
    settings = detection.settings
    background = detection.background
    ncores = detection.cores
    # The user's positions are measured later, among the sources of a blind search.
    blind = islands.above_threshold(image.geometry.beam_area_px) if islands.are_forced else islands
    fit = fit_gaussians(image, background, blind, settings.fit, ncores=ncores)
    if settings.psf.psf_vary_do and psf is None:
        psf = _measured_psf(detection, blind, fit)
    if settings.wavelets.atrous_do:
        announce("wavelets")
        fit = search_wavelet_scales(image, background, fit, settings.wavelets, ncores=ncores)
    if stokes and settings.polarisation.pi_fit and not islands.are_forced:
        fit = with_polarised_sources(image, background, stokes, fit, settings.polarisation)
    if psf:
        components = with_psf_point_fluxes(image, background, fit.components, psf, ncores)
        fit = replace(fit, components=components)
    return fit, psf


def _associate(
    detection: Detection, fit: FitResult, backend: Backend | None, decisions: LinkDecisions | None
) -> _Rows:
    """Group the Gaussians into sources, and join those into physical sources."""
    image = detection.image
    background = detection.background
    ncores = detection.cores
    sources = group_gaussians(fit, background, detection.settings.grouping, ncores=ncores)
    instances = None
    if backend:
        instances = find_instances(image, fit.islands, ncores=ncores, backend=backend)
    physical = associate_sources(
        image, background, fit, sources, instances, decisions=decisions, ncores=ncores
    )
    return _Rows(fit, sources, physical)


def _diffuse_sources(detection: Detection, rows: _Rows) -> DiffuseSources:
    from hetufinder.diffuse.sources import find_diffuse_sources  # it needs SciPy

    settings = detection.settings.diffuse
    return find_diffuse_sources(
        detection.image, detection.background, *rows, settings, ncores=detection.cores
    )


def _at_positions(
    detection: Detection, circles: Islands, blind: _Rows, psf: PsfMap | None
) -> tuple[_Rows, ForcedFit, Scene]:
    """Return a row for each of the user's positions, in place of the rows of a blind search."""
    image = detection.image
    background = detection.background
    ncores = detection.cores
    of_gaussian = blind.sources.of_gaussian
    forced = fit_positions(
        image, background, circles, blind.fit.components, of_gaussian, psf, ncores
    )
    scene = scene_of(forced, circles.pixels, blind.fit.islands.pixels, image.pixels)
    fit = blind.fit.at_positions(circles, forced)
    sources = group_gaussians(fit, background, ncores=ncores)
    owner = blind.physical.of_source[of_gaussian]
    physical = physical_at_positions(forced, circles.pixels, sources, blind.physical, owner)
    return _Rows(fit, sources, physical), forced, scene


def _with_psf_for_beam(rows: _Rows, psf: PsfMap) -> _Rows:
    """Replace each row's beam. That comes last, since the stages count flux in restoring beams."""
    fit, sources, physical = rows
    is_summed = sources.code == "M"
    return _Rows(
        replace(fit, components=seen_through(psf, fit.components)),
        replace(sources, components=seen_through(psf, sources.components, is_summed)),
        replace(physical, components=seen_through(psf, physical.components)),
    )


def _measured_psf(detection: Detection, islands: Islands, fit: FitResult) -> PsfMap:
    """Return the PSF. Shapes that were held at the beam show nothing of it, so are fitted anew."""
    from hetufinder.measure.psf import measure_psf  # it needs SciPy, which is slow to import

    image = detection.image
    settings = detection.settings
    if settings.fit.fix_to_beam:
        free = replace(settings.fit, fix_to_beam=False)
        fit = fit_gaussians(image, detection.background, islands, free, ncores=detection.cores)
    return measure_psf(image, fit, settings.psf)


def _spectra(
    image: RadioImage, background: Background, scene: Scene, settings: SpectrumSettings
) -> dict[str, Spectra]:
    if not settings.spectralindex_do:
        return {}
    of_gaussians, of_sources = measure_spectra(
        image, scene.islands, scene.gaussians, scene.source, background, settings
    )
    return scene.of_rows({"gaul": of_gaussians, "srl": of_sources})


def _polarisation(
    image: RadioImage, background: Background, scene: Scene, stokes: StokesPlanes
) -> dict[str, Polarisation]:
    if not stokes:
        return {}
    row_of_gaussian = {"gaul": np.arange(len(scene.gaussians)), "srl": scene.source}
    measured = {
        kind: measure_polarisation(image, background, stokes, scene.islands, scene.gaussians, rows)
        for kind, rows in row_of_gaussian.items()
    }
    return scene.of_rows(measured)
