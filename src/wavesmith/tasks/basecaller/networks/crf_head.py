"""The CTC-CRF as the last layer of a basecaller, with its loss."""

from functools import partial
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from wavesmith.nn.layers import TimeConv
from wavesmith.settings import Section
from wavesmith.tasks.basecaller.crf import gpu
from wavesmith.tasks.basecaller.crf.cpu import loss_and_gradient
from wavesmith.tasks.basecaller.crf.lattice import label_edges
from wavesmith.tasks.basecaller.torch_threads import on_torch_threads


class CrfSettings(Section):
    kind: Literal["crf"] = "crf"
    """A score for every step between k-mers at each frame. The other kind is ctc."""
    state_length: int = Field(5, ge=1, le=6)
    """The bases in each state of the conditional random field (CRF): the k of its k-mers."""
    blank_score: float | None = Field(None, ge=-25, le=25)
    """A fixed score for staying in a state. Unset learns them."""
    tanh: bool = False
    """Whether scores pass through tanh."""
    scale: PositiveFloat = 1.0
    """Multiplies the scores, after any tanh."""
    clamp: tuple[float, float] | None = None
    """The least and the greatest score, after `scale`. Unset is no bound."""
    bias: bool = True
    """Whether the layer that gives the scores has biases."""

    def build(self, inputs: int) -> "CrfHead":
        return CrfHead(inputs, self)

    def fits(self, lengths: np.ndarray, frames: int) -> np.ndarray:
        return (lengths >= self.state_length) & (lengths - self.state_length <= frames)


class CrfHead(nn.Module):
    """To edge scores, (batch, frames, 5 * states), in the order of crf/lattice.py."""

    def __init__(self, inputs: int, settings: CrfSettings) -> None:
        super().__init__()
        self.settings = settings
        self.states = 4**settings.state_length
        self.linear = TimeConv(inputs, self.states * (5 if settings.blank_score is None else 4), bias=settings.bias)

    def forward(self, x: Tensor) -> Tensor:
        settings = self.settings
        scores = self.linear(x).float()
        scores = scores.tanh() if settings.tanh else scores
        scores = scores if settings.scale == 1 else scores * settings.scale
        scores = scores.clamp(*settings.clamp) if settings.clamp else scores
        return scores if settings.blank_score is None else F.pad(scores, (self.states, 0), value=settings.blank_score)

    def loss(self, outputs: Tensor, labels: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        return {"loss": (crf_losses(outputs.unflatten(2, (5, -1)), labels, lengths) / lengths).mean()}


class _CrfLosses(torch.autograd.Function):
    """The gradient is the edges' probabilities over all paths, less those over the label's. It comes with the loss."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        compute = gpu.losses_and_gradient if scores.is_cuda else _on_cpu
        ctx.compute = partial(compute, scores.detach(), labels, lengths)
        losses, ctx.gradient = ctx.compute()
        return losses

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_loss: Tensor) -> tuple[Tensor, None, None]:
        # Scaled in place, since it is the step's largest tensor. A second backward pass computes it afresh.
        gradient = ctx.compute()[1] if ctx.gradient is None else ctx.gradient
        ctx.gradient = None
        return gradient.mul_(by_loss[:, None, None, None]), None, None


def _on_cpu(scores: Tensor, labels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    edges, counts = label_edges(labels, lengths, scores.shape[3])
    if not ((counts >= 1) & (counts <= scores.shape[1] + 1)).all():
        raise ValueError("a label is shorter than a state, or has more moves than there are frames")
    gradient = torch.empty(scores.shape)
    rows = zip(
        scores.float().contiguous().numpy(),
        edges.numpy().astype(np.uint32),
        counts.tolist(),
        gradient.numpy(),
        strict=True,
    )
    arguments = [(chunk, stays[:count], moves[:count], out) for chunk, (stays, moves), count, out in rows]
    return torch.tensor(on_torch_threads(lambda row: loss_and_gradient(*row), arguments)), gradient


def crf_losses(scores: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
    """For each chunk: minus the logarithm of its label's probability."""
    return _CrfLosses.apply(scores, labels, lengths)
