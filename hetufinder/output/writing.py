"""The one way by which products reach the disk.

All the files of a run are drafted in a hidden folder first. Only when every one is whole do the
earlier run's files go and the drafts take their places, so no two runs are ever mixed.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hetufinder.core.errors import InputError
from hetufinder.core.files import hidden_folder, write_json
from hetufinder.output.identity import ImageIdentity
from hetufinder.output.settings import CATALOG_TYPES
from hetufinder.read.casa import is_casa_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hetufinder.output.catalogue import Catalogue

_RECORD_FORMAT = 1
RECORD_ENDING = ".products.json"


@dataclass(frozen=True, slots=True)
class Format:
    """A format of catalogues. Plugins add one through the entry point ``hetufinder.formats``."""

    write: Callable[[Path, Catalogue], None]
    suffix: str  # of PyBDSF's default name; {} stands for the catalogue type
    kinds: tuple[str, ...] = CATALOG_TYPES
    needs_sky: bool = False
    needs_frequency: bool = False
    extension: str = ""  # of the tasks' files, if it is not the format's name


class Product(NamedTuple):
    """A file, and the function that drafts it from the results of a run."""

    path: Path
    write: Callable[[Path, Any], object]


@dataclass(frozen=True)
class ProductPlan:
    """The files that one run will write."""

    products: Sequence[Product]
    inputs: Sequence[Path]
    # The file that lists the set. What it listed before is removed, even if it is not rewritten.
    record: Path | None = None
    owner: ImageIdentity | None = None  # the set is not replaced by that of another image
    written_later: Sequence[Path] = ()  # files of the set that the caller writes afterwards

    @property
    def paths(self) -> list[Path]:
        return [product.path for product in self.products]

    def checked(self) -> ProductPlan:
        """Return this plan, or refuse it if it cannot be carried out without loss."""
        targets = [*self.paths, *self.written_later, *filter(None, [self.record])]
        for folder in {path.parent for path in targets}:
            check_writable(folder)
        for path in targets:
            check_target(path, self.inputs)
        earlier = self.record and _read_record(self.record).get("image")
        if self.record and self.owner and earlier and not self.owner.matches(earlier, self.record):
            raise InputError(
                f"{self.record.parent} holds the products of another image of the same name. "
                f"Give another outdir, or delete {self.record.name} to have them replaced."
            )
        return self

    def write(self, results: Any) -> list[Path]:
        """Write every product from ``results``, in place of the earlier run's."""
        with ExitStack() as stack:
            drafts = self._draft_all(results, stack)
            self.checked()
            for path in self._earlier_files(drafts):
                _remove(path, stack)
            if self.record:
                self._write_record(self.record)
            for target, draft in drafts.items():
                draft.replace(target)
        return self.paths

    def _draft_all(self, results: Any, stack: ExitStack) -> dict[Path, Path]:
        folders: dict[Path, Path] = {}
        drafts = {}
        for n, product in enumerate(self.products):
            target = Path(os.path.realpath(product.path))  # write through a link, not over it
            try:
                if target.parent not in folders:
                    folders[target.parent] = stack.enter_context(hidden_folder(target.parent))
                drafts[target] = folders[target.parent] / f"draft{n}"
                product.write(drafts[target], results)
            except OSError as error:
                raise RuntimeError(
                    f"Cannot write {product.path}: {error.strerror or error}. "
                    "Any earlier file is unchanged."
                ) from None
            if target.is_file() and drafts[target].is_file():
                shutil.copymode(target, drafts[target])
        return drafts

    def _earlier_files(self, drafts: dict[Path, Path]) -> list[Path]:
        """Return what must go before the first draft is put in its place."""
        if len(drafts) == 1 and not self.record:
            ((target, draft),) = drafts.items()
            if not target.is_dir() and not draft.is_dir():
                return []  # one file replaces another in one step
        listed = recorded_files(self.record) if self.record else []
        stale = [
            path for path in listed if not is_input(path, self.inputs) and not path.is_symlink()
        ]
        return [path for path in [*stale, *drafts] if not path.is_dir() or is_casa_image(path)]

    def _write_record(self, path: Path) -> None:
        names = [os.path.relpath(one, path.parent) for one in [*self.paths, *self.written_later]]
        image = self.owner and self.owner.as_record(path)
        write_json(path, {"format": _RECORD_FORMAT, "image": image, "files": names})


def _remove(path: Path, stack: ExitStack) -> None:
    if path.is_dir():  # it is moved away first, so that no half of a CASA image is ever seen
        path.rename(stack.enter_context(hidden_folder(path.parent)) / "old")
    else:
        path.unlink(missing_ok=True)


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def recorded_files(record: Path) -> list[Path]:
    """Return the files that a record lists. Any outside its own folder are passed over."""
    names = _read_record(record).get("files")
    paths = (
        [Path(name) for name in names if isinstance(name, str)] if isinstance(names, list) else []
    )
    return [
        record.parent / path for path in paths if not path.is_absolute() and ".." not in path.parts
    ]


def is_input(path: Path, inputs: Iterable[Path]) -> bool:
    """Return whether ``path`` is one of ``inputs``, or lies in one that is a folder."""
    exists = path.exists()
    for source in inputs:
        if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
            return True
        if exists and source.exists() and path.samefile(source):
            return True
    return False


def check_target(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse to put an output where an input is, or in place of a folder that is not an image."""
    try:
        if is_input(path, inputs):
            raise InputError(
                f"{path} is an input of this run and is never overwritten. Choose another name."
            )
        if path.is_dir() and not is_casa_image(path):
            raise InputError(f"{path} is a folder. Name a file in it.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written to, or cannot be made. Nothing is left behind."""
    existing = next(one for one in [folder, *folder.absolute().parents] if os.path.lexists(one))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another folder."
        ) from None


def table_product(path: Path, table_of: Callable[[Any], Any]) -> Product:
    """Return the product that is a user's table, in the format that its name asks for.

    A name that cannot take a table is refused now, before any work is done.
    """
    from hetufinder.read.tables import check_table_name, write_table

    check_table_name(path)

    def write(draft: Path, results: Any) -> None:
        write_table(draft, table_of(results), path)

    return Product(path, write)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(line + "\n" for line in lines)


def save_figure(path: Path, figure: Figure) -> None:
    figure.savefig(path, format="png", dpi=110)
