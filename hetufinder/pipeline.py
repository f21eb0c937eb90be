"""The order of the stages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.detect.background import Background
from hetufinder.detect.gauge import NoiseGauge
from hetufinder.detect.islands import find_islands, forced_islands, peak_threshold
from hetufinder.detect.maps import background_for, detection_image
from hetufinder.detect.segments import Segments
from hetufinder.detect.wavelets import search_scales
from hetufinder.findings import Detection, Findings, Measurement
from hetufinder.image.radio_image import RadioImage, read_image
from hetufinder.image.stored import Stored
from hetufinder.measure import polarisation
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import fit_gaussians, fit_image, rules_from, shortfall_warnings
from hetufinder.measure.photometry import aperture_fluxes, measure_claims
from hetufinder.measure.size_limit import split_large_gaussians
from hetufinder.measure.sources import Sources, group_gaussians
from hetufinder.measure.spectra import channel_frequencies_of, measure_spectra
from hetufinder.options import Options
from hetufinder.parallel import cores_for, meanwhile
from hetufinder.segment.backends import Backend, load_backend
from hetufinder.segment.claims import Claims, settle, whole_islands
from hetufinder.segment.parts import Parts, split_islands
from hetufinder.segment.snapping import snap
from hetufinder.segment.tiling import find_giants, find_instances
from hetufinder.segment.view import view_of

STAGES = ("reading", "background", "Gaussians", "wavelets", "HeTu-v2", "Oddity", "spectra")
Announce = Callable[[str], object]


def find_sources(
    options: Options,
    stored: Stored | None = None,
    announce: Announce = str,
    *,
    frame: tuple[slice, slice] | None = None,
) -> Findings:
    """Run the stages on the file that ``options`` name, or on ``stored``.

    ``announce`` is called with each name in ``STAGES`` as that stage begins. For a tile of a
    mosaic, ``frame`` is the whole image in the tile's pixels.
    """
    announce("reading")
    cores = cores_for(options.ncores)
    image = replace(read_image(options, stored), mosaic=frame)
    findings = Findings(options, NoiseGauge(image, options.kappa_clip, cores))
    if options.stop_at == "read":
        return findings
    if options.spectralindex_do:
        channel_frequencies_of(image.cube, options)

    announce("background")
    with meanwhile(partial(_network, options), cores) as network:
        detection, snr = _detect(findings.gauge, options)
    if options.stop_at == "isl":
        return replace(findings, detected=detection)
    islands, measurement = _measure(findings.gauge, detection, snr, network(), options, announce)
    return replace(findings, detected=replace(detection, islands=islands), measured=measurement)


def _network(options: Options) -> Backend | None:
    wanted = options.hetu_do and not options.stop_at
    return load_backend(options.hetu_model, options.hetu_device) if wanted else None


def _detect(gauge: NoiseGauge, options: Options) -> tuple[Detection, Floats]:
    """The maps and islands, and the image in which those were found, in units of its noise."""
    image, searched = gauge.image, gauge
    background = searched_background = background_for(gauge, options, "rmsmean_map_filename")
    if options.detection_image:
        searched = replace(gauge, image=detection_image(image, options))
        searched_background = background_for(searched, options, "rmsmean_map_filename_det")
    snr = searched_background.snr(searched.image.pixels, gauge.cores)
    if options.detection_image:
        snr[np.isnan(background.rms)] = np.nan
    thresh_pix = peak_threshold(snr, image.geometry.beam_area_px, options)
    if options.src_ra_dec:
        islands = forced_islands(snr, image.geometry, options.src_ra_dec, options.src_radius_pix)
    else:
        islands = find_islands(snr, image.geometry.beam_area_px, thresh_pix, options)
    return Detection(background, searched_background, thresh_pix, islands), snr


def _measure(
    gauge: NoiseGauge,
    detection: Detection,
    snr: Floats,
    network: Backend | None,
    options: Options,
    announce: Announce,
) -> tuple[Segments, Measurement]:
    image, cores, background, islands = (
        gauge.image,
        gauge.cores,
        detection.background,
        detection.islands,
    )

    def background_of(plane: RadioImage) -> Background:
        return background_for(replace(gauge, image=plane), options, emission=background.emission)

    stokes = polarisation.stokes_planes(image, background_of) if options.polarisation_do else {}

    announce("Gaussians")
    rules = rules_from(options, detection.thresh_pix)
    if options.src_ra_dec:
        fits = fit_gaussians(image, background, islands, rules, cores)
    else:
        peak_sigma = islands.reduce(np.maximum, islands.values(snr))
        fits = fit_image(gauge, background, islands, peak_sigma, detection.thresh_pix, rules)
    islands = fits.islands
    gaussians = fits.components
    warnings = (
        () if options.src_ra_dec else shortfall_warnings(image, background, islands, gaussians)
    )
    if options.atrous_do and options.atrous_bdsm_do and len(islands):
        announce("wavelets")
        islands, gaussians = search_scales(
            image, background, islands, gaussians, detection.thresh_pix, rules, options, cores
        )
    if stokes and options.pi_fit and not options.src_ra_dec:
        islands, gaussians = polarisation.with_polarised_sources(
            image, background, stokes, islands, gaussians, rules, options
        )
    noise = background.under(islands)
    sources = group_gaussians(
        gaussians, noise, options.thresh_isl, detection.thresh_pix, options, cores
    )

    announce("HeTu-v2")
    parts, claims = _associate(gauge, snr, islands, gaussians, sources, network, options)
    physical = measure_claims(image, background, snr, gaussians.gaussians, sources, parts, claims)

    diffuse = None
    if options.diffuse_do:
        from hetufinder.diffuse.sources import add_diffuse

        announce("Oddity")
        physical, diffuse = add_diffuse(gauge, background, gaussians, sources, physical, options)

    announce("spectra")
    rows, apertures, spectra, polarised = sources.components, None, {}, {}
    if options.aperture:
        xy = (
            sources.peak_xy
            if options.aperture_posn == "peak"
            else np.column_stack([rows.x, rows.y])
        )
        apertures = aperture_fluxes(image, xy, options.aperture, noise[rows.island])
    if options.spectralindex_do:
        both = measure_spectra(
            image, islands, gaussians, sources.of_gaussian, background_of, options
        )
        spectra = {"gaul": both[0], "srl": both[1]}
    if stokes:
        for kind, unit in (("gaul", np.arange(len(gaussians))), ("srl", sources.of_gaussian)):
            polarised[kind] = polarisation.measure_polarisation(
                image, background, stokes, islands, gaussians, unit
            )
    intensity = polarisation.polarised_intensity(stokes) if stokes else None
    measurement = Measurement(
        gaussians,
        fits.rejected,
        sources,
        physical,
        apertures,
        spectra,
        polarised,
        intensity,
        diffuse,
        warnings,
    )
    if options.flag_maxsize_bm is not None:
        measurement = _within_size_limit(measurement, options.flag_maxsize_bm)
    return islands, measurement


def _within_size_limit(found: Measurement, max_beams: float) -> Measurement:
    """Return the measurement with its large Gaussians in pieces. Sources keep their values."""
    pieces = split_large_gaussians(found.gaussians, max_beams)
    of_gaussian = found.sources.of_gaussian[pieces.parent]
    code = np.where(np.bincount(of_gaussian) > 1, "M", found.sources.code)
    spectra = dict(found.spectra)
    polarised = dict(found.polarisation)
    if spectra:
        spectra["gaul"] = spectra["gaul"].shared_out(pieces.parent, pieces.share)
    if polarised:
        polarised["gaul"] = polarised["gaul"].shared_out(pieces.parent, pieces.share)
    return replace(
        found,
        gaussians=pieces.components,
        sources=replace(found.sources, of_gaussian=of_gaussian, code=code),
        spectra=spectra,
        polarisation=polarised,
    )


def _associate(
    gauge: NoiseGauge,
    snr: Floats,
    islands: Segments,
    gaussians: Components,
    sources: Sources,
    network: Backend | None,
    options: Options,
) -> tuple[Parts, Claims]:
    view = view_of(gauge.image, snr)
    parts = split_islands(islands, gaussians, sources, view)
    if network is None:
        return parts, whole_islands(parts)
    emission = view.from_image(islands.x, islands.y)
    instances = find_instances(view, *emission, network, cores=gauge.cores)
    instances += find_giants(view, islands, network, cores=gauge.cores)
    snapped = snap(parts, instances, view, options.thresh_isl)
    return parts, settle(parts, snapped, view, network, gauge.cores)
