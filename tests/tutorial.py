"""Following docs/tutorial.md, for its test and for the script that makes its pictures."""

import re
import shlex
from pathlib import Path

from hetufinder.shell.cli import main

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"


def follow_tutorial():
    """Run each block of the tutorial in the current folder, and return its Python variables."""
    variables = {}
    for language, block in re.findall(r"```(\w*)\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        if language == "python":
            exec(block, variables)
            continue
        for line in block.splitlines():
            program, *arguments = shlex.split(line)
            assert program == "hetufinder", line
            assert main(arguments) == 0, line
    return variables
