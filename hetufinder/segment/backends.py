"""Running a model on one tile: onnxruntime for ONNX files, torch for checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from hetufinder.arrays import Floats
from hetufinder.errors import InputError
from hetufinder.segment.classes import OUTPUTS

Backend = Callable[[Floats], Sequence[Floats]]

SHIPPED_MODEL = Path(__file__).with_name("hetu-small.onnx")


def _onnx_backend(path: Path) -> Backend:
    """A call uses only the thread that makes it, so a session holds no threads across a fork."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4
    settings.enable_mem_pattern = False  # it would keep a plan and a block for each tile size
    # From bytes, so that a model cannot name other files as its data.
    session = onnxruntime.InferenceSession(path.read_bytes(), settings, ["CPUExecutionProvider"])
    if tuple(output.name for output in session.get_outputs()) != OUTPUTS:
        raise ValueError("it is not a HeTu-v2 network")
    return lambda snr: session.run(None, {"snr": snr})


def _torch_backend(path: Path) -> Backend:
    import torch

    from hetufinder.network.checkpoint import load_checkpoint
    from hetufinder.network.inference import Inference

    network = Inference(load_checkpoint(path)[1]).eval()

    @torch.no_grad()
    def run(snr: Floats) -> list[Floats]:
        return [tensor.numpy() for tensor in network(torch.from_numpy(snr))]

    return run


@lru_cache(maxsize=2)
def _loaded(path: Path, _modified_ns: int) -> Backend:
    return _torch_backend(path) if path.suffix == ".pt" else _onnx_backend(path)


def load_backend(model: str | None) -> Backend:
    """The shipped model or the user's, loaded once for as long as its file is unchanged."""
    path = Path(model).expanduser().resolve() if model else SHIPPED_MODEL
    try:
        return _loaded(path, path.stat().st_mtime_ns)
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
