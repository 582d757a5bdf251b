"""`tune`: joining a study to the training of its trials."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wavesmith.engine.observer import Observer
from wavesmith.engine.settings import Budget
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.settings import as_table, to_toml, updated
from wavesmith.tasks.base import Job, Task
from wavesmith.tasks.running import launch

_TRIAL_BUDGET = Budget(minutes=1)
_CHECKS_FOR_PRUNING = 4


def search(
    task: Task[Any],
    start: Any,
    job_for: Callable[[Any, Path, World], Job[Any]],
    out: Path,
    trials: int,
    space: Mapping[str, Any],
    device: str,
    processes: int,
) -> dict[str, Any]:
    require_extra("tune", "optuna")
    from wavesmith.tuning.space import parse_space
    from wavesmith.tuning.study import Study

    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise WavesmithError("tune does not run under torchrun. Start several tune commands with the same --out.")
    if trials < 1:
        raise WavesmithError("--trials must be at least 1.")
    ranges = parse_space({**task.search_space, **space})
    for key, own in ranges.items():
        for value in own.extremes:  # so that a wrong name or range fails now, not in some later trial
            updated(start, {key: value})
    start = start if start.budget.is_set else start.model_copy(update={"budget": _TRIAL_BUDGET})
    for_trials = {"validation.count": max(start.validation.count, _CHECKS_FOR_PRUNING), "checkpoints.keep": 1}

    def train(values: dict[str, Any], folder: Path, observer: Observer) -> dict[str, Any]:
        settings = updated(start, for_trials | values)
        return launch(task.name, lambda world: job_for(settings, folder, world), device, processes, [observer])

    def as_config(values: dict[str, Any]) -> str:
        return to_toml(updated(start, values).model_copy(update={"budget": Budget()}))

    question = {"task": task.name, "settings": as_table(start)}
    return Study(out, question, ranges, task.monitor, train, as_config).run(trials)
