"""`train classifier --preset auto`: a run that compares models, each trained one as a run of its own."""

from functools import partial

from wavesmith.apps.selection.procedure import ClassifierSelection
from wavesmith.engine.recipe import Metrics
from wavesmith.metrics.counts import for_callers
from wavesmith.models.store import TRUNK, SavedModel, read_model
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.training import TRAINING
from wavesmith.tasks.common.training_spec import Job, RunData
from wavesmith.workflows import runs
from wavesmith.workflows.load import open_runtime
from wavesmith.workflows.released import locate
from wavesmith.workflows.request import Basis


def select(job: Job[ClassifierSettings], basis: Basis, restart: bool = False, folds: int | None = None) -> Metrics:
    with runs.claimed(job, restart) as resumed:
        selection = ClassifierSelection(resumed, _middle_layers(job))
        job = selection.job
        data = RunData.of([selection.training], [selection.held_out], {}, "groups")
        runs.record(job, basis, data, TRAINING.monitor)
        crossed = runs.cross_validate(select, job, basis, folds)
        with runs.reported(job, data, "Choosing a model"):
            fit = partial(runs.fit, runs.train_job, basis)
            open_model = partial(open_runtime, device=job.world.device.type)
            metrics = selection.run(lambda name: read_model(locate(name)), fit, open_model)
    return runs.run_result(job, for_callers(metrics), crossed)


def _middle_layers(job: Job[ClassifierSettings]) -> dict[str, SavedModel]:
    """An EfficientAT's middle layers still know a sound's pitch, and often tell calls apart better than its last."""
    if not any(TRUNK in model.extras for model in job.candidates.values()):
        return {}
    from wavesmith.importers.onnx_encoder import trunk_model

    return {f"{name}, middle layers": trunk_model(m) for name, m in job.candidates.items() if TRUNK in m.extras}
