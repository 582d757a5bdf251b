"""The clip task's target for a task that a user registers, with its settings and network."""

from dataclasses import replace
from pathlib import Path

from pydantic import Field
from torch import Tensor

from wavesmith import plugins
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import left_out
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.engine.recipe import Metrics
from wavesmith.inference.torch_runtime import load_weights
from wavesmith.models.store import SavedModel
from wavesmith.settings import Section, fill_auto
from wavesmith.tasks.common.clip_recipe import ClipTaskSettings
from wavesmith.tasks.common.clip_task import DataNotes, Target, TargetObjective, TargetRecipe
from wavesmith.tasks.common.labelled_clips import load_clips
from wavesmith.tasks.common.samplers import EvenSampler
from wavesmith.tasks.common.sizing import choose_width, with_budget
from wavesmith.tasks.common.training_spec import Job, TrainingSetup, TrainingSpec, read_presets
from wavesmith.tasks.regressor.network import CustomNetwork
from wavesmith.tasks.regressor.own_model import mean_loss, targets_of


class EvenBatchSettings(Section):
    size: int = Field(64, ge=2)
    """Crops in one process's batch."""
    crop_seconds: float = Field(1.0, ge=0.1, le=120)
    """The length of a crop. A recording's output is the mean over windows this long."""


class CustomTaskSettings(ClipTaskSettings):
    data: GroupedDataSettings = GroupedDataSettings()
    batch: EvenBatchSettings = EvenBatchSettings()


class CustomObjective(TargetObjective):
    model: CustomNetwork

    def __init__(self, settings: CustomTaskSettings, task: str) -> None:
        super().__init__(CustomNetwork(settings, task), settings.augment)
        self.task = task

    def losses(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"loss": plugins.TASKS[self.task].loss(outputs, targets)}


class CustomTarget(Target[CustomTaskSettings]):
    objective: CustomObjective

    def __init__(self, job: Job[CustomTaskSettings], training: Corpus, validation: Corpus) -> None:
        batch = job.settings.batch
        super().__init__(job, training, validation, batch.crop_seconds)
        self.rows = targets_of(training, job.task)
        self.truth = targets_of(validation, job.task)
        self.sampler = EvenSampler(len(training), batch.size, round(batch.crop_seconds * training.rate))
        self.objective = CustomObjective(job.settings, job.task)

    def has_head_of(self, init: SavedModel) -> bool:
        return init.card.task == self.job.task

    def start_head(self, init: SavedModel) -> None:
        if self.has_head_of(init):
            load_weights(self.objective.model.head, init, prefix="head.")

    def validate(self) -> Metrics:
        outputs = self.outputs(self.objective.model, self.validation)
        return {"loss": mean_loss(outputs, self.truth, self.job.task), "recordings": len(self.validation)}


def _set_up(job: Job[CustomTaskSettings]) -> TrainingSetup:
    clips = load_clips(job, "values")
    training, validation = clips.divided()
    hours = training.seconds / 3600
    settings = with_budget(clips.job.settings, hours)
    width = choose_width(settings, hours, job.world)
    sizes = {"encoder.channels": width, "encoder.blocks": 4, "encoder.pooled": 2 * width, "adapter.size": 0}
    settings = fill_auto(settings, {**sizes, "encoder.output": "mix"})
    target = CustomTarget(replace(clips.job, settings=settings), training, validation)
    return TargetRecipe(job.task, target, DataNotes([], left_out(clips.corpus))).setup()


TRAINING = TrainingSpec(
    settings=CustomTaskSettings,
    presets=read_presets(Path(__file__).parent / "presets/own"),
    set_up=_set_up,
    monitor=TargetRecipe.monitor,
)
