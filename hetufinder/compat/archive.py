"""``output_all`` and the ``savefits_`` options: PyBDSF's folder of products."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from hetufinder.compat.opts import Opts, pickled_options
from hetufinder.core.errors import InputError
from hetufinder.core.fields import from_options
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.formats.registry import check_format
from hetufinder.output.products import catalogue_product, content_inputs, image_product
from hetufinder.output.settings import ContentSettings, LayoutSettings
from hetufinder.output.writing import (
    RECORD_ENDING,
    Product,
    ProductPlan,
    write_lines,
)
from hetufinder.pipeline.findings import Detection, Findings, Reading

# For each switch, the plane that it writes and the name of its file; {} is the image's name.
_IMAGES = {
    "savefits_rmsim": ("rms", "background/{}.pybdsf.rmsd_I.fits"),
    "savefits_meanim": ("mean", "background/{}.pybdsf.mean_I.fits"),
    "savefits_normim": ("snr", "background/{}.pybdsf.norm_I.fits"),
    "savefits_det_rmsim": ("detection_rms", "background/{}.pybdsf.detection_rmsd_I.fits"),
    "savefits_det_meanim": ("detection_mean", "background/{}.pybdsf.detection_mean_I.fits"),
    "savefits_rankim": ("island_number", "misc/{}.pybdsf_pyrank.fits"),
    "savefits_modelim": ("gaus_model", "model/{}.pybdsf.model.fits"),
    "savefits_residim": ("gaus_resid", "residual/{}.pybdsf.resid_gaus.fits"),
}
# The ending of each catalogue's file, by its type and its format.
_CATALOGUES = {
    "gaul": {
        "ascii": ".gaul", "fits": ".gaul.FITS", "ds9": ".gaul.ds9.reg", "bbs": ".sky_in",
        "sagecal": ".lsm", "star": ".star", "kvis": ".kvis.ann",
    },
    "srl": {"ascii": ".srl", "fits": ".srl.FITS", "ds9": ".srl.ds9.reg"},
}  # fmt: skip


def archive_name(base: str, opts: Opts) -> str:
    """Return the name of PyBDSF's folder for the image named ``base``."""
    return f"{base}_pybdsf{opts['solnname'] or ''}"


def write_archive(parent: Path, results: Reading, opts: Opts) -> None:
    """Write what ``opts`` ask for and the run has reached. Only our own files are replaced."""
    switches = [switch for switch in _IMAGES if opts[switch] or opts["output_all"]]
    if not isinstance(results, Detection) or not switches:
        return
    base = results.image.base
    folder = parent / archive_name(base, opts)
    if opts["opdir_overwrite"] == "append":
        folder /= time.strftime("%d%b%Y_%H.%M.%S")
    products = []
    for switch in switches:
        kind, name = _IMAGES[switch]
        if kind in results.PLANES:
            products.append(image_product(folder / name.format(base), kind, LayoutSettings()))
    content = from_options(ContentSettings, vars(opts))
    if opts["output_all"]:
        products += _records(folder / "misc", results, opts)
    if opts["output_all"] and isinstance(results, Findings):
        products += _catalogues(folder / "catalogues", results, content)
    inputs = [*results.input_files, *content_inputs(content)]
    ProductPlan(products, inputs, folder / RECORD_ENDING).checked().write(results)


def _catalogues(folder: Path, findings: Findings, content: ContentSettings) -> Iterator[Product]:
    """Yield each catalogue that has rows, in each format that can hold it."""
    for kind, suffixes in _CATALOGUES.items():
        catalogue = Catalogue(findings, kind, content)
        if not len(catalogue.table):
            continue
        for format_name, suffix in suffixes.items():
            with suppress(InputError):  # such as a sky model of an image without a frequency
                file_format = check_format(format_name, kind, findings.image)
                path = folder / f"{findings.image.base}.pybdsf{suffix}"
                yield catalogue_product(path, file_format, catalogue)


def _records(folder: Path, detection: Detection, opts: Opts) -> list[Product]:
    """Return the save file, the options as text, and the list of islands."""
    settings = [f"{name} = {value!r}" for name, value in sorted(opts.to_dict().items())]
    islands = detection.islands.pixels
    rows = np.column_stack([np.arange(len(islands)), islands.boxes, islands.areas]).tolist()
    listing = ["# Isl_id xmin ymin xmax ymax pixels", *(" ".join(map(str, row)) for row in rows)]
    return [
        Product(
            folder / "parameters.sav", lambda draft, _: draft.write_bytes(pickled_options(opts))
        ),
        Product(folder / "parameters_used", lambda draft, _: write_lines(draft, settings)),
        Product(folder / "island_file", lambda draft, _: write_lines(draft, listing)),
    ]
