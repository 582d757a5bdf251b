"""Channel compensation: from a clip's pooled statistics, a linear guess at how its channel moved its embedding."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from wavesmith.settings import AUTO, Auto, Section


class CompensationSettings(Section):
    enabled: bool = False
    """Before any step, learn to take augmented copies of training crops back to the crops' own embeddings."""
    inputs: Annotated[int, Field(ge=1, le=65_536)] | Auto = AUTO
    """The size of the encoder's pooled statistics."""
    crops: Annotated[int, Field(ge=16)] | Auto = AUTO
    """How many crops the compensation is fitted to. auto is as many as the budget affords."""
    crop_seconds: float = Field(3.0, ge=0.2, le=30)
    """The length of each crop that it is fitted to."""
    copies: int = Field(2, ge=1, le=16)
    """The number of augmented copies of each crop."""
    penalty: PositiveFloat = 3.0
    """The ridge regression's penalty, for each of its inputs."""


class Compensation(nn.Module):
    """It is fitted at once, not trained, so its numbers are buffers. It starts by changing nothing."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(inputs, outputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def forward(self, pooled: Tensor) -> Tensor:
        return pooled @ self.weight + self.bias

    def learn(self, pooled: np.ndarray, errors: np.ndarray, penalty: float) -> None:
        """Add a ridge regression of the `errors` that are left."""
        mean = pooled.mean(0, dtype=np.float64)
        deviation = pooled.std(0, dtype=np.float64)
        scale = 1 / (deviation + 0.01 * deviation.mean() + 1e-12)
        standard = (pooled - mean) * scale
        gram = standard.T @ standard + penalty * len(mean) * np.eye(len(mean))
        weight = scale[:, None] * np.linalg.solve(gram, standard.T @ errors)
        self.weight += torch.from_numpy(weight).to(self.weight)
        self.bias += torch.from_numpy(errors.mean(0) - mean @ weight).to(self.bias)
