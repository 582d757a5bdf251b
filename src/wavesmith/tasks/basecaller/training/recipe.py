"""The basecaller task's recipe: batches and validation."""

import math
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import torch

from wavesmith.engine.recipe import Batch, BatchKey, Metrics, Monitor
from wavesmith.notices import Notice
from wavesmith.settings import as_table
from wavesmith.tasks.basecaller.chunks.folder import Chunks
from wavesmith.tasks.basecaller.chunks.overlap import SEEN_KMERS, merged, overlap_warnings, seen_kmers, sketch_labels
from wavesmith.tasks.basecaller.decoders.decoder import Decoder, calibrated, fit_qualities, quality_bands
from wavesmith.tasks.basecaller.evaluation import accuracy_metrics
from wavesmith.tasks.basecaller.reads.scaling import USUAL_SAMPLE_RATE
from wavesmith.tasks.basecaller.sequences.bases import as_letters
from wavesmith.tasks.basecaller.training.bonito_log import update_training_csv
from wavesmith.tasks.basecaller.training.objective import NO_HINT, BasecallerObjective
from wavesmith.tasks.basecaller.training.settings import BasecallerSettings
from wavesmith.tasks.basecaller.training.start import kept_calibration, load_start
from wavesmith.tasks.basecaller.training.synthetic_share import fit_simulator
from wavesmith.tasks.common.recipe import ModelFacts, TaskRecipe
from wavesmith.tasks.common.training_spec import Job

_VALIDATION_BATCH = 16
_EXAMPLE_FRAMES = 90
_NOTABLE_LOSS = 0.005


class BasecallerRecipe(TaskRecipe[BasecallerSettings]):
    monitor = Monitor("mean_accuracy", higher_is_better=True)
    objective: BasecallerObjective

    def __init__(
        self,
        job: Job[BasecallerSettings],
        training: Chunks,
        validation: Chunks,
        watched: Chunks | None,
        warnings: list[Notice],
    ) -> None:
        super().__init__("basecaller", job)
        settings = job.settings
        self._init = job.init
        self.training = training
        self.validation = validation
        self.watched = watched
        self.seen_kmers = merged([seen_kmers(job.init), sketch_labels(training)])
        self.warnings = warnings + overlap_warnings(sketch_labels(validation), self.seen_kmers, "validation")
        self.simulator = fit_simulator(training, settings.simulate) if settings.simulate.share else None
        self.batches_per_epoch = math.ceil(len(training) / int(settings.batch.size))
        self.decoder = Decoder.of(as_table(settings))
        self.provenance = self.provenance.adding_reads(training.reads | validation.reads)
        self._order = lru_cache(2)(lambda seed, epoch: np.random.default_rng([seed, epoch]).permutation(len(training)))
        self.objective = BasecallerObjective(settings)
        if job.init:
            load_start(self.objective.model, settings, job.init)
        self.objective.to(job.world.device).eval()
        with torch.no_grad():  # compiles the loops, which is no part of the training time
            self._judge(validation.select(slice(1)))
            self.watched_at_start = self._mean_accuracy(watched) if watched and job.init else None

    def batch(self, key: BatchKey) -> Batch:
        random = key.random()
        signals, rows, hints = self._chunks(key, random)
        lengths = np.array([len(row) for row in rows])
        labels = np.stack([np.pad(row, (0, lengths.max() - len(row))) for row in rows])
        kept = self._stretched(int(lengths.max()), random)
        signals = signals[:, kept]
        arrays = {"signals": signals, "labels": labels, "lengths": lengths}
        if self.objective.hint_weight:
            arrays["hints"] = hints[:, kept]
        seconds = signals.size / (self.settings.signal.sample_rate or USUAL_SAMPLE_RATE)
        return Batch({name: torch.from_numpy(array) for name, array in arrays.items()}, seconds)

    def validate(self, step: int) -> Metrics:
        losses, accuracies, qualities, wrong = zip(*self._judge_all(self.validation), strict=True)
        raw = np.concatenate(qualities)
        errors = np.concatenate(wrong)
        thresholds = kept_calibration(self.settings, self._init, errors) or fit_qualities(raw, errors)
        (centres, observed) = quality_bands(raw, errors)
        bands = np.stack([calibrated(centres, thresholds), -10 * np.log10(observed)], 1).tolist()
        metrics = {
            "loss": float(np.mean(losses)),
            **accuracy_metrics(accuracies),
            "warnings": self.warnings,
            "thresholds": thresholds,
            "details": {"accuracies": list(map(float, accuracies)), "qualities": bands, "example": self._example()},
        }
        if self.watched:
            metrics |= self._watch(self.watched, step)
        if self.world.is_main:
            update_training_csv(self.run.path, metrics)
        return metrics

    def facts(self) -> ModelFacts:
        preprocessing = {**as_table(self.settings.signal), "stride": self.settings.encoder.frame_stride}
        samples_a_base = self.training.samples / float(np.median(self.training.lengths))
        return ModelFacts(
            preprocessing, list("ACGT"), {SEEN_KMERS: self.seen_kmers}, {"samples_a_base": samples_a_base}
        )

    def _chunks(self, key: BatchKey, random: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Signals, labels and hints: of real chunks in their order, then of synthetic ones."""
        size = int(self.settings.batch.size)
        count = len(self.training)
        real_a_batch = size * (1 - float(self.settings.simulate.share))
        number = key.index * key.processes + key.rank
        places = range(int(number * real_a_batch), int((number + 1) * real_a_batch))
        signals = np.empty((0, self.training.samples), np.float32)
        labels = []
        if places:
            rows = [self._order(key.seed, place // count)[place % count] for place in places]
            signals, padded, lengths = self.training.select(np.array(rows)).load()
            labels = [row[:length] for row, length in zip(padded, lengths, strict=True)]
        hints = np.full(signals.shape, NO_HINT)
        frames = self.training.samples // self.settings.encoder.frame_stride
        while self.simulator and len(labels) < size:
            more = self.simulator.chunks(size - len(labels), self.training.samples, random)
            fits = self.settings.head.fits(np.array([len(label) for label in more.labels]), frames)
            signals = np.concatenate([signals, more.signals[fits]])
            hints = np.concatenate([hints, more.hints[fits]])
            labels += compress(more.labels, fits)
        return signals, labels, hints

    def _watch(self, watched: Chunks, step: int) -> Metrics:
        before = self.watched_at_start
        now = before if before is not None and step == 0 else self._mean_accuracy(watched)
        lost = []
        if before is not None and before - now > _NOTABLE_LOSS:
            text = f"On {watched.folder}, training has taken the mean accuracy from {before:.1%} to {now:.1%}."
            lost = [Notice("forgetting", text)]
        return {"watched_accuracy": now, "warnings": self.warnings + lost}

    def _mean_accuracy(self, chunks: Chunks) -> float:
        return float(np.mean([accuracy for _, accuracy, *_ in self._judge_all(chunks)]))

    def _judge_all(self, chunks: Chunks) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
        def judge(share: range) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
            parts = (share[start : start + _VALIDATION_BATCH] for start in range(0, len(share), _VALIDATION_BATCH))
            return [row for part in parts for row in self._judge(chunks.select(np.array(part)))]

        return self.world.divide(judge, len(chunks))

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

    def _stretched(self, bases: int, random: np.random.Generator) -> np.ndarray | slice:
        """Which samples to take. They are dropped or repeated, not blended, so that the noise keeps its size. Few
        lengths are used, since each is planned anew by the convolution library."""
        samples = self.training.samples
        most = self.settings.augment.stretch
        if not most:
            return slice(None)
        length = round(samples * (1 + most * random.integers(-2, 3) / 2))
        if length < min(samples, 1.3 * bases * self.settings.encoder.frame_stride):
            return slice(None)
        return ((np.arange(length) + random.random()) * samples / length).astype(int)
