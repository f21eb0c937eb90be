"""One image from its file to its products, as the tasks and a batch's workers run it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Values, from_options, options_of
from hetufinder.measure.channel_beams import with_matched_channels
from hetufinder.measure.spectra import channel_frequencies_of
from hetufinder.output.products import check_products, plan_products, product_settings
from hetufinder.output.settings import ProductSettings
from hetufinder.output.summary import RunLog
from hetufinder.output.writing import check_writable
from hetufinder.pipeline.findings import Findings, Reading
from hetufinder.pipeline.run import Progress, run_stages
from hetufinder.pipeline.settings import FINDING_OPTIONS, IGNORED_PYBDSF_OPTIONS, Settings
from hetufinder.read.series import names_image
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.settings import SkyModelSettings
from hetufinder.survey.settings import SpreadSettings
from hetufinder.survey.tiles import network_on, read_whole_or_tiled

_CATALOGUE_SPECTRA_OPTIONS = ("specind_snr", "specind_maxchan", "flagchan_snr")

_log = logging.getLogger(__name__)


class Run(NamedTuple):
    results: Reading
    files: list[Path]
    summary: list[str]


def changed_options(values: Values) -> Values:
    """Return those of a task's options that the log shows: all but the ones at their default."""
    known = FINDING_OPTIONS | IGNORED_PYBDSF_OPTIONS | options_of(ProductSettings, SpreadSettings)
    return {
        name: v for name, v in values.items() if name not in known or not known[name].is_default(v)
    }


def process_file(
    values: Values, progress: Progress | None = None, written_later: Sequence[Path] = ()
) -> Run:
    """Do the task process_image with the checked options ``values``, which name an outdir."""
    settings = Settings.from_values(values)
    stop_at = values.get("stop_at")
    products = product_settings(values, stop_at)
    check_products(settings, products)
    with _logged(values, settings) as log:
        image = _read(values, settings)
        plan = plan_products(image, settings, products, written_later)
        with network_on(values.get("scheduler"), settings.network) as backend:
            results = run_stages(image, settings, progress, stop_at=stop_at, backend=backend)
    summary = log.finish(results)
    return Run(results, plan.write(results), summary)


def model_file(
    values: Values, progress: Progress | None = None, written_later: Sequence[Path] = ()
) -> Run:
    """Do the task make_skymodel. A cube gives spectral indices unless that is turned off."""
    from hetufinder.output import calibration

    settings = Settings.from_values(values)
    wanted = from_options(SkyModelSettings, values)
    with _logged(values, settings) as log:
        image = _read(values, settings)
        calibration.check_modelled_image(image)
        fits_spectra = values.get("spectralindex_do", True) and image.cube.channels > 1
        if fits_spectra:
            channel_frequencies_of(image.cube, settings.spectra)
        primary_beam = calibration.read_primary_beam(image, settings, wanted)
        plan = calibration.plan_sky_model(image, settings, wanted, primary_beam, written_later)
        image = with_matched_channels(image, settings.spectra, settings.read.collapse_mode)
        # The model's own components get the spectra, so the catalogues need none.
        settings = settings.with_options({"spectralindex_do": False})
        findings = cast(Findings, run_stages(image, settings, progress))
    summary = log.finish(findings)
    model = calibration.CalibrationModel(findings, wanted, fits_spectra, primary_beam)
    files = plan.write(model)
    components = model.apparent.components
    outcome = [
        f"{len(set(components.owner.tolist()))} sources as {len(components)} components, "
        f"{model.apparent.spectra.flux.sum():.4g} Jy"
    ]
    idle = [name for name in _CATALOGUE_SPECTRA_OPTIONS if name in changed_options(values)]
    if idle:
        outcome.append(f"Note: without effect on a sky model: {', '.join(idle)}")
    for warning in model.warnings:
        _log.warning("%s: %s", image.name, warning)
        outcome.append(f"Warning: {warning}")
    if idle or model.warnings:
        log.append(outcome)
    return Run(findings, files, summary + outcome)


def _read(values: Values, settings: Settings) -> RadioImage:
    folder = Path(values["outdir"]).expanduser()
    check_writable(folder)
    return read_whole_or_tiled(settings.read, from_options(SpreadSettings, values), folder)


@contextmanager
def _logged(values: Values, settings: Settings) -> Iterator[RunLog]:
    """Yield the run's log, which gets the cause if the block refuses an image that exists."""
    path = settings.read.path
    log = RunLog(Path(values["outdir"]), path.name, changed_options(values))
    try:
        yield log
    except InputError as error:
        if names_image(path):
            log.append([f"Error: {error}"])
        raise
