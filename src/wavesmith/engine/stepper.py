"""One optimiser step: forward, backward and update."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from wavesmith.engine.optimisers import build_optimisers
from wavesmith.engine.recipe import Batch, Draw
from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.world import World
from wavesmith.nn.devices import pick_precision


class Outcome(NamedTuple):
    scalars: dict[str, float]
    """The objective's outputs and `gradient_norm`, averaged over batches and processes."""
    counts: dict[str, np.ndarray]
    """The objective's outputs that are not scalars, summed over batches and processes."""
    signal_seconds: float
    """Summed over batches and processes."""
    times: dict[str, float]
    """Seconds spent waiting for data, in forward, in backward and in the update."""
    skipped: bool


class Stepper:
    def __init__(self, objective: nn.Module, settings: EngineSettings, world: World) -> None:
        self.objective, self.settings, self.world = objective, settings.optimiser, world
        self.precision = pick_precision(settings.training.precision, world.device)
        self.optimisers = build_optimisers(objective, settings.optimiser)
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=self.precision == torch.float16)
        self.wrapped = world.wrap(objective)
        self._parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        self._statistics = [
            b for name, b in objective.named_buffers() if ".running_" in name or ".num_batches_" in name
        ]

    def step(self, batches: Iterator[tuple[Draw, Batch]], rate: float, progress: float) -> Outcome:
        watch = _Stopwatch(self.world.device)
        statistics = [buffer.clone() for buffer in self._statistics]
        totals: dict[str, Tensor] = {}
        signal_seconds, count = 0.0, self.settings.accumulate
        for part in range(count):
            draw, batch = next(batches)
            tensors = {name: value.to(self.world.device, non_blocking=True) for name, value in batch.tensors.items()}
            signal_seconds += batch.signal_seconds
            watch.lap("data_seconds")
            self._reseed(draw)
            with self._gradient_sync(enabled=part == count - 1):
                with torch.autocast(self.world.device.type, self.precision, self.precision != torch.float32):
                    outputs = self.wrapped(progress, **tensors)
                watch.lap("forward_seconds")
                self.scaler.scale(outputs["loss"] / count).backward()
            totals = {name: totals.get(name, 0) + value.detach().float() for name, value in outputs.items()}
            watch.lap("backward_seconds")

        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
        sums = self._sum_over_processes(totals | {"gradient_norm": count * norm}, signal_seconds)
        signal_seconds = float(sums.pop("signal_seconds"))
        scalars = {name: float(total) / (count * self.world.size) for name, total in sums.items() if not total.ndim}
        counts = {name: total.astype(int) for name, total in sums.items() if total.ndim}
        skipped = not math.isfinite(scalars["loss"] + scalars["gradient_norm"])
        if skipped:
            # The forward pass has already mixed the bad batch into batch-norm's running statistics.
            for buffer, before in zip(self._statistics, statistics, strict=True):
                buffer.copy_(before)
        else:
            self._update(rate, norm)
        self.scaler.update()
        self.objective.zero_grad()
        watch.lap("update_seconds")
        return Outcome(scalars, counts, signal_seconds, dict(watch.times), skipped)

    def state_dict(self) -> dict[str, Any]:
        return {
            "objective": self.objective.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.objective.load_state_dict(state["objective"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _sum_over_processes(self, totals: dict[str, Tensor], signal_seconds: float) -> dict[str, np.ndarray]:
        """In one message, and one copy from the device."""
        mine = torch.cat([total.flatten() for total in totals.values()]).tolist()
        flat = np.sum(self.world.rows([*mine, signal_seconds]), axis=0)
        *parts, seconds = np.split(flat, np.cumsum([total.numel() for total in totals.values()]))
        sums = {name: part.reshape(total.shape) for (name, total), part in zip(totals.items(), parts, strict=True)}
        return sums | {"signal_seconds": seconds[0]}

    def _reseed(self, draw: Draw) -> None:
        # torch.manual_seed would also record a stack trace for each kind of device that is not in use.
        torch.default_generator.manual_seed(draw.torch_seed())
        if self.world.device.type == "cuda":
            torch.cuda.manual_seed(draw.torch_seed())

    def _gradient_sync(self, enabled: bool) -> AbstractContextManager[None]:
        if not enabled and isinstance(self.wrapped, DistributedDataParallel):
            return self.wrapped.no_sync()
        return nullcontext()

    def _update(self, rate: float, norm: Tensor) -> None:
        if self.settings.clip_norm:
            nn.utils.clip_grads_with_norm_(self._parameters, self.settings.clip_norm, norm)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["rate_scale"]
            optimiser.step()


class _Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.device, self.last = device, time.perf_counter()
        self.times: dict[str, float] = defaultdict(float)

    def lap(self, phase: str) -> None:
        if self.device.type == "cuda":  # or a phase would be charged for the kernels of the one before
            torch.cuda.synchronize(self.device)
        now = time.perf_counter()
        self.times[phase] += now - self.last
        self.last = now
