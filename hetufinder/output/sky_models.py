"""The Gaussians as text sky models: makesourcedb (bbs) and SAGECal. Both are in J2000."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hetufinder.arrays import Floats
from hetufinder.detect.islands import connected
from hetufinder.errors import InputError
from hetufinder.findings import Findings
from hetufinder.image.companion import read_companion
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.regions import casa_position, decimals_for
from hetufinder.output.table import as_token

_USUAL_INDEX = -0.8
_LEAST_AXIS_DEG = 1e-5  # SAGECal needs both axes of a Gaussian


def reference_frequency_hz(findings: Findings) -> float:
    if findings.image.is_picture:
        raise InputError("A sky model needs coordinates and fluxes, which a picture lacks.")
    if findings.image.frequency_hz is None:
        raise InputError(
            "A sky model needs a frequency, and the header has none. Give frequency= in Hz."
        )
    return float(findings.image.frequency_hz)


def makesourcedb_cells(
    ra: float, dec: float, ellipse_deg: Sequence[float], decimals: int
) -> tuple[str, tuple[str, str], list[str]]:
    """The type, the position, and the axes in arcseconds with the angle."""
    major, minor, angle = ellipse_deg
    shape = [f"{value:.6g}" for value in (3600 * major, 3600 * minor, angle if major else 0)]
    return "GAUSSIAN" if major else "POINT", casa_position(ra, dec, decimals=decimals), shape


def _model_rows(catalogue: Catalogue) -> Floats:
    """(n, 10) RA, Dec, I, Q, U, V, deconvolved major, minor and angle, and spectral index."""
    table = catalogue.with_geometry(catalogue.findings.image.geometry.in_j2000()).table
    plane = "" if catalogue.options.correct_proj else "_img_plane"

    def column(name: str, otherwise: float) -> Floats:
        return np.nan_to_num(table.columns.get(name, np.full(len(table), np.nan)), nan=otherwise)

    stokes = [table["Total_flux"], *(column(f"Total_{name}", 0) for name in "QUV")]
    shape = [table[f"DC_{name}{plane}"] for name in ("Maj", "Min", "PA")]
    return np.column_stack(
        [table["RA"], table["DEC"], *stokes, *shape, column("Spec_Indx", _USUAL_INDEX)]
    )


def _patches(catalogue: Catalogue) -> list[str | None]:
    """The patch of each Gaussian: empty if there are no patches, None to leave it out."""
    options, table, image = catalogue.options, catalogue.table, catalogue.findings.image
    base = as_token(options.srcroot or image.base)
    if options.bbs_patches == "mask":
        if not options.bbs_patches_mask:
            raise InputError("bbs_patches='mask' needs the name of an image in bbs_patches_mask.")
        mask = read_companion(
            Path(options.bbs_patches_mask),
            image.cube,
            image.geometry,
            "bbs_patches_mask",
            convert=False,
        )
        regions = connected(np.abs(mask), edge=1e-30, peak=0.0)
        found = regions.id_at(*np.rint([table["Xposn"], table["Yposn"]]).astype(int))
        return [f"patch_{n}" if n >= 0 else None for n in found]
    pattern = {"single": "{0}_patch", "source": "{0}_patch_s{1}", "gaussian": "{0}_patch_w{2}_g{3}"}
    chosen = pattern.get(options.bbs_patches or "", "")
    return [chosen.format(base, *ids) for ids in table.rows("Source_id", "Wave_id", "Gaus_id")]


def bbs_lines(catalogue: Catalogue) -> Iterator[str]:
    options, frequency = catalogue.options, f"{reference_frequency_hz(catalogue.findings):.5e}"
    rows, names, patches = (
        _model_rows(catalogue),
        catalogue.names(options.srcroot),
        _patches(catalogue),
    )
    fields = [
        "Name",
        "Type",
        *["Patch"] * bool(options.bbs_patches),
        "Ra",
        "Dec",
        "I",
        "Q",
        "U",
        "V",
    ]
    fields += [
        "MajorAxis",
        "MinorAxis",
        "Orientation",
        f"ReferenceFrequency='{frequency}'",
        "SpectralIndex='[]'",
    ]
    # Unless told that angles are from local north, DP3 takes them from north at the phase centre.
    layout = ", ".join(fields + ["OrientationIsAbsolute"] * options.correct_proj)
    yield f"format = {layout}" if options.bbs_header == "plain" else f"# ({layout}) = format"

    members: dict[str, list[int]] = {}
    for n in np.argsort(-rows[:, 2], kind="stable"):
        if (patch := patches[n]) is not None:
            members.setdefault(patch, []).append(n)
    decimals = decimals_for(catalogue.findings.image.geometry)
    for patch, own in sorted(members.items(), key=lambda item: -rows[item[1], 2].sum()):
        yield ""
        if patch:
            yield f", , {patch}, 00:00:00, +00.00.00"
        for n in own:
            ra, dec, *stokes, major, minor, angle, index = rows[n].tolist()
            kind, place, shape = makesourcedb_cells(ra, dec, (major, minor, angle), decimals)
            cells = [names[n], kind, *[patch] * bool(patch), *place]
            cells += [f"{flux:.5e}" if flux else "0.0" for flux in stokes]
            yield ", ".join(
                [*cells, *shape, frequency, f"[{index:.4g}]", *["true"] * options.correct_proj]
            )


def sagecal_lines(catalogue: Catalogue) -> Iterator[str]:
    frequency, rows = reference_frequency_hz(catalogue.findings), _model_rows(catalogue)
    names, geometry = catalogue.names(catalogue.options.srcroot), catalogue.findings.image.geometry
    decimals, least = decimals_for(geometry), min(_LEAST_AXIS_DEG, geometry.beam.minor_deg / 50)
    yield "# SAGECal sky model; axes and angles are in radians"
    yield "# name h m s d m s I Q U V spectral_index RM extent_X extent_Y pos_angle freq0"
    for n in np.argsort(-rows[:, 2], kind="stable"):
        ra, dec, *stokes, major, minor, angle, index = rows[n].tolist()
        shape = (max(major, least) / 2, max(minor, least) / 2, angle - 90) if major else (0, 0, 0)
        hours, degrees = casa_position(ra, dec, decimals=decimals)
        place = f"{hours.replace(':', ' ')} {degrees.replace('.', ' ', 2)}"
        numbers = (*stokes, index, 0, *map(math.radians, shape), frequency)
        yield f"{'G' if major else 'P'}{names[n]} {place} " + " ".join(
            f"{value:.7g}" for value in numbers
        )
