"""The recipe for a released speaker model: compensation fitted to its frozen features, then steps on its top layers."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import FirstFit, Metrics
from wavesmith.metrics.calibration import fit_logistic
from wavesmith.metrics.verification import error_rates
from wavesmith.models.store import SavedModel
from wavesmith.nn.losses.aam_softmax import AamSoftmax
from wavesmith.settings import AUTO
from wavesmith.tasks.common.frozen_encoder import FrozenEncoder
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.speaker.backend import class_means
from wavesmith.tasks.speaker.embedding import WINDOW_SECONDS
from wavesmith.tasks.speaker.recipe import SpeakerRecipe
from wavesmith.tasks.speaker.scoring import cosine_scores, unit_length
from wavesmith.tasks.speaker.settings import SpeakerSettings

_MOST_CROPS = 3000
_FEWEST_CROPS = 64
_VALIDATIONS_OF_TIME = 1.7
"""Set aside for the start's validation and for the next, in passes over the validation clips and their copies."""
_FIT_SHARE = 0.9
_LEAST_TUNING_SHARE = 0.3
"""With less of the budget left than this, steps are not worth the validation that they need."""


class AdaptationRecipe(SpeakerRecipe):
    """Its validation also tests altered clips against clean ones, or a gain across channels would go unseen."""

    def __init__(self, job: Job[SpeakerSettings], training: Corpus, validation: Corpus) -> None:
        super().__init__(job, training, validation)
        settings = job.settings
        network = self.objective.model.eval()
        self.encoder = FrozenEncoder(
            network, settings, self.augmenter, WINDOW_SECONDS, self.world, not job.stream, True
        )
        self._pooled: dict[tuple[int, int], np.ndarray] = {}
        self.crops, spare_share = self._plan()
        is_final = settings.tuned_layers == 0 or spare_share < _LEAST_TUNING_SHARE
        self.first_fit = FirstFit(self._fit_compensation, makes_start=False, is_final=is_final)

    def start_head(self, init: SavedModel) -> None:
        """The first fit does this, from vectors that it has anyway."""

    def validate(self, step: int) -> Metrics:
        if step > 1:  # the encoder has changed
            self._pooled = {}
        metrics = super().validate(step)
        clean = self._embeddings(self.trial_clips, 0)
        both = np.concatenate([clean, self._embeddings(self.trial_clips, 1)])
        altered = cosine_scores(both, self.trials.pairs + np.array([0, len(clean)]))
        scores = np.concatenate([cosine_scores(clean, self.trials.pairs), altered])
        _, _, cllr = fit_logistic(scores, np.tile(self.trials.is_target, 2))
        return metrics | {"cllr": cllr, "altered_eer": error_rates(altered, self.trials.is_target).eer}

    def mean_outputs(self, network: Callable[..., Tensor], corpus: Corpus, window_seconds: float) -> np.ndarray:
        if network is self.objective.model:
            return self._embeddings(corpus, 0)
        return super().mean_outputs(network, corpus, window_seconds)

    def _embeddings(self, clips: Corpus, copy: int) -> np.ndarray:
        """Validation clips are shorter than a window, so their pooled statistics say all."""
        key = (id(clips), copy)
        if key not in self._pooled:
            self._pooled[key] = self.encoder.compute(clips, copy)
        network = self.objective.model
        return network.backend(network.project(self._on_device(self._pooled[key]))).cpu().numpy()

    def _plan(self) -> tuple[Corpus, float]:
        """The crops to fit to, and the share of the budget that they leave."""
        settings = self.settings.compensation
        minutes = self.settings.budget.minutes
        audio_seconds = 60 * minutes / self.encoder.cost if minutes else math.inf
        validating = _VALIDATIONS_OF_TIME * 2 * self.trial_clips.seconds
        a_crop = settings.crop_seconds * (1 + settings.copies)
        affordable = np.clip(_FIT_SHARE * (audio_seconds - validating) / a_crop, _FEWEST_CROPS, _MOST_CROPS)
        count = int(affordable) if settings.crops == AUTO else settings.crops
        crops = spread_crops(self.training, self.speakers, settings.crop_seconds, count)
        return crops, 1 - (validating + crops.seconds * (1 + settings.copies)) / audio_seconds

    def _fit_compensation(self) -> None:
        settings = self.settings.compensation
        network = self.objective.model
        assert network.compensation is not None
        note(f"Fitting compensation to {len(self.crops):,} crops, and {settings.copies} augmented copies of each")
        pooled = np.concatenate([self.encoder.vectors(self.crops, copy) for copy in range(settings.copies + 1)])
        vectors = network.project(self._on_device(pooled)).cpu().numpy()
        clean = vectors[: len(self.crops)]
        network.compensation.learn(pooled, np.tile(clean, (settings.copies + 1, 1)) - vectors, settings.penalty)
        if isinstance(self.objective.head, AamSoftmax):
            numbers = {label: number for number, label in enumerate(self.labels)}
            speakers = np.array([numbers[recording.speaker] for recording in self.crops.recordings])
            projected = self.objective.projection(self._on_device(clean)).cpu().numpy()
            known = np.unique(speakers)
            means = self._on_device(unit_length(class_means(projected, speakers))[known])
            by_speed = self.objective.head.weight.view(len(self.settings.batch.speeds), len(self.labels), -1)
            by_speed[:, known] = means

    def _on_device(self, vectors: np.ndarray) -> Tensor:
        return torch.from_numpy(vectors).float().to(self.world.device)


def spread_crops(corpus: Corpus, speakers: np.ndarray, seconds: float, count: int) -> Corpus:
    """Up to `count` crops that do not overlap, dealt to the speakers in turn. A larger count adds to a smaller."""
    length = round(seconds * SAMPLE_RATE)
    pieces = np.maximum(corpus.lengths // length, 1)
    rows = np.repeat(np.arange(len(corpus)), pieces)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    shuffled = np.random.default_rng(0).permutation(len(rows))
    by_speaker = shuffled[np.argsort(speakers[rows[shuffled]], kind="stable")]
    in_order = speakers[rows[by_speaker]]
    turns = np.arange(len(rows)) - np.searchsorted(in_order, in_order)
    recordings = []
    files = []
    for piece in by_speaker[np.argsort(turns, kind="stable")[:count]]:
        recording = corpus.recordings[rows[piece]]
        file = corpus.files[rows[piece]]
        start = int(places[piece]) * length
        recordings.append(recording._replace(start=recording.start + start / SAMPLE_RATE))
        files.append(file._replace(offset=file.offset + start, length=min(length, file.length)))
    return replace(corpus, recordings=recordings, files=files)
