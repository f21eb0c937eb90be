"""Every option of the writers, once."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.fields import Checked, option
from hetufinder.core.parsers import boolean, choice, integer, many, text
from hetufinder.core.plugins import plugins

CATALOG_TYPES = ("gaul", "srl", "hetu")
ALL_CATALOG_TYPES = (*CATALOG_TYPES, "links")  # the last is written only if it is asked for
FORMATS = ("fits", "ascii", "csv", "bbs", "ds9", "kvis", "star", "casabox", "sagecal", "votable")
IMAGE_TYPES = (
    "ch0", "rms", "mean", "island_mask", "gaus_model", "gaus_resid", "pi",
    "source_mask", "sky_model", "sky_resid",
    "psf_major", "psf_minor", "psf_pa", "psf_ratio", "psf_ratio_aper",
)  # fmt: skip


def format_name(value: object) -> str:
    return choice(*FORMATS, *plugins("formats"))(value)


@dataclass(frozen=True, repr=False)
class ContentSettings(Checked):
    """What catalogues hold"""

    srcroot: str | None = option(
        None, text, "Start of the names in sky models; None is the input's."
    )
    bbs_patches: str | None = option(
        None,
        choice("single", "source", "gaussian", "mask"),
        "Patches in bbs: a 'single' one, or one a 'source', a 'gaussian' or a region of a 'mask'.",
    )
    bbs_patches_mask: str | None = option(
        None, text, "The image for bbs_patches='mask'.", input_file="here"
    )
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


@dataclass(frozen=True, repr=False)
class LayoutSettings(Checked):
    """How images are laid out"""

    img_format: str = option("fits", choice("fits", "casa"), "'fits' or 'casa'.")
    mask_dilation: int = option(
        0, integer(0), "Grow island_mask by this, and close small gaps.", "px"
    )
    pad_image: bool = option(False, boolean, "Pad a trimmed image with zeros to the input's size.")


@dataclass(frozen=True, repr=False)
class ProductSettings(LayoutSettings, ContentSettings):
    """Files that the task writes"""

    outdir: str | None = option(
        None, text, "Folder for the products; None is BASE_hetufinder, or hetufinder_batch."
    )
    catalogs: tuple[str, ...] = option(
        CATALOG_TYPES,
        many(choice(*ALL_CATALOG_TYPES)),
        "The catalogues to write, of these and 'links'; [] for none.",
    )
    formats: tuple[str, ...] = option(
        ("fits", "ds9"), many(format_name), f"Their formats, of {', '.join(FORMATS)}."
    )
    images: tuple[str, ...] = option(
        ("rms", "gaus_resid", "source_mask", "sky_model", "sky_resid"),
        many(choice(*IMAGE_TYPES)),
        f"The images to write, of {', '.join(IMAGE_TYPES)}; [] for none.",
    )
    report: bool = option(False, boolean, "Also write an HTML report.")
    overview: bool = option(False, boolean, "Also draw the sources, the model and the residual.")
