"""The clip task: one recipe for classes, several labels, numbers and a user's own task. Each is a `Target`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wavesmith.audio.bandwidth import SLOW_RATE
from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.engine.recipe import BatchKey, FirstFit, Metrics, Monitor
from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.tasks.common.clip_recipe import ClipObjective, ClipRecipe, Crops, S, mean_outputs
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.recipe import ModelFacts
from wavesmith.tasks.common.samplers import BatchSettings, ClipSampler
from wavesmith.tasks.common.sizing import choose_width
from wavesmith.tasks.common.training_spec import Job, TrainingSetup
from wavesmith.tasks.common.transfer import keep_statistics

CLIPS_SHARE = 0.7
"""Of the budget, for a frozen encoder's features of the clips as they are."""


class DataNotes(NamedTuple):
    """What reading DATA showed, for the report."""

    warnings: list[str]
    left_out: list[str]


class TargetObjective(ClipObjective):
    """Its model has a `head`. A target adds the loss."""

    def output_layers(self) -> list[nn.Module]:
        return [*super().output_layers(), self.model.get_submodule("head")]

    def forward(
        self, progress: float, crops: Tensor, targets: Tensor, lengths: Tensor | None = None, **sounds: Tensor
    ) -> dict[str, Tensor]:
        outputs = self.outputs(self.embed_augmented(crops, lengths, sounds), crops, lengths).float()
        return self.losses(outputs, torch.cat([targets] * (len(outputs) // len(targets))))

    def outputs(self, vectors: Tensor, crops: Tensor, lengths: Tensor | None) -> Tensor:
        return self.model.get_submodule("head")(vectors)

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor, /) -> dict[str, Tensor]: ...


class Target(ABC, Generic[S]):
    """What is learned from each clip's label, and how a model of it is judged."""

    rows: np.ndarray
    """What the loss is given for each training clip."""
    sampler: ClipSampler
    objective: TargetObjective
    labels: Sequence[str] = ()
    """The names of the outputs, for the model's card."""
    is_probe = False
    """Whether the head is first fitted at once to the frozen --init encoder."""

    def __init__(self, job: Job[S], training: Corpus, validation: Corpus, window_seconds: float) -> None:
        self.job = job
        self.settings = job.settings
        self.training = training
        self.validation = validation
        self.window_seconds = window_seconds
        self.warnings: list[str] = []
        self.preprocessing: dict[str, float | str] = {}
        """What it adds to that table of the model's card."""
        self.inputs: dict[str, str] = {}
        """The fingerprints of any other recordings that it learns from."""

    @abstractmethod
    def has_head_of(self, init: SavedModel) -> bool:
        """Whether the --init model predicts this very target, so that training goes on from where it is."""

    @abstractmethod
    def start_head(self, init: SavedModel) -> None: ...

    @abstractmethod
    def validate(self) -> Metrics:
        """They include `loss`, which chooses the best model."""

    def fit_probe(self, encoder: FrozenEncoder, audio_seconds: float) -> None:
        """`audio_seconds` is what the encoder could read in the whole budget."""
        raise NotImplementedError

    def with_backgrounds(self, crops: Crops, random: np.random.Generator) -> Crops:
        """The batch, and any sounds that the target adds to it."""
        return crops

    def outputs(self, network: Callable[..., Tensor], corpus: Corpus) -> np.ndarray:
        """For each clip, the mean over its windows."""
        return mean_outputs(network, corpus, self.window_seconds, self.job.world)


class TargetRecipe(ClipRecipe[S]):
    # Accuracy moves in whole clips, too coarsely to choose between models on a small validation set.
    monitor = Monitor("loss", higher_is_better=False)

    def __init__(self, task: str, target: Target[S], notes: DataNotes) -> None:
        job = target.job
        if target.is_probe and job.init is None:
            raise WavesmithError('output.head = "probe" is fitted to a trained encoder. Name a model with --init.')
        super().__init__(task, job, target.training, target.validation)
        self.target = target
        self.batches_per_epoch = target.sampler.batches_per_epoch
        self.left_out = notes.left_out
        self.warnings = notes.warnings + target.warnings + self.warnings
        self.warnings += group_warnings(self.validation, "validation", self.provenance.speakers["training"])
        if job.init and job.init.card.settings.get("ensemble", {}).get("members"):
            said = "The --init model is a blend, and only its first member starts this run. --preset auto tries each."
            self.warnings.append(Notice("blend", said))
        warn(*self.warnings)
        self.ready(target.objective, job.init)
        self.keeps_features = not job.stream
        if target.is_probe and job.init:
            keep_statistics(self.objective.model)  # The head is fitted to features of eval mode.
            if not target.has_head_of(job.init):
                self.first_fit = FirstFit(self._fit_probe, makes_start=True, is_final=job.settings.tuned_layers == 0)

    def setup(self) -> TrainingSetup:
        setup = super().setup()
        return setup._replace(data=setup.data._replace(inputs=setup.data.inputs | self.target.inputs))

    def draw_crops(self, key: BatchKey, random: np.random.Generator) -> Crops:
        sampler = self.target.sampler
        indices = sampler.indices(key, random)
        lengths = sampler.lengths[indices]
        longest = int(lengths.max())
        arrays = {"crops": self.training.random_crops(indices, longest, random), "targets": self.target.rows[indices]}
        if lengths.min() < longest:
            arrays["lengths"] = lengths
        crops = Crops(arrays, len(indices), longest, int(lengths.sum()) / self.training.rate)
        return self.target.with_backgrounds(crops, random)

    def start_head(self, init: SavedModel) -> None:
        self.target.start_head(init)

    def validate(self, step: int) -> Metrics:
        warnings = [*self.training.lost_sound, *self.warnings]
        return self.target.validate() | {"warnings": warnings, "left_out": self.left_out}

    def facts(self) -> ModelFacts:
        preprocessing = {"sample_rate": self.training.rate, "window_seconds": self.target.window_seconds}
        return ModelFacts(preprocessing | self.target.preprocessing, self.target.labels)

    def _fit_probe(self) -> None:
        window_seconds = self.target.window_seconds
        encoder = FrozenEncoder(
            self.objective.model, self.settings, self.augmenter, window_seconds, self.world, self.keeps_features
        )
        minutes = self.settings.budget.minutes
        self.target.fit_probe(encoder, 60 * minutes / encoder.cost if minutes else math.inf)


def clip_sizes(
    settings: EngineSettings, batch: BatchSettings, is_probe: bool, training: Corpus, world: World
) -> dict[str, float | str]:
    """The values for "auto" in the settings of a classifier or a regressor."""
    seconds = training.lengths / training.rate
    # Frozen features cost the same in any window, and a released encoder hears more in a long one.
    longest = 4 if training.rate >= SLOW_RATE else 10  # A slow sensor has few samples in a second.
    usual = np.clip(np.quantile(seconds, 0.9), 1, 10) if is_probe else np.clip(np.median(seconds), 1, longest)
    crop = round(float(min(usual, seconds.max(), batch.max_seconds / 3)), 2)
    # Two thirds of the width, in steps of 16: a few classes need less room than hundreds of voices.
    width = max(64, 16 * round(choose_width(settings, training.seconds / 3600, world) / 24))
    batch_seconds = 256 if world.device.type == "cuda" else 32 if is_probe else 64
    return {
        "encoder.channels": width,
        "encoder.blocks": 4,
        "encoder.pooled": 2 * width,
        "encoder.output": "stack" if is_probe else "mix",
        "adapter.size": 0,
        "batch.crop_seconds": crop,
        "batch.size": max(
            8 if is_probe else 16, round(batch_seconds / max(crop, 1) * (SAMPLE_RATE / training.rate) ** 0.5)
        ),
    }
