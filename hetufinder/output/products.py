"""What a run writes, and under which names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.errors import InputError
from hetufinder.core.fields import (
    Values,
    from_options,
    named_files,
    options_of,
    or_default,
    parse_all,
)
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.formats.makesourcedb import patch_regions
from hetufinder.output.formats.registry import check_format, format_of
from hetufinder.output.identity import ImageIdentity
from hetufinder.output.images import write_image
from hetufinder.output.settings import IMAGE_TYPES, ContentSettings, LayoutSettings, ProductSettings
from hetufinder.output.writing import RECORD_ENDING, Format, Product, ProductPlan, save_figure
from hetufinder.pipeline.findings import Detection, Findings, Reading
from hetufinder.pipeline.settings import Settings
from hetufinder.read.casa import casa_image_class
from hetufinder.sky.image import RadioImage

REPORT_ENDING = ".report.html"


@checks_arguments
def write_products(
    findings: Findings,
    outdir: str | Path | None = None,
    settings: ProductSettings | None = None,
    **options: Any,
) -> list[Path]:
    """Write catalogues, regions and images, in place of those of the last run on this image.

    The files are replaced as a set. Those of the last run that are not written again are removed,
    and another image's products of the same name are never replaced.

    Parameters
    ----------
    findings : Findings
    outdir : path, optional
        The default is ``BASE_hetufinder``, where BASE is the image's name without its ending.
    settings : ProductSettings, optional
    **options
        Fields of `ProductSettings`, such as ``catalogs``, ``formats``, ``images`` and ``report``.
        They override ``settings``.

    Returns
    -------
    list of Path
        The files, named as ``BASE.srl.fits`` and ``BASE.rms.fits`` are.

    Examples
    --------
    >>> paths = hf.write_products(findings, "out", catalogs=["srl"], images=["rms"])
    >>> [path.name for path in paths]
    ['field.srl.fits', 'field.srl.reg', 'field.rms.fits']
    """
    if not isinstance(findings, Findings):
        raise InputError("write_products takes what find_sources returns.")
    given = parse_all(options | ({"outdir": outdir} if outdir else {}), options_of(ProductSettings))
    settings = replace(or_default(settings, ProductSettings), **given)
    return plan_products(findings.image, findings.settings, settings).write(findings)


def product_settings(values: Values, stop_at: str | None) -> ProductSettings:
    """Return the products that a task's options ask for. An early stop has other defaults."""
    if not stop_at:
        return from_options(ProductSettings, values)
    usual = {
        "catalogs": (),
        "formats": (),
        "images": ("rms", "island_mask") if stop_at == "isl" else (),
    }
    products = from_options(ProductSettings, usual | values)
    possible = [
        kind for kind in IMAGE_TYPES if kind in (Detection if stop_at == "isl" else Reading).PLANES
    ]
    if (
        products.catalogs
        or products.report
        or products.overview
        or set(products.images) - set(possible)
    ):
        raise InputError(
            f"stop_at={stop_at!r} gives no catalogs, report or overview, and of images only "
            f"{', '.join(possible)}."
        )
    return products


def check_products(settings: Settings, products: ProductSettings) -> None:
    """Refuse products that no image could give with these settings."""
    if "pi" in products.images and not settings.polarisation.polarisation_do:
        raise InputError("The image pi needs polarisation_do=True.")
    if any(kind.startswith("psf_") for kind in products.images) and not settings.psf.is_wanted:
        raise InputError("The images of the PSF need psf_vary_do=True.")
    if "psf_ratio_aper" in products.images and not settings.grouping.aperture:
        raise InputError("The image psf_ratio_aper needs an aperture.")
    if products.images and products.img_format == "casa":
        casa_image_class()
    for name in products.formats if products.catalogs else ():
        kinds = format_of(name).kinds
        if not set(kinds) & set(products.catalogs):
            raise InputError(f"The format {name} needs {' or '.join(kinds)} among the catalogs.")


def plan_products(
    image: RadioImage,
    settings: Settings,
    products: ProductSettings,
    written_later: Sequence[Path] = (),
) -> ProductPlan:
    """Return every file that will be written, having refused all that cannot be."""
    check_products(settings, products)
    stem = Path(products.outdir or f"{image.base}_hetufinder").expanduser() / image.base
    files = list(_catalogue_products(image, stem, products))
    for kind in dict.fromkeys(products.images):
        files.append(image_product(Path(f"{stem}.{kind}.{products.img_format}"), kind, products))
    if products.overview:
        files.append(Product(Path(f"{stem}.overview.png"), _write_overview))
    if products.report:
        files.append(Product(Path(f"{stem}{REPORT_ENDING}"), _write_report))
    inputs = [*Reading(image, settings).input_files, *content_inputs(products)]
    record = Path(f"{stem}{RECORD_ENDING}")
    return ProductPlan(files, inputs, record, ImageIdentity.of(image), written_later).checked()


def _catalogue_products(
    image: RadioImage, stem: Path, products: ProductSettings
) -> Iterator[Product]:
    catalogues: dict[str, Catalogue] = {}  # so that a table is made once for all its formats

    def write(kind: str, chosen: Format, draft: Path, findings: Findings) -> None:
        chosen.write(draft, catalogues.setdefault(kind, Catalogue(findings, kind, products)))

    for kind, name in dict.fromkeys(product(products.catalogs, products.formats)):
        if kind in format_of(name).kinds:
            chosen = check_format(name, kind, image)
            if name == "bbs":
                patch_regions(image, products)
            yield Product(
                Path(f"{stem}.{kind}.{chosen.extension or name}"), partial(write, kind, chosen)
            )


def catalogue_product(path: Path, chosen: Format, catalogue: Catalogue) -> Product:
    return Product(path, lambda draft, _: chosen.write(draft, catalogue))


def image_product(path: Path, kind: str, layout: LayoutSettings) -> Product:
    return Product(path, lambda draft, results: write_image(draft, results, kind, layout))


def content_inputs(content: ContentSettings) -> list[Path]:
    """Return the files that the writers read."""
    named = named_files(vars(content), options_of(ContentSettings))
    return [path for paths in named.values() for path in paths]


def _write_overview(draft: Path, findings: Findings) -> None:
    from hetufinder.plot.panels import overview_figure

    save_figure(draft, overview_figure(findings))


def _write_report(draft: Path, findings: Findings) -> None:
    from hetufinder.output.report.image import write_image_report

    write_image_report(draft, findings)
