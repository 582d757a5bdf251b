"""Rewriting a graph's layers in eight bits."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum

import numpy as np
import onnx
from onnx import helper, numpy_helper

from wavesmith.inference.onnx_runtime import INPUT_NAME, open_session

_WEIGHT_INPUTS = {"MatMul": [1], "Gemm": [1], "Conv": [1], "LSTM": [1, 2], "GRU": [1, 2], "RNN": [1, 2]}
_FEWEST_WEIGHTS = 2048
# Below this, converting a layer's input costs more than integer products save.
_FEWEST_FOR_INTEGERS = 40_000
_FEWEST_INTEGER_CHANNELS = 16
# Without VNNI, x86 adds pairs of products in 16 bits, which eight-bit weights would overflow.
_INTEGER_LIMIT = 63
_STORED_LIMIT = 127
_BIAS_LIMIT = 2**30


class Form(Enum):
    INTEGER = "integer"
    """Weights and inputs are integers: small and fast."""
    STORED = "stored"
    """Weights are stored in eight bits, and widened when the file is opened: small."""
    FLOAT = "float"


class Quantiser:
    def __init__(self, graph: bytes, examples: Sequence[np.ndarray], front_ends: Collection[str] = ()) -> None:
        """`examples` are network inputs, from which the range of each layer's input is taken."""
        self._model = onnx.load_from_string(graph)
        self._weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in self._model.graph.initializer}
        self._nodes = {node.name: node for node in self._model.graph.node}
        sizes = {
            name: self._size(node) for name, node in self._nodes.items() if set(front_ends).isdisjoint(name.split("/"))
        }
        self.sizes = {name: size for name, size in sizes.items() if size >= _FEWEST_WEIGHTS}
        """The count of weights in each layer that is worth rewriting. A front end never is."""
        self._ranges = self._value_ranges(graph, examples)

    def forms(self, layer: str) -> list[Form]:
        """From the cheapest to the most exact."""
        node = self._nodes[layer]
        is_large_product = node.op_type in ("MatMul", "LSTM") and self.sizes[layer] >= _FEWEST_FOR_INTEGERS
        return list(Form)[0 if is_large_product or self._is_plane_convolution(node) else 1 :]

    def build(self, forms: Mapping[str, Form]) -> bytes:
        """Layers that are not named stay in float."""
        nodes = []
        arrays = dict(self._weights)
        source = self._model.graph
        in_integers = {"MatMul": self._integer_product, "LSTM": self._integer_lstm, "Conv": self._integer_convolution}
        for node in source.node:
            form = forms.get(node.name, Form.FLOAT)
            if form is Form.INTEGER:
                nodes += in_integers[node.op_type](node, arrays)
            else:
                nodes += [node] if form is Form.FLOAT else self._stored(node, arrays)
        used = {name for node in nodes for name in node.input}
        tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items() if name in used]
        graph = helper.make_graph(nodes, source.name, source.input, source.output, tensors)
        opsets = [*self._model.opset_import, helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=self._model.ir_version).SerializeToString()

    def _size(self, node: onnx.NodeProto) -> int:
        names = [node.input[index] for index in _WEIGHT_INPUTS.get(node.op_type, [])]
        return sum(self._weights[name].size for name in names) if self._weights.keys() >= set(names) else 0

    def _is_plane_convolution(self, node: onnx.NodeProto) -> bool:
        """Over time and bands, with enough channels to fill an integer kernel. Each weight is used at every band."""
        shape = self._weights[node.input[1]].shape if node.op_type == "Conv" else ()
        return len(shape) == 4 and shape[1] >= _FEWEST_INTEGER_CHANNELS and min(shape[2:]) > 1

    def _value_ranges(self, graph: bytes, examples: Sequence[np.ndarray]) -> dict[str, tuple[float, float]]:
        nodes = [self._nodes[layer] for layer in self.sizes if Form.INTEGER in self.forms(layer)]
        inputs = {node.input[0] for node in nodes if node.op_type != "LSTM"}
        names = sorted(inputs | {node.output[0] for node in nodes if node.op_type == "Conv"})
        if not names:
            return {}
        opened = onnx.load_from_string(graph)
        opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        session = open_session(opened.SerializeToString())
        runs = (session.run(names, {INPUT_NAME: example[None].astype(np.float32)}) for example in examples)
        ends = np.array([[(value.min(), value.max()) for value in values] for values in runs])
        lows = ends[:, :, 0].min(0, initial=0)
        highs = ends[:, :, 1].max(0, initial=1e-6)
        return {name: (float(low), float(high)) for name, low, high in zip(names, lows, highs, strict=True)}

    def _stored(self, node: onnx.NodeProto, arrays: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
        nodes = []
        rewritten = onnx.NodeProto()
        rewritten.CopyFrom(node)
        for index in _WEIGHT_INPUTS[node.op_type]:
            weight = self._weights[node.input[index]]
            name = f"{node.name}/{index}"
            over = {"MatMul": (0,), "Conv": tuple(range(1, weight.ndim))}.get(node.op_type, (-1,))
            arrays[f"{name}.int8"], arrays[f"{name}.scale"] = _rounded(weight, over, _STORED_LIMIT)
            nodes.append(helper.make_node("Cast", [f"{name}.int8"], [f"{name}.wide"], to=onnx.TensorProto.FLOAT))
            nodes.append(helper.make_node("Mul", [f"{name}.wide", f"{name}.scale"], [name]))
            rewritten.input[index] = name
        return [*nodes, rewritten]

    def _integer_product(self, node: onnx.NodeProto, arrays: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
        """The input's scale is fixed by calibration, so a clip's result does not depend on its batch."""
        name = node.name
        weight, scale = _rounded(self._weights[node.input[1]], (0,), _INTEGER_LIMIT)
        step, arrays[f"{name}.zero"] = _grid(*self._ranges[node.input[0]])
        arrays |= {f"{name}.int8": weight, f"{name}.scale": scale[0] * step, f"{name}.step": step}
        return [
            helper.make_node("QuantizeLinear", [node.input[0], f"{name}.step", f"{name}.zero"], [f"{name}.input"]),
            helper.make_node("MatMulInteger", [f"{name}.input", f"{name}.int8", f"{name}.zero"], [f"{name}.sum"]),
            helper.make_node("Cast", [f"{name}.sum"], [f"{name}.wide"], to=onnx.TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.wide", f"{name}.scale"], node.output),
        ]

    def _integer_convolution(self, node: onnx.NodeProto, arrays: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
        """onnxruntime's fast kernel puts out eight bits too. Before a ReLU, all of them go to the positive half."""
        name = node.name
        (output,) = node.output
        low, high = self._ranges[output]
        is_rectified = all(other.op_type == "Relu" for other in self._nodes.values() if output in other.input)
        weight, scale = _rounded(self._weights[node.input[1]], (1, 2, 3), _INTEGER_LIMIT)
        step, zero = _grid(*self._ranges[node.input[0]])
        output_step, output_zero = _grid(0 if is_rectified else low, high)
        operands = {
            f"{name}.step": step,
            f"{name}.zero": zero,
            f"{name}.int8": weight,
            f"{name}.scale": scale.ravel(),
            f"{name}.weight_zero": np.zeros(len(weight), np.int8),
            f"{name}.output_step": output_step,
            f"{name}.output_zero": output_zero,
        }
        for bias in node.input[2:]:
            counts = self._weights[bias].astype(np.float64) / scale.ravel() / step
            operands[f"{name}.bias"] = counts.round().clip(-_BIAS_LIMIT, _BIAS_LIMIT).astype(np.int32)
        arrays |= operands
        convolution = helper.make_node("QLinearConv", [f"{name}.input", *operands], [f"{name}.sum"])
        convolution.attribute.extend(node.attribute)
        return [
            helper.make_node("QuantizeLinear", [node.input[0], f"{name}.step", f"{name}.zero"], [f"{name}.input"]),
            convolution,
            helper.make_node(
                "DequantizeLinear", [f"{name}.sum", f"{name}.output_step", f"{name}.output_zero"], [output]
            ),
        ]

    def _integer_lstm(self, node: onnx.NodeProto, arrays: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
        inputs = [*node.input, *[""] * (8 - len(node.input))]
        for index in _WEIGHT_INPUTS["LSTM"]:
            weight, scale = _rounded(self._weights[inputs[index]].swapaxes(1, 2), (1,), _INTEGER_LIMIT)
            inputs[index] = name = f"{node.name}/{index}"
            arrays |= {name: weight, f"{name}.scale": scale[:, 0], f"{name}.zero": np.zeros_like(weight[:, 0])}
            inputs += [f"{name}.scale", f"{name}.zero"]
        rewritten = helper.make_node("DynamicQuantizeLSTM", inputs, node.output, domain="com.microsoft")
        rewritten.attribute.extend(node.attribute)
        return [rewritten]


def _grid(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The step and the zero of 256 levels over a range that holds 0."""
    step = np.array((high - low) / 255, np.float32)
    return step, np.array(round(-low / float(step)), np.uint8)


def _rounded(weight: np.ndarray, over: tuple[int, ...], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers, and one scale for each output channel."""
    scale = np.maximum(np.abs(weight).max(over, keepdims=True), np.float32(1e-20)) / np.float32(limit)
    return (weight / scale).round().astype(np.int8), scale
