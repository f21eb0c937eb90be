"""The options of PyBDSF's writers, of ``show_fit`` and of ``output_all``."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.fields import Checked, option
from hetufinder.core.parsers import boolean, choice, text
from hetufinder.output.settings import (
    ALL_CATALOG_TYPES,
    FORMATS,
    IMAGE_TYPES,
    ContentSettings,
    LayoutSettings,
    format_name,
)


@dataclass(frozen=True)
class FileOptions(Checked):
    outfile: str | None = option(
        None, text, "The file to write. None names it after the input image."
    )
    clobber: bool = option(False, boolean, "Replace the file if it exists.")


@dataclass(frozen=True)
class CatalogOptions(ContentSettings, FileOptions):
    """write_catalog"""

    format: str = option(
        "bbs", format_name, f"The format of the catalogue: one of {', '.join(FORMATS)}."
    )
    catalog_type: str = option(
        "gaul",
        choice(*ALL_CATALOG_TYPES),
        "The catalogue to write: Gaussians ('gaul'), sources ('srl'), physical sources ('hetu') "
        "or the possible joins between sources ('links').",
    )
    force_output: bool = option(False, boolean, "Write the file even if it has no rows.")


@dataclass(frozen=True)
class ExportOptions(LayoutSettings, FileOptions):
    """export_image"""

    img_type: str = option(
        "gaus_resid", choice(*IMAGE_TYPES), f"The image to write: one of {', '.join(IMAGE_TYPES)}."
    )


@dataclass(frozen=True)
class PanelOptions:
    """show_fit"""

    ch0_image: bool = option(True, boolean, "Show the image.")
    rms_image: bool = option(True, boolean, "Show the rms map.")
    mean_image: bool = option(True, boolean, "Show the mean map.")
    ch0_islands: bool = option(True, boolean, "Show the islands and Gaussians on the image.")
    ch0_flagged: bool = option(False, boolean, "Show the rejected Gaussians on the image.")
    gresid_image: bool = option(True, boolean, "Show the image minus the Gaussians.")
    gmodel_image: bool = option(True, boolean, "Show the Gaussians.")
    pi_image: bool = option(False, boolean, "Show the polarised intensity.")
    source_seds: bool = option(False, boolean, "Show the spectra of the brightest sources.")
    hetu_sources: bool = option(False, boolean, "Show the physical sources, by class.")
    sresid_image: bool = option(False, boolean, "Not available: needs shapelets.")
    smodel_image: bool = option(False, boolean, "Not available: needs shapelets.")
    psf_major: bool = option(False, boolean, "Show the major axis of the PSF.")
    psf_minor: bool = option(False, boolean, "Show the minor axis of the PSF.")
    psf_pa: bool = option(False, boolean, "Show the position angle of the PSF.")
    broadcast: bool = option(False, boolean, "Not available: needs a SAMP hub.")


@dataclass(frozen=True)
class ArchiveOptions:
    """Files that process_image writes by itself, in Python and in the shell"""

    outdir: str | None = option(
        None,
        text,
        "The folder for the log and for BASE_pybdsf/. None means the folder of the input image.",
    )
    output_all: bool = option(False, boolean, "Write every product into BASE_pybdsf/.")
    opdir_overwrite: str = option(
        "overwrite",
        choice("overwrite", "append"),
        "'overwrite' replaces the files in BASE_pybdsf/, and 'append' writes into a new, dated "
        "subfolder.",
    )
    solnname: str | None = option(
        None, text, "Text that is added to the name of the folder BASE_pybdsf."
    )
    savefits_rmsim: bool = option(False, boolean, "Write the rms map into BASE_pybdsf/.")
    savefits_meanim: bool = option(False, boolean, "Write the mean map into BASE_pybdsf/.")
    savefits_normim: bool = option(
        False, boolean, "Write the signal-to-noise image into BASE_pybdsf/."
    )
    savefits_rankim: bool = option(
        False, boolean, "Write the image of island numbers into BASE_pybdsf/."
    )
    savefits_residim: bool = option(False, boolean, "Write the residual image into BASE_pybdsf/.")
    savefits_modelim: bool = option(
        False, boolean, "Write the image of the Gaussians into BASE_pybdsf/."
    )
    savefits_det_rmsim: bool = option(
        False, boolean, "Write the detection image's rms map into BASE_pybdsf/."
    )
    savefits_det_meanim: bool = option(
        False, boolean, "Write the detection image's mean map into BASE_pybdsf/."
    )
