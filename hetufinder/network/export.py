"""Writing a trained network as an ONNX file that is quick to load and to call."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

from hetufinder.core.files import atomic_write
from hetufinder.network.calibration import Calibration
from hetufinder.network.inference import Inference
from hetufinder.network.interface import DETECTOR_OUTPUTS, INPUTS, OUTPUTS, PAIR_SHAPE, SOURCE_SHAPE
from hetufinder.network.model import HetuV2
from hetufinder.network.transfiner import SIDES
from hetufinder.sky.classes import CLASSES

_OPSET = 17
_ROW_SHAPES = ((4,), (len(CLASSES),), (SIDES[0],) * 2, (SIDES[-1],) * 2)  # of DETECTOR_OUTPUTS


def _trace(model: HetuV2, path: Path) -> None:
    """Write the network's graph as torch records it."""
    axes = {name: {0: f"{name}_rows", 1: f"{name}_columns"} for name in INPUTS[:2]}
    axes |= {name: {0: f"{name}_count"} for name in (*INPUTS[3:], *OUTPUTS)}
    tile = torch.zeros(64, 96), torch.ones(16, 24, dtype=torch.bool), torch.tensor(True)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Inference(model).eval(),
            (*tile, torch.zeros(2, *PAIR_SHAPE), torch.zeros(3, *SOURCE_SHAPE)),
            str(path),
            input_names=list(INPUTS),
            output_names=list(OUTPUTS),
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )


def _simplified(path: Path) -> onnx.ModelProto:
    """Return a file's graph with its constants worked out, which halves the time to load it.

    The basic level of optimisation leaves standard ONNX, which runs on any processor.
    """
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(path)
    settings.add_session_config_entry("session.save_model_format", "ONNX")
    onnxruntime.InferenceSession(path.read_bytes(), settings, ["CPUExecutionProvider"])
    return onnx.load(path, format="protobuf")


def _part(graph: onnx.GraphProto, outputs: Sequence[str]) -> onnx.GraphProto:
    """Return the nodes and weights that some of a graph's outputs need, without its inputs."""
    needed = set(outputs)
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            node.doc_string = ""  # it would hold the paths of this machine
            nodes.append(node)
    weights = [one for one in graph.initializer if one.name in needed]
    return helper.make_graph(nodes[::-1], outputs[0], [], [], weights)


def _with_outputs(graph: onnx.GraphProto, names: Sequence[str]) -> onnx.GraphProto:
    graph.output.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names
    )
    return graph


def _no_instances() -> onnx.GraphProto:
    """Return a graph that gives the detector's outputs without any rows."""
    names = [f"no_{name}" for name in DETECTOR_OUTPUTS]
    nodes = []
    for name, shape in zip(names, _ROW_SHAPES, strict=True):
        no_rows = numpy_helper.from_array(np.zeros((0, *shape), np.float32))
        nodes.append(helper.make_node("Constant", [], [name], value=no_rows))
    return _with_outputs(helper.make_graph(nodes, "nothing", [], []), names)


def _skipping_blank_tiles(graph: onnx.GraphProto) -> onnx.GraphProto:
    """Return the graph with a detector that runs only if the tile has a pixel above zero.

    A call for close-ups gives a blank tile, on which the detector's thousand small operations would
    take longer than the close-ups do.
    """
    detector = _with_outputs(_part(graph, DETECTOR_OUTPUTS), DETECTOR_OUTPUTS)
    detector = onnx.compose.add_prefix_graph(detector, "detector/")
    inputs = [helper.make_node("Identity", [name], [f"detector/{name}"]) for name in INPUTS[:3]]
    whole = _part(graph, OUTPUTS[len(DETECTOR_OUTPUTS) :])
    whole.input.extend(graph.input)
    whole.output.extend(graph.output)
    whole.initializer.append(numpy_helper.from_array(np.zeros((), np.float32), "zero"))
    branches = {"then_branch": detector, "else_branch": _no_instances()}
    whole.node.extend(
        [
            *inputs,
            helper.make_node("ReduceMax", ["snr"], ["peak"], keepdims=0),
            helper.make_node("Greater", ["peak", "zero"], ["has_emission"]),
            helper.make_node("If", ["has_emission"], DETECTOR_OUTPUTS, **branches),
        ]
    )
    return whole


def export_onnx(model: HetuV2, calibration: Calibration, path: Path) -> None:
    """Write the network as an ONNX file, with its tile sizes and calibration in the metadata."""
    with atomic_write(path) as draft:
        _trace(model, draft)
        simplified = _simplified(draft)
        exported = helper.make_model(
            _skipping_blank_tiles(simplified.graph),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=simplified.ir_version,
        )
        tiling = {"core_px": str(model.config.core_px), "halo_px": str(model.config.halo_px)}
        helper.set_model_props(exported, tiling | {"calibration": calibration.to_json()})
        draft.write_bytes(exported.SerializeToString())
