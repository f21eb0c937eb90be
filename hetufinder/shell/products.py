"""Running the pipeline for a task, and writing the set of products that it asks for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hetufinder.compat.image import Image
from hetufinder.definitions import pick
from hetufinder.errors import InputError
from hetufinder.files import base_name
from hetufinder.findings import Findings
from hetufinder.image.cube import Cube
from hetufinder.image.radio_image import input_files, input_path
from hetufinder.image.readers import read_stored
from hetufinder.options import Options
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.options import ContentOptions, LayoutOptions, ProductOptions
from hetufinder.output.writing import format_of, save_catalogue, save_image
from hetufinder.pipeline import find_sources
from hetufinder.shell.inputs import check_not_input
from hetufinder.shell.tasks import Values
from hetufinder.skymodel.options import SkyModelOptions
from hetufinder.survey.merging import sighting_of
from hetufinder.survey.options import AUTOMATIC_TILES_PX, SpreadOptions

_EXTENSIONS = {
    "ascii": "txt",
    "ds9": "reg",
    "bbs": "skymodel",
    "sagecal": "lsm",
    "kvis": "ann",
    "casabox": "crtf",
}
_BEFORE_FITS = {"read": ("ch0",), "isl": ("ch0", "rms", "mean", "island_mask")}


def wanted_products(values: Values, options: Options) -> ProductOptions:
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
        if not set(format_of(name).kinds) & set(products.catalogs):
            raise InputError(
                f"The format {name} needs {' or '.join(format_of(name).kinds)} among the catalogs."
            )
    return products


def _write(
    folder: Path, findings: Findings, products: ProductOptions, values: Values
) -> Iterator[Path]:
    base, layout = findings.image.base, pick(LayoutOptions, values)
    for kind in products.catalogs:
        catalogue = Catalogue(findings, kind, pick(ContentOptions, values))
        for name in products.formats:
            if kind in format_of(name).kinds:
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


@dataclass(frozen=True)
class Written:
    files: list[Path]
    image: Image | None  # None for a mosaic, which is never whole in memory
    sighting: dict[str, Any]  # for merging, and for a report, if they were asked for
    digest: dict[str, Any]


def _tile_side(
    values: Values, options: Options, products: ProductOptions
) -> tuple[Cube, int] | None:
    """Tiles are chosen by themselves only if they can give all that is asked for."""
    wanted = pick(SpreadOptions, values)
    plain = pick(LayoutOptions, values) == LayoutOptions() and not (
        products.overview or products.report
    )
    plain &= set(values.get("formats", ())) <= {"fits"} and not (
        options.stop_at or options.src_ra_dec or options.thresh == "fdr"
    )
    if wanted.tile_size and not plain:
        raise InputError(
            "Tiles give plain FITS catalogues and images only, and take no stop_at, "
            "src_ra_dec or fdr."
        )
    path = input_path(options)
    may_be_large = path.is_dir() or (
        path.is_file() and path.stat().st_size > AUTOMATIC_TILES_PX / 4
    )
    if wanted.tile_size or (
        wanted.tile_size is None and plain and may_be_large and options.filename
    ):
        cube = Cube(read_stored(path), options)
        rows, columns = cube.window
        if (
            wanted.tile_size
            or (rows.stop - rows.start) * (columns.stop - columns.start) > AUTOMATIC_TILES_PX
        ):
            return cube, wanted.tile_size or 4096
    if wanted.scheduler:
        raise InputError("One image goes to a scheduler only in tiles. Give tile_size=.")
    return None


def write_products(values: Values, *, sighted: bool = False) -> Written:
    options, folder = pick(Options, values), Path(values["outdir"]).expanduser()
    products, stem = wanted_products(values, options), folder / base_name(options.filename)
    if tiling := _tile_side(values, options, products):
        from hetufinder.survey.mosaic import write_mosaic

        for kind in (*products.catalogs, *products.images):
            check_not_input(Path(f"{stem}.{kind}.fits"), input_files(options))
        anywhere = replace(options, filename=str(input_path(options).absolute()), indir=None)
        files, sighting = write_mosaic(
            stem, *tiling, anywhere, pick(ContentOptions, values), products, values.get("scheduler")
        )
        written = Written(files, None, sighting, {})
    else:
        image, digest = Image(values | {"outdir": str(folder)}), {}
        image.process()
        files = list(_write(folder, image.findings, products, values))
        if products.report:
            from hetufinder.output.report import write_image_report

            files.append(Path(f"{stem}.report.html"))
            digest = write_image_report(files[-1], image.findings)
        written = Written(files, image, sighting_of(image.findings) if sighted else {}, digest)
    if not options.quiet:
        print(f"wrote {len(files)} files in {folder}")
    return written


def make_models(values: Values, options: SkyModelOptions) -> list[Path]:
    from hetufinder.output.calibration import write_calibration
    from hetufinder.output.sky_models import reference_frequency_hz
    from hetufinder.skymodel.selection import select

    folder = Path(values["outdir"]).expanduser()
    image = Image(values | {"outdir": str(folder)})
    first_look = find_sources(pick(Options, values | {"stop_at": "read"}))
    reference_frequency_hz(first_look)
    image.process(
        spectralindex_do=values.get("spectralindex_do", True) and first_look.image.cube.channels > 1
    )
    selection = select(image.findings, options)
    written = list(write_calibration(folder, image.findings, selection, options.target_flux))
    if not values.get("quiet"):
        blobs = selection.components
        sources = selection.wanted.sum()
        print(f"{sources} sources as {len(blobs)} components, {blobs.flux.sum():.4g} Jy")
        print(f"wrote {len(written)} files in {folder}")
    return written
