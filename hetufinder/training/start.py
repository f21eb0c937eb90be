"""The weights that a training run starts from."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from hetufinder.core.errors import InputError
from hetufinder.network import imagenet
from hetufinder.network.checkpoint import load_checkpoint
from hetufinder.network.config import CONFIGS
from hetufinder.network.model import HetuV2
from hetufinder.segment.backends import SHIPPED_CHECKPOINT
from hetufinder.training.options import TrainOptions


def _from_imagenet(config: str, source: str) -> HetuV2:
    """Return a new network whose backbone has ImageNet's weights, from the hub or from a file."""
    if config != "paper":
        raise InputError("ImageNet's weights are a ResNet-101's. Give config=paper.")
    model = HetuV2(replace(CONFIGS[config], pretrained=True))
    try:
        path = imagenet.download_weights() if source == "imagenet" else Path(source).expanduser()
        imagenet.load_imagenet(model.backbone, path)
    except Exception as error:  # noqa: BLE001 - the hub, safetensors and torch share no error type
        raise InputError(
            f"Cannot load the weights {source} ({str(error)[:80]!r}). start_from can name a copy "
            f"of model.safetensors from Hugging Face's {imagenet.HUB_MODEL}."
        ) from None
    return model


def starting_point(options: TrainOptions) -> tuple[HetuV2, dict[str, Any]]:
    """Return the model to train and what was stored with it, which resumes only its own run."""
    torch.manual_seed(options.seed)
    own_checkpoint = Path(options.outdir, "checkpoint.pt").expanduser()
    if own_checkpoint.exists():
        path = own_checkpoint
    elif not options.start_from:
        return HetuV2(CONFIGS[options.config]), {}
    elif options.start_from == "imagenet" or options.start_from.endswith(".safetensors"):
        return _from_imagenet(options.config, options.start_from), {}
    elif options.start_from == "shipped":
        path = SHIPPED_CHECKPOINT
    else:
        path = Path(options.start_from).expanduser()
    try:
        model, state = load_checkpoint(path)
    except Exception as error:  # noqa: BLE001 - torch and pickle have many, unrelated, error types
        raise InputError(f"Cannot load the checkpoint {path} ({str(error)[:80]!r}).") from None
    if model.config.backbone != CONFIGS[options.config].backbone:
        raise InputError(f"{path} is not of the config {options.config!r}. Give the other config.")
    if path == own_checkpoint:
        return model, state
    return model, {name: value for name, value in state.items() if name == "calibration"}
