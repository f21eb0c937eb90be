"""The rows that every text sky model is written from. They are in J2000."""

from __future__ import annotations

import math
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.text import as_token
from hetufinder.sky.gaussians import ellipse_of, transformed
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage

if TYPE_CHECKING:
    from hetufinder.skymodel.selection import Selection

_THINNEST_PX = 1 / 7
_USUAL_INDEX = -0.8


class ModelRow(NamedTuple):
    """One component. Its axes are FWHMs without the beam, and both are 0 for a point."""

    name: str
    ra_deg: float
    dec_deg: float
    flux_jy: float
    major_deg: float
    minor_deg: float
    pa_deg: float  # from north at the component
    plane_pa_deg: float  # from north at the phase centre, in the plane of projection
    spectral_index: float
    polarised_jy: tuple[float, float, float] = (0.0, 0.0, 0.0)  # Q, U and V
    curvature: float = 0.0  # the index grows by this times ln(frequency / reference frequency)

    @property
    def kind(self) -> str:
        return "GAUSSIAN" if self.major_deg else "POINT"


def reference_frequency_hz(image: RadioImage) -> float:
    """Return the frequency of an image's sky model, or refuse an image that can have none."""
    if image.geometry.wcs is None:
        raise InputError("A sky model needs coordinates and fluxes, which a picture lacks.")
    if image.frequency_hz is None:
        raise InputError(
            "A sky model needs a frequency, and the header has none. Give frequency= in Hz."
        )
    return float(image.frequency_hz)


def ellipses_in_plane(shapes: Floats, geometry: Geometry) -> tuple[Floats, Floats, Floats]:
    """Return shapes in pixels as ellipses in the plane of projection, as imagers give them."""
    assert geometry.wcs is not None
    return ellipse_of(transformed(shapes, geometry.jacobian(*geometry.wcs.wcs.crpix - 1)))


def drawable_axes(major_deg: Floats, minor_deg: Floats, geometry: Geometry) -> list[Floats]:
    """Return FWHMs of which none is under a seventh of a pixel, except those of points.

    WSClean samples a Gaussian on its grid, and a thinner one can miss every pixel. That turns its
    whole restored image to NaN.
    """
    least_deg = np.where(major_deg > 0, _THINNEST_PX * np.max(geometry.pixel_deg), 0.0)
    return [np.maximum(major_deg, least_deg), np.maximum(minor_deg, least_deg)]


def _reference_over_mean_flux(catalogue: Catalogue) -> Floats:
    """Return each Gaussian's flux at the image's frequency, over its flux in the averaged image."""
    image = catalogue.findings.image
    found = catalogue.findings.measurement
    usual = 1 / image.cube.band_mean(_USUAL_INDEX, reference_frequency_hz(image))
    if not found.spectra:
        return np.full(len(found.gaussians), usual)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = found.spectra["gaul"].reference_flux / found.gaussians.flux
    return np.where(np.isfinite(ratio) & (ratio > 0), ratio, usual)


def gaussian_rows(catalogue: Catalogue) -> list[ModelRow]:
    """Return the Gaussian list as a sky model."""
    geometry = catalogue.findings.image.geometry.in_j2000()
    table = catalogue.table_in_frame_of(geometry)

    def column(name: str, otherwise: float) -> Floats:
        return np.nan_to_num(table.columns.get(name, np.full(len(table), np.nan)), nan=otherwise)

    if catalogue.options.correct_proj:
        gaussians = catalogue.findings.measurement.gaussians
        plane_pa = ellipses_in_plane(gaussians.shape - gaussians.beam, geometry)[2]
        major, minor, pa = (table[f"DC_{name}"] for name in ("Maj", "Min", "PA"))
    else:
        major, minor, pa = (table[f"DC_{name}_img_plane"] for name in ("Maj", "Min", "PA"))
        plane_pa = pa
    to_reference = _reference_over_mean_flux(catalogue)
    numbers = [
        table["RA"],
        table["DEC"],
        table["Total_flux"] * to_reference,
        *drawable_axes(major, minor, geometry),
        pa,
        plane_pa,
        column("Spec_Indx", _USUAL_INDEX),
    ]
    polarised = zip(
        *((column(f"Total_{name}", 0) * to_reference).tolist() for name in "QUV"), strict=True
    )
    names = catalogue.names(catalogue.options.srcroot)
    return list(map(ModelRow, names, *(values.tolist() for values in numbers), polarised))


def component_rows(
    image: RadioImage, selection: Selection, *, in_plane: bool = False
) -> list[ModelRow]:
    """Return the components of ``make_skymodel``. With ``in_plane`` their axes are projected."""
    geometry = image.geometry.in_j2000()
    components = selection.components
    spectra = selection.spectra
    x = components.x
    y = components.y
    major, minor, pa = ellipse_of(transformed(components.shape, geometry.jacobian(x, y)))
    plane_major, plane_minor, plane_pa = ellipses_in_plane(components.shape, geometry)
    if in_plane:
        axes = drawable_axes(plane_major, plane_minor, geometry)
    else:
        axes = drawable_axes(major, minor, geometry)
    numbers = [*geometry.to_sky(x, y), spectra.flux, *axes, pa, plane_pa, spectra.index]
    owners = components.owner.tolist()
    names = [f"{patch_name(image, owner)}_c{n}" for n, owner in enumerate(owners)]
    unpolarised = repeat((0.0, 0.0, 0.0))
    columns = (values.tolist() for values in numbers)
    return list(map(ModelRow, names, *columns, unpolarised, spectra.curvature.tolist()))


def patch_name(image: RadioImage, physical_source: int) -> str:
    return f"{as_token(image.base)}_h{physical_source + 1}"


def spectrum_cell(row: ModelRow) -> str:
    """Return the terms of the spectrum as DP3 and WSClean take them, in powers of log10."""
    terms = (
        [row.spectral_index, row.curvature * math.log(10)]
        if row.curvature
        else [row.spectral_index]
    )
    return f"[{','.join(f'{term:.4g}' for term in terms)}]"


def shape_cells(row: ModelRow, pa_deg: float) -> list[str]:
    """Return the axes in arcseconds and the angle, as makesourcedb and WSClean write them."""
    numbers = 3600 * row.major_deg, 3600 * row.minor_deg, pa_deg if row.major_deg else 0
    return [f"{number:.6g}" for number in numbers]
