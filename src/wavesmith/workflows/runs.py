"""One run in its folder: claiming it, recording what it rests on, its folds, and training its recipe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from wavesmith.console import note
from wavesmith.engine.loop import Trainer
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics, Monitor
from wavesmith.engine.run_folder import RunFolder
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.caveats import with_kinds
from wavesmith.metrics.counts import for_callers
from wavesmith.models.store import SavedModel, read_model
from wavesmith.nn.devices import seed_torch, size_limited
from wavesmith.tasks.common.training_spec import Job, RunData
from wavesmith.tasks.registry import find_task
from wavesmith.text import amount_of
from wavesmith.tracking.trackers import tracking
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.report import refresh_report
from wavesmith.workflows.request import Basis
from wavesmith.workflows.size_limit import set_up_within_limit

Run = Callable[[Job[Any], Basis], Metrics]


def train_job(
    job: Job[Any], basis: Basis, restart: bool = False, folds: int | None = None, observers: Sequence[Observer] = ()
) -> Metrics:
    with claimed(job, restart) as resumed:
        return train_claimed(resumed, basis, folds, observers)


def train_claimed(job: Job[Any], basis: Basis, folds: int | None = None, observers: Sequence[Observer] = ()) -> Metrics:
    folder = RunFolder(job.run)
    training = find_task(job.task).training()
    with size_limited("encoder"):
        recipe, settings, data = set_up_within_limit(training, job)
    job = replace(job, settings=settings)
    parameters = sum(weight.numel() for weight in recipe.objective.parameters())
    record(job, basis, data, recipe.monitor, parameters)
    crossed = cross_validate(train_job, job, basis, folds)
    if job.lessons:
        job = replace(job, settings=settings.model_copy(update={"budget": job.lessons.budget}))
    with reported(job, data, f"{parameters:,} parameters"), ExitStack() as held:
        if job.world.is_main:
            observers = [*observers, *held.enter_context(tracking(folder, settings, recipe.objective))]
        state = Trainer(recipe, job.settings, folder, job.world, observers, starts_trained=bool(job.init)).run()
        if training.finish:
            job.world.from_main(partial(training.finish, recipe))
    metrics = dict(for_callers(state.best or {}))
    if state.start:
        metrics["start"] = for_callers(state.start)
    return run_result(job, metrics, crossed, state.best_step, state.step)


def fit(run: Run, basis: Basis, job: Job[Any]) -> tuple[SavedModel, Runtime]:
    """Makes or resumes a run that is part of another, and opens its model."""
    run(job, basis)
    saved = job.world.from_main(lambda: read_model(job.run))
    return saved, open_runtime(saved, job.world.device.type)


@contextmanager
def claimed(job: Job[Any], restart: bool) -> Iterator[Job[Any]]:
    """Locks the run's folder, and gives the job with the settings under which it goes on."""
    folder = RunFolder(job.run)
    with ExitStack() as held:
        job.world.from_main(lambda: held.enter_context(folder.claimed(restart)))
        settings = job.world.from_main(lambda: folder.resumed_settings(job.task, job.settings))
        seed_torch(settings.training.seed, job.world.device)
        yield replace(job, settings=settings)


def record(job: Job[Any], basis: Basis, data: RunData, monitor: Monitor, parameters: int = 0) -> None:
    inits = "+".join(model.fingerprint for model in (job.init, *job.candidates.values()) if model)
    job.world.from_main(
        lambda: RunFolder(job.run).record(
            job.settings,
            data.inputs
            | ({"initial weights (--init)": inits} if inits else {})
            | (job.lessons.inputs if job.lessons else {}),
            data.files,
            task=job.task,
            data=str((job.valid or job.data).resolve()),
            summary=data.summary,
            monitor=monitor._asdict(),
            parameters=parameters,
            device=_devices(job),
            basis=basis._asdict(),
        )
    )


def cross_validate(run: Run, job: Job[Any], basis: Basis, folds: int | None) -> Metrics | None:
    in_folds = find_task(job.task).training().cross_validate
    if folds is None or in_folds is None:
        return None
    note(f"{folds} folds and then the run's own model, each for {job.settings.budget}")
    crossed = in_folds(job, folds, partial(fit, run, basis))
    note("The run's own model, from the clips of every fold")
    return crossed


@contextmanager
def reported(job: Job[Any], data: RunData, work: str) -> Iterator[None]:
    """Announces the work, and writes the report however it ends."""
    with ExitStack() as held:
        if job.world.is_main:
            for role, amounts in data.summary.items():
                note(f"{role}: {', '.join(amount_of(amount, unit) for unit, amount in amounts.items())}")
            budget = f", for {job.settings.budget}" if job.settings.budget.is_set else ""
            note(f"{work}, on {_devices(job)}{budget}")
            held.callback(refresh_report, job.run)
        yield


def run_result(job: Job[Any], metrics: Metrics, crossed: Metrics | None, best_step: int = 0, steps: int = 0) -> Metrics:
    metrics = with_kinds(metrics)
    if crossed:
        metrics = {**with_kinds(crossed), "validation": metrics}
    return {"task": job.task, **metrics, "best_step": best_step, "steps": steps}


def _devices(job: Job[Any]) -> str:
    return f"{job.world.size} x {job.world.device.type}"
