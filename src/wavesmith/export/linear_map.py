"""Changing the embedding of a graph that is exported already. It needs no torch."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from wavesmith.inference.onnx_runtime import OUTPUT_NAME


def with_linear_map(graph: bytes, matrix: np.ndarray) -> bytes:
    """The output is multiplied by a square matrix, and brought back to unit length."""
    model = onnx.load_from_string(graph)
    nodes = model.graph.node
    scope = f"/calibration_{len(nodes)}"
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [f"{scope}/before" if name == OUTPUT_NAME else name for name in names]
    model.graph.initializer.append(numpy_helper.from_array(matrix.astype(np.float32), f"{scope}/matrix"))
    nodes.append(
        helper.make_node("MatMul", [f"{scope}/before", f"{scope}/matrix"], [f"{scope}/after"], f"{scope}/MatMul")
    )
    nodes.append(helper.make_node("LpNormalization", [f"{scope}/after"], [OUTPUT_NAME], f"{scope}/Norm", axis=-1, p=2))
    return model.SerializeToString()
