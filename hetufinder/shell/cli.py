"""``hetufinder TASK [FILE.parset] [key=value ...]``"""

from __future__ import annotations

import gc
import re
import runpy
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from hetufinder.compat.registration import register_as_bdsf
from hetufinder.core.errors import InputError
from hetufinder.core.fields import full_name
from hetufinder.core.plugins import plugins
from hetufinder.core.version import __version__
from hetufinder.shell.parset import Setting, read_parset, setting, shipped_parsets
from hetufinder.shell.plan import plan
from hetufinder.shell.tasks import load_task, task_names

_HELP = ("-h", "--help", "help")
_IMAGE_ENDINGS = (".fits", ".fit", ".fts", ".gz", ".fz", ".png")
_USAGE = """\
usage: hetufinder TASK [FILE.parset] [key=value ...]
       hetufinder FILE.parset [key=value ...]  run the steps that it lists
       hetufinder TASK --help                  list the task's options
       hetufinder parsets [NAME]               list the ready parsets, or copy one here
       hetufinder run SCRIPT.py [ARGS]         run a script with hetufinder in place of bdsf
       hetufinder                              open the shell

tasks:"""


def summary_of(name: str) -> str:
    try:
        return load_task(name).description.partition("\n")[0]
    except InputError as error:
        return str(error)


def _layers(words: Sequence[str]) -> list[list[Setting]]:
    """Later parsets override earlier ones, and ``key=value`` overrides them all."""
    layers, typed = [], []
    for word in words:
        if match := re.fullmatch(r"(?:--)?([A-Za-z_][\w.]*)=(.*)", word, re.DOTALL):
            typed.append(setting(match[1], match[2], ""))
        elif word.lower().endswith(_IMAGE_ENDINGS) or Path(word).is_dir():
            typed.append(Setting("", "filename", word, ""))
        elif Path(word).is_file() or word.endswith(".parset"):
            layers.append(read_parset(Path(word)))
        else:
            raise InputError(
                f"{word!r} is neither a file nor key=value. Write options without spaces."
            )
    return [*layers, typed]


def _parsets(names: Sequence[str]) -> None:
    shipped = shipped_parsets()
    for name in (full_name(name, shipped, "parset") for name in names):
        if Path(name).exists():
            raise InputError(f"{name} exists here, and is kept.")
        print(f"wrote {shutil.copyfile(shipped[name], name)}")
    for name, path in () if names else shipped.items():
        print(f"{name:<20}{path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")


def _prepare_script(words: Sequence[str]) -> str:
    if not words or not Path(words[0]).is_file():
        raise InputError("Name a Python script that exists: hetufinder run SCRIPT.py [ARGS]")
    sys.argv = list(words)
    sys.path.insert(0, str(Path(words[0]).resolve().parent))
    register_as_bdsf()
    return words[0]


def _do(name: str, words: Sequence[str]) -> None:
    if name in _HELP and not words:
        print(_USAGE, *(f"  {name:<15}{summary_of(name)}" for name in task_names()), sep="\n")
    elif name in _HELP or set(words) & set(_HELP):
        print(load_task(words[0] if name in _HELP else name).__doc__)
    elif name == "--version":
        print(f"hetufinder {__version__}")
    elif name == "parsets":
        _parsets(words)
    else:
        chain = name.endswith(".parset")
        for task, values in plan(_layers([name] * chain + [*words]), None if chain else name):
            task.run(values)


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    if not words:
        from hetufinder.shell.interactive import open_shell

        open_shell()
        return 0
    try:
        if words[0] != "run":
            _do(words[0], words[1:])
            return 0
        script = _prepare_script(words[1:])
    except (RuntimeError, OSError) as error:
        print(f"hetufinder: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("hetufinder: out of memory. Give tile_size=, to work in tiles.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hetufinder: interrupted. Products that were finished are whole.", file=sys.stderr)
        return 130
    runpy.run_path(script, run_name="__main__")  # outside the handlers: its errors are its own
    return 0


def command() -> int:
    """``main`` as a whole process, most of whose objects are those of its libraries.

    They are collected seldom, and not at the exit. That would skip the finalisers of other people's
    objects too, so it is done only if none of their code has run.
    """
    foreign = [one for one in plugins("tasks").values() if not one.module.startswith("hetutasks.")]
    if foreign or plugins("formats") or sys.argv[1:2] in ([], ["run"]):
        return main()
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
