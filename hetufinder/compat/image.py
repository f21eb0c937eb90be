"""``process_image`` and the object that it returns."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hetufinder.compat.archive import write_archive
from hetufinder.compat.attributes import Attributes
from hetufinder.compat.options import CatalogOptions, ExportOptions, PanelOptions
from hetufinder.compat.opts import Opts, is_save_file, load_options, own_keys, pickled_options
from hetufinder.compat.progress import stage_bar
from hetufinder.compat.views import Views
from hetufinder.core.errors import InputError, Unavailable
from hetufinder.core.fields import from_options, full_name, options_of, parse_all
from hetufinder.core.files import atomic_write
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.formats.registry import check_format
from hetufinder.output.products import catalogue_product, content_inputs, image_product
from hetufinder.output.summary import RunLog
from hetufinder.output.writing import ProductPlan
from hetufinder.pipeline.findings import Reading
from hetufinder.pipeline.run import STAGES, run_stages
from hetufinder.pipeline.settings import FINDING_OPTIONS, Settings, StopSettings
from hetufinder.read.images import image_from_raw
from hetufinder.read.raw import RawImage
from hetufinder.read.readers import from_memory, read_raw
from hetufinder.read.series import names_image

# PyBDSF answers an unknown value of these options with False, and raises for any other.
_DECLINED_IF_UNKNOWN = ("format", "catalog_type", "img_type", "img_format")


def _writer_options(group: Any, given: Mapping[str, Any]) -> Any:
    """Return the checked options of a writer. An unknown format or type is ``Unavailable``."""
    known = options_of(group)
    for given_name, value in given.items():
        name = full_name(given_name, known)
        if name in _DECLINED_IF_UNKNOWN:
            try:
                known[name].parse(value)
            except InputError as error:
                raise Unavailable(str(error)) from None
    return from_options(group, parse_all(given, known))


class Image(Attributes):
    """The results of a run, with PyBDSF's methods. Arrays are indexed ``[x, y]``."""

    def __init__(self, opts: Mapping[str, Any] | None = None, raw: RawImage | None = None) -> None:
        self.opts = Opts()
        self.opts.set_opts(own_keys(opts or {}))
        self._raw = raw

    @classmethod
    def of_results(cls, results: Reading, opts: Mapping[str, Any]) -> Image:
        """Return the view of a run that has been made with the options ``opts``."""
        image = cls(opts)
        image._views = Views(results)
        return image

    def _say(self, text: str) -> None:
        if not self.opts["quiet"]:
            print(text.encode(errors="replace").decode())

    def process(self, **opts: Any) -> bool:
        """Run, with these options changed."""
        self.opts.set_opts(opts)
        if self.opts["filename"]:
            self._raw = None
        self._views = None  # results of other options must not outlive a run that fails
        settings = Settings.from_values(vars(self.opts))
        folder = Path(self.opts["outdir"] or self._input_path.parent).expanduser()
        if self._raw is None:
            is_logged = names_image(settings.read.path)
        else:  # an image in memory has no folder of its own
            is_logged = bool(self.opts["outdir"])
        name = self._input_path.name or "image"
        log = RunLog(folder if is_logged else None, name, self.opts.changed())
        try:
            with stage_bar(STAGES, quiet=settings.run.quiet) as progress:
                progress("reading")
                image = image_from_raw(self._raw or read_raw(settings.read.path), settings.read)
                results = run_stages(image, settings, progress, stop_at=self.opts["stop_at"])
        except InputError as error:
            log.append([f"Error: {error}"])
            raise
        self._views = Views(results)
        self._say("\n".join(log.finish(results)))
        write_archive(folder, results, self.opts)
        return True

    def _target(self, outfile: str | None, suffix: str, clobber: bool) -> Path:
        """Return the path to write: ``outfile``, or PyBDSF's default name with ``suffix``."""
        if outfile == "SAMP":
            raise InputError(
                "hetufinder cannot send to a SAMP hub. Give outfile the name of a file."
            )
        path = Path(outfile or f"{self.views.results.image.base}.pybdsf{suffix}").expanduser()
        if os.path.lexists(path) and not clobber:
            raise Unavailable(f"{path} exists. Give clobber=True to replace it.")
        return path

    def write_catalog(self, outfile: Any = None, **opts: Any) -> bool | None:
        """Write one catalogue; see ``CatalogOptions``. Return False if nothing was written."""
        try:
            options = self.write_catalog_or_raise({"outfile": outfile} | opts)
        except Unavailable as reason:
            print(f"Nothing written. {reason}", file=sys.stderr)
            return False
        return None if options.format == "casabox" else True  # as PyBDSF returns

    def write_catalog_or_raise(self, opts: Mapping[str, Any]) -> CatalogOptions:
        """Write one catalogue and return the options used, or raise ``Unavailable``."""
        options: CatalogOptions = _writer_options(CatalogOptions, opts)
        findings = self.findings
        catalogue = Catalogue(findings, options.catalog_type, options)
        file_format = check_format(options.format, options.catalog_type, findings.image)
        suffix = file_format.suffix.format(options.catalog_type)
        path = self._target(options.outfile, suffix, options.clobber)
        inputs = [*findings.input_files, *content_inputs(options)]
        plan = ProductPlan([catalogue_product(path, file_format, catalogue)], inputs).checked()
        if not len(catalogue.table) and not options.force_output:
            path.unlink(missing_ok=True)  # an earlier run's file must not pass for this run's
            raise Unavailable("No sources were found. force_output=True writes an empty file.")
        plan.write(findings)
        self._say(f"Wrote {path}")
        return options

    def export_image(self, outfile: Any = None, **opts: Any) -> bool:
        """Write one image; see ``ExportOptions``. Return False if nothing was written."""
        try:
            self.export_image_or_raise({"outfile": outfile} | opts)
        except Unavailable as reason:
            print(f"Nothing written. {reason}", file=sys.stderr)
            return False
        return True

    def export_image_or_raise(self, opts: Mapping[str, Any]) -> None:
        """Write one image, or raise ``Unavailable``."""
        options = _writer_options(ExportOptions, opts)
        suffix = f"_{options.img_type}.{options.img_format}"
        path = self._target(options.outfile, suffix, options.clobber)
        results = self.views.results
        product = image_product(path, options.img_type, options)
        ProductPlan([product], results.input_files).checked().write(results)
        self._say(f"Wrote {path}")

    def show_fit(self, **panels: Any) -> bool:
        """Show the results in a Matplotlib figure; see ``PanelOptions``."""
        try:
            self.show_fit_or_raise(panels)
        except Unavailable as reason:
            print(reason, file=sys.stderr)
            return False
        return True

    def show_fit_or_raise(self, panels: Mapping[str, Any]) -> None:
        """Show the results, or raise ``Unavailable``."""
        from hetufinder.compat.show_fit import show_panels

        chosen = from_options(PanelOptions, parse_all(panels, options_of(PanelOptions)))
        show_panels(self.views.results, chosen)

    def set_pars(self, **opts: Any) -> bool:
        self.opts.set_opts(opts)
        return True

    def list_pars(self) -> None:
        for name, option in (FINDING_OPTIONS | options_of(StopSettings)).items():
            print(f"{name:<26}{self.opts[name]!r:<14} {option.help}")

    def _save_file(self, name: Any) -> Path:
        stem = self._input_path if self.opts["filename"] else "image"
        return Path(name or f"{stem}.pybdsf.sav").expanduser()

    def save_pars(self, savefile: Any = None) -> None:
        path = self._save_file(savefile)
        if path.is_dir() or (path.exists() and path.stat().st_size and not is_save_file(path)):
            raise InputError(
                f"{path} exists and is not a save file, so it is kept. Choose another name."
            )
        try:
            with atomic_write(path) as draft:
                draft.write_bytes(pickled_options(self.opts))
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Give another savefile."
            ) from None
        self._say(f"Wrote {path}")

    def load_pars(self, loadfile: Any = None) -> bool:
        """Load options from a save file or a dict. The current ``filename`` stays."""
        if isinstance(loadfile, Mapping):
            loaded = own_keys(loadfile)
        else:
            loaded = load_options(self._save_file(loadfile))
        loaded.pop("filename", None)
        loaded.pop("indir", None)
        self.opts.set_opts(loaded)
        return True


def process_image(input: Any = None, **opts: Any) -> Image:
    """Find the sources in an image.

    This is PyBDSF's call. Bad input raises a RuntimeError that names the cause.

    Parameters
    ----------
    input : path, dict, HDU, NDData or (array, header)
        A FITS, CASA, MIRIAD or PNG image, a save file, a dict of options with ``filename``, or an
        image in memory.
    **opts
        Options, by the names in docs/options.md. They override those that ``input`` holds.

    Returns
    -------
    Image

    Examples
    --------
    >>> hf.process_image("field.fits", quiet=True).nsrc
    4
    """
    if input is None or isinstance(input, Mapping):
        image = Image(input)
    elif not isinstance(input, str | os.PathLike):
        image = Image(raw=from_memory(input))
    elif is_save_file(Path(input)):
        image = Image(load_options(Path(input)))
    else:
        image = Image({"filename": input})
    image.process(**opts)
    return image
