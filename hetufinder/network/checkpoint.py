"""Torch checkpoints. They hold tensors and plain values only, so loading one runs no code."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from hetufinder.core.files import atomic_write
from hetufinder.network.config import NetworkConfig
from hetufinder.network.model import HetuV2


def save_checkpoint(path: Path, model: HetuV2, **training_state: Any) -> None:
    stored = {"config": asdict(model.config), "model": model.state_dict(), **training_state}
    with atomic_write(path) as draft:
        torch.save(stored, draft)


def load_checkpoint(path: Path) -> tuple[HetuV2, dict[str, Any]]:
    """Return the network, and whatever training state was saved with it."""
    stored = torch.load(path, map_location="cpu", weights_only=True)
    model = HetuV2(NetworkConfig(**stored.pop("config")))
    model.load_state_dict(stored.pop("model"))
    return model, stored
