"""The options of the HeTu-v2 network."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.fields import Checked, option
from hetufinder.core.parsers import boolean, choice, text


@dataclass(frozen=True, repr=False)
class NetworkSettings(Checked):
    """The network"""

    hetu_do: bool = option(True, boolean, "Join and classify sources with the HeTu-v2 network.")
    hetu_model: str | None = option(
        None,
        text,
        "An ONNX file or a torch checkpoint (.pt) to use in place of the shipped model.",
        input_file="here",
    )
    hetu_links: str | None = option(
        None,
        text,
        "A table of links that you have reviewed. Its column Joined overrules the network for "
        "each pair that it lists.",
        input_file="here",
    )
    hetu_device: str = option(
        "cpu",
        choice("cpu", "cuda"),
        "Where the network runs: 'cpu' or 'cuda'. 'cuda' needs onnxruntime-gpu, or a checkpoint "
        "as hetu_model.",
    )
