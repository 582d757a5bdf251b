"""`train TASK --preset auto`: a run that compares models, each trained one as a run of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from wavesmith.apps.selection.fetching import Fetch
from wavesmith.apps.selection.procedure import ClassifierSelection
from wavesmith.apps.selection.record import finished_result
from wavesmith.apps.selection.regression import RegressorSelection
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import Metrics
from wavesmith.errors import WavesmithError
from wavesmith.metrics.counts import for_callers
from wavesmith.models.store import TRUNK, SavedModel, read_model
from wavesmith.tasks.common.training_spec import Fit, Job, RunData
from wavesmith.tasks.registry import find_task
from wavesmith.workflows import runs
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.released import locate
from wavesmith.workflows.request import Basis


class Selection(Protocol):
    job: Job[Any]
    """With a budget."""
    training: Corpus
    held_out: Corpus

    def run(self, fetch: Fetch, fit: Fit) -> Metrics:
        """Chooses, and records the result."""


def select(job: Job[Any], basis: Basis, restart: bool = False, folds: int | None = None) -> Metrics:
    if job.world.size > 1:
        raise WavesmithError("The preset auto runs in one process. Leave out --processes.")
    with runs.claimed(job, restart) as resumed:
        selection = _SELECTIONS[job.task](resumed)
        job = selection.job
        data = RunData.of([selection.training], [selection.held_out], {}, "groups")
        runs.record(job, basis, data, find_task(job.task).training().monitor)
        crossed = runs.cross_validate(select, job, basis, folds)
        with runs.reported(job, data, "Choosing a model"):
            fit = partial(runs.fit, runs.train_job, basis)
            metrics = finished_result(job) or selection.run(lambda name: read_model(locate(name)), fit)
    return runs.run_result(job, for_callers(metrics), crossed)


def _for_classifier(job: Job[Any]) -> ClassifierSelection:
    return ClassifierSelection(job, _middle_layers(job), partial(open_runtime, device=job.world.device.type))


def _middle_layers(job: Job[Any]) -> dict[str, SavedModel]:
    """An EfficientAT's middle layers still know a sound's pitch, and often tell calls apart better than its last."""
    if not any(TRUNK in model.extras for model in job.candidates.values()):
        return {}
    from wavesmith.importers.onnx_encoder import trunk_model

    return {f"{name}, middle layers": trunk_model(m) for name, m in job.candidates.items() if TRUNK in m.extras}


_SELECTIONS: dict[str, Callable[[Job[Any]], Selection]] = {
    "classifier": _for_classifier,
    "regressor": RegressorSelection,
}
