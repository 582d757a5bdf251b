"""A trained classifier: classifying and evaluating."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from wavesmith.audio.decode import MIN_SECONDS, SAMPLE_RATE, is_silent
from wavesmith.console import warn
from wavesmith.data.corpus import load_corpus
from wavesmith.data.groups import group_warnings, inseparable, number_labels, with_groups
from wavesmith.errors import AudioError, WavesmithError
from wavesmith.inference.inputs import clips_of, run_inputs, synthetic_clips
from wavesmith.inference.runtime import Audio, Clip, Exercise, Runtime, as_clip, mean_outputs, sliding_windows
from wavesmith.inference.saved_model import SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.metrics.classification import classification_figures

_LONGEST_WINDOW_SECONDS = 600
_EXERCISE_CLIPS = 1000


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    """The probability of `label`, calibrated on validation data."""
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Window:
    start: float
    """Seconds from the start of the recording."""
    end: float
    prediction: Prediction | None
    """None where the window is silent."""


def class_probabilities(saved: SavedModel, runtime: Runtime, clips: Iterable[Clip]) -> np.ndarray:
    """(clips, classes)."""
    logits = mean_outputs(runtime, clips, round(saved.card.preprocessing["window_seconds"] * SAMPLE_RATE))
    return softmax(logits.reshape(-1, len(saved.card.labels)).astype(np.float64), axis=1)


class ClassifierModel:
    """Returned by `wavesmith.load`. Audio is a path, or an array of samples at `sample_rate`."""

    task = "classifier"

    def __init__(self, saved: SavedModel, runtime: Runtime) -> None:
        self._saved, self._runtime = saved, runtime

    @property
    def labels(self) -> list[str]:
        return list(self._saved.card.labels)

    def classify(self, audio: Audio, *, sample_rate: int = SAMPLE_RATE) -> Prediction:
        return self._predict([as_clip(audio, sample_rate)])[0]

    def classify_all(self, *inputs: str | Path) -> dict[str, Prediction]:
        """Predictions by id, for files, folders and manifests. Unusable recordings are reported and left out."""
        return run_inputs(inputs, self._predict)

    def classify_windows(
        self, *inputs: str | Path, seconds: float, hop: float | None = None
    ) -> dict[str, list[Window]]:
        """Like `classify_all`, with a prediction for each window. Windows start `hop` apart, or end to end."""
        hop = seconds if hop is None else hop
        if not (MIN_SECONDS <= seconds <= _LONGEST_WINDOW_SECONDS and 0.01 <= hop <= seconds):
            raise WavesmithError(
                f"The window must be {MIN_SECONDS} to {_LONGEST_WINDOW_SECONDS} s, and the hop 0.01 s to the window."
            )
        size, step = round(seconds * SAMPLE_RATE), round(hop * SAMPLE_RATE)
        return run_inputs(inputs, lambda clips: [self._windows(clip, size, step) for clip in clips])

    def evaluate(self, data: str | Path) -> dict[str, Any]:
        """Accuracy with a 95% interval, macro F1, figures for each class, and the confusion matrix."""
        pattern = self._saved.card.settings["data"].get("group_pattern")
        corpus = with_groups(load_corpus(data), pattern, strict=False)
        truth, names, warnings = number_labels(corpus, self.labels)
        warnings += Seen.by(self._saved).leaks(corpus, "test")
        warnings += group_warnings(corpus, "test", self._saved.card.seen_speakers.get("training", []))
        probabilities = class_probabilities(self._saved, self._runtime, clips_of(corpus))
        for warning in warnings:
            warn(warning)
        figures = classification_figures(probabilities, truth, names, inseparable(corpus))
        problems = [problem._asdict() for problem in corpus.problems]
        return {"task": "classifier", **figures, "warnings": warnings, "problems": problems}

    def _predict(self, clips: Iterable[Clip]) -> list[Prediction]:
        labels = self.labels
        return [
            Prediction(labels[row.argmax()], float(row.max()), dict(zip(labels, row.tolist(), strict=True)))
            for row in class_probabilities(self._saved, self._runtime, clips)
        ]

    def _windows(self, clip: Clip, size: int, step: int) -> list[Window]:
        spans: list[tuple[float, float, bool]] = []

        def sounding() -> Iterator[Clip]:
            for start, samples in sliding_windows(clip.blocks, size, step):
                spans.append((start / SAMPLE_RATE, (start + len(samples)) / SAMPLE_RATE, silent := is_silent(samples)))
                if not silent:
                    yield Clip(clip.name, [samples])

        if not (predictions := self._predict(sounding())):
            raise AudioError(clip.name, "silent", "is silent")
        remaining = iter(predictions)
        return [Window(start, end, None if silent else next(remaining)) for start, end, silent in spans]


MODEL, NUMBERS = ClassifierModel, ("window_seconds",)


def exercise(saved: SavedModel, data: Path | None) -> Exercise:
    corpus = load_corpus(data).sample(_EXERCISE_CLIPS) if data else None
    is_labelled = corpus and any(recording.label in saved.card.labels for recording in corpus.recordings)

    def run(runtime: Runtime) -> float | None:
        found = class_probabilities(saved, runtime, clips_of(corpus) if corpus else synthetic_clips()).argmax(1)
        if not corpus or not is_labelled:
            return None
        return float(np.mean([saved.card.labels[c] == r.label for c, r in zip(found, corpus.recordings, strict=True)]))

    return Exercise("accuracy", True, run)
