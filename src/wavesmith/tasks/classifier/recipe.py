"""The classifier task's recipe: batches and validation."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_softmax

from wavesmith.console import warn
from wavesmith.data.accents import composed
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import group_warnings, number_labels, unchecked_warnings
from wavesmith.engine.recipe import BatchKey, Metrics, Monitor
from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.counts import for_storage
from wavesmith.models.store import SavedModel
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.objective import ClassifierObjective
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.probing import class_weights
from wavesmith.tasks.classifier.samplers import Sampler
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.clip_recipe import ClipRecipe, Crops
from wavesmith.tasks.common.recipe import ModelFacts
from wavesmith.tasks.common.training_spec import Job

_MOST_SPECTRUM_CLIPS = 2000
_USUAL_BLEND = np.array([1.0, 0.4])
"""The prior for the weights of the network and of the spectrum model."""


class DataNotes(NamedTuple):
    """What reading DATA showed, for the report."""

    warnings: list[str]
    left_out: list[str]


class ClassifierRecipe(ClipRecipe[ClassifierSettings]):
    # Accuracy moves in whole clips, too coarsely to choose between models on a small validation set.
    monitor = Monitor("loss", higher_is_better=False)
    objective: ClassifierObjective

    def __init__(self, job: Job[ClassifierSettings], training: Corpus, validation: Corpus, notes: DataNotes) -> None:
        super().__init__("classifier", job, training, validation)
        settings = job.settings
        self.window_seconds = float(settings.batch.crop_seconds)
        self.left_out = notes.left_out
        self.warnings = notes.warnings + self._number_labels() + self.warnings
        self.warnings += group_warnings(validation, "validation", self.provenance.speakers["training"])
        if job.init and job.init.card.settings.get("ensemble", {}).get("members"):
            self.warnings.append("The --init model is a blend, and only its first member starts this run.")
        warn(*self.warnings)
        by_clip, in_loss = self._weights()
        self.sampler = Sampler(settings.batch, training.lengths, by_clip, training.rate)
        self.batches_per_epoch = self.sampler.batches_per_epoch
        self.ready(ClassifierObjective(settings, torch.from_numpy(in_loss).float()), job.init)

    def _number_labels(self) -> list[str]:
        """Returns warnings."""
        self.labels = self.training.ordered(recording.label for recording in self.training.recordings)
        self.classes, _, _ = number_labels(self.training, self.labels)
        self.truth, _, unknown = number_labels(self.validation, self.labels)
        return unknown + unchecked_warnings(self.labels, self.truth)

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's in the balanced sampler, and each class's in the loss."""
        weights = self._class_weights(self.classes)
        return weights[self.classes], np.ones_like(weights) if self.settings.batch.sampler == "balanced" else weights

    def draw_crops(self, key: BatchKey, random: np.random.Generator) -> Crops:
        indices = self.sampler.indices(key, random)
        lengths = self.sampler.lengths[indices]
        longest = int(lengths.max())
        arrays = {"crops": self.training.random_crops(indices, longest, random), "labels": self.classes[indices]}
        if lengths.min() < longest:
            arrays["lengths"] = lengths
        return Crops(arrays, len(indices), longest, int(lengths.sum()) / self.training.rate)

    def start_head(self, init: SavedModel) -> None:
        """Take the head's rows for the labels that both models have."""
        if init.card.task != "classifier" or "head.mean" in init.weights:  # a probe's rows read other features
            return
        rows = dict(zip(map(composed, init.card.labels), init.weights["head.weight"], strict=True))
        for index, label in enumerate(map(composed, self.labels)):
            if label in rows:
                self.objective.model.head.weight[index].copy_(torch.from_numpy(rows[label]))

    def validate(self, step: int) -> Metrics:
        model = self.objective.model
        if model.spectrum is not None and not model.spectrum.weight.any():
            clips = self._spectrum_clips()
            descriptions = self.mean_outputs(model.spectrum.describe, self.training.select(clips), self.window_seconds)
            model.spectrum.fit(descriptions, self.classes[clips], self._class_weights(self.classes[clips]))
        logits = self.mean_outputs(model.member_logits, self.validation, self.window_seconds)
        is_known = self.truth < len(self.labels)
        known = self.truth[is_known]
        blend = fit_blend(logits[is_known], known, _USUAL_BLEND[: logits.shape[1]])
        model.blend.copy_(torch.from_numpy(blend))
        log_probabilities = log_softmax(blend @ logits, axis=1)
        loss = float(np.average(-log_probabilities[is_known, known], weights=self._class_weights(known)[known]))
        metrics = self._judge(Assessment.of(self.validation, self.labels, np.exp(log_probabilities)))
        del metrics["calibration_error"]  # the blend was fitted to these very clips
        return {"loss": loss, **metrics, "blend": blend.tolist()}

    def _judge(self, judged: Assessment) -> Metrics:
        report = self.settings.report
        metrics = for_storage(judged.figures(report.by, report.by_subject))
        warnings = [*self.training.lost_sound, *self.warnings]
        return metrics | {"warnings": warnings, "left_out": self.left_out, "details": plot_data(judged)}

    def facts(self) -> ModelFacts:
        return ModelFacts({"sample_rate": self.training.rate, "window_seconds": self.window_seconds}, self.labels)

    def _class_weights(self, classes: np.ndarray) -> np.ndarray:
        return class_weights(classes, self.settings.loss.balance)

    def _spectrum_clips(self) -> np.ndarray:
        shuffled = np.random.default_rng(0).permutation(len(self.classes))
        most = max(_MOST_SPECTRUM_CLIPS // len(self.labels), 10)
        return np.concatenate([shuffled[self.classes[shuffled] == c][:most] for c in range(len(self.labels))])
