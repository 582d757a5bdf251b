"""`tune`: joining a study to the training of its trials."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, cast

from wavesmith.console import warn
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.settings import Budget, EngineSettings
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.output_folders import refuse_inside
from wavesmith.settings import as_table, british_key, updated
from wavesmith.tasks.registry import find_task
from wavesmith.toml_writer import to_toml
from wavesmith.tuning.space import Range, parse_space
from wavesmith.workflows.request import Basis, TrainRequest, resolve, why_unused, with_models_located
from wavesmith.workflows.train import launch

_TRIAL_BUDGET = Budget(minutes=1)
_CHECKS_FOR_PRUNING = 4
_JUST_INSIDE = 1e-6
"""As a share of a range."""


class TrialResult(TypedDict):
    trial: int
    """Its number, from 0."""
    ending: str
    """complete, pruned, diverged or running."""
    value: float | None
    """Its figure for the study's `monitor`."""
    parameters: int | None
    """The size of its network."""
    settings: dict[str, Any]
    """Its value of each key that is searched."""
    figures: dict[str, float]
    """Its validation metrics."""


class StudyResult(TypedDict):
    task: str
    monitor: str
    """The name of the metric that ranks the trials."""
    best: TrialResult | None
    """None if no trial is complete."""
    trials: list[TrialResult]
    """All of them, in order."""


def tune(request: TrainRequest, trials: int, space: Mapping[str, Any]) -> StudyResult:
    require_extra("tune", "optuna")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise WavesmithError("tune does not run under torchrun. Start several tune commands with the same --out.")
    if trials < 1:
        raise WavesmithError("--trials must be at least 1.")

    from wavesmith.tuning.study import Study, read_study

    request = with_models_located(request)
    training = find_task(request.task).training()
    stored = read_study(request.out)
    resolved = resolve(request, Basis(**stored["basis"]) if stored else None)
    refuse_inside(request.out, [request.data, request.valid])
    if training.at_once:
        raise WavesmithError(f"The {request.task} task is fitted at once, and has nothing to tune. Use train.")
    if resolved.selects:
        raise WavesmithError("The preset auto is itself a search. Use train, or tune another preset.")
    start = resolved.settings
    searched_before = stored["space"] if stored else {}
    usual = {k: v for k, v in training.search_space.items() if k in searched_before or not why_unused(start, k)}
    ranges = parse_space(usual | {british_key(key): entry for key, entry in space.items()})
    for key, searched in ranges.items():
        _check_range(start, key, searched)
        if reason := why_unused(start, key):
            warn(f"{key} is searched, and has no effect on the starting settings: {reason}.")
    start = start if start.budget.is_set else start.model_copy(update={"budget": _TRIAL_BUDGET})
    for_trials = {"validation.count": max(start.validation.count, _CHECKS_FOR_PRUNING), "checkpoints.keep": 1}

    def train_trial(values: dict[str, Any], folder: Path, observer: Observer) -> Metrics:
        settings = updated(start, for_trials | values)
        return launch(replace(resolved, request=replace(request, out=folder), settings=settings), [observer])

    def as_config(values: dict[str, Any]) -> str:
        return to_toml(updated(start, values).model_copy(update={"budget": Budget()}))

    config = {"task": request.task, "settings": as_table(start), "basis": resolved.basis._asdict()}
    return cast(StudyResult, Study(request.out, config, ranges, training.monitor, train_trial, as_config).run(trials))


def _check_range(start: EngineSettings, key: str, searched: Range) -> None:
    """So that a wrong name or range fails now, not in some later trial. A range of floats never gives its very ends."""
    values = searched.extremes
    if searched.kind != "choice" and not all(isinstance(end, int) for end in values):
        margin = _JUST_INSIDE * (values[1] - values[0])
        values = [values[0] + margin, values[1] - margin]
    for value in values:
        updated(start, {key: value})
