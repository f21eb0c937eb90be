"""``process_image`` and the object that it returns."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hetufinder.compat.archive import write_archive
from hetufinder.compat.attributes import Attributes
from hetufinder.compat.log import append_log, notes
from hetufinder.compat.opts import Opts, is_save_file, load_options, own_keys, save_options
from hetufinder.compat.views import Views
from hetufinder.definitions import full_name, options_of, parse_all, pick
from hetufinder.errors import InputError, Unavailable
from hetufinder.image.radio_image import input_path
from hetufinder.image.readers import from_memory
from hetufinder.image.stored import Stored
from hetufinder.options import InputOptions, Options
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.options import CatalogOptions, ExportOptions, PanelOptions
from hetufinder.output.summary import progress, summary_lines
from hetufinder.output.writing import check_format, check_target, save_catalogue, save_image
from hetufinder.pipeline import STAGES, find_sources

_KINDS = ("format", "catalog_type", "img_type", "img_format")


def _writer_options(group: Any, given: Mapping[str, Any]) -> Any:
    """PyBDSF declines an unknown format or type; any other mistake is an error."""
    known = options_of(group)
    for name, value in given.items():
        if (full := full_name(name, known)) in _KINDS:
            try:
                known[full].parse(value)
            except InputError as error:
                raise Unavailable(str(error)) from None
    return pick(group, parse_all(given, known))


def _declined(reason: object) -> bool:
    print(f"Nothing written. {reason}", file=sys.stderr)
    return False


class Image(Attributes):
    """The results of a run, with PyBDSF's methods. Arrays are indexed ``[x, y]``."""

    def __init__(self, opts: Mapping[str, Any] | None = None, stored: Stored | None = None) -> None:
        self.opts, self._stored = Opts(), stored
        self.opts.set_opts(own_keys(opts or {}))

    def _say(self, text: str) -> None:
        if not self.opts["quiet"]:
            print(text.encode(errors="replace").decode())

    @property
    def _input(self) -> Path:
        return input_path(pick(InputOptions, vars(self.opts)))

    def process(self, **opts: Any) -> bool:
        """Run, with these options changed."""
        self.opts.set_opts(opts)
        if self.opts["filename"]:
            self._stored = None
        self._views = None  # results of other options must not outlive a run that fails
        options, began = pick(Options, vars(self.opts)), time.perf_counter()
        folder = Path(self.opts["outdir"] or self._input.parent).expanduser()
        log = folder / f"{self._input.name or 'image'}.pybdsf.log"
        logged = self._input.exists() if self._stored is None else bool(self.opts["outdir"])
        try:
            with progress(STAGES, quiet=options.quiet) as announce:
                findings = find_sources(options, self._stored, announce)
        except InputError as error:
            if logged and (options.filename or self._stored):
                append_log(log, self.opts, [f"Error: {error}"])
            raise
        self._views = Views(findings)
        lines = [
            *notes(self.opts),
            *summary_lines(findings),
            f"took {time.perf_counter() - began:.2f} s",
        ]
        if logged:
            append_log(log, self.opts, lines)
        self._say("\n".join(lines))
        write_archive(folder, findings, self.opts)
        return True

    def _target(self, outfile: str | None, suffix: str, clobber: bool) -> Path:
        if outfile == "SAMP":
            raise InputError(
                "hetufinder cannot send to a SAMP hub. Give outfile the name of a file."
            )
        path = Path(outfile or f"{self.findings.image.base}.pybdsf{suffix}").expanduser()
        if os.path.lexists(path) and not clobber:
            raise Unavailable(f"{path} exists. Give clobber=True to replace it.")
        return path

    def write_catalog(self, outfile: Any = None, **opts: Any) -> bool | None:
        """Write one catalogue; see ``CatalogOptions``. False if nothing was written."""
        try:
            options = _writer_options(CatalogOptions, {"outfile": outfile} | opts)
            catalogue = Catalogue(self.findings, options.catalog_type, options)
            suffix = check_format(options.format, catalogue).suffix.format(options.catalog_type)
            path = self._target(options.outfile, suffix, options.clobber)
            if not len(catalogue.table) and not options.force_output:
                check_target(path, self.findings)
                path.unlink(missing_ok=True)  # an earlier run's must not pass for this one's
                raise Unavailable("No sources were found. force_output=True writes an empty file.")
            save_catalogue(path, catalogue, options.format)
        except Unavailable as reason:
            return _declined(reason)
        self._say(f"Wrote {path}")
        return None if options.format == "casabox" else True

    def export_image(self, outfile: Any = None, **opts: Any) -> bool:
        """Write one image; see ``ExportOptions``. False if nothing was written."""
        try:
            options = _writer_options(ExportOptions, {"outfile": outfile} | opts)
            suffix = f"_{options.img_type}.{options.img_format}"
            path = self._target(options.outfile, suffix, options.clobber)
            save_image(path, self.findings, options.img_type, options)
        except Unavailable as reason:
            return _declined(reason)
        self._say(f"Wrote {path}")
        return True

    def show_fit(self, **panels: Any) -> bool:
        """Show the results in a Matplotlib figure; see ``PanelOptions``."""
        from hetufinder.output.figures import show_panels

        chosen = pick(PanelOptions, parse_all(panels, options_of(PanelOptions)))
        try:
            show_panels(self.findings, chosen)
        except Unavailable as reason:
            print(reason, file=sys.stderr)
            return False
        return True

    def set_pars(self, **opts: Any) -> bool:
        self.opts.set_opts(opts)
        return True

    def list_pars(self) -> None:
        for name, option in options_of(Options).items():
            print(f"{name:<26}{self.opts[name]!r:<14} {option.help}")

    def _save_file(self, name: Any) -> Path:
        return Path(
            name or f"{self._input if self.opts['filename'] else 'image'}.pybdsf.sav"
        ).expanduser()

    def save_pars(self, savefile: Any = None) -> None:
        path = self._save_file(savefile)
        if path.is_dir() or (path.exists() and path.stat().st_size and not is_save_file(path)):
            raise InputError(
                f"{path} exists and is not a save file, so it is kept. Choose another name."
            )
        try:
            save_options(path, self.opts)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Give another savefile."
            ) from None
        self._say(f"Wrote {path}")

    def load_pars(self, loadfile: Any = None) -> bool:
        """From a save file or a dict. The current ``filename`` stays."""
        loaded = (
            own_keys(loadfile)
            if isinstance(loadfile, Mapping)
            else load_options(self._save_file(loadfile))
        )
        self.opts.set_opts(
            {n: value for n, value in loaded.items() if n not in ("filename", "indir")}
        )
        return True


def process_image(input: Any = None, **opts: Any) -> Image:
    """Find the sources in an image.

    ``input`` is the name of a FITS, CASA, MIRIAD or PNG image or of a save file, a dict of options
    with ``filename``, an astropy HDU, or ``(array, header)``. Keywords override what it holds; they
    are listed in docs/options.md. Bad input raises a RuntimeError that names the cause.
    """
    if input is None or isinstance(input, Mapping):
        image = Image(input)
    elif not isinstance(input, str | os.PathLike):
        image = Image(stored=from_memory(input))
    elif is_save_file(Path(input)):
        image = Image(load_options(Path(input)))
    else:
        image = Image({"filename": input})
    image.process(**opts)
    return image
