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
    if isinstance(value, str) and value in FORMATS:  # looking for plugins takes time
        return value
    return choice(*FORMATS, *plugins("formats"))(value)


@dataclass(frozen=True, repr=False)
class ContentSettings(Checked):
    """What catalogues hold"""

    srcroot: str | None = option(
        None, text, "The prefix of the source names in sky models. None uses the image's name."
    )
    bbs_patches: str | None = option(
        None,
        choice("single", "source", "gaussian", "mask"),
        "How the bbs format groups Gaussians into patches: a 'single' patch, or one for each "
        "'source', each 'gaussian' or each region of a 'mask'. None writes no patches.",
    )
    bbs_patches_mask: str | None = option(
        None, text, "The mask image for bbs_patches='mask'.", input_file="here"
    )
    bbs_header: str = option(
        "plain",
        choice("plain", "comment"),
        "The style of the first line of the bbs format: 'plain', as PyBDSF writes it, or "
        "'comment', which is the only style that Tigger reads.",
    )
    incl_chan: bool = option(
        False, boolean, "Add columns with the flux in each channel. This needs spectralindex_do."
    )
    incl_empty: bool = option(
        False, boolean, "Add a row to srl for each island in which no Gaussian was fitted."
    )
    correct_proj: bool = option(
        True,
        boolean,
        "Write the sizes and angles in sky models as they are on the sky. False writes them as "
        "they are on the pixel grid.",
    )


@dataclass(frozen=True, repr=False)
class LayoutSettings(Checked):
    """How images are laid out"""

    img_format: str = option(
        "fits", choice("fits", "casa"), "The format of the images: 'fits' or 'casa'."
    )
    mask_dilation: int = option(
        0, integer(0), "Grow island_mask by this many pixels, and close its small gaps.", "px"
    )
    pad_image: bool = option(
        False, boolean, "Pad images that trim_box has cut with zeros, to the size of the input."
    )


@dataclass(frozen=True, repr=False)
class ProductSettings(LayoutSettings, ContentSettings):
    """Files that the task writes"""

    outdir: str | None = option(
        None,
        text,
        "The folder for the products. None means BASE_hetufinder, or hetufinder_batch for a batch.",
    )
    catalogs: tuple[str, ...] = option(
        CATALOG_TYPES,
        many(choice(*ALL_CATALOG_TYPES)),
        "The catalogues to write: any of gaul, srl, hetu and links. [] writes none.",
    )
    formats: tuple[str, ...] = option(
        ("fits", "ds9"),
        many(format_name),
        f"The formats of the catalogues: any of {', '.join(FORMATS)}.",
    )
    images: tuple[str, ...] = option(
        ("rms", "gaus_resid", "source_mask", "sky_model", "sky_resid"),
        many(choice(*IMAGE_TYPES)),
        f"The images to write: any of {', '.join(IMAGE_TYPES)}. [] writes none.",
    )
    report: bool = option(False, boolean, "Also write an HTML report.")
    overview: bool = option(
        False, boolean, "Also write a picture of the sources, the model and the residual."
    )
