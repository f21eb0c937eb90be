"""Standing in for ``bdsf`` inside libraries and scripts that import it themselves."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from hetufinder.core.errors import InputError

_ALIAS = str(Path(__file__).with_name("alias"))


def is_registered() -> bool:
    return _ALIAS in sys.path


def register_as_bdsf() -> None:
    """Make ``import bdsf`` give hetufinder, here and in every process started from here.

    Call it before anything imports ``bdsf``. It adds one folder to ``sys.path`` and PYTHONPATH.

    Examples
    --------
    >>> hf.register_as_bdsf()
    >>> import bdsf
    >>> bdsf.process_image is hf.process_image
    True
    """
    imported = sys.modules.get("bdsf")
    if imported is not None and not str(imported.__file__).startswith(_ALIAS):
        raise InputError(
            "PyBDSF is already imported, and whoever imported it would go on using it. "
            "Call hetufinder.register_as_bdsf() before importing such libraries."
        )
    sys.path[:] = [_ALIAS, *(folder for folder in sys.path if folder != _ALIAS)]
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = [folder for folder in inherited if folder not in ("", _ALIAS)]
    os.environ["PYTHONPATH"] = os.pathsep.join([_ALIAS, *others])
