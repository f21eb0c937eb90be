"""The products of ``make_skymodel``, as calibration software reads them."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hetufinder.core.arrays import Flags, Floats
from hetufinder.core.errors import InputError, require_extra
from hetufinder.core.planes import map_planes
from hetufinder.measure.spectra import channel_frequencies_of
from hetufinder.output.formats.makesourcedb import calibration_lines
from hetufinder.output.formats.model_rows import reference_frequency_hz
from hetufinder.output.formats.tigger import tigger_lines
from hetufinder.output.formats.wsclean import wsclean_lines
from hetufinder.output.identity import ImageIdentity
from hetufinder.output.images import write_plane
from hetufinder.output.settings import LayoutSettings
from hetufinder.output.writing import RECORD_ENDING, Product, ProductPlan, write_lines
from hetufinder.pipeline.findings import Findings, Reading
from hetufinder.pipeline.settings import Settings
from hetufinder.read.planes import PARALLEL_HANDS
from hetufinder.read.primary_beam import read_beam_cube
from hetufinder.read.series import names_image
from hetufinder.sky.cube import Cube
from hetufinder.sky.gaussians import deconvolved
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.deposit import are_on_grid
from hetufinder.skymodel.model import ComponentSpectra, SkyComponents, subtract_restored_model
from hetufinder.skymodel.primary_beam import responses_of_beam, responses_of_twin, true_sky
from hetufinder.skymodel.selection import Selection, select_components
from hetufinder.skymodel.settings import SkyModelSettings

_FULL_SIZE = LayoutSettings(pad_image=True)  # an imager predicts from an image of its own size
_MASKED_SIGMA = 0.5  # the clean mask covers the model where that is brighter

Writer = Callable[[Path, "CalibrationModel"], None]


class PrimaryBeam(NamedTuple):
    """The planes of ``pb_image`` or ``pbcor_image``, and the files that hold them."""

    cube: Cube
    files: tuple[Path, ...]
    flat_cube: Cube  # the image's own planes, as they were read


@dataclass(frozen=True)
class CalibrationModel:
    """The part of a run's sky model that a calibrator is given."""

    findings: Findings
    settings: SkyModelSettings
    fits_spectra: bool = False
    primary_beam: PrimaryBeam | None = None

    def _smeared(self, components: SkyComponents) -> SkyComponents:
        """Return the components, widened by as much as the PSF is wider than the beam."""
        psf = self.findings.psf
        if psf is None:
            return components
        places = components.x, components.y
        smearing = deconvolved(psf.at(*places), self.findings.image.geometry.beam_at(*places))
        return replace(components, shape=components.shape + smearing)

    def _whole(self) -> Selection:
        image = self.findings.image
        components = self.findings.sky_model.components
        index = self.settings.spectral_index
        if self.fits_spectra and len(components):
            from hetufinder.skymodel.spectra import fit_spectra

            found = image, self.findings.background, self._smeared(components)
            return Selection(components, fit_spectra(*found, index, self.findings.settings.spectra))
        flux = components.flux / image.cube.band_mean(index, reference_frequency_hz(image))
        spectra = ComponentSpectra(flux, np.full(len(flux), index), np.zeros(len(flux)))
        return Selection(components, spectra)

    @cached_property
    def _chosen(self) -> Selection:
        return select_components(self._whole(), self.settings, self.findings.image.geometry.beam_px)

    @cached_property
    def _responses(self) -> Floats:
        """The primary beam's response (channels, components); NaN where it is not known."""
        components = self._chosen.components
        if self.primary_beam is None:
            return np.ones((1, len(components)))
        image = self.findings.image
        cube, _, flat_cube = self.primary_beam
        if self.settings.pbcor_image:
            return responses_of_twin(image, components, flat_cube, cube)
        return responses_of_beam(image, components, cube)

    @cached_property
    def _has_response(self) -> Flags:
        return np.count_nonzero(np.isfinite(self._responses), axis=0) > 0

    @cached_property
    def apparent(self) -> Selection:
        """The model with the fluxes that the image shows."""
        return self._chosen.select(self._has_response)

    @cached_property
    def true(self) -> Selection:
        """The same components, with their fluxes divided by the primary beam."""
        responses = self._responses[:, self._has_response]
        ratios = self.frequency_ratios if len(responses) > 1 else np.ones(1)
        return true_sky(self.apparent, responses, ratios)

    def sky(self, *, is_true: bool) -> Selection:
        return self.true if is_true else self.apparent

    @cached_property
    def frequency_ratios(self) -> Floats:
        """Each channel's frequency over the reference frequency."""
        image = self.findings.image
        frequency_hz = channel_frequencies_of(image.cube, self.findings.settings.spectra)
        return frequency_hz / reference_frequency_hz(image)

    @cached_property
    def calibrators(self) -> frozenset[int]:
        """The physical sources whose apparent flux reaches ``target_flux``."""
        flux = np.bincount(self.apparent.components.owner, self.apparent.spectra.flux)
        return frozenset(np.flatnonzero(flux >= (self.settings.target_flux or np.inf)).tolist())

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if not self._has_response.all():
            count = np.count_nonzero(~self._has_response)
            warnings.append(f"Components were left out where the primary beam is blank: {count}.")
        components = self.apparent.components
        is_inside = are_on_grid(components.x, components.y, self.findings.image.pixels.shape)
        if not is_inside.all():
            warnings.append(
                f"{components.flux[~is_inside].sum():.3g} Jy is centred beyond the image's edge. "
                "The FITS models hold only what shows on the image. For all of it, predict from a "
                "text model, or make a larger image."
            )
        if not len(components):
            has_sources = len(self.findings.sky_model.components) > 0
            cause = "no source reaches min_flux" if has_sources else "no source was found"
            warnings.append(
                f"The sky model is empty, because {cause}. DP3 fails on an empty model."
            )
        return warnings

    @cached_property
    def mean_plane(self) -> Floats:
        """The apparent model in Jy/pixel, averaged over the channels as the image is."""
        return self.plane_of(self.apparent.components)

    def plane_of(self, components: SkyComponents) -> Floats:
        """Return some components in Jy/pixel, on the image's grid."""
        image = self.findings.image
        return components.plane(image.pixels.shape, image.geometry.beam_px, image.pixels)

    def clean_mask(self) -> Flags:
        image = self.findings.image
        apertures = self.findings.measurement.physical.apertures
        wanted = np.isin(np.arange(len(apertures)), self.apparent.components.owner)
        mask = apertures.select(wanted).covered(image.pixels)
        level = _MASKED_SIGMA / image.geometry.beam_area_px
        planes = mask, self.mean_plane, self.findings.background.rms
        return map_planes(lambda old, model, rms: old | (model > level * rms), *planes, out=mask)

    def lsmtool_model(self, *, is_true: bool) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sources.skymodel")
            write_lines(path, calibration_lines(self.findings.image, self.sky(is_true=is_true)))
            return _lsmtool().load(str(path))

    @cached_property
    def directions(self) -> Any:
        """LSMTool's model, in which each source of ``target_flux`` takes those nearest to it."""
        if not self.calibrators:
            flux = np.bincount(self.apparent.components.owner, self.apparent.spectra.flux)
            raise InputError(
                f"No source reaches target_flux: the brightest has {flux.max(initial=0):.3g} Jy."
            )
        model = self.lsmtool_model(is_true=False)
        model.group("voronoi", targetFlux=self.settings.target_flux, method="wmean")
        return model


def check_modelled_image(image: RadioImage) -> None:
    """Refuse an image from which no calibrator's model can be made."""
    reference_frequency_hz(image)
    if not set(image.cube.stokes) & {"I", *PARALLEL_HANDS}:
        raise InputError(
            f"A sky model is of Stokes I, and the image holds only {', '.join(image.cube.stokes)}. "
            "Give the Stokes I image."
        )


def read_primary_beam(
    image: RadioImage, settings: Settings, model: SkyModelSettings
) -> PrimaryBeam | None:
    """Return the primary beam that ``model`` names, if it names one."""
    role = "pbcor_image" if model.pbcor_image else "pb_image"
    if not getattr(model, role):
        return None
    path = Path(getattr(model, role)).expanduser()
    beside = settings.read.path.parent / path
    if not names_image(path) and names_image(beside):
        path = beside
    is_twin = role == "pbcor_image"
    return PrimaryBeam(
        *read_beam_cube(path, image, settings.read, role, is_twin=is_twin), image.cube
    )


def _writers_of_sky(channels: int, *, is_true: bool, has_directions: bool) -> dict[str, Writer]:
    """Return the writers of the apparent or the true sky, by the endings of their files."""
    mark = "-pb" if is_true else ""
    writers: dict[str, Callable[..., None]] = {
        f"{mark}.skymodel": partial(_write_text, calibration_lines),
        f"-sources{mark}.txt": partial(_write_text, wsclean_lines),
        f"{mark}.tigger.txt": _write_tigger,
        f"-model{mark}.fits": _write_model,
    }
    for channel in range(channels) if channels > 1 else ():
        writers[f"-{channel:04d}-model{mark}.fits"] = partial(_write_channel_model, channel)
    if has_directions:
        writers[f"{mark}.directions.skymodel"] = _write_directions
    return {ending: partial(write, is_true=is_true) for ending, write in writers.items()}


def plan_sky_model(
    image: RadioImage,
    settings: Settings,
    model: SkyModelSettings,
    primary_beam: PrimaryBeam | None = None,
    written_later: Sequence[Path] = (),
) -> ProductPlan:
    """Return the files to be written from a ``CalibrationModel``."""
    channels = 1 if image.cube.frequencies_hz is None else image.cube.channels
    writers_of = partial(_writers_of_sky, channels, has_directions=bool(model.target_flux))
    writers = writers_of(is_true=False)
    writers |= {"-mask.fits": _write_mask, "-sky-residual.fits": _write_residual}
    inputs = Reading(image, settings).input_files
    if model.target_flux:
        _lsmtool()
        writers[".directions.reg"] = _write_facets
    if primary_beam:
        writers |= writers_of(is_true=True)
        inputs += primary_beam.files
    stem = Path(model.outdir or f"{image.base}_skymodel").expanduser() / image.base
    products = [Product(Path(f"{stem}{ending}"), write) for ending, write in writers.items()]
    record = Path(f"{stem}.skymodel{RECORD_ENDING}")
    return ProductPlan(products, inputs, record, ImageIdentity.of(image), written_later).checked()


def _lsmtool() -> Any:
    with require_extra("target_flux needs LSMTool", "calibration"):
        import lsmtool
    return lsmtool


def _write_text(
    lines: Callable[[RadioImage, Selection], Iterator[str]],
    draft: Path,
    model: CalibrationModel,
    *,
    is_true: bool,
) -> None:
    write_lines(draft, lines(model.findings.image, model.sky(is_true=is_true)))


def _write_tigger(draft: Path, model: CalibrationModel, *, is_true: bool) -> None:
    _write_text(partial(tigger_lines, calibrators=model.calibrators), draft, model, is_true=is_true)


def _write_model(draft: Path, model: CalibrationModel, *, is_true: bool) -> None:
    image = model.findings.image
    if is_true or image.cube.channels > 1:
        plane = model.plane_of(model.sky(is_true=is_true).at(1.0))
    else:
        plane = model.mean_plane
    write_plane(draft, image, plane, "sky_model", _FULL_SIZE)


def _write_channel_model(
    channel: int, draft: Path, model: CalibrationModel, *, is_true: bool
) -> None:
    image = model.findings.image
    cube = image.cube
    ratio = model.frequency_ratios[channel]
    plane = model.plane_of(model.sky(is_true=is_true).at(ratio))
    width_hz = cube.channel_widths_hz[channel] if cube.channel_widths_hz else cube.channel_width_hz
    of_channel = image.changed(
        frequency_hz=float(ratio * reference_frequency_hz(image)),
        cube=Cube(cube.read_plane, (image.geometry.beam,), {0: 1.0}, channel_width_hz=width_hz),
    )
    write_plane(draft, of_channel, plane, "sky_model", _FULL_SIZE)


def _write_mask(draft: Path, model: CalibrationModel) -> None:
    write_plane(draft, model.findings.image, model.clean_mask(), "source_mask", _FULL_SIZE)


def _write_residual(draft: Path, model: CalibrationModel) -> None:
    image = model.findings.image
    residual = subtract_restored_model(
        image, model.mean_plane, model.findings.psf, model.findings.cores
    )
    write_plane(draft, image, residual, "sky_resid", _FULL_SIZE)


def _write_directions(draft: Path, model: CalibrationModel, *, is_true: bool) -> None:
    grouped = model.directions
    if is_true:
        grouped = model.lsmtool_model(is_true=True)
        grouped.transfer(model.directions)
        grouped.setPatchPositions(model.directions.getPatchPositions())
    grouped.write(str(draft), addHistory=False)


def _write_facets(draft: Path, model: CalibrationModel) -> None:
    geometry = model.findings.image.geometry.in_j2000()
    rows, columns = geometry.size
    ra, dec = geometry.to_sky(columns / 2, rows / 2)
    width_deg = 1.1 * float(np.hypot(*(geometry.pixel_deg * [columns, rows])))
    table = model.directions.table
    table.meta.update(refRA=float(ra), refDec=float(dec), width=width_deg)
    _lsmtool().tableio.facetRegionWriter(table, str(draft))
