"""The detector task's objective and recipe."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import xlogy
from torch import Tensor, nn

from wavesmith.augment.augmenter import Augmenter
from wavesmith.augment.backgrounds import Backgrounds
from wavesmith.augment.pipeline import augment_waveforms, augmented_features
from wavesmith.console import warn
from wavesmith.data.groups import missing_group_warnings
from wavesmith.data.labels import left_out, unchecked_warnings
from wavesmith.data.overlap import recording_keys, shares_recording
from wavesmith.engine.recipe import Batch, BatchKey, Metrics, Monitor, Objective
from wavesmith.inference.torch_runtime import TorchRuntime
from wavesmith.metrics.caveats import LEAK
from wavesmith.metrics.events import Tolerance
from wavesmith.models.store import SavedModel
from wavesmith.nn.encoders.tdnn import TdnnSettings
from wavesmith.nn.frontends.mel import MelSettings
from wavesmith.notices import Notice
from wavesmith.tasks.common.recipe import ModelFacts, TaskRecipe
from wavesmith.tasks.common.training_spec import Job, RunData, TrainingSetup
from wavesmith.tasks.common.transfer import start_from
from wavesmith.tasks.detector.ambience import Ambience
from wavesmith.tasks.detector.crops import CropSampler, step_targets
from wavesmith.tasks.detector.data import EventCorpus, unknown_warnings
from wavesmith.tasks.detector.decoding import Framing
from wavesmith.tasks.detector.fitting import Stretch, fit_rules, found_events, habits_of, hear, with_least_peaks
from wavesmith.tasks.detector.lookalikes import unmarked_warnings
from wavesmith.tasks.detector.network import DetectorNetwork
from wavesmith.tasks.detector.scoring import FEWEST_EVENTS, score, scoring_warnings
from wavesmith.tasks.detector.settings import DetectorSettings

_CROPS_A_LONG_WINDOW = 6
_LEAST_PROBABILITY = 1e-6
_UNSURE_WEIGHT = 0.5
_NEARBY_STEPS = 5
_EVENT_STEPS = 21
_SURE = 0.8
_TRUSTED_FROM = 0.3
_REFUSAL_CROPS = 192
BEST_F1 = Monitor("event_f1", higher_is_better=True)


class _Latest(Monitor):
    """For a validation that cannot rank models. The last has had the most training."""

    def improves(self, metrics: Metrics, best: Metrics | None) -> bool:
        return True


class DetectorObjective(Objective):
    model: DetectorNetwork

    def __init__(self, settings: DetectorSettings, classes: int) -> None:
        super().__init__()
        self.model = DetectorNetwork(settings, classes)
        self.augment = settings.augment

    def output_layers(self) -> list[nn.Module]:
        return [*self.model.encoder.output_layers(), self.model.head]

    def forward(
        self,
        progress: float,
        crops: Tensor,
        targets: Tensor,
        known: Tensor,
        unsure: Tensor | None = None,
        **sounds: Tensor,
    ) -> dict[str, Tensor]:
        with torch.autocast(crops.device.type, enabled=False):
            waveforms = augment_waveforms(crops.float(), self.augment, **sounds)
            features, _ = augmented_features(self.model.features, waveforms, None, self.augment)
        logits = self.model.from_features(features, None).float()
        steps = min(logits.shape[1], targets.shape[1])
        logits = logits[:, :steps]
        losses = F.binary_cross_entropy_with_logits(logits, targets[:, :steps], reduction="none")
        if unsure is not None:
            losses = torch.lerp(losses, unmarked_losses(logits, progress), unsure[:, :steps])
        return {"loss": (losses.sum(2) * known[:, :steps]).sum() / known[:, :steps].sum().clamp(min=1)}


def unmarked_losses(logits: Tensor, progress: float) -> Tensor:
    """For steps that may hold unmarked events. Both are (batch, steps, classes).

    They count as background, but hardly at all where the model hears an event. Later in training, the events that it
    is surest of count as marked, so that it learns from them too.
    """
    heard = torch.sigmoid(logits.detach()).transpose(1, 2)
    doubt = (1 - _nearby(F.max_pool1d, heard, _NEARBY_STEPS)) ** 2
    smooth = _nearby(F.avg_pool1d, heard, _NEARBY_STEPS)
    peaks = _nearby(F.max_pool1d, smooth, _EVENT_STEPS)
    is_event = (smooth > 0.5) & (peaks > _SURE) & (peaks == peaks.amax(1, keepdim=True)) & (progress > _TRUSTED_FROM)
    weights = torch.where(is_event.any(1, keepdim=True), 1, doubt).transpose(1, 2)
    targets = is_event.transpose(1, 2).to(logits.dtype)
    return _UNSURE_WEIGHT * weights * F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _nearby(pool: Callable[..., Tensor], values: Tensor, steps: int) -> Tensor:
    return pool(values, steps, 1, steps // 2)


class DetectorRecipe(TaskRecipe[DetectorSettings]):
    objective: DetectorObjective

    def __init__(self, job: Job[DetectorSettings], training: EventCorpus, held_out: EventCorpus | None) -> None:
        """With nothing held out, a validation only shows whether the training events are found again."""
        super().__init__("detector", job)
        settings = job.settings
        self.training = training
        self.is_held_out = held_out is not None
        self.validation = validation = (held_out or training).in_mixtures()
        has_enough = 4 * len(validation.all_events) >= settings.data.hold_out_from
        self.validation_chooses = self.is_held_out and has_enough and not validation.partial
        self.monitor = BEST_F1 if self.validation_chooses else _Latest(*BEST_F1)
        self.least_rate = training.corpus.least_rate
        self.framing = _framing(settings)
        self.tolerance = Tolerance(**settings.scoring.model_dump())
        self.habits = habits_of(training)
        length = round(float(settings.batch.crop_seconds) * training.corpus.rate)
        self.backgrounds = Backgrounds(settings.background, training.corpus, length)
        self.sampler = CropSampler(training, settings.batch, settings.step_seconds, self.backgrounds)
        self.augmenter = Augmenter(settings.augment, training.corpus)
        self.batch_seconds = self.sampler.count * float(settings.batch.crop_seconds)
        self.batches_per_epoch = math.ceil(training.seconds / self.batch_seconds)
        self.warnings = self._warnings(is_split=job.validation_source(training.corpus) is None)
        self.warnings += unmarked_warnings(training)
        warn(*self.warnings)
        self.provenance = self.provenance.adding("training", training.corpus).adding("validation", validation.corpus)
        self.objective = DetectorObjective(settings, len(training.names)).to(self.world.device)
        if job.init:
            start_from(self.objective.model, job.init, settings)
            self._start_head(job.init)
        else:
            settings.refuse_freezing()

    def setup(self) -> TrainingSetup:
        sides = {"Training": self.training, "Validation": self.validation}
        inputs = self.augmenter.inputs | self.backgrounds.inputs
        inputs |= {f"{role.lower()} data": side.fingerprint for role, side in sides.items()}
        data = RunData.of([self.training.corpus], [self.validation.corpus], inputs)
        summary = {role: side.amounts() for role, side in sides.items()}
        return TrainingSetup(self, self.settings, data._replace(summary=summary))

    def batch(self, key: BatchKey) -> Batch:
        random = key.random()
        tensors = {name: torch.from_numpy(array) for name, array in self.sampler.draw(random).items()}
        return Batch(tensors | self.augmenter.draw(self.sampler.count, self.sampler.length, random), self.batch_seconds)

    def validate(self, step: int) -> Metrics:
        data = self.validation
        seconds = self.framing.step_seconds
        self._fit_refusal()
        heard = hear(data, TorchRuntime(self.objective.model, self.world.device), self.framing)
        rules = [habit.rule for habit in self.habits]
        if self.validation_chooses:
            rules = fit_rules(data, heard, self.habits, seconds, self.tolerance)
            if self.settings.refusal.enabled:
                rules = with_least_peaks(data, heard, rules, seconds)
        metrics, details = score(data, found_events(data, heard, rules, seconds), self.tolerance)
        return {
            "loss": self._loss(heard),
            **metrics,
            "held_out": self.is_held_out,
            "measured": self.is_held_out and metrics["events"] >= FEWEST_EVENTS,
            "calibration": {"rules": [rule._asdict() for rule in rules], "ambience": self._ambience},
            "warnings": [*self.training.corpus.lost_sound, *self.training.warnings, *self.warnings],
            "left_out": list(dict.fromkeys(left_out(self.training.corpus) + left_out(data.corpus))),
            "details": details,
        }

    def facts(self) -> ModelFacts:
        return ModelFacts(self.framing._asdict(), self.training.names)

    @cached_property
    def _ambience(self) -> dict[str, Any] | None:
        ambience = Ambience.of(self.training, self.framing.window_seconds)
        return ambience._asdict() if ambience else None

    def _fit_refusal(self) -> None:
        """To crops as training draws them, so that events in other sound count as near."""
        model = self.objective.model
        if model.refusal is None:
            return
        random = np.random.default_rng(0)
        frames = []
        labels = []
        for _ in range(math.ceil(_REFUSAL_CROPS / self.sampler.count)):
            batch = self.sampler.draw(random)
            own = model.frames_from(*model.features(torch.from_numpy(batch["crops"]).to(self.world.device), None))
            has_label = batch["targets"][:, :: int(self.settings.head.subframes)][:, : own.shape[1]] > 0.5
            frames.append(own[:, : has_label.shape[1]].cpu()[torch.from_numpy(has_label.any(2))])
            labels.append(has_label[has_label.any(2)])
        model.refusal.fit(torch.cat(frames), np.concatenate(labels), np.bincount(self.training.all_events["label"]))

    def _loss(self, heard: list[Stretch]) -> float:
        total = 0.0
        steps = 0.0
        for row, start, probabilities in heard:
            targets, known = step_targets(self.validation, row, start, len(probabilities), self.framing.step_seconds)
            targets = targets[:, : probabilities.shape[1]]
            safe = probabilities.astype(float).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
            total -= float(known @ (xlogy(targets, safe) + xlogy(1 - targets, 1 - safe)).sum(1))
            steps += float(known.sum())
        return total / max(steps, 1)

    def _warnings(self, is_split: bool) -> list[str]:
        training = self.training
        validation = self.validation
        if not self.is_held_out:
            text = (
                f"With only {len(training.all_events)} events, all are trained on, and nothing measures the model. "
                "Check what it finds in other recordings with wavesmith review."
            )
            return [Notice(LEAK, text)]
        warnings = unknown_warnings(validation, training.names) + scoring_warnings(validation)
        warnings += unchecked_warnings(training.names, validation.all_events["label"])
        seen = self.provenance.adding("training", training.corpus)
        if is_split and shares_recording(recording_keys(validation.corpus), recording_keys(training.corpus)).any():
            text = "With so few recordings, validation takes other times of the training recordings."
            warnings.append(Notice(LEAK, f"{text} New recordings may go worse."))
            return warnings + self.provenance.leaks(validation.corpus, "validation", ("training",))
        warnings += missing_group_warnings(validation.corpus, "validation", seen.speakers["training"])
        return warnings + seen.leaks(validation.corpus, "validation", ("training",))

    def _start_head(self, init: SavedModel) -> None:
        """Another detector gives its layers over time and, if the labels are the same, its last layer."""
        if init.card.task != "detector":
            return
        own = self.objective.model.state_dict()
        parts = ("narrow.", "context.", *(["head."] if init.card.labels == self.training.names else []))
        fitting = {
            name: torch.from_numpy(array)
            for name, array in init.weights.items()
            if name.startswith(parts) and name in own and own[name].shape == array.shape
        }
        self.objective.model.load_state_dict(fitting, strict=False)


def _framing(settings: DetectorSettings) -> Framing:
    """A network that looks only nearby takes long windows, which waste less on margins. Others get their crops."""
    features = settings.features
    frame = settings.samples_a_frame / features.rate
    frames = max(4, round(float(settings.batch.crop_seconds) / frame))
    is_local = (
        isinstance(settings.encoder, TdnnSettings)
        and isinstance(features, MelSettings)
        and not (features.unit_level or features.peak_level or features.subtract_mean or features.range_db)
    )
    window = frames * (_CROPS_A_LONG_WINDOW if is_local else 1)
    return Framing(features.rate, window * frame, frames // 4 * frame, settings.step_seconds)
