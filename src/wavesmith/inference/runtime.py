"""What runs a network, whether that is torch or onnxruntime."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np


class Runtime(Protocol):
    @property
    def batch_samples(self) -> int:
        """The most samples, padding included, worth running at once."""

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Padded (batch, samples) to (batch, outputs), or to (batch, frames, outputs)."""


class LazyRuntime:
    """Opens a runtime when it is first needed, so that a command with nothing to do never imports torch.

    It travels to another process unopened, and so any model can be sent to a worker.
    """

    def __init__(self, open_runtime: Callable[[], Runtime]) -> None:
        self._open = open_runtime

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return LazyRuntime, (self._open,)

    @cached_property
    def opened(self) -> Runtime:
        return self._open()

    @property
    def batch_samples(self) -> int:
        return self.opened.batch_samples

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.opened(waveforms, lengths)


def opened(runtime: Runtime) -> Runtime:
    return runtime.opened if isinstance(runtime, LazyRuntime) else runtime
