"""`train`: from a request to a finished run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from wavesmith import plugins
from wavesmith.audio.sensor_rates import rate_stated
from wavesmith.console import silenced
from wavesmith.engine.launch import launch_processes
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.host import is_first_process
from wavesmith.models.store import read_model
from wavesmith.nn.devices import denormals_flushed, memory_explained, torch_random_state_kept
from wavesmith.output_folders import refuse_inside
from wavesmith.settings import as_table
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.at_once import fit_job
from wavesmith.workflows.detector_selection import select_detector
from wavesmith.workflows.distil import distil, resolve_both
from wavesmith.workflows.request import ResolvedRequest, TrainRequest, resolve, stored_basis, with_models_located
from wavesmith.workflows.runs import train_job
from wavesmith.workflows.selection import select

_LESS_MEMORY = (
    "Lower batch.size, and raise optimiser.accumulate to make up for it. A run that has begun needs --restart."
)


def train(request: TrainRequest) -> Metrics:
    """Returns the best model's validation metrics or, with `folds`, those of cross-validation."""
    with silenced(not is_first_process()):
        if request.max_megabytes is not None and not request.max_megabytes > 0:
            raise WavesmithError(f"--max-megabytes {request.max_megabytes:g}: must be above 0.")
        request = with_models_located(request)
        resolved = resolve_both(request) if request.unlabelled else resolve(request, stored_basis(request))
        refuse_inside(request.out, [request.data, request.valid, request.unlabelled])
        return launch(resolved)


def launch(resolved: ResolvedRequest, observers: Sequence[Observer] = ()) -> Metrics:
    """On this process, and on as many more as are asked for."""
    request = resolved.request
    assist = partial(_assist, resolved, dict(plugins.ENCODERS), dict(plugins.TASKS))
    with (
        denormals_flushed(),
        launch_processes(assist, request.device, request.processes) as world,
        torch_random_state_kept(world.device.type),
        memory_explained(_LESS_MEMORY),
    ):
        return _run_request(resolved, world, observers)


def _assist(resolved: ResolvedRequest, encoders: dict[str, Any], tasks: dict[str, Any], world: World) -> None:
    plugins.ENCODERS.update(encoders)
    plugins.TASKS.update(tasks)
    _run_request(resolved, world, ())


def _run_request(resolved: ResolvedRequest, world: World, observers: Sequence[Observer]) -> Metrics:
    request = resolved.request
    models = {name: read_model(folder) for name, folder in request.inits.items()}
    job: Job[Any] = Job(
        resolved.settings, request.data, request.valid, None, request.out, world, request.stream, task=request.task
    )
    job = replace(job, most_megabytes=request.max_megabytes or math.inf, is_teacher=request.is_teacher)
    with rate_stated(as_table(resolved.settings).get("data", {}).get("rate")):
        if resolved.teacher:
            return distil(resolved, job, partial(_run_request, world=world, observers=()))
        if prepare := find_task(request.task).training().at_once:
            return fit_job(prepare, replace(job, candidates=models), resolved.basis, request.restart)
        if resolved.selects and request.task == "detector":
            return select_detector(replace(job, candidates=models), resolved.basis, request)
        if resolved.selects:
            return select(replace(job, candidates=models), resolved.basis, request.restart, request.folds)
        job = replace(job, init=next(iter(models.values()), None))
        return train_job(job, resolved.basis, request.restart, request.folds, observers)
