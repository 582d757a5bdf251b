"""The settings, network and recipe that serve every task of a user's own."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from wavesmith import plugins
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.augment import Augmenter, ViewSettings, alter_view, alter_waveforms
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings, hold_out_groups, with_groups
from wavesmith.engine.recipe import Batch, Draw, Figures, Monitor
from wavesmith.engine.settings import EngineSettings
from wavesmith.inference.runtime import Clip, mean_outputs
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.inference.torch_runtime import TorchRuntime, weights_of
from wavesmith.nn.custom import CustomSettings
from wavesmith.nn.frontend import MelSettings
from wavesmith.nn.tdnn import TdnnSettings
from wavesmith.settings import Section, as_table, fill_auto
from wavesmith.tasks.base import Job, Prepared, Task, with_budget
from wavesmith.tasks.custom.model import mean_loss, targets_of
from wavesmith.tasks.sizing import choose_width
from wavesmith.tasks.transfer import take_encoder

_VALIDATION_SHARE = 0.12


class BatchSettings(Section):
    size: int = Field(64, ge=2)
    """Crops in one process's batch."""
    crop_seconds: float = Field(1.0, ge=0.1, le=120)
    """Their length. A recording's output is the mean over windows this long."""


class OwnSettings(EngineSettings):
    batch: BatchSettings = BatchSettings()
    augment: ViewSettings = ViewSettings()
    features: MelSettings = MelSettings()
    encoder: TdnnSettings | CustomSettings = Field(TdnnSettings(), discriminator="kind")


class Network(nn.Module):
    def __init__(self, settings: OwnSettings, task: str) -> None:
        super().__init__()
        self.features = settings.features.build()
        self.encoder = settings.encoder.build(self.features.size)
        self.head = nn.Linear(settings.encoder.outputs, plugins.TASKS[task].outputs)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.head(self.encoder(*self.features(waveforms, lengths)))


class Objective(nn.Module):
    def __init__(self, settings: OwnSettings, task: str) -> None:
        super().__init__()
        self.augment, self.task, self.model = settings.augment, task, Network(settings, task)

    def forward(self, progress: float, crops: Tensor, targets: Tensor, **sounds: Tensor) -> dict[str, Tensor]:
        with torch.autocast(crops.device.type, enabled=False):
            waveforms = alter_waveforms(crops.float(), self.augment, **sounds)
            features, _ = alter_view(self.model.features, waveforms, None, self.augment)
        outputs = self.model.head(self.model.encoder(features)).float()
        return {"loss": plugins.TASKS[self.task].loss(outputs, torch.cat([targets] * (len(outputs) // len(crops))))}


class OwnRecipe:
    monitor = Monitor("loss", higher_is_better=False)

    def __init__(self, task: str, job: Job[OwnSettings], training: Corpus, validation: Corpus) -> None:
        self.task, self.job, self.training, self.validation = task, job, training, validation
        self.size, self.length = job.settings.batch.size, round(job.settings.batch.crop_seconds * SAMPLE_RATE)
        self.targets, self.expected = targets_of(training, task), targets_of(validation, task)
        self.batches_per_epoch = math.ceil(len(training) / self.size)
        self.augmenter = Augmenter(job.settings.augment, training)
        self.seen = Seen.by(job.init).adding("training", training).adding("validation", validation)
        self.warnings = self.seen.leaks(validation, "validation", uses=("training",))
        self.warnings += group_warnings(validation, "validation", self.seen.speakers["training"])
        for warning in self.warnings:
            warn(warning)
        self.objective = Objective(job.settings, task).to(job.world.device)
        if job.init:
            take_encoder(self.objective.model.encoder, job.init, freeze=False)

    def batch(self, draw: Draw) -> Batch:
        indices = (random := draw.random()).integers(len(self.training), size=self.size)
        arrays = {"crops": self.training.random_crops(indices, self.length, random), "targets": self.targets[indices]}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Batch(tensors | self.augmenter.draw(self.size, self.length, random), arrays["crops"].size / SAMPLE_RATE)

    def validate(self, step: int) -> Figures:
        runtime, corpus = TorchRuntime(self.objective.model, self.job.world.device), self.validation

        def run(share: range) -> list[np.ndarray]:
            clips = (Clip(corpus.recordings[index].id, [corpus.samples(index)]) for index in share)
            return list(mean_outputs(runtime, clips, self.length))

        loss = mean_loss(np.nan_to_num(self.job.world.divide(run, len(corpus))), self.expected, self.task)
        return {"loss": loss, "recordings": len(corpus), "warnings": self.warnings}

    def publish(self, figures: Figures) -> None:
        card = Card(
            task=self.task,
            settings=as_table(self.job.settings),
            preprocessing={"sample_rate": SAMPLE_RATE, "window_seconds": self.job.settings.batch.crop_seconds},
            figures=figures,
            seen_speakers=self.seen.speakers,
        )
        SavedModel(self.job.model_folder, card, weights_of(self.objective.model), self.seen.extras).write()


def _prepare(task: str, job: Job[OwnSettings]) -> Prepared:
    corpus = with_groups(job.load(job.data), None)
    if job.valid:
        training, validation = corpus, with_groups(job.load(job.valid), None)
    else:
        training, validation = hold_out_groups(corpus, _VALIDATION_SHARE)
    settings = with_budget(job.settings, hours := training.seconds / 3600)
    width = choose_width(settings, hours, job.world)
    settings = fill_auto(settings, {"encoder.channels": width, "encoder.blocks": 4, "encoder.pooled": 2 * width})
    recipe = OwnRecipe(task, replace(job, settings=settings), training, validation)
    return Prepared.of(recipe, settings, [training], [validation], recipe.augmenter.inputs)


def own_task(name: str) -> Task[Any]:
    return Task(
        name,
        OwnSettings,
        partial(_prepare, name),
        lambda settings, _: Network(settings, name),
        lambda checkpoint: None,
        OwnRecipe.monitor,
        after_pretraining="fast",
    )
