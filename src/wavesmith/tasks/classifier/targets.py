"""The clip task's two targets that have labels: one class for each clip, and any number of labels."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit, log_expit, log_softmax

from wavesmith.augment.backgrounds import Backgrounds
from wavesmith.console import note
from wavesmith.data.accents import composed
from wavesmith.data.corpus import Corpus
from wavesmith.data.labels import label_matrix, labels_of, number_labels, unchecked_warnings
from wavesmith.data.splits import group_ids
from wavesmith.engine.recipe import Metrics
from wavesmith.inference.torch_runtime import fill, load_weights, weights_under
from wavesmith.metrics.calibration import fit_blend
from wavesmith.metrics.counts import for_storage
from wavesmith.metrics.multi_label import crossed_thresholds, fit_thresholds
from wavesmith.models.store import SavedModel
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.tasks.classifier.assessment import Assessment
from wavesmith.tasks.classifier.labelling import has_several_labels
from wavesmith.tasks.classifier.objective import ClassifierObjective
from wavesmith.tasks.classifier.plot_data import plot_data
from wavesmith.tasks.classifier.probing import (
    ProbeData,
    affordable_clips,
    affordable_copies,
    block_of_each_feature,
    class_weights,
)
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.common.clip_recipe import Crops
from wavesmith.tasks.common.clip_task import CLIPS_SHARE, Target
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.linear_probe import fit_probe
from wavesmith.tasks.common.samplers import Sampler
from wavesmith.tasks.common.training_spec import Job

_MOST_SPECTRUM_CLIPS = 2000
_USUAL_BLEND = np.array([1.0, 0.4])
"""The prior for the weights of the network and of the spectrum model."""
_COPIES_SHARE = 0.3
"""Of the budget, for a frozen encoder's features of the clips and their copies, when steps are to follow."""
_CLIPS_A_BACKGROUND = 4
_SPLICED_SHARE = 0.35


class LabelTarget(Target[ClassifierSettings]):
    objective: ClassifierObjective
    labels: list[str]
    truth: np.ndarray
    """Like `rows`, for the validation clips."""

    def __init__(self, job: Job[ClassifierSettings], training: Corpus, validation: Corpus) -> None:
        settings = job.settings
        super().__init__(job, training, validation, float(settings.batch.crop_seconds))
        self.is_probe = settings.output.head == "probe"
        self._read_labels()
        by_clip, in_loss = self._weights()
        self.sampler = Sampler(settings.batch, training.lengths, by_clip, training.rate)
        self.objective = ClassifierObjective(settings, torch.from_numpy(in_loss).float())
        self.objective.model.listen_at(training.rate)  # A candidate of the preset auto gets audio at the data's rate.
        length = round(self.window_seconds * training.rate)
        self.backgrounds = Backgrounds(settings.background, training, length, settings.training.seed)
        self.inputs = self.backgrounds.inputs

    def with_backgrounds(self, crops: Crops, random: np.random.Generator) -> Crops:
        if not self.settings.learns_backgrounds:
            return crops
        room = int(self.settings.batch.max_seconds * self.training.rate / crops.length) - crops.count
        count = max(1, min(crops.count // _CLIPS_A_BACKGROUND, room))
        spliced = int(random.binomial(count, _SPLICED_SHARE)) if self.settings.splices else 0
        sounds = [self.backgrounds.draw(count - spliced, random), self.backgrounds.spliced(spliced, random)]
        nothing = np.zeros((count, len(self.labels))) if self.rows.ndim == 2 else np.full(count, len(self.labels))
        # torch converts to the samples' float16 many times faster than numpy does.
        more = {"crops": torch.from_numpy(np.concatenate(sounds)[:, : crops.length]).half().numpy(), "targets": nothing}
        if "lengths" in crops.arrays:
            more["lengths"] = random.choice(crops.arrays["lengths"], count)
        arrays = {name: np.concatenate([own, more[name].astype(own.dtype)]) for name, own in crops.arrays.items()}
        return replace(crops, arrays=arrays, count=crops.count + count)

    @abstractmethod
    def _read_labels(self) -> None:
        """Sets `labels`, `rows` and `truth`, and adds to `warnings`."""

    @abstractmethod
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's in the balanced sampler, and each class's in the loss."""

    def has_head_of(self, init: SavedModel) -> bool:
        theirs = {name: weight.shape for name, weight in weights_under("head.", init.weights).items()}
        own = {name: tuple(weight.shape) for name, weight in self.objective.model.head.state_dict().items()}
        if self.is_probe and init.card.tables(FrameNetworkSettings, init.folder).input != self.settings.input:
            return False  # Its head was fitted to other features.
        is_multi_label = has_several_labels(init.card)
        return init.card.labels == self.labels and theirs == own and is_multi_label == self.settings.output.multi_label

    def start_head(self, init: SavedModel) -> None:
        if self.has_head_of(init):
            load_weights(self.objective.model.head, init, prefix="head.")

    def fit_probe(self, encoder: FrozenEncoder, audio_seconds: float) -> None:
        settings = self.settings
        whole = ProbeData.of(self.training, self.labels, settings)
        data = affordable_clips(whole, settings.probe, CLIPS_SHARE * audio_seconds)
        clips = data.corpus
        share = CLIPS_SHARE if settings.tuned_layers == 0 else _COPIES_SHARE
        copies = affordable_copies(data, settings.probe, share * audio_seconds - clips.seconds)
        note(f"Fitting a head to {len(clips):,} of {len(self.training):,} clips, and {copies} augmented copies")
        vectors = [encoder.vectors(clips, copy) for copy in range(copies + 1)]
        blocks = block_of_each_feature(settings, encoder.network.size)
        penalty = settings.probe.penalty
        probe = self.job.world.from_main(lambda: fit_probe(vectors, data.answers, data.folds, blocks, penalty))
        if len(probe.block_weights) > 1:
            by_layer = probe.block_weights.reshape(2, -1).sum(0)
            note(f"The mix of layers, from the first: {', '.join(f'{share:.0%}' for share in by_layer)}")
        fill(self.objective.model.head, probe.weights, self.job.run)

    def _figures(self, judged: Assessment) -> Metrics:
        report = self.settings.report
        return for_storage(judged.figures(report.by, report.by_subject)) | {"details": plot_data(judged)}


class Classes(LabelTarget):
    def start_head(self, init: SavedModel) -> None:
        """Take the whole head if it fits, or else a linear head's rows for the labels that both models have."""
        super().start_head(init)
        # A probe's rows read other features.
        if init.card.task != "classifier" or "head.mean" in init.weights or self.is_probe or self.has_head_of(init):
            return
        rows = dict(zip(map(composed, init.card.labels), init.weights["head.weight"], strict=True))
        for index, label in enumerate(map(composed, self.labels)):
            if label in rows:
                self.objective.model.head.weight[index].copy_(torch.from_numpy(rows[label]))

    def validate(self) -> Metrics:
        model = self.objective.model
        if model.spectrum is not None and not model.spectrum.weight.any():
            clips = self._spectrum_clips()
            descriptions = self.outputs(model.spectrum.describe, self.training.select(clips))
            model.spectrum.fit(descriptions, self.rows[clips], self._class_weights(self.rows[clips]))
        logits = self.outputs(model.member_logits, self.validation)
        is_known = self.truth < len(self.labels)
        known = self.truth[is_known]
        blend = fit_blend(logits[is_known], known, _USUAL_BLEND[: logits.shape[1]])
        model.blend.copy_(torch.from_numpy(blend))
        log_probabilities = log_softmax(blend @ logits, axis=1)
        loss = float(np.average(-log_probabilities[is_known, known], weights=self._class_weights(known)[known]))
        metrics = self._figures(Assessment.of(self.validation, self.labels, np.exp(log_probabilities)))
        del metrics["calibration_error"]  # the blend was fitted to these very clips
        return {"loss": loss, **metrics, "blend": blend.tolist()}

    def _read_labels(self) -> None:
        self.labels = self.training.ordered(recording.label for recording in self.training.recordings)
        self.rows, _, _ = number_labels(self.training, self.labels)
        self.truth, _, unknown = number_labels(self.validation, self.labels)
        self.warnings += unknown + unchecked_warnings(self.labels, self.truth)

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        weights = self._class_weights(self.rows)
        return weights[self.rows], np.ones_like(weights) if self.settings.batch.sampler == "balanced" else weights

    def _class_weights(self, classes: np.ndarray) -> np.ndarray:
        return class_weights(classes, self.settings.loss.balance)

    def _spectrum_clips(self) -> np.ndarray:
        shuffled = np.random.default_rng(0).permutation(len(self.rows))
        most = max(_MOST_SPECTRUM_CLIPS // len(self.labels), 10)
        return np.concatenate([shuffled[self.rows[shuffled] == c][:most] for c in range(len(self.labels))])


class SeveralLabels(LabelTarget):
    def validate(self) -> Metrics:
        logits = self.outputs(self.objective.model, self.validation).astype(float)
        truth = self.truth[:, : len(self.labels)]
        probabilities = expit(logits)
        crossed = crossed_thresholds(probabilities, truth, group_ids(self.validation))
        return {
            "loss": float(-log_expit(np.where(truth, logits, -logits)).mean()),
            **self._figures(Assessment.of(self.validation, self.labels, probabilities, crossed)),
            "thresholds": dict(zip(self.labels, fit_thresholds(probabilities, truth).tolist(), strict=True)),
        }

    def _read_labels(self) -> None:
        self.labels = all_labels(self.training)
        self.rows = label_matrix(self.training, self.labels)[0].astype(np.float32)
        self.truth, _, self.warnings = label_matrix(self.validation, self.labels)
        if bare := int((self.rows.sum(1) == 0).sum()):
            self.warnings.append(f"{bare:,} training clips have no label, and count as examples of none.")
        self.warnings += unchecked_warnings(self.labels, np.flatnonzero(self.truth.any(0)))

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """A clip is drawn as its rarest label is. Having none counts as a label."""
        has = np.column_stack([self.rows, self.rows.sum(1) == 0])
        return (has * has.sum(0).clip(min=1) ** -self.settings.loss.balance).max(1), np.ones(len(self.labels))


def all_labels(corpus: Corpus) -> list[str]:
    return corpus.ordered(label for recording in corpus.recordings for label in labels_of(recording.label))
