"""One optimiser step: forward, backward and update. Nothing in it waits for the device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from wavesmith.engine.optimisers import build_optimisers
from wavesmith.engine.recipe import Batch, BatchKey, Objective
from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.step_metrics import PendingStep, Stopwatch
from wavesmith.engine.world import World
from wavesmith.nn.devices import pick_precision, seed_torch


class Stepper:
    def __init__(self, objective: Objective, settings: EngineSettings, world: World) -> None:
        self.objective = objective
        self.settings = settings.optimiser
        self.world = world
        self.precision = pick_precision(settings.training.precision, world.device)
        self.optimisers = build_optimisers(objective, settings.optimiser)
        self.scaler = torch.amp.GradScaler(
            world.device.type, enabled=needs_loss_scaling(objective, self.precision, world.device)
        )
        self.wrapped = world.wrap(objective)
        self._forward = torch.compile(self.wrapped) if settings.training.compile else self.wrapped
        self._parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        self._statistics = [
            b for name, b in objective.named_buffers() if ".running_" in name or ".num_batches_" in name
        ]

    def step(self, batches: Iterator[tuple[BatchKey, Batch]], rate: float, progress: float) -> PendingStep:
        watch = Stopwatch(self.world.device)
        statistics = [buffer.clone() for buffer in self._statistics]
        totals: dict[str, Tensor] = {}
        signal_seconds = 0.0
        count = self.settings.accumulate
        for part in range(count):
            key, batch = next(batches)
            tensors = {name: value.to(self.world.device, non_blocking=True) for name, value in batch.tensors.items()}
            signal_seconds += batch.signal_seconds
            watch.lap("data_seconds")
            seed_torch(key.torch_seed(), self.world.device)
            with self._gradient_sync(enabled=part == count - 1):
                with torch.autocast(self.world.device.type, self.precision, self.precision != torch.float32):
                    outputs = self._forward(progress, **tensors)
                watch.lap("forward_seconds")
                self.scaler.scale(outputs["loss"] / count).backward()
            totals = {name: totals.get(name, 0) + value.detach().float() for name, value in outputs.items()}
            watch.lap("backward_seconds")

        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)  # type: ignore[arg-type] # it reads only the groups
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
        totals = {"loss": totals["loss"], "gradient_norm": count * norm} | totals
        sums = self.world.sum(torch.cat([total.flatten() for total in totals.values()]))
        is_bad = ~sums[:2].isfinite().all()
        self._update(rate, norm, is_bad)
        # The forward pass has already mixed a bad batch into batch-norm's running statistics.
        for buffer, before in zip(self._statistics, statistics, strict=True):
            torch.where(is_bad, before, buffer, out=buffer)
        watch.lap("update_seconds")
        shapes = {name: total.shape for name, total in totals.items()}
        return PendingStep(sums, shapes, count * self.world.size, rate, signal_seconds, watch)

    def state_dict(self) -> dict[str, Any]:
        return {
            "objective": self.objective.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "scaler": self.scaler.state_dict(),
        }

    def frozen_names(self) -> list[str]:
        """Those of the objective's stored weights that no step changes."""
        weights = self.objective.state_dict(keep_vars=True)
        return [
            name for name, weight in weights.items() if isinstance(weight, nn.Parameter) and not weight.requires_grad
        ]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.objective.load_state_dict(state["objective"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _gradient_sync(self, enabled: bool) -> AbstractContextManager[None]:
        if not enabled and isinstance(self.wrapped, DistributedDataParallel):
            return self.wrapped.no_sync()
        return nullcontext()

    def _update(self, rate: float, norm: Tensor, is_bad: Tensor) -> None:
        if self.settings.clip_norm:
            nn.utils.clip_grads_with_norm_(self._parameters, self.settings.clip_norm, norm)
        for optimiser in self.optimisers:
            optimiser.step(rate, is_bad)
        self.scaler.update()
        self.objective.zero_grad()


def needs_loss_scaling(objective: nn.Module, precision: torch.dtype, device: torch.device) -> bool:
    """Under any autocast, bfloat16's too, cuDNN runs recurrent layers in float16, where small gradients round to 0."""
    is_recurrent = any(isinstance(layer, nn.RNNBase) for layer in objective.modules())
    return precision == torch.float16 or (precision == torch.bfloat16 and device.type == "cuda" and is_recurrent)
