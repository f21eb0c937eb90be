"""Running a model on a tile or on close-ups: onnxruntime for ONNX files, torch for checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hetufinder.core.arrays import Array, Flags, Floats
from hetufinder.core.errors import InputError
from hetufinder.network.calibration import Calibration
from hetufinder.network.interface import (
    DETECTOR_OUTPUTS,
    INPUTS,
    OUTPUTS,
    PAIR_SHAPE,
    SEARCH_CELL_PX,
    SOURCE_SHAPE,
    STRIDE,
)

if TYPE_CHECKING:
    from hetufinder.network.model import HetuV2

SHIPPED_MODEL = Path(__file__).with_name("hetu-small.onnx")
SHIPPED_CHECKPOINT = SHIPPED_MODEL.with_suffix(".pt")

# The detector and the close-up heads are one graph, so an unused part gets a small, blank input.
_NO_TILE = (
    np.zeros((STRIDE, STRIDE), np.float32),
    np.zeros((STRIDE // SEARCH_CELL_PX,) * 2, bool),
    np.array(False),
)
_NO_PAIR = np.zeros((1, *PAIR_SHAPE), np.float32)
_NO_SOURCE = np.zeros((1, *SOURCE_SHAPE), np.float32)
_LINKS = OUTPUTS.index("links")
_LABELS = OUTPUTS.index("labels")


@dataclass(frozen=True, slots=True)
class Backend:
    """A loaded model, the size and overlap of the tiles to run it on, and its calibration."""

    predict: Callable[[Sequence[Array]], Sequence[Floats]]  # from INPUTS to OUTPUTS
    core_px: int
    halo_px: int
    calibration: Calibration
    parallel_calls: int | None = None  # that a cluster can take; None for one on each core

    def run(
        self, snr: Floats, search_mask: Flags | None = None, *, all_masks: bool = True
    ) -> Sequence[Floats]:
        """Return the boxes, class probabilities, coarse masks and refined masks of one tile.

        ``network.interface`` gives the shapes. Without ``search_mask`` the whole tile is searched.
        """
        if search_mask is None:
            search_mask = np.ones(snr[::SEARCH_CELL_PX, ::SEARCH_CELL_PX].shape, bool)
        outputs = self.predict([snr, search_mask, np.array(all_masks), _NO_PAIR, _NO_SOURCE])
        return outputs[: len(DETECTOR_OUTPUTS)]

    def links(self, pairs: Floats) -> Floats:
        """Return the log odds that each pair's close-up shows one source."""
        return self.predict([*_NO_TILE, pairs, _NO_SOURCE])[_LINKS]

    def labels(self, sources: Floats) -> Floats:
        """Return the probability of each class, and then of none, for each source's close-up."""
        return self.predict([*_NO_TILE, _NO_PAIR, sources])[_LABELS]


def stored_calibration(stored: Mapping[str, Any]) -> Calibration:
    """Return the calibration among what a model stores, or else the shipped model's."""
    if "calibration" in stored:
        return Calibration.from_json(stored["calibration"])
    return load_backend(None).calibration


def _onnx_backend(path: Path, device: str) -> Backend:
    """Load an ONNX model.

    Each call runs on the thread that makes it, so the session holds no threads across a fork.
    """
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4
    settings.enable_mem_pattern = False  # it would keep a plan and a block for each tile size
    settings.enable_mem_reuse = False  # it would keep large tensors alive for later ones
    settings.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    provider = f"{device.upper()}ExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise InputError(f"hetu_device={device!r} needs onnxruntime-gpu in place of onnxruntime.")
    # A user's model is given as bytes, so that it cannot name other files as its data.
    model = str(path) if path == SHIPPED_MODEL else path.read_bytes()
    session = onnxruntime.InferenceSession(model, settings, [provider])
    if provider not in session.get_providers():
        raise InputError("onnxruntime found no working GPU. Use hetu_device='cpu'.")
    if tuple(output.name for output in session.get_outputs()) != OUTPUTS:
        raise ValueError("it is not a HeTu-v2 network")
    metadata = session.get_modelmeta().custom_metadata_map

    calibration = stored_calibration(metadata)

    def run(inputs: Sequence[Array]) -> list[Floats]:
        return session.run(None, dict(zip(INPUTS, inputs, strict=True)))

    return Backend(run, int(metadata["core_px"]), int(metadata["halo_px"]), calibration)


def torch_backend(model: HetuV2, calibration: Calibration, device: str) -> Backend:
    """Return a back end that runs a network in torch."""
    import torch

    from hetufinder.network.inference import Inference

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("torch found no working GPU. Use hetu_device='cpu'.")
    network = Inference(model).to(device).eval()

    @torch.no_grad()
    def run(inputs: Sequence[Array]) -> list[Floats]:
        outputs = network(*(torch.as_tensor(one, device=device) for one in inputs))
        return [tensor.cpu().numpy() for tensor in outputs]

    return Backend(run, model.config.core_px, model.config.halo_px, calibration)


@lru_cache(maxsize=2)
def _load_cached(path: Path, device: str, _modified_ns: int) -> Backend:
    """Load a model. The time of modification is an argument only to key the cache."""
    if path.suffix == ".pt":
        from hetufinder.network.checkpoint import load_checkpoint

        model, stored = load_checkpoint(path)
        return torch_backend(model, stored_calibration(stored), device)
    return _onnx_backend(path, device)


def load_backend(model: str | None, device: str = "cpu") -> Backend:
    """Return the model at a path, or the shipped one. It is loaded again only if its file
    changes.
    """
    path = Path(model).expanduser().resolve() if model else SHIPPED_MODEL
    try:
        return _load_cached(path, device, path.stat().st_mtime_ns)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"The model {path} needs {error.name}, which is not installed. Use an ONNX export."
        ) from None
    except Exception as error:  # noqa: BLE001 - each runtime has its own, unrelated, error types
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the model {path} ({cause}). hetu_model must be an ONNX file or a "
            "checkpoint from hetufinder's training."
        ) from None
