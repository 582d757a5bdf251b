"""Cutting an encoder out of an ONNX file, and giving it the one form that `OnnxEncoder` runs."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import compose, helper, inliner, numpy_helper
from onnx.utils import Extractor

from wavesmith.errors import WavesmithError, some_of
from wavesmith.export.onnx_encoders import at_opset
from wavesmith.nn.encoders.onnx_encoder import GRAPH_INPUT

_EXPORTS_OPSET = 17
_PREFIX = "onnx_encoder/"
_FLOAT = onnx.TensorProto.FLOAT


def read_graph(path: Path) -> onnx.ModelProto:
    """With the weights that it keeps in files beside it. onnx refuses any from outside its folder."""
    try:
        model = at_opset(inliner.inline_local_functions(onnx.load(path)), _EXPORTS_OPSET)
        _mend_average_pools(model.graph)
        return onnx.shape_inference.infer_shapes(model)
    except Exception as error:  # protobuf's and onnx's errors share no base class
        raise WavesmithError(f"{path}: is damaged, or is not an ONNX model that can be read: {error}") from error


def _mend_average_pools(graph: onnx.GraphProto) -> None:
    """Before 1.29, onnxruntime counts the overhang of a last, partial window as padding, and so divides by too much.

    Where there is no real padding, not counting it means the same, and every release agrees with torch.
    """
    for node in graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type == "AveragePool" and "count_include_pad" in attributes:
            has_pads = "pads" in attributes and any(attributes["pads"].ints)
            pads_itself = "auto_pad" in attributes and attributes["auto_pad"].s.startswith(b"SAME")
            if not (has_pads or pads_itself):
                attributes["count_include_pad"].i = 0


def sole_input(model: onnx.ModelProto, path: Path) -> onnx.ValueInfoProto:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    if len(inputs) != 1:
        raise WavesmithError(f"{path}: has the inputs {some_of(v.name for v in inputs)}. An encoder must have one.")
    return inputs[0]


def shape_of(value: onnx.ValueInfoProto) -> list[int | None]:
    return [dimension.dim_value or None for dimension in value.type.tensor_type.shape.dim]


def before_last_layer(model: onnx.ModelProto, path: Path) -> str:
    """What a classifier's last matrix product reads: its embedding."""
    products = [node for node in model.graph.node if node.op_type in ("Gemm", "MatMul")]
    if not products:
        raise WavesmithError(f"{path}: has no last layer to read before. Name its embedding as `output`.")
    return products[-1].input[0]


def before_last_stride(model: onnx.ModelProto) -> str | None:
    """In a MobileNet, what enters the last block that halves the bands: a convolution, and then a strided one."""
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    for before, node in reversed(list(pairwise(convolutions))):
        if any(attribute.name == "strides" and list(attribute.ints) == [2, 2] for attribute in node.attribute):
            return str(before.input[0])
    return None


def cut(model: onnx.ModelProto, output: str, path: Path) -> onnx.ModelProto:
    """From float input to `output`, which may be any tensor inside. A quantised input is entered past its scaling."""
    source = sole_input(model, path)
    first = source.name
    if source.type.tensor_type.elem_type != _FLOAT:
        readers = [node for node in model.graph.node if first in node.input]
        if [node.op_type for node in readers] != ["DequantizeLinear"]:
            raise WavesmithError(f"{path}: its input {first} is neither float32 nor quantised.")
        first = readers[0].output[0]
    if not any(output in node.output for node in model.graph.node):
        outputs = some_of(value.name for value in model.graph.output)
        raise WavesmithError(f"{path}: has no tensor named {output}. Its outputs are {outputs}.")
    model.graph.value_info.extend(helper.make_tensor_value_info(name, _FLOAT, None) for name in (first, output))
    return Extractor(model).extract_model([first], [output])


def row_by_row(
    encoder: onnx.ModelProto, rank: int, is_waveform: bool, transposes: tuple[bool, bool], size: int
) -> onnx.ModelProto:
    """From (rows, frames, inputs) to (rows, frames, size), by a Scan, as many graphs take only a batch of one.

    `rank` is that of the encoder's input. `transposes` says whether time is its last axis, and its output's.
    """
    graph = compose.add_prefix(encoder, _PREFIX).graph
    row, turned, flat, frames = (f"{_PREFIX}wrapper/{name}" for name in ("row", "turned", "flat", "frames"))
    leading = [1] * (rank - (1 if is_waveform else 2))
    shapes = {f"{row}/axes": list(range(len(leading))), f"{row}/flat": [-1]}
    shapes[f"{flat}/shape"] = [size, -1] if transposes[1] else [-1, size]
    orders = [[1, 0] if is_transposed else [0, 1] for is_transposed in transposes]
    nodes = [
        helper.make_node("Reshape", [row, f"{row}/flat"], [turned])
        if is_waveform
        else helper.make_node("Transpose", [row], [turned], perm=orders[0]),
        helper.make_node("Unsqueeze", [turned, f"{row}/axes"], [graph.input[0].name])
        if leading
        else helper.make_node("Identity", [turned], [graph.input[0].name]),
        *graph.node,
        helper.make_node("Reshape", [graph.output[0].name, f"{flat}/shape"], [flat]),
        helper.make_node("Transpose", [flat], [frames], perm=orders[1]),
    ]
    tensors = [numpy_helper.from_array(np.array(shape, np.int64), name) for name, shape in shapes.items()]
    ends = [[helper.make_tensor_value_info(name, _FLOAT, [None, None])] for name in (row, frames)]
    body = helper.make_graph(nodes, "encoder", ends[0], ends[1], [*graph.initializer, *tensors])
    scan = helper.make_node("Scan", [GRAPH_INPUT], ["frames"], body=body, num_scan_inputs=1)
    ends = [[helper.make_tensor_value_info(name, _FLOAT, [None] * 3)] for name in (GRAPH_INPUT, "frames")]
    whole = helper.make_graph([scan], "rows", ends[0], ends[1])
    return helper.make_model(whole, opset_imports=encoder.opset_import, ir_version=max(encoder.ir_version, 8))
