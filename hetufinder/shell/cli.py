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
    """Return the first line of a task's description, or why the task cannot be loaded."""
    try:
        return load_task(name).description.partition("\n")[0]
    except InputError as error:
        return str(error)


def _layers(words: Sequence[str]) -> list[list[Setting]]:
    """Return the settings of each parset, then those typed. A later layer overrides an earlier."""
    layers = []
    typed = []
    for word in words:
        match = re.fullmatch(r"(?:--)?([A-Za-z_][\w.]*)=(.*)", word, re.DOTALL)
        if match:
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


def _list_parsets() -> None:
    for name, path in shipped_parsets().items():
        first_line = path.read_text(encoding="utf-8").splitlines()[0]
        print(f"{name:<20}{first_line.lstrip('# ')}")


def _copy_parsets(names: Sequence[str]) -> None:
    shipped = shipped_parsets()
    for given_name in names:
        name = full_name(given_name, shipped, "parset")
        if Path(name).exists():
            raise InputError(f"{name} exists here, and is kept.")
        shutil.copyfile(shipped[name], name)
        print(f"wrote {name}")


def _prepare_script(words: Sequence[str]) -> str:
    """Set up the arguments and imports as ``python SCRIPT`` would, and return the script."""
    if not words or not Path(words[0]).is_file():
        raise InputError("Name a Python script that exists: hetufinder run SCRIPT.py [ARGS]")
    sys.argv = list(words)
    sys.path.insert(0, str(Path(words[0]).resolve().parent))
    register_as_bdsf()
    return words[0]


def _run_command(name: str, words: Sequence[str]) -> None:
    if name in _HELP and not words:
        print(_USAGE, *(f"  {name:<15}{summary_of(name)}" for name in task_names()), sep="\n")
    elif name in _HELP or set(words) & set(_HELP):
        print(load_task(words[0] if name in _HELP else name).__doc__)
    elif name == "--version":
        print(f"hetufinder {__version__}")
    elif name == "parsets" and words:
        _copy_parsets(words)
    elif name == "parsets":
        _list_parsets()
    else:
        if name.endswith(".parset"):
            steps = plan(_layers([name, *words]))
        else:
            steps = plan(_layers(words), only=name)
        for task, values in steps:
            task.run(values)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    if not words:
        from hetufinder.shell.interactive import open_shell

        return open_shell()
    try:
        if words[0] != "run":
            _run_command(words[0], words[1:])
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
    """Run ``main`` as a whole process, with less garbage collection where that is safe.

    Most objects belong to libraries and live to the end, so collecting seldom, and not at exit,
    saves time. That would also skip the finalisers of a plugin's or a user's objects, so it is
    done only when no such code runs.
    """
    foreign = [one for one in plugins("tasks").values() if not one.module.startswith("hetutasks.")]
    if foreign or plugins("formats") or sys.argv[1:2] in ([], ["run"]):
        return main()
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
