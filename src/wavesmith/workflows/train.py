"""`train`: from a request to a finished run."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from wavesmith import plugins
from wavesmith.console import note, silenced
from wavesmith.engine.launch import launch_processes
from wavesmith.engine.loop import Trainer
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.run_folder import RUN, RunFolder
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.host import is_first_process
from wavesmith.inference.runtime import Runtime
from wavesmith.metrics.counts import for_callers
from wavesmith.models.store import SavedModel, read_model
from wavesmith.nn.devices import denormals_flushed, memory_explained, seed_torch, size_limited, torch_random_state_kept
from wavesmith.outputs import refuse_inside
from wavesmith.tasks.common.training_spec import Job, Selection, TrainingSetup, Workshop
from wavesmith.tasks.registry import find_task
from wavesmith.tasks.spec import TaskSpec
from wavesmith.text import amount_of
from wavesmith.tracking.trackers import tracking
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.released import locate
from wavesmith.workflows.report import refresh_report
from wavesmith.workflows.request import Basis, ResolvedRequest, TrainRequest, resolve, with_models_located

_LESS_MEMORY = (
    "Lower batch.size, and raise optimiser.accumulate to make up for it. A run that has begun needs --restart."
)


def train(request: TrainRequest) -> Metrics:
    """Returns the best model's validation metrics or, with `folds`, those of cross-validation."""
    with silenced(not is_first_process()):
        request = with_models_located(request)
        resolved = resolve(request, _stored_basis(request))
        refuse_inside(request.out, [request.data, request.valid])
        return launch(resolved)


def _stored_basis(request: TrainRequest) -> Basis | None:
    folder = RunFolder(request.out)
    if request.restart or not (RUN.recognises(request.out) and folder.has_work):
        return None
    return Basis(**folder.read_identity()["basis"])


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
    init = None if resolved.selects else next(reversed(models.values()), None)
    job = Job(
        resolved.settings, request.data, request.valid, init, request.out, world, request.stream, task=request.task
    )
    job = replace(job, candidates=models) if resolved.selects else job
    task = find_task(request.task)
    return run_job(task, job, resolved.basis, restart=request.restart, folds=request.folds, observers=observers)


def run_job(
    task: TaskSpec,
    job: Job[Any],
    basis: Basis,
    *,
    restart: bool = False,
    folds: int | None = None,
    observers: Sequence[Observer] = (),
) -> Metrics:
    training = task.training()
    if folds is not None and training.cross_validate is None:
        raise WavesmithError(f"--folds: the {task.name} task has no cross-validation.")
    folder = RunFolder(job.run)
    world = job.world

    def fit_part(part: Job[Any]) -> tuple[SavedModel, Runtime]:
        run_job(task, part, basis)
        saved = world.from_main(lambda: read_model(part.run))
        return saved, open_runtime(saved, world.device.type)

    workshop = Workshop(fit_part, lambda name: read_model(locate(name)))
    with ExitStack() as held:
        world.from_main(lambda: held.enter_context(folder.claimed(restart)))
        resumed = world.from_main(lambda: folder.resumed_settings(task.name, job.settings))
        seed_torch(resumed.training.seed, world.device)
        with size_limited("encoder"):
            setup = training.set_up(replace(job, settings=resumed))
        world.from_main(lambda: _record(task, job, basis, setup))
        crossed = None
        if folds is not None and training.cross_validate:
            note(f"{folds} folds and then the run's own model, each for {setup.settings.budget}")
            crossed = training.cross_validate(replace(job, settings=setup.settings), folds, workshop)
            note("The run's own model, from the clips of every fold")
        if world.is_main:
            _announce(job, setup)
            held.callback(refresh_report, folder.path)
        if isinstance(setup.recipe, Selection):
            metrics = for_callers(setup.recipe.run(workshop))
            steps = {"best_step": 0, "steps": 0}
        else:
            if world.is_main:
                observers = [*observers, *held.enter_context(tracking(folder, setup.settings, setup.recipe.objective))]
            trainer = Trainer(setup.recipe, setup.settings, folder, world, observers, starts_trained=bool(job.init))
            state = trainer.run()
            metrics = {**for_callers(state.best or {}), **({"start": for_callers(state.start)} if state.start else {})}
            steps = {"best_step": state.best_step, "steps": state.step}
    if crossed:
        metrics = {**crossed, "validation": metrics}
    return {"task": task.name, **metrics, **steps}


def _parameter_count(setup: TrainingSetup) -> int:
    weights = () if isinstance(setup.recipe, Selection) else setup.recipe.objective.parameters()
    return sum(weight.numel() for weight in weights)


def _devices(job: Job[Any]) -> str:
    return f"{job.world.size} x {job.world.device.type}"


def _announce(job: Job[Any], setup: TrainingSetup) -> None:
    for role, amounts in setup.summary.items():
        note(f"{role}: {', '.join(amount_of(amount, unit) for unit, amount in amounts.items())}")
    parameters = _parameter_count(setup)
    work = f"{parameters:,} parameters" if parameters else "Choosing a model"
    note(f"{work}, on {_devices(job)}, for {setup.settings.budget}")


def _record(task: TaskSpec, job: Job[Any], basis: Basis, setup: TrainingSetup) -> None:
    inits = "+".join(model.fingerprint for model in (job.init, *job.candidates.values()) if model)
    RunFolder(job.run).record(
        setup.settings,
        setup.inputs | ({"initial weights (--init)": inits} if inits else {}),
        setup.files,
        task=task.name,
        data=str((job.valid or job.data).resolve()),
        summary=setup.summary,
        monitor=setup.recipe.monitor._asdict(),
        parameters=_parameter_count(setup),
        device=_devices(job),
        basis=basis._asdict(),
    )
