"""The basecaller task's recipe: batches and validation."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from wavesmith.engine.recipe import Batch, BatchKey, Metrics, Monitor
from wavesmith.inference.torch_runtime import load_weights
from wavesmith.models.store import SavedModel
from wavesmith.nanopore.calls import as_letters
from wavesmith.nanopore.scaling import USUAL_SAMPLE_RATE
from wavesmith.nanopore.training_folder import Chunks
from wavesmith.settings import as_table
from wavesmith.tasks.basecaller.bonito_log import update_training_csv
from wavesmith.tasks.basecaller.decoding import Decoder, calibrated, fit_qualities, quality_bands
from wavesmith.tasks.basecaller.evaluation import accuracy_metrics
from wavesmith.tasks.basecaller.network import BasecallerNetworkSettings
from wavesmith.tasks.basecaller.objective import BasecallerObjective
from wavesmith.tasks.basecaller.settings import BasecallerSettings
from wavesmith.tasks.common.recipe import ModelFacts, TaskRecipe
from wavesmith.tasks.common.training_spec import Job

_VALIDATION_BATCH = 16
_EXAMPLE_FRAMES = 90


class BasecallerRecipe(TaskRecipe[BasecallerSettings]):
    monitor = Monitor("mean_accuracy", higher_is_better=True)
    objective: BasecallerObjective

    def __init__(
        self,
        job: Job[BasecallerSettings],
        training: Chunks,
        validation: Chunks,
        warnings: list[str],
    ) -> None:
        super().__init__("basecaller", job)
        settings = job.settings
        self.training = training
        self.validation = validation
        self.warnings = warnings
        self.batches_per_epoch = math.ceil(len(training) / int(settings.batch.size))
        self.decoder = Decoder.of(as_table(settings))
        self.provenance = self.provenance.adding_reads(training.reads | validation.reads)
        self._order = lru_cache(2)(lambda seed, epoch: np.random.default_rng([seed, epoch]).permutation(len(training)))
        self.objective = BasecallerObjective(settings)
        if job.init:
            self._start_from(job.init)
        self.objective.to(job.world.device).eval()
        with torch.no_grad():  # compiles the loops, which is no part of the training time
            self._judge(validation.select(slice(1)))

    def batch(self, key: BatchKey) -> Batch:
        size = int(self.settings.batch.size)
        count = len(self.training)
        first = (key.index * key.processes + key.rank) * size
        rows = [self._order(key.seed, place // count)[place % count] for place in range(first, first + size)]
        signals, labels, lengths = self.training.select(np.array(rows)).load()
        if stretch := self.settings.augment.stretch:
            signals = self._stretched(signals, int(lengths.max()), stretch, key.random())
        arrays = {"signals": signals, "labels": labels, "lengths": lengths}
        seconds = signals.size / (self.settings.signal.sample_rate or USUAL_SAMPLE_RATE)
        return Batch({name: torch.from_numpy(array) for name, array in arrays.items()}, seconds)

    def validate(self, step: int) -> Metrics:
        def judge(share: range) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
            parts = (share[start : start + _VALIDATION_BATCH] for start in range(0, len(share), _VALIDATION_BATCH))
            return [row for part in parts for row in self._judge(self.validation.select(np.array(part)))]

        losses, accuracies, qualities, wrong = zip(*self.world.divide(judge, len(self.validation)), strict=True)
        raw = np.concatenate(qualities)
        errors = np.concatenate(wrong)
        thresholds = fit_qualities(raw, errors)
        (centres, observed) = quality_bands(raw, errors)
        bands = np.stack([calibrated(centres, thresholds), -10 * np.log10(observed)], 1).tolist()
        metrics = {
            "loss": float(np.mean(losses)),
            **accuracy_metrics(accuracies),
            "warnings": self.warnings,
            "thresholds": thresholds,
            "details": {"accuracies": list(map(float, accuracies)), "qualities": bands, "example": self._example()},
        }
        if self.world.is_main:
            update_training_csv(self.run.path, metrics)
        return metrics

    def facts(self) -> ModelFacts:
        preprocessing = {**as_table(self.settings.signal), "stride": self.settings.encoder.frame_stride}
        samples_a_base = self.training.samples / float(np.median(self.training.lengths))
        return ModelFacts(preprocessing, list("ACGT"), metrics={"samples_a_base": samples_a_base})

    def _judge(self, chunks: Chunks) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
        """For each chunk: its batch's loss, then what `Decoder.judge` finds."""
        model = self.objective.model
        arrays = chunks.load()
        signals, labels, lengths = (torch.from_numpy(array).to(self.world.device) for array in arrays)
        scores = model(signals).nan_to_num_()
        loss = float(model.head.loss(scores, labels, lengths)["loss"])
        return [(loss, *row) for row in self.decoder.judge(scores.cpu().numpy(), arrays[1])]

    def _example(self) -> dict[str, Any]:
        """A stretch of one chunk with its called bases, for the report."""
        signal = self.validation.select(slice(1)).load()[0]
        stride = self.settings.encoder.frame_stride
        scores = self.objective.model(torch.from_numpy(signal).to(self.world.device)).nan_to_num_().cpu().numpy()
        bases = self.decoder.bases(self.decoder.frames(scores)[0])
        length = _EXAMPLE_FRAMES * stride
        starts = stride * np.flatnonzero(bases.moves[:_EXAMPLE_FRAMES])
        letters = as_letters(bases.numbers[: len(starts)])
        return {
            "signal": signal[0, :length].astype(float).round(2).tolist(),
            "starts": starts.tolist(),
            "bases": letters,
        }

    def _stretched(self, signals: np.ndarray, bases: int, most: float, random: np.random.Generator) -> np.ndarray:
        """Samples are dropped or repeated, not blended, so that the noise keeps its size. Few lengths are used,
        since each is planned anew by the convolution library."""
        samples = signals.shape[1]
        length = round(samples * (1 + most * random.integers(-2, 3) / 2))
        if length < min(samples, 1.3 * bases * self.settings.encoder.frame_stride):
            return signals
        return signals[:, ((np.arange(length) + random.random()) * samples / length).astype(int)]

    def _start_from(self, init: SavedModel) -> None:
        """A head of another form starts afresh."""
        if init.card.tables(BasecallerNetworkSettings, init.folder).head == self.settings.head:
            load_weights(self.objective.model, init)
        else:
            load_weights(self.objective.model.encoder, init, prefix="encoder.")
