"""The training loop."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict

import torch

from wavesmith.console import note
from wavesmith.engine.checkpoints import CheckpointWriter, load_newest_checkpoint
from wavesmith.engine.observer import Observer
from wavesmith.engine.prefetch import prefetch
from wavesmith.engine.recipe import FirstFit, Metrics, Recipe
from wavesmith.engine.records import Recorder
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.state import Plan, RunState
from wavesmith.engine.step_metrics import PendingStep, StepMetrics
from wavesmith.engine.stepper import Stepper
from wavesmith.engine.world import World
from wavesmith.errors import Diverged, Interrupted, WavesmithError
from wavesmith.files import write_json
from wavesmith.host import freed_memory_kept
from wavesmith.metrics.caveats import as_stored
from wavesmith.nn.devices import seed_torch
from wavesmith.settings import as_table

_STEPS_AHEAD = {"cpu": 0, "cuda": 10}
"""How many steps the host may queue before it reads their outcomes."""


class Trainer:
    """Every choice here is made from values that all processes agree on, or they would wait for each other."""

    def __init__(
        self,
        recipe: Recipe,
        settings: EngineSettings,
        folder: RunFolder,
        world: World,
        observers: Sequence[Observer] = (),
        starts_trained: bool = False,
    ) -> None:
        """A model that `starts_trained` is validated at step 0, and is kept unless it is beaten."""
        self.starts_trained = starts_trained
        self.recipe = recipe
        self.settings = settings
        self.folder = folder
        self.world = world
        self.stepper = Stepper(recipe.objective, settings, world)
        self.observers = observers
        self.checkpoints = CheckpointWriter(folder.checkpoints, settings.checkpoints.keep, self.stepper.frozen_names())
        self.state = self._restore()
        self.plan = Plan(settings, recipe.batches_per_epoch, world.size, self.state)
        self.recorder = Recorder(folder.metrics if world.is_main else None, self.plan, self.state, observers)
        self._unread: list[PendingStep] = []
        self._origin = 0.0
        self._saved_seconds = self.state.seconds

    def run(self) -> RunState:
        settings = self.settings
        state = self.state
        plan = self.plan
        if not self._has_work():
            note(f"{self.folder.path} is finished, at step {state.step:,}. A larger budget extends it.")
            return state

        self.recipe.objective.train()
        batches = prefetch(self.recipe, settings.training.seed, state.step * settings.optimiser.accumulate, self.world)
        with freed_memory_kept(), _caught_signals() as caught, self.recorder, closing(batches):
            self._origin = time.monotonic() - state.seconds
            self._begin()
            while not self._is_over():
                if plan.validation_due(state):
                    self._validate()
                    continue

                position = plan.position(state)
                rate = settings.optimiser.rate * settings.schedule.factor(position)
                step = self.stepper.step(batches, rate, position.progress)
                stop_signal, signal_seconds = self._tick(max(caught, default=0), step.signal_seconds)
                self._unread.append(step._replace(signal_seconds=signal_seconds))
                state.step = state.step + 1
                state.batches = state.batches + plan.batches_per_step

                if state.step == 1 or state.step % settings.training.log_every == 0:
                    self._log()
                elif len(self._unread) > _STEPS_AHEAD[self.world.device.type]:
                    self._read_outcomes()
                if stop_signal:
                    self._save()
                    note(f"Saved at step {state.step:,}. Run the same command to go on.")
                    raise Interrupted(stop_signal)
                if state.seconds - self._saved_seconds >= settings.checkpoints.every_seconds:
                    self._save()

            if plan.out_of_patience(state):
                note(f"Stopping early: {state.validations_since_best} validations brought no better model.")
            if state.validated_step != state.step:
                self._validate(is_last=True)
            state.ended_budget = as_table(settings.budget)
            self._save()
            if stop_signal := self._tick(max(caught, default=0))[0]:
                raise Interrupted(stop_signal)
        return state

    def _begin(self) -> None:
        """What comes before the first gradient step. A resumed run has done some or all of it."""
        state = self.state
        fit = self.recipe.first_fit
        if fit and fit.makes_start and state.fitted_seconds is None:
            self._run_first_fit(fit)
        if self.starts_trained and state.step == 0 and state.best is None and not self._is_over():
            self._validate(is_start=True)
        if fit and state.fitted_seconds is None and not self._is_over():
            self._run_first_fit(fit)
            state.step = 1
            full_cost = state.validation_cost  # the next may rest on the start's features
            if not self._is_over():
                self._validate()
            state.validation_cost = max(state.validation_cost, full_cost)
        if state.fitted_seconds is not None and not state.batches:
            state.fitted_seconds = state.seconds

    def _run_first_fit(self, fit: FirstFit) -> None:
        self.recipe.objective.eval()
        seed_torch(self.settings.training.seed, self.world.device)
        with torch.no_grad():
            fit.run()
        self.recipe.objective.train()
        self._tick()
        self.state.fitted_seconds = self.state.seconds

    def _is_over(self) -> bool:
        fit = self.recipe.first_fit
        is_fitted = self.state.fitted_seconds is not None
        return self.plan.is_over(self.state) or bool(fit and fit.is_final and is_fitted)

    def _restore(self) -> RunState:
        checkpoint = self.world.from_main(lambda: load_newest_checkpoint(self.folder.checkpoints))
        if checkpoint is None and self.folder.model.exists():
            raise WavesmithError(
                f"{self.folder.path}: has a model but no checkpoint to resume. Use --restart, or --init elsewhere."
            )
        if checkpoint is None:
            return RunState()
        self.stepper.load_state_dict(checkpoint)
        state = RunState(**checkpoint["state"])
        # A finished run's model may hold more than the checkpoint does, such as a classifier's refusal.
        is_published = state.ended_budget is not None and self.folder.model.exists()
        if state.best is not None and state.best_step == state.step and not is_published and self.world.is_main:
            self._publish(state)  # the run may have died between this checkpoint and its model
        return state

    def _has_work(self) -> bool:
        state = self.state
        if state.ended_budget is not None:
            if state.ended_budget == as_table(self.settings.budget) or self.plan.progress(state) >= 1:
                return False
            state.ended_budget = None
            state.validations_since_best = 0
        if state.step:
            note(f"Resuming from step {state.step:,}.")
        return True

    def _tick(self, caught_signal: int = 0, signal_seconds: float = 0.0) -> tuple[int, float]:
        """Set the run's clock to the main process's. Returns any signal that a process has caught, and the total."""
        clocks, signals, amounts = zip(
            *self.world.rows([time.monotonic() - self._origin, caught_signal, signal_seconds]), strict=True
        )
        self.state.seconds = clocks[0]
        return int(max(signals)), sum(amounts)

    def _read_outcomes(self) -> None:
        state = self.state
        outcomes = [step.read() for step in self._unread]
        self._unread = []
        for outcome in outcomes:
            state.signal_seconds += outcome.signal_seconds
            state.skipped_in_a_row = state.skipped_in_a_row + 1 if outcome.skipped else 0
            self.recorder.add(outcome)
        if outcomes and state.skipped_in_a_row >= self.settings.training.max_skipped:
            self.recorder.flush()
            raise Diverged(self._diagnosis(outcomes[-1]))

    def _log(self) -> None:
        self._read_outcomes()
        self.recorder.flush()

    def _validate(self, is_last: bool = False, is_start: bool = False) -> None:
        state = self.state
        objective = self.recipe.objective
        monitor = self.recipe.monitor
        self._log()
        if state.validation_cost > self.settings.checkpoints.every_seconds or state.best is None:
            self._save()  # a slow validation must not put the steps before it at risk
        started = state.seconds
        self.world.share_buffers(objective)
        objective.eval()
        seed_torch(self.settings.training.seed, self.world.device)
        with torch.no_grad():
            metrics = as_stored(self.recipe.validate(state.step))
        objective.train()
        whole = self.world.from_main(lambda: metrics)
        metrics = {name: value for name, value in whole.items() if name != "details"}
        self._tick()
        state.validated_step = state.step
        state.validated_seconds = state.seconds
        state.validation_cost = state.seconds - started

        if is_start:
            state.start = metrics
        improved = monitor.improves(metrics, state.best)
        state.validations_since_best = 0 if improved else state.validations_since_best + 1
        # On a tie, which small validation sets make common, the longer-trained model is the better bet, bar the start.
        is_best = improved or (monitor.ties(metrics, state.best) and not (state.start and state.best_step == 0))
        if is_best:
            state.best = metrics
            state.best_details = whole.get("details")
            state.best_step = state.step
        self.recorder.validation(metrics, is_best, is_last or self._is_over())
        self._save()
        if is_best and self.world.is_main:
            self._publish(state)
        self.world.from_main(lambda: self._tell_observers(whole))

    def _tell_observers(self, metrics: Metrics) -> None:
        for observer in self.observers:
            observer.validated(self.state.step, self.plan.progress(self.state), metrics, self.recipe.objective)

    def _publish(self, state: RunState) -> None:
        self.recipe.publish(state.best or {})
        write_json(self.folder.details, state.best_details or {}, indent=None)

    def _save(self) -> None:
        state = self.state
        settings = self.settings.checkpoints
        self._log()
        backups = int(state.seconds / 60 / settings.backup_minutes) if settings.backup_minutes else 0
        backup = backups > state.backups
        state.backups = backups
        if self.world.is_main:
            content = {"state": asdict(state), **self.stepper.state_dict()}
            self.checkpoints.save(state.step, content, backup)
        self._saved_seconds = state.seconds

    def _diagnosis(self, outcome: StepMetrics) -> str:
        bad = ", ".join(name for name, value in outcome.scalars.items() if not math.isfinite(value))
        largest, name = max(
            (float(parameter.detach().abs().max().nan_to_num(math.inf, math.inf)), name)
            for name, parameter in self.recipe.objective.named_parameters()
        )
        remedy = "a lower optimiser.rate, or optimiser.clip_norm"
        if self.stepper.precision != torch.float32:
            remedy += ", or training.precision=float32"
        return (
            f"Training diverged at step {self.state.step:,}: {bad} not finite for {self.state.skipped_in_a_row} "
            f"steps in a row. The rate was {outcome.rate:.2g}, and the largest weight is {largest:.2g}, in {name}. "
            f"Train again with --restart and {remedy}. Earlier checkpoints and models are kept."
        )


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the loop can stop between two steps."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
