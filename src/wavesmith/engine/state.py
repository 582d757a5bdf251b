"""Where a run stands, and what that means for its budget."""

import math
from dataclasses import dataclass

from wavesmith.engine.recipe import Figures
from wavesmith.engine.schedules import Position
from wavesmith.engine.settings import EngineSettings

_MOST_TIME_VALIDATING = 0.06


@dataclass
class RunState:
    """With the weights and the optimisers, this is all that a resume needs."""

    step: int = 0
    seconds: float = 0.0
    signal_seconds: float = 0.0
    skipped_in_a_row: int = 0
    validated_step: int = -1
    validated_seconds: float = 0.0
    """When the last validation ended."""
    validation_cost: float = 0.0
    """How many seconds it took."""
    best: Figures | None = None
    best_step: int = -1
    validations_since_best: int = 0
    ended_budget: dict[str, float] | None = None
    """The budget under which the run came to its end, if it has."""
    backups: int = 0
    metrics_bytes: int = 0


class Plan:
    """Reads a state against the budget."""

    def __init__(self, settings: EngineSettings, batches_per_epoch: int, processes: int) -> None:
        self.steps_per_epoch = max(1.0, batches_per_epoch / (processes * settings.optimiser.accumulate))
        budget, self.validation = settings.budget, settings.validation
        self.seconds = 60 * (budget.minutes or 0.0)
        self.steps = math.ceil(budget.epochs * self.steps_per_epoch) if budget.epochs else budget.steps or 0

    def position(self, state: RunState) -> Position:
        return Position(self.progress(state), state.step, int(state.step / self.steps_per_epoch))

    def progress(self, state: RunState) -> float:
        """The share of the budget spent. Time is set aside for the last validation."""
        if self.seconds:
            return min(1.0, state.seconds / max(self.seconds - state.validation_cost, self.seconds / 2))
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

    def out_of_patience(self, state: RunState) -> bool:
        return 0 < self.validation.patience <= state.validations_since_best

    def _slot(self, spent: float, total: float) -> int:
        return int(spent * self.validation.count // total)
