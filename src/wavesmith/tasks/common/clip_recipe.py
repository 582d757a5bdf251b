"""The recipe and the objective of every task that gives one output for a whole clip."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wavesmith.augment.augmenter import Augmenter
from wavesmith.augment.pipeline import COPIES, augment_waveforms, augmented_features
from wavesmith.augment.settings import AugmentSettings
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import Batch, BatchKey, Objective
from wavesmith.engine.world import World
from wavesmith.inference.inputs import clips_of
from wavesmith.inference.pipeline import mean_pipeline
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import ClipNetwork, ClipNetworkSettings
from wavesmith.tasks.common.audio_settings import AudioTaskSettings
from wavesmith.tasks.common.recipe import TaskRecipe
from wavesmith.tasks.common.training_spec import Job, RunData, TrainingSetup
from wavesmith.tasks.common.transfer import start_from


class ClipTaskSettings(ClipNetworkSettings, AudioTaskSettings):
    pass


S = TypeVar("S", bound=ClipTaskSettings)


class ClipObjective(Objective):
    """A task adds its loss, in `forward`."""

    model: ClipNetwork

    def __init__(self, model: ClipNetwork, augment: AugmentSettings, dropout: float = 0.0) -> None:
        super().__init__()
        self.model = model
        self.augment = augment
        self.dropout = dropout

    def output_layers(self) -> list[nn.Module]:
        return self.model.encoder.output_layers()

    def embed_augmented(self, crops: Tensor, lengths: Tensor | None, sounds: dict[str, Tensor]) -> Tensor:
        """With augment.copies, there are several times as many embeddings as crops."""
        with torch.autocast(crops.device.type, enabled=False):
            waveforms = augment_waveforms(crops.float(), self.augment, **sounds)
            lengths = None if lengths is None else lengths.repeat(len(waveforms) // len(crops))
            features, frames = augmented_features(self.model.features, waveforms, lengths, self.augment)
        return self.embed_features(features, frames)

    def embed_features(self, features: Tensor, frames: Tensor | None) -> Tensor:
        return F.dropout(self.model.embed_features(features, frames), self.dropout, self.training)


@dataclass(frozen=True)
class Crops:
    """A batch before its augmentation."""

    arrays: dict[str, np.ndarray]
    """Keyword arguments for the objective."""
    count: int
    length: int
    """In samples, when the noise is added."""
    seconds: float
    """Without padding."""


class ClipRecipe(TaskRecipe[S]):
    groups_are = "groups"
    objective: ClipObjective

    def __init__(self, task: str, job: Job[S], training: Corpus, validation: Corpus) -> None:
        super().__init__(task, job)
        if not job.init:
            job.settings.refuse_freezing()
        self.training = training
        self.validation = validation
        self.least_rate = training.least_rate
        self.augmenter = Augmenter(job.settings.augment, training)
        self.provenance = self.provenance.adding("training", training).adding("validation", validation)
        self.warnings = self.provenance.leaks(validation, "validation", uses=("training",))

    @abstractmethod
    def draw_crops(self, key: BatchKey, random: np.random.Generator) -> Crops: ...

    @abstractmethod
    def start_head(self, init: SavedModel) -> None:
        """Once the shared parts of the --init model are in place."""

    def ready(self, objective: ClipObjective, init: SavedModel | None) -> None:
        """The last step of a task's constructor."""
        self.objective = objective.to(self.world.device)
        if init:
            start_from(objective.model, init, self.settings)
            with torch.no_grad():
                self.start_head(init)

    def setup(self) -> TrainingSetup:
        data = RunData.of([self.training], [self.validation], self.augmenter.inputs, self.groups_are)
        return TrainingSetup(self, self.settings, data)

    def batch(self, key: BatchKey) -> Batch:
        random = key.random()
        crops = self.draw_crops(key, random)
        tensors = {name: torch.from_numpy(array) for name, array in crops.arrays.items()}
        sounds = self.augmenter.draw(crops.count, crops.length, random)
        return Batch(tensors | sounds, crops.seconds * (COPIES if self.settings.augment.copies else 1))

    def mean_outputs(self, network: Callable[..., Tensor], corpus: Corpus, window_seconds: float) -> np.ndarray:
        return mean_outputs(network, corpus, window_seconds, self.world)


def mean_outputs(network: Callable[..., Tensor], corpus: Corpus, window_seconds: float, world: World) -> np.ndarray:
    """For each clip, with the work divided among the processes."""
    pipeline = mean_pipeline(TorchRuntime(network, world.device), window_seconds, corpus.rate)
    return np.nan_to_num(world.divide(lambda rows: pipeline.run(clips_of(corpus, rows)), len(corpus)))
