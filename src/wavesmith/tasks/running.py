"""Taking a job from its settings to a finished run."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from wavesmith.console import note
from wavesmith.engine.loop import Trainer
from wavesmith.engine.run_folder import RunFolder
from wavesmith.errors import WavesmithError
from wavesmith.inference.saved_model import read_model
from wavesmith.tasks.base import Job, Task
from wavesmith.tasks.loading import open_model


def run_job(task: Task[Any], job: Job[Any], *, restart: bool = False, folds: int | None = None) -> dict[str, Any]:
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
        recipe, settings, inputs = task.prepare(replace(job, settings=resumed))
        inputs |= {"initial weights (--init)": job.init.fingerprint} if job.init else {}
        world.from_main(lambda: folder.record(task.name, settings, inputs, job.valid or job.data))

        crossed = None
        if folds is not None and task.cross_validate:
            crossed = task.cross_validate(replace(job, settings=settings), folds, fit_fold)
            note("The run's own model, from the clips of every fold")
        parameters = sum(parameter.numel() for parameter in recipe.objective.parameters())
        note(f"{parameters:,} parameters, on {world.size} x {world.device.type}, for {settings.budget}")
        state = Trainer(recipe, settings, folder, world).run()
    figures = state.best or {}
    figures = {**crossed, "validation": figures} if crossed else figures
    return {"task": task.name, **figures, "best_step": state.best_step, "steps": state.step}
