"""Tracing a network into an ONNX graph."""

import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from wavesmith.export.onnx_encoders import with_encoders_inlined
from wavesmith.inference.onnx_runtime import INPUT_NAME, OUTPUT_NAME
from wavesmith.nn.frontends.base import FrontEnd


def trace(network: nn.Module, example: np.ndarray) -> bytes:
    """`example` is one unpadded input. The graph's batch and length are free."""
    buffer = io.BytesIO()
    signal = torch.from_numpy(example).float()[None]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        has_frames = network(signal).ndim == 3
        axes = {
            INPUT_NAME: {0: "batch", 1: "samples"},
            OUTPUT_NAME: {0: "batch"} | ({1: "frames"} if has_frames else {}),
        }
        # The newer exporter fails on a recurrent layer of free length.
        torch.onnx.export(
            network,
            (signal,),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _constants_to_initialisers(model.graph)
    return with_encoders_inlined(model).SerializeToString()


def _constants_to_initialisers(graph: onnx.GraphProto) -> None:
    for node in [node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value"]:
        graph.initializer.append(node.attribute[0].t)
        graph.initializer[-1].name = node.output[0]
        graph.node.remove(node)


def front_end_scopes(network: nn.Module) -> list[str]:
    """The names by which the nodes of a traced graph say that they belong to a front end."""
    return sorted({name.rpartition(".")[2] for name, part in network.named_modules() if isinstance(part, FrontEnd)})
