"""``hetufinder TASK [FILE.parset] [key=value ...]``"""

from __future__ import annotations

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hetufinder import __version__
from hetufinder.compat.registration import register_as_bdsf
from hetufinder.definitions import parse_all
from hetufinder.errors import InputError
from hetufinder.shell.parset import read_parset
from hetufinder.shell.tasks import Task, installed_tasks, load_task

_HELP = ("-h", "--help", "help")
_IMAGE_ENDINGS = (".fits", ".fit", ".fts", ".gz", ".fz", ".png")


def _usage() -> str:
    summaries = {name: load_task(name).description.partition("\n")[0] for name in installed_tasks()}
    return "\n".join(
        [
            "usage: hetufinder TASK [FILE.parset] [key=value ...]",
            "       hetufinder TASK --help           list the task's options",
            "       hetufinder run SCRIPT.py [ARGS]  run a script with hetufinder in place of bdsf",
            "",
            "tasks:",
            *(f"  {name:<15}{summary}" for name, summary in sorted(summaries.items())),
        ]
    )


def _values(task: Task, words: Sequence[str]) -> dict[str, Any]:
    """Later parsets override earlier ones, and ``key=value`` overrides them all."""
    from_files: dict[str, Any] = {}
    typed: dict[str, str] = {}
    for word in words:
        key, equals, value = word.removeprefix("--").partition("=")
        if not (equals and key.isidentifier()):
            if not (word.lower().endswith(_IMAGE_ENDINGS) or Path(word).is_dir()):
                if not Path(word).is_file() and not word.endswith(".parset"):
                    raise InputError(
                        f"{word!r} is neither a file nor key=value. Write options without spaces."
                    )
                from_files |= read_parset(Path(word), task.__name__, task.options)
                continue
            key, value = "filename", word
        if key in typed:
            raise InputError(f"{key} is given twice. Keep one.")
        typed[key] = value
    return from_files | parse_all(typed, task.options)


def _prepare_script(words: Sequence[str]) -> str:
    if not words or not Path(words[0]).is_file():
        raise InputError("Name a Python script that exists: hetufinder run SCRIPT.py [ARGS]")
    sys.argv = list(words)
    sys.path.insert(0, str(Path(words[0]).resolve().parent))
    register_as_bdsf()
    return words[0]


def main(arguments: Sequence[str] | None = None) -> int:
    name, *words = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    script = None
    try:
        if name in _HELP:
            print(load_task(words[0]).__doc__ if words else _usage())
        elif name == "--version":
            print(f"hetufinder {__version__}")
        elif name == "run":
            script = _prepare_script(words)
        elif set(words) & set(_HELP):
            print(load_task(name).__doc__)
        else:
            task = load_task(name)
            task.run(_values(task, words))
    except (RuntimeError, OSError) as error:
        print(f"hetufinder: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print(
            "hetufinder: out of memory. Process a part of the image with trim_box.", file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        return 130
    if script:  # outside the handlers: its own errors keep their tracebacks
        runpy.run_path(script, run_name="__main__")
    return 0
