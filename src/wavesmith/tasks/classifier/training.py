"""The classifier task's recipe: batches, validation and the published model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data.augment import COPIES, Augmenter
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import (
    group_warnings,
    hold_out,
    inseparable,
    label_warnings,
    number_labels,
    with_groups,
)
from wavesmith.engine.recipe import Batch, Draw, Figures, Monitor
from wavesmith.errors import WavesmithError, some_of
from wavesmith.inference.runtime import Clip, mean_outputs
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.inference.torch_runtime import TorchRuntime, weights_of
from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.classification import classification_figures
from wavesmith.settings import as_table, fill_auto
from wavesmith.tasks.base import Job, Prepared, with_budget
from wavesmith.tasks.classifier.network import ClassifierObjective
from wavesmith.tasks.classifier.samplers import Sampler
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.transfer import start_from
from wavesmith.tasks.sizing import choose_width

_MOST_SPECTRUM_CLIPS = 2000
_MISTAKES_KEPT, _POINTS_KEPT = 10, 500
_USUAL_BLEND = np.array([1.0, 0.4])


def prepare(job: Job[ClassifierSettings]) -> Prepared:
    pattern = job.settings.data.group_pattern
    if job.settings.transfer.freeze and not job.init:
        raise WavesmithError("transfer.freeze would freeze random weights. Name a model with --init.")
    corpus = with_groups(job.corpus or job.load(job.data), pattern)
    warnings = label_warnings(corpus)
    if job.valid:
        training, validation = corpus, with_groups(job.load(job.valid), pattern)
    else:
        training, validation = hold_out(corpus, job.settings.data.validation_share)

    settings = with_budget(job.settings, training.seconds / 3600)
    settings = fill_auto(settings, _sizes(settings, training, job))
    recipe = ClassifierRecipe(job, settings, training, validation, warnings)
    return Prepared.of(recipe, settings, [training], [validation], recipe.augmenter.inputs)


def _sizes(settings: ClassifierSettings, training: Corpus, job: Job[ClassifierSettings]) -> dict[str, float]:
    width, seconds = choose_width(settings, training.seconds / 3600, job.world), training.lengths / SAMPLE_RATE
    crop = round(float(min(np.clip(np.median(seconds), 1, 4), seconds.max(), settings.batch.max_seconds / 3)), 2)
    width = max(64, 16 * round(width / 24))  # a few classes need less room than hundreds of voices
    batch_seconds = 256 if job.world.device.type == "cuda" else 64
    return {
        "encoder.channels": width,
        "encoder.blocks": 4,
        "encoder.pooled": 2 * width,
        "batch.crop_seconds": crop,
        "batch.size": max(16, round(batch_seconds / max(crop, 1))),
    }


class ClassifierRecipe:
    # Accuracy moves in whole clips, too coarsely to choose between models on a small validation set.
    monitor = Monitor("loss", higher_is_better=False)

    def __init__(
        self,
        job: Job[ClassifierSettings],
        settings: ClassifierSettings,
        training: Corpus,
        validation: Corpus,
        warnings: list[str],
    ) -> None:
        self.settings, self.world, self.model_folder = settings, job.world, job.model_folder
        self.training, self.validation = training, validation
        self.labels = training.ordered(recording.label for recording in training.recordings)
        self.classes, _, _ = number_labels(training, self.labels)
        self.truth, self.names, unknown = number_labels(validation, self.labels)
        self.seen = Seen.by(job.init).adding("training", training).adding("validation", validation)
        self.warnings = warnings + unknown + self.seen.leaks(validation, "validation", uses=("training",))
        self.warnings += group_warnings(validation, "validation", self.seen.speakers["training"])
        if unchecked := [label for index, label in enumerate(self.labels) if index not in self.truth]:
            self.warnings.append(f"Validation holds no clip of {some_of(unchecked)}, so its figures leave that out.")
        for warning in self.warnings:
            warn(warning)

        weights = self._class_weights(self.classes)
        self.sampler = Sampler(settings.batch, training.lengths, weights[self.classes])
        self.batches_per_epoch = self.sampler.batches_per_epoch
        self.augmenter = Augmenter(settings.augment, training)
        in_loss = np.ones_like(weights) if settings.batch.sampler == "balanced" else weights
        self.objective = ClassifierObjective(settings, torch.from_numpy(in_loss).float())
        if job.init:
            start_from(self.objective.model, job.init, settings, self.labels)
        self.objective.to(job.world.device)

    def batch(self, draw: Draw) -> Batch:
        random = draw.random()
        indices = self.sampler.indices(draw, random)
        lengths = self.sampler.lengths[indices]
        width = int(lengths.max())
        tensors = {"crops": self.training.random_crops(indices, width, random), "labels": self.classes[indices]}
        tensors |= {"lengths": lengths} if lengths.min() < width else {}
        sounds = self.augmenter.draw(len(indices), width, random)
        seconds = int(lengths.sum()) / SAMPLE_RATE * (COPIES if self.settings.augment.copies else 1)
        return Batch({name: torch.from_numpy(array) for name, array in tensors.items()} | sounds, seconds)

    def validate(self, step: int) -> Figures:
        model = self.objective.model
        if model.spectrum is not None and not model.spectrum.weight.any():
            clips = self._spectrum_clips()
            descriptions = self._run(model.spectrum.describe, self.training.select(clips))
            model.spectrum.fit(descriptions, self.classes[clips], self._class_weights(self.classes[clips]))
        opinions, known = self._run(model.opinions, self.validation), self.truth < len(self.labels)
        blend = fit_blend(opinions[known], self.truth[known], _USUAL_BLEND[: opinions.shape[1]])
        model.blend.copy_(torch.from_numpy(blend))
        log_probabilities = log_softmax(blend @ opinions, axis=1)
        figures = classification_figures(
            np.exp(log_probabilities), self.truth, self.names, inseparable(self.validation)
        )
        del figures["calibration_error"]  # the blend was fitted to these very clips
        losses = -log_probabilities[known, self.truth[known]]
        loss = float(np.average(losses, weights=self._class_weights(self.truth[known])[self.truth[known]]))
        details = self._evidence(log_probabilities)
        return {"loss": loss, **figures, "blend": blend.tolist(), "warnings": self.warnings, "details": details}

    def publish(self, figures: Figures) -> None:
        card = Card(
            task="classifier",
            settings=as_table(self.settings),
            labels=self.labels,
            preprocessing={"sample_rate": SAMPLE_RATE, "window_seconds": float(self.settings.batch.crop_seconds)},
            thresholds={},
            figures=figures,
            seen_speakers=self.seen.speakers,
        )
        SavedModel(self.model_folder, card, weights_of(self.objective.model), self.seen.extras).write()

    def _evidence(self, log_probabilities: np.ndarray) -> dict[str, Any]:
        """For the report and the trackers."""
        predicted, sureness, mistakes = log_probabilities.argmax(1), log_probabilities.max(1), []
        for index in sorted(np.flatnonzero(predicted != self.truth), key=lambda i: -sureness[i])[:_MISTAKES_KEPT]:
            clip, file = self.validation.recordings[index], self.validation.files[index]
            place = {"path": clip.path, "start": clip.start / (file.source_rate if clip.in_samples else 1)}
            said = {
                "label": clip.label,
                "predicted": self.labels[predicted[index]],
                "confidence": float(np.exp(sureness[index])),
            }
            mistakes.append({"id": clip.id, **said, **place, "seconds": file.length / SAMPLE_RATE})
        shown = slice(None, None, len(predicted) // _POINTS_KEPT + 1)
        vectors = log_probabilities[shown, :32].round(2).tolist()
        return {
            "mistakes": mistakes,
            "points": {"labels": [self.names[c] for c in self.truth[shown]], "vectors": vectors},
        }

    def _class_weights(self, classes: np.ndarray) -> np.ndarray:
        """For each class. Their mean over these clips is 1."""
        weights = np.bincount(classes).clip(min=1) ** -self.settings.loss.balance
        return weights / weights[classes].mean()

    def _spectrum_clips(self) -> np.ndarray:
        shuffled, most = (
            np.random.default_rng(0).permutation(len(self.classes)),
            _MOST_SPECTRUM_CLIPS // len(self.labels),
        )
        return np.concatenate([shuffled[self.classes[shuffled] == c][: max(most, 10)] for c in range(len(self.labels))])

    def _run(self, network: Callable[[Tensor, Tensor | None], Tensor], corpus: Corpus) -> np.ndarray:
        """Each clip's mean output, with the work divided among the processes."""
        runtime = TorchRuntime(network, self.world.device)
        window = round(float(self.settings.batch.crop_seconds) * SAMPLE_RATE)

        def run(share: range) -> list[np.ndarray]:
            return list(
                mean_outputs(runtime, (Clip(corpus.recordings[i].id, [corpus.samples(i)]) for i in share), window)
            )

        return np.nan_to_num(self.world.divide(run, len(corpus)))
