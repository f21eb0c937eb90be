"""Telling an image from another of the same name, so that its products are not replaced."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hetufinder.sky.image import RadioImage

_SAMPLE_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class ImageIdentity:
    """An image is the same if it is at the same place, or has the same contents."""

    path: Path | None
    signature: str

    @classmethod
    def of(cls, image: RadioImage) -> ImageIdentity:
        """Return the identity of an image, from a sample of its file or else of its pixels."""
        path = image.origin.path
        digest = hashlib.sha256()
        if path is not None and path.is_file():
            with path.open("rb") as file:
                for offset in np.linspace(0, path.stat().st_size, 8, endpoint=False):
                    file.seek(int(offset))
                    digest.update(file.read(_SAMPLE_BYTES))
        else:
            digest.update(image.pixels.ravel()[:: image.pixels.size // _SAMPLE_BYTES + 1].tobytes())
        return cls(path, digest.hexdigest())

    def as_record(self, record: Path) -> dict[str, str | None]:
        """Return it for the file ``record``. The path is relative, so both can move together."""
        path = None
        if self.path:
            path = os.path.relpath(self.path.resolve(), record.parent.resolve())
        return {"path": path, "signature": self.signature}

    def matches(self, recorded: Any, record: Path) -> bool:
        own = self.as_record(record)
        return isinstance(recorded, dict) and any(
            own[key] and own[key] == recorded.get(key) for key in own
        )
