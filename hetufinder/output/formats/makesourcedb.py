"""Sky models as makesourcedb text: PyBDSF's bbs catalogue, and the model of ``make_skymodel``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hetufinder.core.errors import InputError
from hetufinder.measure.moments import moments
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.formats.model_rows import (
    ModelRow,
    component_rows,
    gaussian_rows,
    patch_name,
    reference_frequency_hz,
    shape_cells,
    spectrum_cell,
)
from hetufinder.output.formats.overlays import casa_position, decimals_for
from hetufinder.output.settings import ContentSettings
from hetufinder.output.text import as_token
from hetufinder.read.companion import read_companion
from hetufinder.sky.flood import connected
from hetufinder.sky.image import RadioImage
from hetufinder.sky.pixel_sets import PixelSets

if TYPE_CHECKING:
    from hetufinder.skymodel.selection import Selection


class Patch(NamedTuple):
    name: str  # empty in a file without patches
    rows: list[ModelRow]
    centre_deg: tuple[float, float] | None = None


def makesourcedb_lines(
    patches: Sequence[Patch],
    image: RadioImage,
    *,
    has_patches: bool,
    has_polarisation: bool,
    is_absolute: bool,
    header: str = "plain",
) -> Iterator[str]:
    """Yield the lines of a model.

    With ``is_absolute`` the angles are from local north, and a column tells DP3 so. WSClean refuses
    that column. Without it, both take the angles to be in the plane of projection.
    """
    frequency = (
        str(reference_frequency_hz(image))
        if is_absolute
        else f"{reference_frequency_hz(image):.5e}"
    )
    fields = ["Name", "Type", "Patch"] if has_patches else ["Name", "Type"]
    fields += ["Ra", "Dec", "I", "Q", "U", "V"] if has_polarisation else ["Ra", "Dec", "I"]
    fields += [
        "MajorAxis",
        "MinorAxis",
        "Orientation",
        f"ReferenceFrequency='{frequency}'",
        "SpectralIndex='[]'",
    ]
    if is_absolute:
        fields.append("OrientationIsAbsolute")
    yield (
        f"format = {', '.join(fields)}"
        if header == "plain"
        else f"# ({', '.join(fields)}) = format"
    )

    decimals = decimals_for(image.geometry)
    for patch in patches:
        yield ""
        if patch.name:
            centre = ("00:00:00", "+00.00.00")
            if patch.centre_deg:
                centre = casa_position(*patch.centre_deg, decimals=decimals)
            yield f", , {patch.name}, {', '.join(centre)}"
        for row in patch.rows:
            cells = [row.name, row.kind, patch.name] if has_patches else [row.name, row.kind]
            cells += casa_position(row.ra_deg, row.dec_deg, decimals=decimals)
            fluxes = (row.flux_jy, *row.polarised_jy) if has_polarisation else (row.flux_jy,)
            cells += [f"{flux:.6e}" if flux else "0.0" for flux in fluxes]
            cells += shape_cells(row, row.pa_deg if is_absolute else row.plane_pa_deg)
            cells += [frequency, spectrum_cell(row)]
            yield ", ".join([*cells, "true"] if is_absolute else cells)


def patch_regions(image: RadioImage, content: ContentSettings) -> PixelSets | None:
    """Return the regions of ``bbs_patches_mask``, if the patches are to follow them."""
    if content.bbs_patches != "mask":
        return None
    if not content.bbs_patches_mask:
        raise InputError("bbs_patches='mask' needs the name of an image in bbs_patches_mask.")
    mask = read_companion(Path(content.bbs_patches_mask), image, "bbs_patches_mask", convert=False)
    return connected(np.abs(mask, out=mask), edge=1e-30, peak=0.0)


def _patch_names(catalogue: Catalogue) -> list[str | None]:
    """Return the patch of each Gaussian: empty if there are no patches, None to leave it out."""
    content = catalogue.options
    table = catalogue.table
    image = catalogue.findings.image
    regions = patch_regions(image, content)
    if regions is not None:
        found = regions.id_at(*np.rint([table["Xposn"], table["Yposn"]]).astype(int))
        return [f"patch_{n}" if n >= 0 else None for n in found]
    base = as_token(content.srcroot or image.base)
    patterns = {
        "single": "{0}_patch",
        "source": "{0}_patch_s{1}",
        "gaussian": "{0}_patch_w{2}_g{3}",
    }
    pattern = patterns.get(content.bbs_patches or "", "")
    return [pattern.format(base, *ids) for ids in table.rows("Source_id", "Wave_id", "Gaus_id")]


def bbs_lines(catalogue: Catalogue) -> Iterator[str]:
    """Yield PyBDSF's bbs catalogue, with the brightest patch and Gaussian first."""
    named_rows = zip(_patch_names(catalogue), gaussian_rows(catalogue), strict=True)
    patches: dict[str, Patch] = {}
    for name, row in sorted(named_rows, key=lambda pair: -pair[1].flux_jy):
        if name is not None:
            patches.setdefault(name, Patch(name, [])).rows.append(row)
    return makesourcedb_lines(
        sorted(patches.values(), key=lambda patch: -sum(row.flux_jy for row in patch.rows)),
        catalogue.findings.image,
        has_patches=bool(catalogue.options.bbs_patches),
        has_polarisation=True,
        is_absolute=False,
        header=catalogue.options.bbs_header,
    )


def calibration_lines(image: RadioImage, selection: Selection) -> Iterator[str]:
    """Yield the model of ``make_skymodel``, with a patch at each physical source's centroid."""
    components = selection.components
    owners, source = np.unique(components.owner, return_inverse=True)
    centroids = moments(components.x, components.y, 0.0, np.abs(components.flux), source)
    ra, dec = image.geometry.in_j2000().to_sky(centroids[:, 0], centroids[:, 1])
    patches: dict[int, Patch] = {}
    for n, row in zip(source.tolist(), component_rows(image, selection), strict=True):
        if n not in patches:
            patches[n] = Patch(patch_name(image, owners[n]), [], (ra[n], dec[n]))
        patches[n].rows.append(row)
    return makesourcedb_lines(
        list(patches.values()), image, has_patches=True, has_polarisation=False, is_absolute=True
    )
