"""The error that users are meant to read, and the limits on their input."""

from collections.abc import Iterator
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


@contextmanager
def needing(requirement: str) -> Iterator[None]:
    """Around the import of something optional, so that its absence fails only what needs it."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"{requirement}: {error.name} is not installed.") from None
