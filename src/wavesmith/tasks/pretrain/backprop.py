"""How much of each worker's gradient reaches the encoder. A worker's own layers always get all of it."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from wavesmith.nn.collectives import mean_over_processes
from wavesmith.settings import Section

Mode = Literal[
    "base", "select_one", "select_half", "dropout", "hyper_volume", "softmax", "adaptive", "mgd", "adversarial"
]


class BackpropSettings(Section):
    mode: Mode = "base"
    """How each worker's gradient is scaled on its way into the encoder: base, select_one, select_half, dropout,
    hyper_volume, softmax, adaptive, mgd or adversarial."""
    keep: float = Field(0.5, gt=0, le=1)
    """For dropout: each worker's chance to take part."""
    delta: float = Field(1.1, gt=1)
    """For hyper_volume: how far above the largest loss the reference point lies."""
    temperature: PositiveFloat = 1.0
    """For softmax and adaptive: multiplies what goes into the softmax."""
    alpha: float = Field(0.1, gt=0, le=1)
    """For adaptive: the weight of a worker's newest gain."""
    adversaries: tuple[str, ...] = ("cmi",)
    """For adversarial: the workers that the encoder learns to defeat."""
    reversal: PositiveFloat = 1.0
    """For adversarial: the factor on the adversaries' reversed gradient."""


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, opening: Tensor) -> Tensor:
        ctx.opening = opening  # not saved as usual, since it is set only once all losses are known
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.opening, None


def gated(x: Tensor, opening: Tensor) -> Tensor:
    """x, whose gradient is multiplied by what `opening` holds at the time of the backward pass."""
    return _Gate.apply(x, opening)


class Weigher(nn.Module):
    running_gains: Tensor
    running_losses: Tensor
    signs: Tensor

    def __init__(self, settings: BackpropSettings, workers: list[str]) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("running_gains", torch.zeros(len(workers)))
        self.register_buffer("running_losses", torch.zeros(len(workers)))
        signs = [-settings.reversal if name in settings.adversaries else 1.0 for name in workers]
        self.register_buffer("signs", torch.tensor(signs), persistent=False)

    def draw(self, seed: int, turn: int) -> np.ndarray:
        """Which workers take part in this turn: the same on every process."""
        count = len(self.signs)
        mode = self.settings.mode
        random = np.random.default_rng([seed, turn, 2])
        if mode == "select_one":
            return np.arange(count) == turn % count
        if mode == "select_half":
            return random.permutation(count) < (count + 1) // 2
        return random.random(count) < (self.settings.keep if mode == "dropout" else 1)

    def forward(self, losses: list[Tensor], chosen: Tensor, encoder: nn.Module) -> Tensor:
        settings = self.settings
        if settings.mode == "adversarial":
            return self.signs
        if settings.mode == "mgd":
            return _least_norm(losses, [weight for weight in encoder.parameters() if weight.requires_grad])
        if settings.mode not in ("hyper_volume", "softmax", "adaptive"):
            return chosen.float()
        values = mean_over_processes(torch.stack(losses))
        if settings.mode == "hyper_volume":
            return 1 / (settings.delta * values.max() - values + 1e-6)
        if settings.mode == "adaptive":
            gains = (self.running_losses - values) * self.running_losses.any()  # the first step has no gain
            self.running_losses.copy_(values)
            values = self.running_gains.lerp_(gains, settings.alpha)
        return (settings.temperature * values).softmax(0)


def _least_norm(losses: list[Tensor], weights: list[nn.Parameter]) -> Tensor:
    """The factors that make the shortest convex mix of the workers' gradients, each brought to unit length."""
    from scipy.optimize import nnls

    with torch.autocast(losses[0].device.type, enabled=False):
        each = (torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True) for loss in losses)
        gradients = mean_over_processes(
            torch.stack([torch.cat([g.flatten() for g in by_weight]) for by_weight in each])
        )
        products = (gradients @ gradients.T).double().cpu().numpy()
    if not np.isfinite(products).all():
        return torch.full((len(losses),), torch.nan)
    lengths = np.sqrt(products.diagonal()) + 1e-12
    values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
    # Asking for a sum of 1 as one more equation changes only the solution's scale.
    equations = np.vstack([np.sqrt(values.clip(min=0))[:, None] * vectors.T, np.ones(len(losses))])
    mix, _ = nnls(equations, np.eye(len(losses) + 1)[-1])
    return torch.from_numpy(mix / mix.sum() / lengths).float()
