"""What runs a network, whether that is torch or onnxruntime."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np


class Runtime(Protocol):
    @property
    def batch_samples(self) -> int:
        """The most samples, padding included, worth running at once."""

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Padded (batch, samples) to (batch, outputs), or to (batch, frames, outputs)."""


class ParityCheck(NamedTuple):
    """A bounded piece of a task's real work, by which two runtimes are compared."""

    metric: str
    higher_is_better: bool
    run: Callable[[Runtime], float | None]
    """Returns the metric, or None where the data has no labels for it."""
