"""The timings of docs/performance.md and a few more, as Markdown. Run it on an idle machine.

The parts `peers` and `repeated` need a Python 3.12 with AegeanTools, radio-pyse and hebog, named by
--peers. The parts `fields` and `batch` need public images that are not in the repository.
"""

import argparse
import multiprocessing
import tempfile
from contextlib import chdir, redirect_stdout
from importlib import import_module
from itertools import chain
from sys import stderr, stdout

PARTS = {
    "race": "processes",
    "startup": "processes",
    "mosaic": "processes",
    "crowding": "processes",
    "peers": "peers",
    "repeated": "peers",
    "fields": "calls",
    "scaling": "calls",
    "stages": "calls",
    "tasks": "interfaces",
    "formats": "interfaces",
    "batch": "interfaces",
}


def run_part(name, arguments):
    part = getattr(import_module(f"timings.{PARTS[name]}"), name)
    print(f"\n{name}\n")
    with chdir(arguments.folder), redirect_stdout(stderr):
        rows = part(arguments)
        for row in chain([heading := next(rows), ["---"] * len(heading)], rows):
            print("| " + " | ".join(map(str, row)) + " |", file=stdout, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--peers", help="the Python of the other finders")
    parser.add_argument("--runs", type=int, default=3, help="of which the median is taken")
    parser.add_argument("--seed", type=int, default=301)
    parser.add_argument("--folder", help="where to keep the simulated fields for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.folder = arguments.folder or scratch
        can_run = [name for name in PARTS if arguments.peers or PARTS[name] != "peers"]
        for name in arguments.parts or can_run:
            # A process for each, since a child's peak memory counts that of its parent.
            child = multiprocessing.get_context("spawn").Process(
                target=run_part, args=(name, arguments)
            )
            child.start()
            child.join()
            if child.exitcode:
                raise SystemExit(f"The part {name} failed.")
