"""For the few layers that an ONNX graph must hold in another form than torch runs fastest."""

from typing import Any

import torch
from torch import Tensor


def exporting() -> bool:
    return bool(torch.jit.is_tracing())


def constant(value: Tensor) -> Tensor:
    """Make the graph hold the value itself, not the steps that led to it."""
    return torch.from_numpy(value.detach().contiguous().numpy())


class _Opaque(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def symbolic(graph: Any, value: Any) -> Any:
        return graph.op("Abs", value)


def unfolded(counts: Tensor) -> Tensor:
    """Make the graph hold the steps that follow from these non-negative numbers, not their result."""
    return _Opaque.apply(counts)
