"""Putting the graphs of frozen ONNX encoders in the places that tracing kept for them."""

import onnx
from onnx import helper, numpy_helper, version_converter

from wavesmith.nn.encoders.onnx_encoder import PLACEHOLDER_DOMAIN


def with_encoders_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    names = {node.input[1] for node in model.graph.node if node.domain == PLACEHOLDER_DOMAIN}
    if not names:
        return model
    encoders = {name: onnx.load_from_string(numpy_helper.to_array(stored[name]).tobytes()) for name in names}
    newest = max(map(opset_of, [model, *encoders.values()]))
    model = at_opset(model, newest)
    encoders = {name: at_opset(encoder, newest) for name, encoder in encoders.items()}
    graph = model.graph
    for node in graph.node:
        if node.domain == PLACEHOLDER_DOMAIN:
            (scan,) = encoders[node.input[1]].graph.node
            node.CopyFrom(helper.make_node(scan.op_type, node.input[:1], node.output, node.name))
            node.attribute.extend(scan.attribute)
    tensors = [tensor for tensor in graph.initializer if tensor.name not in names]
    parts = [model, *encoders.values()]
    versions = {opset.domain: opset.version for part in parts for opset in part.opset_import}
    opsets = [
        helper.make_opsetid(domain, version) for domain, version in versions.items() if domain != PLACEHOLDER_DOMAIN
    ]
    joined = helper.make_graph(graph.node, graph.name, graph.input, graph.output, tensors)
    return helper.make_model(joined, opset_imports=opsets, ir_version=max(part.ir_version for part in parts))


def opset_of(model: onnx.ModelProto) -> int:
    return max((opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")), default=0)


def at_opset(model: onnx.ModelProto, least: int) -> onnx.ModelProto:
    return model if opset_of(model) >= least else version_converter.convert_version(model, least)
