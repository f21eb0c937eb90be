"""ImageNet's weights for the paper's ResNet-101, from a file with torchvision's names."""

from __future__ import annotations

import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from hetufinder.network.backbone import StretchedResNet

HUB_MODEL = "timm/resnet101.tv_in1k"
# Of the red, green and blue of ImageNet's pictures:
_MEAN = torch.tensor([0.485, 0.456, 0.406])
_DEVIATION = torch.tensor([0.229, 0.224, 0.225])


def download_weights() -> Path:
    """Return the file of ``HUB_MODEL``, which Hugging Face's client fetches once and keeps."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(HUB_MODEL, "model.safetensors"))


def _detectron2_name(name: str) -> str:
    """Return detectron2's name for a tensor of torchvision's ResNet."""
    name = re.sub(r"bn(\d)", r"conv\1.norm", name)
    name = name.replace("downsample.0", "shortcut").replace("downsample.1", "shortcut.norm")
    if not name.startswith("layer"):
        return f"stem.{name}"
    return re.sub(r"layer(\d)", lambda stage: f"res{int(stage[1]) + 1}", name)


def load_imagenet(backbone: StretchedResNet, path: Path) -> None:
    """Give the backbone the weights in a safetensors file. All its layers must be there."""
    weights: dict[str, Tensor] = {
        _detectron2_name(name): tensor
        for name, tensor in load_file(path).items()
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked")
    }
    # The first layer takes over the scaling of the colours that these weights expect.
    first = weights["stem.conv1.weight"] / _DEVIATION[:, None, None]
    weights["stem.conv1.weight"] = first
    weights["stem.conv1.norm.running_mean"] += first.sum(dim=(2, 3)) @ (
        _MEAN - backbone.mean_colour
    )
    backbone.fpn.bottom_up.load_state_dict(weights)
