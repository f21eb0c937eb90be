"""Running the pipeline for a task, and writing the set of products that it asks for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from hetufinder.compat.image import Image
from hetufinder.definitions import pick
from hetufinder.errors import InputError
from hetufinder.findings import Findings
from hetufinder.image.radio_image import base_name
from hetufinder.options import Options
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.options import ContentOptions, LayoutOptions, ProductOptions
from hetufinder.output.writing import WRITERS, save_catalogue, save_image
from hetufinder.pipeline import find_sources
from hetufinder.shell.tasks import Values
from hetufinder.skymodel.options import SkyModelOptions

_EXTENSIONS = {
    "ascii": "txt",
    "ds9": "reg",
    "bbs": "skymodel",
    "sagecal": "lsm",
    "kvis": "ann",
    "casabox": "crtf",
}
_BEFORE_FITS = {"read": ("ch0",), "isl": ("ch0", "rms", "mean", "island_mask")}


def _wanted(values: Values, options: Options) -> ProductOptions:
    """Mistakes are found here, before any work is done."""
    if options.stop_at:
        usual = ("rms", "island_mask") if options.stop_at == "isl" else ()
        values = {"catalogs": (), "formats": (), "images": usual} | values
    products = pick(ProductOptions, values)
    if options.stop_at and (
        products.catalogs or set(products.images) - set(_BEFORE_FITS[options.stop_at])
    ):
        possible = ", ".join(_BEFORE_FITS[options.stop_at])
        raise InputError(
            f"stop_at={options.stop_at!r} gives no catalogs, and of images {possible}."
        )
    if "pi" in products.images and not options.polarisation_do:
        raise InputError("The image pi needs polarisation_do=True.")
    for name in products.formats if products.catalogs else ():
        if not set(WRITERS[name].kinds) & set(products.catalogs):
            raise InputError(
                f"The format {name} needs {' or '.join(WRITERS[name].kinds)} among the catalogs."
            )
    return products


def _write(
    folder: Path, findings: Findings, products: ProductOptions, values: Values
) -> Iterator[Path]:
    base, layout = findings.image.base, pick(LayoutOptions, values)
    for kind in products.catalogs:
        catalogue = Catalogue(findings, kind, pick(ContentOptions, values))
        for name in products.formats:
            if kind in WRITERS[name].kinds:
                save_catalogue(
                    path := folder / f"{base}.{kind}.{_EXTENSIONS.get(name, name)}", catalogue, name
                )
                yield path
    for kind in products.images:
        save_image(path := folder / f"{base}.{kind}.{layout.img_format}", findings, kind, layout)
        yield path
    if products.overview:
        from hetufinder.output.figures import save_overview

        save_overview(path := folder / f"{base}.overview.png", findings)
        yield path


def run_and_write(values: Values) -> Image:
    options = pick(Options, values)
    products = _wanted(values, options)
    folder = Path(products.outdir or f"{base_name(options.filename)}_hetufinder").expanduser()
    image = Image(values | {"outdir": str(folder)})
    image.process()
    written = list(_write(folder, image.findings, products, values))
    if not options.quiet:
        print(f"wrote {len(written)} files in {folder}")
    return image


def make_models(values: Values, options: SkyModelOptions) -> list[Path]:
    from hetufinder.output.calibration import write_calibration
    from hetufinder.output.sky_models import reference_frequency_hz
    from hetufinder.skymodel.selection import select

    base = base_name(pick(Options, values).filename)
    folder = Path(options.outdir or f"{base}_skymodel").expanduser()
    image = Image(values | {"outdir": str(folder)})
    first_look = find_sources(pick(Options, values | {"stop_at": "read"}))
    reference_frequency_hz(first_look)
    image.process(
        spectralindex_do=values.get("spectralindex_do", first_look.image.cube.channels > 1)
    )
    selection = select(image.findings, options)
    written = list(write_calibration(folder, image.findings, selection, options.target_flux))
    if not values.get("quiet"):
        blobs = selection.components
        sources = selection.wanted.sum()
        print(f"{sources} sources as {len(blobs)} components, {blobs.flux.sum():.4g} Jy")
        print(f"wrote {len(written)} files in {folder}")
    return written
