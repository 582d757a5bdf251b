"""Where a run stands, and what that means for its budget."""

import math
from dataclasses import dataclass
from typing import Any

from wavesmith.engine.recipe import Metrics
from wavesmith.engine.schedules import Position
from wavesmith.engine.settings import EngineSettings

_MOST_TIME_VALIDATING = 0.06
_LEAST_VALIDATIONS_LEFT = 2
"""Steps after a first fit are worth making only if there is time for this many."""


@dataclass
class RunState:
    """With the weights and the optimisers, this is all that a resume needs."""

    step: int = 0
    batches: int = 0
    """Over all processes, whose number may change when a run resumes."""
    seconds: float = 0.0
    signal_seconds: float = 0.0
    skipped_in_a_row: int = 0
    validated_step: int = -1
    validated_seconds: float = 0.0
    """When the last validation ended."""
    validation_cost: float = 0.0
    """How many seconds it took."""
    best: Metrics | None = None
    best_details: dict[str, Any] | None = None
    best_step: int = -1
    start: Metrics | None = None
    """The validation of an --init model before its first step."""
    fitted_seconds: float | None = None
    """When the recipe's first fit ended, if it has. The schedule starts there."""
    validations_since_best: int = 0
    ended_budget: dict[str, float] | None = None
    """The budget under which the run came to its end, if it has."""
    backups: int = 0
    metrics_bytes: int = 0


class Plan:
    """Reads a state against the budget."""

    def __init__(self, settings: EngineSettings, batches_per_epoch: int, processes: int, start: RunState) -> None:
        self.batches_per_epoch = batches_per_epoch
        self.processes = processes
        self.batches_per_step = min(batches_per_epoch, processes * settings.optimiser.accumulate)
        budget = settings.budget
        self.validation = settings.validation
        self.seconds = 60 * (budget.minutes or 0.0)
        self.steps = budget.steps or 0
        if budget.epochs:
            self.steps = start.step + math.ceil(
                (budget.epochs * batches_per_epoch - start.batches) / self.batches_per_step
            )

    def epoch(self, state: RunState) -> float:
        return state.batches / self.batches_per_epoch

    def position(self, state: RunState) -> Position:
        return Position(self.progress(state), state.step, int(self.epoch(state)), self.processes)

    def progress(self, state: RunState) -> float:
        """The share of the budget spent. Time is set aside for the last validation."""
        if self.seconds:
            origin = state.fitted_seconds or 0.0
            span = self.seconds - origin
            if origin and span <= _LEAST_VALIDATIONS_LEFT * state.validation_cost:
                return 1.0
            return min(1.0, (state.seconds - origin) / max(span - state.validation_cost, span / 2))
        return min(1.0, state.step / self.steps) if self.steps else 1.0

    def seconds_left(self, state: RunState) -> float:
        if self.seconds:
            return max(0.0, self.seconds - state.seconds)
        return max(0, self.steps - state.step) * state.seconds / max(state.step, 1)

    def validation_due(self, state: RunState) -> bool:
        """Whether to validate before the end."""
        if state.step - max(state.validated_step, 0) < self.validation.min_steps or self.progress(state) >= 1:
            return False
        if not self.seconds:
            return self._slot(state.step, self.steps) > self._slot(max(state.validated_step, 0), self.steps)
        gap = min(state.seconds - state.validated_seconds, self.seconds - state.seconds)
        in_new_slot = self._slot(state.seconds, self.seconds) > self._slot(state.validated_seconds, self.seconds)
        return in_new_slot and state.validation_cost <= _MOST_TIME_VALIDATING * gap

    def is_over(self, state: RunState) -> bool:
        return self.progress(state) >= 1 or self.out_of_patience(state)

    def out_of_patience(self, state: RunState) -> bool:
        return 0 < self.validation.patience <= state.validations_since_best

    def _slot(self, spent: float, total: float) -> int:
        return int(spent * self.validation.count // total)
