"""The layer by which a classifier tells that a sound is none of its classes."""

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from wavesmith.nn.distance import Distance, DistanceShape

_LEAST_SIGN = -1.0
"""No sign may vouch for a sound by more than this, or one that is fooled could outvote the others."""
_MOST_STRANGENESS = 12.0


class StrangenessShape(DistanceShape):
    backgrounds: NonNegativeInt
    """The kinds of background that a regression tells from the training audio."""


class Strangeness(nn.Module):
    """Above 0, a sound is refused. It joins three signs, since each misses sounds that another catches.

    They are the distance from the training audio, the odds of being background, and the lack of a high logit.
    """

    weight: Tensor
    bias: Tensor
    centres: Tensor
    spreads: Tensor
    votes: Tensor
    thresholds: Tensor
    """For each class. One that resembles some background has a higher one."""

    def __init__(self, shape: StrangenessShape, classes: int) -> None:
        super().__init__()
        self.shape = shape
        self.distance = Distance(shape)
        self.register_buffer("weight", torch.zeros(shape.size, max(shape.backgrounds, 1)))
        self.register_buffer("bias", torch.zeros(max(shape.backgrounds, 1)))
        self.register_buffer("centres", torch.zeros(3))
        self.register_buffer("spreads", torch.ones(3))
        self.register_buffer("votes", torch.ones(3))
        self.register_buffer("thresholds", torch.zeros(classes))

    def signs(self, vectors: Tensor, own_logits: Tensor) -> Tensor:
        """(batch, 3). `own_logits` are those of the heads alone."""
        odds = ((vectors - self.distance.mean) @ self.weight + self.bias).logsumexp(1)
        return torch.stack([self.distance(vectors).exp(), odds, -own_logits.amax(1)], 1)

    def forward(self, vectors: Tensor, own_logits: Tensor, logits: Tensor) -> Tensor:
        signs = ((self.signs(vectors, own_logits) - self.centres) / self.spreads).clamp(min=_LEAST_SIGN)
        threshold = (logits.softmax(1) * self.thresholds).sum(1)
        return ((signs * self.votes).sum(1) - threshold).clamp(max=_MOST_STRANGENESS)
