"""The error that users are meant to read, and the limits on their input."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

MAX_PIXELS = 2**31 - 1  # in one plane: a square of 46,340 px
MAX_AXIS = 2**17  # pixels or channels
MAX_PARSET_BYTES = 2**22  # save files too


class InputError(RuntimeError):
    """Something that the user can put right. The message names the cause and the fix."""


class Unavailable(InputError, AttributeError):
    """A product that this run cannot give. PyBDSF's writers answer that with False."""


class AllBlank(InputError):
    """Callers of PyBDSF test for this text."""

    def __init__(self, message: str = "All pixels in the image are blanked.") -> None:
        super().__init__(message)


class NoBeam(InputError):
    """Neither the header nor the options give a beam."""


class PartlyDone(InputError):
    """Some of many inputs failed, and the products of the rest were written."""


@contextmanager
def require_extra(need: str, extra: str) -> Iterator[None]:
    """Guard the import of something optional, so that its absence fails only what needs it."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{need}, and {error.name} is not installed. In hetufinder's folder, run: "
            f"pip install '.[{extra}]'"
        ) from None


def check_size(lengths: Sequence[int], name: str) -> None:
    """Refuse an image by the lengths of its axes, before any of it is read."""
    shown = " x ".join(map(str, lengths))
    if len(lengths) < 2 or min(lengths) < 1:
        raise InputError(f"{name} is not an image: its axes are {shown or 'missing'}.")
    *others, rows, columns = sorted(lengths)
    if rows * columns > MAX_PIXELS or max(columns, math.prod(others) / 4) > MAX_AXIS:
        raise InputError(
            f"{name} is {shown}, past the limit of {MAX_PIXELS:,} pixels in a plane and "
            f"{MAX_AXIS:,} along any axis. Cut it into smaller images."
        )
