"""All that the engine knows of a task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

Metrics = dict[str, Any]
"""What a validation measured. It must be JSON. Plot data for the report goes under `details`, and is not logged.
If `measured` is False, the figures rest on too little to be shown."""


@dataclass(frozen=True)
class BatchKey:
    """Names one batch. A batch depends on nothing else, so a resumed run needs no sampler state."""

    seed: int
    index: int
    """Counts batches from 0. With accumulation, a step takes several."""
    rank: int = 0
    processes: int = 1

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.index, self.rank, 0])

    def torch_seed(self) -> int:
        return int(np.random.SeedSequence([self.seed, self.index, self.rank, 1]).generate_state(1)[0])


class Batch(NamedTuple):
    tensors: dict[str, Tensor]
    """Keyword arguments for the objective."""
    signal_seconds: float
    """Signal that will pass through the network, augmented copies included."""


class Monitor(NamedTuple):
    """The figure that picks the best model."""

    name: str
    higher_is_better: bool

    def improves(self, metrics: Metrics, best: Metrics | None) -> bool:
        if best is None:
            return True
        new = metrics[self.name]
        old = best[self.name]
        return bool(new > old if self.higher_is_better else new < old)

    def ties(self, metrics: Metrics, best: Metrics | None) -> bool:
        return best is not None and metrics[self.name] == best[self.name]


class Objective(nn.Module):
    """The model and its training-only layers.

    `forward(progress, **batch.tensors)` returns scalars to log, one of them `loss`, and any tables of counts.
    """

    model: nn.Module

    def output_layers(self) -> list[nn.Module]:
        """Layers with a row for each class or target, which Muon must not mix."""
        return []


class FirstFit(NamedTuple):
    """Work that is done at once on a frozen network, before any gradient step."""

    run: Callable[[], None]
    """Called on every process, in eval mode."""
    makes_start: bool
    """Whether the model is of no use without it. If it is of use, it is validated first, and the fit is step 1."""
    is_final: bool
    """Whether it leaves nothing for steps to do."""


class Recipe(Protocol):
    @property
    def objective(self) -> Objective: ...

    @property
    def monitor(self) -> Monitor: ...

    @property
    def batches_per_epoch(self) -> int:
        """Over all processes together."""

    @property
    def first_fit(self) -> FirstFit | None: ...

    def batch(self, key: BatchKey) -> Batch: ...

    def validate(self, step: int) -> Metrics:
        """Called on every process, in eval mode. It may fit buffers of the objective, never its weights."""

    def publish(self, metrics: Metrics) -> None:
        """Write the objective's model, as it is now, to the run's model folder."""
