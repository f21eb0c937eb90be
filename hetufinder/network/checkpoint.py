"""Torch checkpoints. They hold tensors and plain values only, so loading one runs no code."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from detectron2.modeling import GeneralizedRCNN

from hetufinder.files import replacing
from hetufinder.network.model import NetworkConfig, build_model


def save_checkpoint(
    path: Path, config: NetworkConfig, model: GeneralizedRCNN, **training_state: Any
) -> None:
    with replacing(path) as draft:
        torch.save({"config": asdict(config), "model": model.state_dict(), **training_state}, draft)


def load_checkpoint(path: Path) -> tuple[NetworkConfig, GeneralizedRCNN, dict[str, Any]]:
    """The config, the network, and whatever training state was saved with them."""
    stored = torch.load(path, map_location="cpu", weights_only=True)
    config = NetworkConfig(**stored.pop("config"))
    model = build_model(config)
    model.load_state_dict(stored.pop("model"))
    return config, model, stored
