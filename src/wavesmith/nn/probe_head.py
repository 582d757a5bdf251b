"""The head that is fitted at once to a frozen encoder's features."""

import torch
from torch import Tensor, nn

_SHARPNESS = 0.75
"""Two unrelated clips have a likeness of about exp(-2 * this)."""


def likeness(vectors: Tensor, anchors: Tensor) -> Tensor:
    """(vectors, anchors): a Gaussian kernel on standardised features."""
    distances = vectors.square().sum(1, keepdim=True) + anchors.square().sum(1) - 2 * vectors @ anchors.T
    return (distances * (-_SHARPNESS / anchors.shape[1])).exp()


class ProbeHead(nn.Linear):
    """It reads standardised features, so that one learning rate suits all its weights.

    With anchors, which are training clips' features, it reads the likeness to each of those instead.
    """

    mean: Tensor
    scale: Tensor
    anchors: Tensor | None

    def __init__(self, size: int, outputs: int, anchors: int = 0) -> None:
        super().__init__(anchors or size, outputs)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("anchors", torch.zeros(anchors, size) if anchors else None)

    def forward(self, vectors: Tensor) -> Tensor:
        standard = (vectors - self.mean) * self.scale
        return super().forward(standard if self.anchors is None else likeness(standard, self.anchors))
