"""For the few layers that an ONNX graph must hold in another form than torch runs fastest."""

import torch
from torch import Tensor


def exporting() -> bool:
    return bool(torch.jit.is_tracing())


def constant(value: Tensor) -> Tensor:
    """Make the graph hold the value itself, not the steps that led to it."""
    return torch.from_numpy(value.detach().contiguous().numpy())
