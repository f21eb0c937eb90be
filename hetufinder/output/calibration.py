"""The products of ``make_skymodel``, as calibration software reads them. All are in J2000."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.errors import InputError, needing
from hetufinder.findings import Findings
from hetufinder.image.gaussians import ellipse_of, transformed
from hetufinder.image.geometry import Geometry
from hetufinder.measure.sources import moments
from hetufinder.output.images import write_plane
from hetufinder.output.options import LayoutOptions
from hetufinder.output.regions import casa_position, decimals_for
from hetufinder.output.sky_models import makesourcedb_cells, reference_frequency_hz
from hetufinder.output.table import as_token
from hetufinder.output.writing import save_lines, writing
from hetufinder.skymodel.model import without_model
from hetufinder.skymodel.selection import Selection


class TextModels:
    def __init__(self, findings: Findings, selection: Selection) -> None:
        self.blobs, self.index = selection.components, selection.index
        self.geometry, self.hertz = (
            findings.image.geometry.in_j2000(),
            reference_frequency_hz(findings),
        )
        base = as_token(findings.image.base)
        self.patches = [f"{base}_h{owner + 1}" for owner in self.blobs.owner.tolist()]
        self.names = [f"{patch}_c{n}" for n, patch in enumerate(self.patches)]

    def _rows(self, *, local_north: bool) -> Iterator[tuple[str, list[float], float]]:
        """Name; RA, Dec, flux, axes and angle; and index.

        Without ``local_north`` shapes are those in the plane of projection, as WSClean gives them.
        """
        blobs, wcs = self.blobs, self.geometry.wcs
        at = (blobs.x, blobs.y) if local_north or wcs is None else wcs.wcs.crpix - 1
        ellipses = ellipse_of(transformed(blobs.shape, self.geometry.jacobian(*at)))
        values = np.column_stack([*self.geometry.to_sky(blobs.x, blobs.y), blobs.flux, *ellipses])
        return zip(self.names, values.tolist(), self.index.tolist(), strict=True)

    def makesourcedb(self) -> Iterator[str]:
        yield (
            "format = Name, Type, Patch, Ra, Dec, I, MajorAxis, MinorAxis, Orientation, "
            f"ReferenceFrequency='{self.hertz}', SpectralIndex='[]', OrientationIsAbsolute"
        )
        decimals, rows, blobs = (
            decimals_for(self.geometry),
            self._rows(local_north=True),
            self.blobs,
        )
        _, first, source = np.unique(blobs.owner, return_index=True, return_inverse=True)
        centres = moments(blobs.x, blobs.y, 0.0, np.abs(blobs.flux), source)[np.argsort(first), :2]
        for (patch, members), *centre in zip(
            groupby(self.patches), *self.geometry.to_sky(*centres.T), strict=False
        ):
            yield f", , {patch}, " + ", ".join(
                casa_position(centre[0], centre[1], decimals=decimals)
            )
            for _, (name, (ra, dec, flux, *ellipse), index) in zip(members, rows, strict=False):
                kind, place, shape = makesourcedb_cells(ra, dec, ellipse, decimals)
                yield ", ".join(
                    [
                        name,
                        kind,
                        patch,
                        *place,
                        f"{flux:.7g}",
                        *shape,
                        str(self.hertz),
                        f"[{index:.4g}]",
                        "true",
                    ]
                )

    def wsclean(self) -> Iterator[str]:
        yield (
            "Format = Name, Type, Ra, Dec, I, SpectralIndex, LogarithmicSI, "
            f"ReferenceFrequency='{self.hertz}', MajorAxis, MinorAxis, Orientation"
        )
        for name, (ra, dec, flux, *ellipse), index in self._rows(local_north=False):
            kind, place, shape = makesourcedb_cells(ra, dec, ellipse, decimals_for(self.geometry))
            spectrum = [f"{flux:.7g}", f"[{index:.4g}]", "true", str(self.hertz)]
            yield ",".join([name, kind, *place, *spectrum, *(shape if ellipse[0] else [""] * 3)])

    def tigger(self) -> Iterator[str]:
        yield "#format: name ra_d dec_d i emaj_d emin_d pa_d spi freq0"
        for name, values, index in self._rows(local_north=True):
            yield " ".join([name, *map(str, values), str(index), str(self.hertz)])


def _write_directions(stem: Path, findings: Findings, target_flux: float) -> Iterator[Path]:
    """Each source of ``target_flux`` leads a direction, which takes the sources nearest to it."""
    with needing("target_flux needs LSMTool (the extra 'calibration')"):
        import lsmtool
    geometry: Geometry = findings.image.geometry.in_j2000()
    model = lsmtool.load(f"{stem}.skymodel")
    brightest = model.getColValues("I", aggregate="sum").max()
    if brightest < target_flux:
        raise InputError(f"No source reaches target_flux: the brightest has {brightest:.3g} Jy.")
    model.group("voronoi", targetFlux=target_flux, method="wmean")
    with writing(path := Path(f"{stem}.directions.skymodel"), findings) as draft:
        model.write(str(draft), addHistory=False)
    yield path
    width_deg = 1.1 * float(np.hypot(*(geometry.pixel_deg * geometry.size[::-1])))
    rows, columns = geometry.size
    model.table.meta.update(
        zip(("refRA", "refDec"), map(float, geometry.to_sky(columns / 2, rows / 2)), strict=True),
        width=width_deg,
    )
    with writing(path := Path(f"{stem}.directions.reg"), findings) as draft:
        lsmtool.tableio.facetRegionWriter(model.table, str(draft))
    yield path


def write_calibration(
    folder: Path, findings: Findings, selection: Selection, target_flux: float | None
) -> Iterator[Path]:
    """Images have the input's full size, which is what an imager predicts from."""
    stem, text = folder / findings.image.base, TextModels(findings, selection)
    for suffix, lines in (
        (".skymodel", text.makesourcedb),
        ("-sources.txt", text.wsclean),
        (".tigger.txt", text.tigger),
    ):
        save_lines(path := Path(f"{stem}{suffix}"), findings, lines())
        yield path
    model: Floats = selection.model.plane()
    apertures = findings.measurement.physical.apertures.only(selection.wanted)
    mask = apertures.covered()
    mask[selection.model.pixels.y.astype(int), selection.model.pixels.x.astype(int)] = True
    residual = without_model(findings.image, model, findings.gauge.cores)
    for suffix, kind, plane in (
        ("-model", "sky_model", model),
        ("-mask", "source_mask", mask),
        ("-sky-residual", "sky_resid", residual),
    ):
        with writing(path := Path(f"{stem}{suffix}.fits"), findings) as draft:
            write_plane(draft, findings.image, plane, kind, LayoutOptions(pad_image=True))
        yield path
    if target_flux:
        yield from _write_directions(stem, findings, target_flux)
