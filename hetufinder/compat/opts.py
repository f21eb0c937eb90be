"""``img.opts``: PyBDSF's one flat set of options, and its save files."""

from __future__ import annotations

import io
import pickle
import pickletools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hetufinder.compat.options import ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions
from hetufinder.core.errors import MAX_PARSET_BYTES, InputError
from hetufinder.core.fields import full_name, options_of, parse_all
from hetufinder.pipeline.settings import FINDING_OPTIONS, IGNORED_PYBDSF_OPTIONS, StopSettings

KNOWN = (
    FINDING_OPTIONS
    | options_of(StopSettings, ArchiveOptions, CatalogOptions, ExportOptions, PanelOptions)
    | IGNORED_PYBDSF_OPTIONS
)

# The options that PyBDSF keeps as lists, where hetufinder has tuples.
_LISTS = {name for name, option in KNOWN.items() if option.default == ()}
_LISTS |= {"src_ra_dec", "frequency_sp", "beam_spectrum"}

_MAX_VALUES = 10**6  # in a save file


class Opts:
    """Every option as an attribute. Setting one checks it."""

    def __init__(self) -> None:
        vars(self).update({name: option.default for name, option in KNOWN.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        name = full_name(name, KNOWN)
        vars(self)[name] = KNOWN[name].parse(value)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def set_opts(self, given: Mapping[str, Any]) -> None:
        """Set all the options in ``given``, or none if one is wrong."""
        vars(self).update(parse_all(given, KNOWN))

    def to_dict(self) -> dict[str, Any]:
        """Return every option, as a list where PyBDSF has a list."""
        return {
            name: list(value) if name in _LISTS and value is not None else value
            for name, value in vars(self).items()
        }

    def changed(self) -> dict[str, Any]:
        """Return the options that are not at their defaults."""
        return {
            name: value
            for name, value in self.to_dict().items()
            if not KNOWN[name].is_default(self[name])
        }


def own_keys(given: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the known options in a dict or save file, which may hold other programs' too."""
    return {name: value for name, value in given.items() if name in KNOWN}


def is_save_file(path: Path) -> bool:
    """Return whether a file begins as a pickled dict of protocol 0 does."""
    try:
        with path.open("rb") as file:
            return file.read(3) == b"(dp"
    except (OSError, ValueError):
        return False


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(
            f"it asks for {module}.{name}, and only plain values are loaded"
        )


def _check_plain(raw: bytes) -> None:
    """Refuse a later protocol, and an index so large that the unpickler would fill memory."""
    for opcode, argument, _ in pickletools.genops(raw):
        if opcode.proto > 0 or (opcode.name == "PUT" and int(argument or 0) > len(raw)):
            raise pickle.UnpicklingError("it is not a plain, protocol-0 pickle")


def _check_size(stored: Any) -> None:
    """Refuse too many values. By shared references, a small file can hold endlessly many."""
    if not isinstance(stored, dict):
        raise pickle.UnpicklingError("it does not hold a dict")
    pending: list[Any] = [stored]
    for item in pending:
        if isinstance(item, dict | list | tuple):
            pending.extend(item.values() if isinstance(item, dict) else item)
        if len(pending) > _MAX_VALUES:
            raise pickle.UnpicklingError("it holds too many values")


def load_options(path: Path) -> dict[str, Any]:
    """Return the options in a save file, without running any code that the file names."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_PARSET_BYTES + 1)
        if len(raw) > MAX_PARSET_BYTES:
            raise pickle.UnpicklingError(f"it is past the limit of {MAX_PARSET_BYTES:,} bytes")
        _check_plain(raw)
        stored = _PlainUnpickler(io.BytesIO(raw), encoding="latin-1").load()
        _check_size(stored)
    except (
        OSError,
        pickle.UnpicklingError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        EOFError,
        OverflowError,
    ) as error:
        raise InputError(
            f"Cannot load the save file {path}: {error}. Write one with save_pars()."
        ) from None
    return own_keys(stored)


def _plain(value: Any) -> Any:
    """Return ``value`` in built-in types, which any program can unpickle."""
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def pickled_options(opts: Opts) -> bytes:
    """Return the contents of a save file that PyBDSF can load too."""
    values = {name: _plain(value) for name, value in opts.to_dict().items()}
    if values["flag_maxsize_bm"] is None:
        del values["flag_maxsize_bm"]  # PyBDSF takes only a number for it
    return pickle.dumps(values, 0)
