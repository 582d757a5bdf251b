"""What a step came to. On a GPU it is read some steps later, so that the host can run ahead."""

import math
import time
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class StepMetrics(NamedTuple):
    scalars: dict[str, float]
    """The objective's outputs and `gradient_norm`, averaged over batches and processes."""
    counts: dict[str, np.ndarray]
    """The objective's outputs that are not scalars, summed over batches and processes."""
    rate: float
    signal_seconds: float
    times: dict[str, float]
    """Seconds spent waiting for data, in forward, in backward and in the update."""

    @property
    def skipped(self) -> bool:
        return not math.isfinite(self.scalars["loss"] + self.scalars["gradient_norm"])


class Stopwatch:
    """On a GPU its marks go into the queue of kernels, so each phase is charged for its own."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu = device.type == "cuda"
        self._marks: list[tuple[str, Any]] = []
        self.lap("")

    def lap(self, phase: str) -> None:
        mark: Any = torch.cuda.Event(enable_timing=True) if self._on_gpu else time.perf_counter()
        if self._on_gpu:
            mark.record()
        self._marks.append((phase, mark))

    def read(self) -> dict[str, float]:
        times: dict[str, float] = defaultdict(float)
        if self._on_gpu:
            self._marks[-1][1].synchronize()
        for (_, start), (phase, end) in pairwise(self._marks):
            times[phase] += start.elapsed_time(end) / 1000 if self._on_gpu else end - start
        return dict(times)


class PendingStep(NamedTuple):
    sums: Tensor
    """All outputs end to end, summed over batches and processes."""
    shapes: dict[str, torch.Size]
    batches: int
    rate: float
    signal_seconds: float
    watch: Stopwatch

    def read(self) -> StepMetrics:
        parts = self.sums.cpu().split([shape.numel() for shape in self.shapes.values()])
        sums = {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}
        scalars = {name: float(total) / self.batches for name, total in sums.items() if not total.ndim}
        counts = {name: total.long().numpy() for name, total in sums.items() if total.ndim}
        return StepMetrics(scalars, counts, self.rate, self.signal_seconds, self.watch.read())
