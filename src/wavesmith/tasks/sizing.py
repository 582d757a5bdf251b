"""How wide a `fast` network should be for the budget, the data and the device."""

import torch

from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.world import World
from wavesmith.nn.devices import pick_precision

# Rough speeds, in float32 cores. A measured speed would make the same command build different networks.
_GPU_CORES, _BFLOAT16_CORES = 100, 2
_BASE_WIDTH, _BASE_CORE_MINUTES, _BASE_STEPS, _BASE_HOURS = 128, 10, 2500, 0.5
_NARROWEST, _WIDEST = 64, 1024


def choose_width(settings: EngineSettings, hours: float, world: World) -> int:
    """A step costs the square of the width, so the cube root leaves a wider network more steps as well."""
    budget = settings.budget
    if budget.minutes:
        bfloat16 = pick_precision(settings.training.precision, world.device) == torch.bfloat16
        on_cpu = torch.get_num_threads() * (_BFLOAT16_CORES if bfloat16 else 1)
        cores = world.size * (_GPU_CORES if world.device.type == "cuda" else on_cpu)
        by_budget = (budget.minutes * cores / _BASE_CORE_MINUTES) ** (1 / 3)
    else:
        steps = budget.epochs * hours * 3600 / 64 if budget.epochs else (budget.steps or 0) * world.size
        by_budget = (steps / _BASE_STEPS) ** (1 / 2)
    by_data = (hours / _BASE_HOURS) ** (1 / 3)
    return min(max(32 * round(_BASE_WIDTH * min(by_budget, by_data) / 32), _NARROWEST), _WIDEST)
