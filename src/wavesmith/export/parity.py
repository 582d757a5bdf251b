"""Watching a runtime at work, to compare another with it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wavesmith.inference.runtime import Runtime

_EXAMPLES = 48
_LEAST_SPREAD = 0.05


@dataclass
class RecordingRuntime:
    """A runtime that times another, and keeps an even sample of its inputs."""

    runtime: Runtime
    seconds: float = 0.0
    count: int = 0
    examples: list[np.ndarray] = field(default_factory=list)
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def batch_samples(self) -> int:
        return self.runtime.batch_samples

    def __call__(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        for row, length in zip(waveforms, lengths, strict=True):
            self.count += 1
            if len(self.examples) < _EXAMPLES:
                self.examples.append(row[:length].copy())
            elif (place := self._random.integers(self.count)) < _EXAMPLES:
                self.examples[place] = row[:length].copy()
        started = time.perf_counter()
        outputs = self.runtime(waveforms, lengths)
        self.seconds += time.perf_counter() - started
        return outputs


def outputs_of(runtime: Runtime, batches: Sequence[np.ndarray]) -> np.ndarray:
    """Every output vector for these unpadded batches, as the rows of one array."""
    outputs = [runtime(batch, np.full(len(batch), batch.shape[1])) for batch in batches]
    return np.concatenate([output.reshape(-1, output.shape[-1]) for output in outputs])


def distortion(outputs: np.ndarray, expected: np.ndarray) -> float:
    """The squared error, as a share of what tells the expected outputs apart. A part common to all hides nothing."""
    spread = max(float(expected.var(0).mean()), _LEAST_SPREAD * float(np.square(expected).mean()), 1e-12)
    error = float(np.square(outputs - expected).mean()) if outputs.shape == expected.shape else np.inf
    return error / spread if np.isfinite(error) else np.inf
