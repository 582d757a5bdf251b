"""The basecaller task's recipe: batches, validation and the published model."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from wavesmith.console import warn
from wavesmith.engine.recipe import Batch, Draw, Figures, Monitor
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.inference.torch_runtime import load_weights, weights_of
from wavesmith.nanopore.calls import as_letters
from wavesmith.nanopore.training_folder import Chunks
from wavesmith.settings import as_table, fill_auto
from wavesmith.tasks.base import Job, Prepared, with_budget
from wavesmith.tasks.basecaller.bonito_log import update_training_csv
from wavesmith.tasks.basecaller.data import signal_of, split, that_fit
from wavesmith.tasks.basecaller.decoding import Decoder, calibrated, fit_qualities, quality_bands
from wavesmith.tasks.basecaller.evaluation import SEEN_READS, accuracy_figures, read_digests
from wavesmith.tasks.basecaller.network import BasecallerObjective
from wavesmith.tasks.basecaller.settings import BasecallerSettings
from wavesmith.tasks.sizing import choose_width

_USUAL_SAMPLE_RATE, _FRAMES_A_BASE = 4000, 1.8
_VALIDATION_BATCH, _EXAMPLE_FRAMES = 16, 90


def prepare(job: Job[BasecallerSettings]) -> Prepared:
    training, validation, warnings = split(job.data, job.valid, job.settings.data)
    inputs = {"training data": training.fingerprint, "validation data": validation.fingerprint}
    signal = signal_of(training, job.settings.signal)
    hours = len(training) * training.samples / (signal.sample_rate or _USUAL_SAMPLE_RATE) / 3600
    settings = with_budget(job.settings.model_copy(update={"signal": signal}), 4 * hours)
    settings = fill_auto(settings, _sizes(choose_width(settings, 4 * hours, job.world), training, job))
    training, validation = that_fit(training, settings), that_fit(validation, settings)
    summary: dict[str, dict[str, float]] = {
        role: {"chunks": len(part), "samples each": part.samples, "bases": int(part.lengths.sum())}
        for role, part in (("Training", training), ("Validation", validation))
    }
    for warning in warnings:
        warn(warning)
    return Prepared(BasecallerRecipe(job, settings, training, validation, warnings), settings, inputs, summary, {})


def _sizes(width: int, training: Chunks, job: Job[BasecallerSettings]) -> dict[str, float]:
    usual, longest = np.quantile(training.lengths.clip(min=1), [0.5, 0.99])
    stride = min(round(training.samples / usual / _FRAMES_A_BASE), int(training.samples / longest), 32)
    batch_samples = 230_000 if job.world.device.type == "cuda" else 14_400
    return {
        "encoder.channels": max(32, 16 * round(width * 0.75 / 16)),
        "encoder.blocks": 6 if width < 192 else 9,
        "encoder.samples_a_frame": max(1, stride),
        "batch.size": max(2, round(batch_samples / training.samples)),
    }


class BasecallerRecipe:
    monitor = Monitor("mean_accuracy", higher_is_better=True)

    def __init__(
        self,
        job: Job[BasecallerSettings],
        settings: BasecallerSettings,
        training: Chunks,
        validation: Chunks,
        warnings: list[str],
    ) -> None:
        self.settings, self.world, self.model_folder = settings, job.world, job.model_folder
        self.training, self.validation, self.warnings = training, validation, warnings
        self.batches_per_epoch = math.ceil(len(training) / int(settings.batch.size))
        self.decoder = Decoder.of(as_table(settings))
        self.seen_reads = read_digests(training.reads | validation.reads)
        self._order = lru_cache(2)(lambda seed, epoch: np.random.default_rng([seed, epoch]).permutation(len(training)))
        self.objective = BasecallerObjective(settings)
        if job.init:
            self._start_from(job.init)
        self.objective.to(job.world.device).eval()
        with torch.no_grad():  # compiles the loops, which is no part of the training time
            self._judge(validation.select(slice(1)))

    def batch(self, draw: Draw) -> Batch:
        size, count = int(self.settings.batch.size), len(self.training)
        first = (draw.index * draw.processes + draw.rank) * size
        rows = [self._order(draw.seed, place // count)[place % count] for place in range(first, first + size)]
        signals, labels, lengths = self.training.select(np.array(rows)).load()
        if stretch := self.settings.augment.stretch:
            signals = self._stretched(signals, int(lengths.max()), stretch, draw.random())
        arrays = {"signals": signals, "labels": labels, "lengths": lengths}
        seconds = signals.size / (self.settings.signal.sample_rate or _USUAL_SAMPLE_RATE)
        return Batch({name: torch.from_numpy(array) for name, array in arrays.items()}, seconds)

    def validate(self, step: int) -> Figures:
        def judge(share: range) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
            parts = (share[start : start + _VALIDATION_BATCH] for start in range(0, len(share), _VALIDATION_BATCH))
            return [row for part in parts for row in self._judge(self.validation.select(np.array(part)))]

        losses, accuracies, qualities, wrong = zip(*self.world.divide(judge, len(self.validation)), strict=True)
        raw, errors = np.concatenate(qualities), np.concatenate(wrong)
        thresholds, (centres, observed) = fit_qualities(raw, errors), quality_bands(raw, errors)
        bands = np.stack([calibrated(centres, thresholds), -10 * np.log10(observed)], 1).tolist()
        figures = {
            "loss": float(np.mean(losses)),
            **accuracy_figures(accuracies),
            "warnings": self.warnings,
            "thresholds": thresholds,
            "details": {"accuracies": list(map(float, accuracies)), "qualities": bands, "example": self._example()},
        }
        if self.world.is_main:
            update_training_csv(self.model_folder.parent, figures)
        return figures

    def publish(self, figures: Figures) -> None:
        samples_a_base = self.training.samples / float(np.median(self.training.lengths))
        card = Card(
            task="basecaller",
            settings=as_table(self.settings),
            labels=list("ACGT"),
            preprocessing={**as_table(self.settings.signal), "stride": self.settings.encoder.stride},
            thresholds=figures["thresholds"],
            figures={name: value for name, value in figures.items() if name != "thresholds"}
            | {"samples_a_base": samples_a_base},
        )
        SavedModel(self.model_folder, card, weights_of(self.objective.model), {SEEN_READS: self.seen_reads}).write()

    def _judge(self, chunks: Chunks) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
        """For each chunk: its batch's loss, then what `Decoder.judge` finds."""
        model, arrays = self.objective.model, chunks.load()
        signals, labels, lengths = (torch.from_numpy(array).to(self.world.device) for array in arrays)
        scores = model(signals).nan_to_num_()
        loss = float(model.head.loss(scores, labels, lengths)["loss"])
        return [(loss, *row) for row in self.decoder.judge(scores.cpu().numpy(), arrays[1])]

    def _example(self) -> dict[str, Any]:
        """A stretch of one chunk with its called bases, for the report."""
        signal, stride = self.validation.select(slice(1)).load()[0], self.settings.encoder.stride
        scores = self.objective.model(torch.from_numpy(signal).to(self.world.device)).nan_to_num_().cpu().numpy()
        bases, length = self.decoder.bases(self.decoder.frames(scores)[0]), _EXAMPLE_FRAMES * stride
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
        if length < min(samples, 1.3 * bases * self.settings.encoder.stride):
            return signals
        return signals[:, ((np.arange(length) + random.random()) * samples / length).astype(int)]

    def _start_from(self, init: SavedModel) -> None:
        """A head of another form starts afresh."""
        model, same_head = self.objective.model, init.card.settings["head"] == as_table(self.settings.head)
        load_weights(model, init) if same_head else load_weights(model.encoder, init, prefix="encoder.")
        self.seen_reads = np.union1d(self.seen_reads, init.extras.get(SEEN_READS, self.seen_reads))
