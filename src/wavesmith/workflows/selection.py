"""`train classifier --preset auto`: a run that compares models, each trained one as a run of its own."""

from functools import partial

from wavesmith.apps.selection.procedure import ClassifierSelection
from wavesmith.engine.recipe import Metrics
from wavesmith.metrics.counts import for_callers
from wavesmith.models.store import read_model
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.training import TRAINING
from wavesmith.tasks.common.training_spec import Job, RunData
from wavesmith.workflows import runs
from wavesmith.workflows.released import locate
from wavesmith.workflows.request import Basis


def select(job: Job[ClassifierSettings], basis: Basis, restart: bool = False, folds: int | None = None) -> Metrics:
    with runs.claimed(job, restart) as resumed:
        selection = ClassifierSelection(resumed)
        job = selection.job
        data = RunData.of([selection.training], [selection.held_out], {}, "groups")
        runs.record(job, basis, data, TRAINING.monitor)
        crossed = runs.cross_validate(select, job, basis, folds)
        with runs.reported(job, data, "Choosing a model"):
            metrics = selection.run(lambda name: read_model(locate(name)), partial(runs.fit, runs.train_job, basis))
    return runs.run_result(job, for_callers(metrics), crossed)
