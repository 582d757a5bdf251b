"""A budget for the data, and how wide a `fast` network should be for the budget, the data and the device."""

from typing import TypeVar

import torch

from wavesmith.console import note
from wavesmith.engine.settings import Budget, EngineSettings
from wavesmith.engine.world import World
from wavesmith.nn.devices import pick_precision

# Rough speeds, in float32 cores. A measured speed would make the same command build different networks.
_GPU_CORES = 100
_BFLOAT16_CORES = 2
# The width that did best on held-out speakers with this much time, or this many steps, and at least this much data.
_BASE_WIDTH = 128
_BASE_CORE_MINUTES = 10
_BASE_STEPS = 2500
_BASE_HOURS = 0.5
_NARROWEST = 64
_WIDEST = 1024
_BATCH_SECONDS = 64
"""The audio in a `fast` batch on a CPU."""
_MINUTES_AN_HOUR_OF_DATA = 3
_FEWEST_MINUTES = 2
_MOST_MINUTES = 480

S = TypeVar("S", bound=EngineSettings)


def with_budget(settings: S, hours: float) -> S:
    """Choose a budget for this much data, if the user gave none."""
    if settings.budget.is_set:
        return settings
    budget = Budget(minutes=min(max(round(_MINUTES_AN_HOUR_OF_DATA * hours), _FEWEST_MINUTES), _MOST_MINUTES))
    note(f"No budget given: training for {budget}, to suit {hours:.2f} hours of data. --minutes sets another.")
    return settings.model_copy(update={"budget": budget})


def cores_of(settings: EngineSettings, world: World) -> int:
    """The rough speed of all the processes, in float32 cores."""
    bfloat16 = pick_precision(settings.training.precision, world.device) == torch.bfloat16
    on_cpu = torch.get_num_threads() * (_BFLOAT16_CORES if bfloat16 else 1)
    return world.size * (_GPU_CORES if world.device.type == "cuda" else on_cpu)


def choose_width(settings: EngineSettings, hours: float, world: World) -> int:
    """A step costs the square of the width, so the cube root leaves a wider network more steps as well."""
    budget = settings.budget
    if budget.minutes:
        by_budget = (budget.minutes * cores_of(settings, world) / _BASE_CORE_MINUTES) ** (1 / 3)
    else:
        steps = budget.epochs * hours * 3600 / _BATCH_SECONDS if budget.epochs else (budget.steps or 0) * world.size
        by_budget = (steps / _BASE_STEPS) ** (1 / 2)
    by_data = (hours / _BASE_HOURS) ** (1 / 3)
    return min(max(32 * round(_BASE_WIDTH * min(by_budget, by_data) / 32), _NARROWEST), _WIDEST)
