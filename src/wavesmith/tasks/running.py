"""Taking a job from its settings to a finished run."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from wavesmith import plugins
from wavesmith.console import note
from wavesmith.engine.helpers import with_helpers
from wavesmith.engine.loop import Trainer
from wavesmith.engine.observer import Observer
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.saved_model import read_model
from wavesmith.nn.devices import denormals_flushed, memory_explained, size_limited
from wavesmith.tasks.base import Job, Prepared, Task, find_task
from wavesmith.tasks.loading import open_model
from wavesmith.tasks.reporting import refresh_report
from wavesmith.tracking.trackers import tracking

_LESS_MEMORY = (
    "Lower batch.size, and raise optimiser.accumulate to make up for it. A run that has begun needs --restart."
)


def launch(
    task: str,
    job_in: Callable[[World], Job[Any]],
    device: str,
    processes: int,
    observers: Sequence[Observer] = (),
    **options: Any,
) -> dict[str, Any]:
    """`run_job` on this process, and on as many more as are asked for."""
    encoders, tasks = dict(plugins.ENCODERS), dict(plugins.TASKS)

    def assist(world: World) -> None:
        plugins.ENCODERS.update(encoders)
        plugins.TASKS.update(tasks)
        run_job(find_task(task), job_in(world), **options)

    with denormals_flushed(), with_helpers(assist, device, processes) as world, memory_explained(_LESS_MEMORY):
        return run_job(find_task(task), job_in(world), observers=observers, **options)


def run_job(
    task: Task[Any],
    job: Job[Any],
    *,
    restart: bool = False,
    folds: int | None = None,
    observers: Sequence[Observer] = (),
) -> dict[str, Any]:
    """Train or resume. Returns the best model's validation figures or, with `folds`, those of cross-validation."""
    if folds is not None and task.cross_validate is None:
        raise WavesmithError(f"--folds: the {task.name} task has no cross-validation.")
    folder, world = RunFolder(job.model_folder.parent), job.world

    def fit_fold(fold: Job[Any]) -> Any:
        run_job(task, fold)
        return open_model(world.from_main(lambda: read_model(fold.model_folder)), world.device.type)

    with ExitStack() as held:
        world.from_main(lambda: held.enter_context(folder.claimed(restart)))
        resumed = world.from_main(lambda: folder.resumed_settings(task.name, job.settings))
        torch.manual_seed(resumed.training.seed)
        with size_limited("encoder"):
            prepared = task.prepare(replace(job, settings=resumed))
        recipe, settings = prepared.recipe, prepared.settings
        world.from_main(lambda: _record(task, job, prepared))

        crossed = None
        if folds is not None and task.cross_validate:
            crossed = task.cross_validate(replace(job, settings=settings), folds, fit_fold)
            note("The run's own model, from the clips of every fold")
        if world.is_main:
            held.callback(refresh_report, folder.path)
            observers = [*observers, *held.enter_context(tracking(folder, settings, recipe.objective))]
        state = Trainer(recipe, settings, folder, world, observers).run()
    figures = state.best or {}
    figures = {**crossed, "validation": figures} if crossed else figures
    return {"task": task.name, **figures, "best_step": state.best_step, "steps": state.step}


def _record(task: Task[Any], job: Job[Any], prepared: Prepared) -> None:
    for role, amounts in prepared.summary.items():
        note(f"{role}: {', '.join(f'{amount:,} {unit}' for unit, amount in amounts.items())}")
    parameters, world = sum(weight.numel() for weight in prepared.recipe.objective.parameters()), job.world
    RunFolder(job.model_folder.parent).record(
        prepared.settings,
        prepared.inputs | ({"initial weights (--init)": job.init.fingerprint} if job.init else {}),
        prepared.files,
        task=task.name,
        data=str((job.valid or job.data).resolve()),
        summary=prepared.summary,
        monitor=task.monitor._asdict(),
        parameters=parameters,
        device=f"{world.size} x {world.device.type}",
    )
    note(f"{parameters:,} parameters, on {world.size} x {world.device.type}, for {prepared.settings.budget}")
