"""The classifier task's recipe: batches and validation."""

import numpy as np
import torch
from scipy.special import log_softmax

from wavesmith.console import warn
from wavesmith.data.accents import composed
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import group_warnings, number_labels, unchecked_warnings
from wavesmith.data.splits import group_ids
from wavesmith.engine.recipe import BatchKey, Metrics, Monitor
from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.classification import classification_metrics
from wavesmith.metrics.counts import for_storage
from wavesmith.models.store import SavedModel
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


class ClassifierRecipe(ClipRecipe[ClassifierSettings]):
    # Accuracy moves in whole clips, too coarsely to choose between models on a small validation set.
    monitor = Monitor("loss", higher_is_better=False)
    objective: ClassifierObjective

    def __init__(self, job: Job[ClassifierSettings], training: Corpus, validation: Corpus, warnings: list[str]) -> None:
        super().__init__("classifier", job, training, validation)
        settings = job.settings
        self.window_seconds = float(settings.batch.crop_seconds)
        self.labels = training.ordered(recording.label for recording in training.recordings)
        self.classes, _, _ = number_labels(training, self.labels)
        self.truth, self.names, unknown = number_labels(validation, self.labels)
        self.warnings = warnings + unknown + self.warnings
        self.warnings += group_warnings(validation, "validation", self.provenance.speakers["training"])
        self.warnings += unchecked_warnings(self.labels, self.truth)
        if job.init and job.init.card.settings.get("ensemble", {}).get("members"):
            self.warnings.append("The --init model is a blend, and only its first member starts this run.")
        warn(*self.warnings)
        weights = self._class_weights(self.classes)
        self.sampler = Sampler(settings.batch, training.lengths, weights[self.classes], training.rate)
        self.batches_per_epoch = self.sampler.batches_per_epoch
        in_loss = np.ones_like(weights) if settings.batch.sampler == "balanced" else weights
        self.ready(ClassifierObjective(settings, torch.from_numpy(in_loss).float()), job.init)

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
        metrics = classification_metrics(np.exp(log_probabilities), self.truth, self.names, group_ids(self.validation))
        del metrics["calibration_error"]  # the blend was fitted to these very clips
        loss = float(np.average(-log_probabilities[is_known, known], weights=self._class_weights(known)[known]))
        details = plot_data(log_probabilities, self.truth, self.names, self.validation)
        return {
            "loss": loss,
            **for_storage(metrics),
            "blend": blend.tolist(),
            "warnings": self.warnings,
            "details": details,
        }

    def facts(self) -> ModelFacts:
        return ModelFacts({"sample_rate": self.training.rate, "window_seconds": self.window_seconds}, self.labels)

    def _class_weights(self, classes: np.ndarray) -> np.ndarray:
        return class_weights(classes, self.settings.loss.balance)

    def _spectrum_clips(self) -> np.ndarray:
        shuffled = np.random.default_rng(0).permutation(len(self.classes))
        most = max(_MOST_SPECTRUM_CLIPS // len(self.labels), 10)
        return np.concatenate([shuffled[self.classes[shuffled] == c][:most] for c in range(len(self.labels))])
