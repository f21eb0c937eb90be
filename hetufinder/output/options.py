"""Every option of the writers, once."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.definitions import option
from hetufinder.plugins import plugins
from hetufinder.values import boolean, choice, integer, many, text

CATALOG_TYPES = ("gaul", "srl", "hetu")
FORMATS = ("fits", "ascii", "csv", "bbs", "ds9", "kvis", "star", "casabox", "sagecal")
IMAGE_TYPES = (
    "ch0", "rms", "mean", "island_mask", "gaus_model", "gaus_resid", "pi",
    "source_mask", "sky_model", "sky_resid",
)  # fmt: skip


def _format(value: object) -> str:
    return choice(*FORMATS, *plugins("formats"))(value)


@dataclass(frozen=True)
class FileOptions:
    outfile: str | None = option(None, text, "The file to write; None names it after the input.")
    clobber: bool = option(False, boolean, "Replace the file if it exists.")


@dataclass(frozen=True)
class ContentOptions:
    """What catalogues hold"""

    srcroot: str | None = option(
        None, text, "Start of the names in sky models; None is the input's."
    )
    bbs_patches: str | None = option(
        None,
        choice("single", "source", "gaussian", "mask"),
        "Patches in bbs: a 'single' one, or one a 'source', a 'gaussian' or a region of a 'mask'.",
    )
    bbs_patches_mask: str | None = option(None, text, "The image for bbs_patches='mask'.")
    bbs_header: str = option(
        "plain",
        choice("plain", "comment"),
        "First line of bbs: 'plain' as PyBDSF writes it, or 'comment', the only form Tigger reads.",
    )
    incl_chan: bool = option(False, boolean, "Add each channel's flux, with spectralindex_do.")
    incl_empty: bool = option(False, boolean, "Add a row to srl for each island without a fit.")
    correct_proj: bool = option(
        True, boolean, "Give sky models their sizes and angles on the sky, not on the pixel grid."
    )


@dataclass(frozen=True)
class CatalogOptions(ContentOptions, FileOptions):
    """write_catalog"""

    format: str = option("bbs", _format, f"One of {', '.join(FORMATS)}.")
    catalog_type: str = option(
        "gaul",
        choice(*CATALOG_TYPES),
        "Gaussians ('gaul'), sources ('srl') or physical sources ('hetu').",
    )
    force_output: bool = option(False, boolean, "Write the file even if it has no rows.")


@dataclass(frozen=True)
class LayoutOptions:
    """How images are laid out"""

    img_format: str = option("fits", choice("fits", "casa"), "'fits' or 'casa'.")
    mask_dilation: int = option(
        0, integer(0), "Grow island_mask by this, and close small gaps.", "px"
    )
    pad_image: bool = option(False, boolean, "Pad a trimmed image with zeros to the input's size.")


@dataclass(frozen=True)
class ExportOptions(LayoutOptions, FileOptions):
    """export_image"""

    img_type: str = option("gaus_resid", choice(*IMAGE_TYPES), f"One of {', '.join(IMAGE_TYPES)}.")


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
    psf_major: bool = option(False, boolean, "Not available: needs psf_vary_do.")
    psf_minor: bool = option(False, boolean, "Not available: needs psf_vary_do.")
    psf_pa: bool = option(False, boolean, "Not available: needs psf_vary_do.")
    broadcast: bool = option(False, boolean, "Not available: needs a SAMP hub.")


@dataclass(frozen=True)
class ProductOptions:
    """Files that the task writes"""

    outdir: str | None = option(
        None, text, "Folder for the products; None is BASE_hetufinder, or hetufinder_batch."
    )
    catalogs: tuple[str, ...] = option(
        CATALOG_TYPES, many(choice(*CATALOG_TYPES)), "The catalogues to write; [] for none."
    )
    formats: tuple[str, ...] = option(
        ("fits", "ds9"), many(_format), f"Their formats, of {', '.join(FORMATS)}."
    )
    images: tuple[str, ...] = option(
        ("rms", "gaus_resid", "source_mask", "sky_model", "sky_resid"),
        many(choice(*IMAGE_TYPES)),
        f"The images to write, of {', '.join(IMAGE_TYPES)}; [] for none.",
    )
    report: bool = option(False, boolean, "Also write an HTML report.")
    overview: bool = option(False, boolean, "Also draw the sources, the model and the residual.")


@dataclass(frozen=True)
class ArchiveOptions:
    """Files that the Python call writes by itself"""

    outdir: str | None = option(
        None, text, "Folder for the log and output_all; None is the input's."
    )
    output_all: bool = option(False, boolean, "Write every product into BASE_pybdsf/.")
    opdir_overwrite: str = option(
        "overwrite", choice("overwrite", "append"), "'append' writes into a new, dated subfolder."
    )
    solnname: str | None = option(None, text, "Added to the name of that folder.")
    savefits_rmsim: bool = option(False, boolean, "Write only its rms map.")
    savefits_meanim: bool = option(False, boolean, "Write only its mean map.")
    savefits_normim: bool = option(False, boolean, "Write only its signal-to-noise image.")
    savefits_rankim: bool = option(False, boolean, "Write only its image of island numbers.")
    savefits_residim: bool = option(False, boolean, "Write only its residual.")
    savefits_modelim: bool = option(False, boolean, "Write only its model.")
    savefits_det_rmsim: bool = option(False, boolean, "Write only its detection rms map.")
    savefits_det_meanim: bool = option(False, boolean, "Write only its detection mean map.")
