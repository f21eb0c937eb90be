"""The products of ``make_skymodel``, as calibration software reads them."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.core.errors import InputError, require_extra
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
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.model import subtract_restored_model
from hetufinder.skymodel.selection import Selection, select_components
from hetufinder.skymodel.settings import SkyModelSettings


@dataclass(frozen=True)
class CalibrationModel:
    """The part of a run's sky model that a calibrator is given."""

    findings: Findings
    settings: SkyModelSettings

    @cached_property
    def selection(self) -> Selection:
        found = self.findings.measurement
        sky = self.findings.sky_model, found.sources, found.physical, found.spectra.get("srl")
        return select_components(self.findings.image, *sky, self.settings)

    def model_plane(self) -> Floats:
        return self.selection.model.plane(self.findings.image.pixels)

    def clean_mask(self) -> Flags:
        apertures = self.findings.measurement.physical.apertures.select(self.selection.wanted)
        mask = apertures.covered(self.findings.image.pixels)
        pixels = self.selection.model.pixels
        mask[pixels.y.astype(int), pixels.x.astype(int)] = True
        return mask

    def residual(self) -> Floats:
        return subtract_restored_model(self.findings.image, self.model_plane(), self.findings.cores)

    @cached_property
    def directions(self) -> Any:
        """LSMTool's model, in which each source of ``target_flux`` takes those nearest to it."""
        image = self.findings.image
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sources.skymodel")
            write_lines(path, calibration_lines(image, self.selection))
            model = _lsmtool().load(str(path))
        brightest = model.getColValues("I", aggregate="sum").max()
        if brightest < self.settings.target_flux:
            raise InputError(
                f"No source reaches target_flux: the brightest has {brightest:.3g} Jy."
            )
        model.group("voronoi", targetFlux=self.settings.target_flux, method="wmean")
        return model


def plan_sky_model(
    image: RadioImage,
    settings: Settings,
    model: SkyModelSettings,
    written_later: Sequence[Path] = (),
) -> ProductPlan:
    """Return the files to be written from a ``CalibrationModel``."""
    reference_frequency_hz(image)
    writers: dict[str, Callable[[Path, CalibrationModel], None]] = {
        ".skymodel": partial(_write_text, calibration_lines),
        "-sources.txt": partial(_write_text, wsclean_lines),
        ".tigger.txt": partial(_write_text, tigger_lines),
        "-model.fits": partial(_write_image, CalibrationModel.model_plane, "sky_model"),
        "-mask.fits": partial(_write_image, CalibrationModel.clean_mask, "source_mask"),
        "-sky-residual.fits": partial(_write_image, CalibrationModel.residual, "sky_resid"),
    }
    if model.target_flux:
        _lsmtool()
        writers |= {".directions.skymodel": _write_directions, ".directions.reg": _write_facets}
    stem = Path(model.outdir or f"{image.base}_skymodel").expanduser() / image.base
    products = [Product(Path(f"{stem}{ending}"), write) for ending, write in writers.items()]
    record = Path(f"{stem}.skymodel{RECORD_ENDING}")
    inputs = Reading(image, settings).input_files
    return ProductPlan(products, inputs, record, ImageIdentity.of(image), written_later).checked()


def _lsmtool() -> Any:
    with require_extra("target_flux needs LSMTool", "calibration"):
        import lsmtool
    return lsmtool


def _write_text(
    lines: Callable[[RadioImage, Selection], Iterator[str]], draft: Path, model: CalibrationModel
) -> None:
    write_lines(draft, lines(model.findings.image, model.selection))


def _write_image(
    draw: Callable[[CalibrationModel], Array], kind: str, draft: Path, model: CalibrationModel
) -> None:
    """Write it at the input's full size, which is what an imager predicts from."""
    write_plane(draft, model.findings.image, draw(model), kind, LayoutSettings(pad_image=True))


def _write_directions(draft: Path, model: CalibrationModel) -> None:
    model.directions.write(str(draft), addHistory=False)


def _write_facets(draft: Path, model: CalibrationModel) -> None:
    geometry = model.findings.image.geometry.in_j2000()
    rows, columns = geometry.size
    ra, dec = geometry.to_sky(columns / 2, rows / 2)
    width_deg = 1.1 * float(np.hypot(*(geometry.pixel_deg * [columns, rows])))
    table = model.directions.table
    table.meta.update(refRA=float(ra), refDec=float(dec), width=width_deg)
    _lsmtool().tableio.facetRegionWriter(table, str(draft))
