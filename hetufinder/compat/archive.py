"""``output_all`` and the ``savefits_`` options: PyBDSF's folder of products."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from hetufinder.compat.opts import Opts, save_options
from hetufinder.definitions import pick
from hetufinder.findings import Findings
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.options import ContentOptions, LayoutOptions
from hetufinder.output.writing import WRITERS, save_catalogue, save_image, save_lines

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
_CATALOGUES = {
    "gaul": {
        "ascii": ".gaul", "fits": ".gaul.FITS", "ds9": ".gaul.ds9.reg", "bbs": ".sky_in",
        "sagecal": ".lsm", "star": ".star", "kvis": ".kvis.ann",
    },
    "srl": {"ascii": ".srl", "fits": ".srl.FITS", "ds9": ".srl.ds9.reg"},
}  # fmt: skip


def _write_catalogues(folder: Path, findings: Findings, opts: Opts) -> None:
    image = findings.image
    for kind, suffixes in _CATALOGUES.items():
        catalogue = Catalogue(findings, kind, pick(ContentOptions, vars(opts)))
        for name, suffix in suffixes.items():
            path = folder / f"{image.base}.pybdsf{suffix}"
            lacking = image.frequency_hz is None and name in ("bbs", "sagecal")
            if (
                lacking
                or (image.is_picture and WRITERS[name].needs_sky)
                or not len(catalogue.table)
            ):
                path.unlink(missing_ok=True)  # an earlier run's must not pass for this one's
            else:
                save_catalogue(path, catalogue, name)


def _write_records(folder: Path, findings: Findings, opts: Opts) -> None:
    save_options(folder / "parameters.sav", opts)
    settings = (f"{name} = {value!r}" for name, value in sorted(opts.to_dict().items()))
    save_lines(folder / "parameters_used", findings, settings)
    islands = findings.detection.islands
    rows = np.column_stack([np.arange(len(islands)), islands.boxes, islands.areas]).tolist()
    lines = ["# Isl_id xmin ymin xmax ymax pixels", *(" ".join(map(str, row)) for row in rows)]
    save_lines(folder / "island_file", findings, lines)


def write_archive(parent: Path, findings: Findings, opts: Opts) -> None:
    """Writes what ``opts`` ask for and the run has reached; other files there are left alone."""
    if findings.detected is None:
        return
    folder = parent / f"{findings.image.base}_pybdsf{opts['solnname'] or ''}"
    if opts["opdir_overwrite"] == "append":
        folder /= time.strftime("%d%b%Y_%H.%M.%S")
    for switch, (kind, name) in _IMAGES.items():
        if (opts[switch] or opts["output_all"]) and (
            findings.measured or not kind.startswith("gaus")
        ):
            save_image(folder / name.format(findings.image.base), findings, kind, LayoutOptions())
    if opts["output_all"]:
        _write_records(folder / "misc", findings, opts)
        if findings.measured:
            _write_catalogues(folder / "catalogues", findings, opts)
