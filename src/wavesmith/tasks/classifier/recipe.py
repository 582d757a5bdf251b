"""The classifier task's recipe: batches, validation, and a probe's head, which is fitted before any step."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_softmax

from wavesmith.console import note, warn
from wavesmith.data.accents import composed
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import group_warnings
from wavesmith.data.labels import number_labels, unchecked_warnings
from wavesmith.engine.recipe import BatchKey, FirstFit, Metrics, Monitor
from wavesmith.errors import WavesmithError
from wavesmith.inference.torch_runtime import load_weights, weights_under
from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.counts import for_storage
from wavesmith.metrics.linear_head import LinearHead
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.labelling import has_several_labels
from wavesmith.tasks.classifier.objective import ClassifierObjective
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.probing import (
    ProbeData,
    affordable_clips,
    affordable_copies,
    class_weights,
    fit_head,
    set_head,
)
from wavesmith.tasks.classifier.samplers import Sampler
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.clip_recipe import ClipRecipe, Crops
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.recipe import ModelFacts
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.common.transfer import keep_statistics

_MOST_SPECTRUM_CLIPS = 2000
_USUAL_BLEND = np.array([1.0, 0.4])
"""The prior for the weights of the network and of the spectrum model."""
CLIPS_SHARE = 0.7
"""Of the budget, for a frozen encoder's features of the clips as they are."""
_COPIES_SHARE = 0.3
"""Of the budget, for those and their copies, when steps are to follow."""


class DataNotes(NamedTuple):
    """What reading DATA showed, for the report."""

    warnings: list[str]
    left_out: list[str]


class ClassifierRecipe(ClipRecipe[ClassifierSettings]):
    # Accuracy moves in whole clips, too coarsely to choose between models on a small validation set.
    monitor = Monitor("loss", higher_is_better=False)
    objective: ClassifierObjective

    def __init__(self, job: Job[ClassifierSettings], training: Corpus, validation: Corpus, notes: DataNotes) -> None:
        is_probe = job.settings.output.head == "probe"
        if is_probe and job.init is None:
            raise WavesmithError('output.head = "probe" is fitted to a trained encoder. Name a model with --init.')
        super().__init__("classifier", job, training, validation)
        settings = job.settings
        self.window_seconds = float(settings.batch.crop_seconds)
        self.left_out = notes.left_out
        self.warnings = notes.warnings + self._number_labels() + self.warnings
        self.warnings += group_warnings(validation, "validation", self.provenance.speakers["training"])
        if job.init and job.init.card.settings.get("ensemble", {}).get("members"):
            said = "The --init model is a blend, and only its first member starts this run. --preset auto tries each."
            self.warnings.append(Notice("blend", said))
        warn(*self.warnings)
        by_clip, in_loss = self._weights()
        self.sampler = Sampler(settings.batch, training.lengths, by_clip, training.rate)
        self.batches_per_epoch = self.sampler.batches_per_epoch
        self.ready(ClassifierObjective(settings, torch.from_numpy(in_loss).float()), job.init)
        self.keeps_features = not job.stream
        if is_probe and job.init:
            keep_statistics(self.objective.model)  # The head is fitted to features of eval mode.
            if not self._has_its_head(job.init):
                self.first_fit = FirstFit(self._fit_probe, makes_start=True, is_final=settings.tuned_layers == 0)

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
        """Take the whole head if it fits, or else a linear head's rows for the labels that both models have."""
        output = self.settings.output
        if self._has_its_head(init):
            load_weights(self.objective.model.head, init, prefix="head.")
            return
        # A probe's rows read other features.
        if (
            init.card.task != "classifier"
            or "head.mean" in init.weights
            or output.head == "probe"
            or output.multi_label
        ):
            return
        rows = dict(zip(map(composed, init.card.labels), init.weights["head.weight"], strict=True))
        for index, label in enumerate(map(composed, self.labels)):
            if label in rows:
                self.objective.model.head.weight[index].copy_(torch.from_numpy(rows[label]))

    def _has_its_head(self, init: SavedModel) -> bool:
        """A classifier of these very labels goes on from where it is."""
        theirs = {name: weight.shape for name, weight in weights_under("head.", init.weights).items()}
        own = {name: tuple(weight.shape) for name, weight in self.objective.model.head.state_dict().items()}
        is_multi_label = has_several_labels(init.card)
        return init.card.labels == self.labels and theirs == own and is_multi_label == self.settings.output.multi_label

    def _fit_probe(self) -> None:
        network = self.objective.model
        encoder = FrozenEncoder(
            network, self.settings, self.augmenter, self.window_seconds, self.world, self.keeps_features
        )
        minutes = self.settings.budget.minutes
        set_head(network, self._probe_head(encoder, 60 * minutes / encoder.cost if minutes else math.inf))

    def _probe_head(self, encoder: FrozenEncoder, audio_seconds: float) -> LinearHead:
        """`audio_seconds` is what the encoder could read in the whole budget."""
        settings = self.settings
        data = affordable_clips(ProbeData.of(self.training, self.labels), settings.probe, CLIPS_SHARE * audio_seconds)
        clips = data.corpus
        share = CLIPS_SHARE if settings.tuned_layers == 0 else _COPIES_SHARE
        copies = affordable_copies(data, settings.probe, share * audio_seconds - clips.seconds)
        note(f"Fitting a head to {len(clips):,} of {len(self.training):,} clips, and {copies} augmented copies")
        vectors = [encoder.vectors(clips, copy) for copy in range(copies + 1)]
        probe = self.world.from_main(lambda: fit_head(self.objective.model, settings, data, vectors))
        if len(probe.block_weights) > 1:
            by_layer = probe.block_weights.reshape(2, -1).sum(0)
            note(f"The mix of layers, from the first: {', '.join(f'{share:.0%}' for share in by_layer)}")
        return probe.head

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
