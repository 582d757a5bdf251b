"""The settings, objective and recipe that serve every task of a user's own."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith import plugins
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.engine.recipe import BatchKey, Metrics, Monitor
from wavesmith.inference.torch_runtime import load_weights
from wavesmith.models.store import SavedModel
from wavesmith.settings import Section, fill_auto
from wavesmith.tasks.common.clip_recipe import ClipObjective, ClipRecipe, ClipTaskSettings, Crops
from wavesmith.tasks.common.labelled_clips import load_clips
from wavesmith.tasks.common.recipe import ModelFacts
from wavesmith.tasks.common.sizing import choose_width, with_budget
from wavesmith.tasks.common.training_spec import Job, TrainingSetup, TrainingSpec, read_presets
from wavesmith.tasks.custom.model import mean_loss, targets_of
from wavesmith.tasks.custom.network import CustomNetwork


class BatchSettings(Section):
    size: int = Field(64, ge=2)
    """Crops in one process's batch."""
    crop_seconds: float = Field(1.0, ge=0.1, le=120)
    """The length of a crop. A recording's output is the mean over windows this long."""


class CustomTaskSettings(ClipTaskSettings):
    data: GroupedDataSettings = GroupedDataSettings()
    batch: BatchSettings = BatchSettings()


class CustomObjective(ClipObjective):
    model: CustomNetwork

    def __init__(self, settings: CustomTaskSettings, task: str) -> None:
        super().__init__(CustomNetwork(settings, task), settings.augment)
        self.task = task

    def output_layers(self) -> list[nn.Module]:
        return [*super().output_layers(), self.model.head]

    def forward(self, progress: float, crops: Tensor, targets: Tensor, **sounds: Tensor) -> dict[str, Tensor]:
        outputs = self.model.head(self.embed_augmented(crops, None, sounds)).float()
        return {"loss": plugins.TASKS[self.task].loss(outputs, torch.cat([targets] * (len(outputs) // len(crops))))}


class CustomRecipe(ClipRecipe[CustomTaskSettings]):
    monitor = Monitor("loss", higher_is_better=False)
    objective: CustomObjective

    def __init__(self, task: str, job: Job[CustomTaskSettings], training: Corpus, validation: Corpus) -> None:
        super().__init__(task, job, training, validation)
        self.targets = targets_of(training, task)
        self.validation_targets = targets_of(validation, task)
        self.batches_per_epoch = math.ceil(len(training) / job.settings.batch.size)
        self.warnings += group_warnings(validation, "validation", self.provenance.speakers["training"])
        warn(*self.warnings)
        self.ready(CustomObjective(job.settings, task), job.init)

    def draw_crops(self, key: BatchKey, random: np.random.Generator) -> Crops:
        length = round(self.settings.batch.crop_seconds * self.training.rate)
        indices = random.integers(len(self.training), size=self.settings.batch.size)
        arrays = {"crops": self.training.random_crops(indices, length, random), "targets": self.targets[indices]}
        return Crops(arrays, len(indices), length, len(indices) * length / self.training.rate)

    def start_head(self, init: SavedModel) -> None:
        if init.card.task == self.task:
            load_weights(self.objective.model.head, init, prefix="head.")

    def validate(self, step: int) -> Metrics:
        outputs = self.mean_outputs(self.objective.model, self.validation, self.settings.batch.crop_seconds)
        loss = mean_loss(outputs, self.validation_targets, self.task)
        return {"loss": loss, "recordings": len(self.validation), "warnings": self.warnings}

    def facts(self) -> ModelFacts:
        return ModelFacts({"sample_rate": self.training.rate, "window_seconds": self.settings.batch.crop_seconds})


def _set_up(job: Job[CustomTaskSettings]) -> TrainingSetup:
    clips = load_clips(job, "values")
    job = clips.job
    training, validation = clips.divided()
    hours = training.seconds / 3600
    settings = with_budget(job.settings, hours)
    width = choose_width(settings, hours, job.world)
    sizes = {"encoder.channels": width, "encoder.blocks": 4, "encoder.pooled": 2 * width, "adapter.size": 0}
    choices = {**sizes, "encoder.output": "mix"}
    return CustomRecipe(job.task, replace(job, settings=fill_auto(settings, choices)), training, validation).setup()


TRAINING = TrainingSpec(
    settings=CustomTaskSettings,
    presets=read_presets(Path(__file__).parent / "presets"),
    set_up=_set_up,
    monitor=CustomRecipe.monitor,
)
